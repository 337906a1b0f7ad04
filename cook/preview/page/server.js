// Requests to the preview's own routes.
import { setError } from "./dom.js";

const RETRY_MS = 1000;
export const STOPPED = "The server has stopped. This page carries on when it is back.";
const TOKEN = new URLSearchParams(location.search).get("token") ?? ""; // The secret that lets this page write.

/** Fetch a route of this page's terrain. A failure is thrown, with the server's message. */
export async function request(route, options) {
  const headers = { "X-Cook-Token": encodeURIComponent(TOKEN) };
  const response = await fetch(`_preview/${route}`, { ...options, headers }).catch(() => null);
  if (!response) throw new Error(STOPPED);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const requestJson = async (route, options) => (await request(route, options)).json();

export const post = (route, body) => requestJson(route, { method: "POST", body: JSON.stringify(body) });

/** What names a step or a layer of a list to the server. */
export const reference = (items, index) => ({ index, key: items[index].key });

/** Make a function that runs `task`, one call at a time. Calls made meanwhile become one more run. */
export function coalesced(task, busyElement) {
  let isRunning = false;
  let isOutdated = false;
  return async () => {
    isOutdated = true;
    if (isRunning) return;
    busyElement.ariaBusy = isRunning = true;
    while (isOutdated) {
      isOutdated = false;
      await task();
    }
    busyElement.ariaBusy = isRunning = false;
  };
}

/** Yield the server's state now and after each change, by long polling. It outlasts a restart of the server. */
export async function* states() {
  for (let revision = ""; ; ) {
    let state;
    try {
      state = await requestJson(`state?after=${revision}`);
    } catch {
      setError("server", STOPPED);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      revision = "";
      continue;
    }
    setError("server", null);
    if (state.revision !== revision) yield state;
    revision = state.revision;
  }
}
