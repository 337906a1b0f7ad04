// One Playwright page, driven by browser.py: a JSON line [method, arguments] in, and {value} or {error} out.
import { createInterface } from "node:readline";
import { launch } from "./chromium.mjs";

const browser = await launch();
const page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"] });
page.setDefaultTimeout(120_000);

// A request for another host is never sent. It is recorded, as is an exception in the page.
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
await page.route((url) => url.protocol !== "file:" && url.hostname !== "127.0.0.1", (route) => {
  problems.push(`refused ${route.request().url()}`);
  return route.abort();
});
page.takeProblems = () => problems.splice(0);

for await (const line of createInterface({ input: process.stdin })) {
  const [method, args] = JSON.parse(line);
  const names = method.split(".");
  const owner = names.slice(0, -1).reduce((object, name) => object[name], page);
  try {
    const value = await owner[names.at(-1)](...args);
    console.log(JSON.stringify({ value: Buffer.isBuffer(value) ? value.toString("base64") : value }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
await browser.close();
