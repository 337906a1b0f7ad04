// Requests to the preview's own routes.
import { setError } from "./dom.js";

const RETRY_MS = 1000;
const TOKEN = new URLSearchParams(location.search).get("token") ?? ""; // The secret that lets this page write.

/** Fetch a route. An error status is thrown, with the server's message. */
export async function request(route, options) {
  const response = await fetch(`/_preview/${route}`, { ...options, headers: { "X-Cook-Token": encodeURIComponent(TOKEN) } });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const requestJson = async (route, options) => (await request(route, options)).json();

/** Yield the server's state now and after each change, by long polling. It outlasts a restart of the server. */
export async function* states() {
  for (let revision = ""; ; ) {
    let state;
    try {
      state = await requestJson(`state?after=${revision}`);
    } catch {
      setError("server", "The server has stopped. This page carries on when it is back.");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      revision = "";
      continue;
    }
    setError("server", null);
    if (state.revision !== revision) yield state;
    revision = state.revision;
  }
}
