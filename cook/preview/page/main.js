// Loads CesiumJS, then follows the server's state for as long as the page is open.
import { $, askJson, complain, element } from "./common.js";

function loadCesium(base) {
  window.CESIUM_BASE_URL = base;
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(
      `CesiumJS could not be loaded from ${base}\n`
      + "To work offline, get it with `npm install cesium` and serve with --cesium node_modules/cesium."));
    const onload = () => (window.Cesium ? resolve() : fail());
    document.head.append(element("script", { src: `${base}Cesium.js`, onload, onerror: fail }));
  });
}

async function nextState(after) {
  for (;;) {
    try {
      const state = await askJson(`state?after=${after}`);
      complain("server", null);
      return state;
    } catch {
      complain("server", "The server has stopped. This page carries on when it is back.");
      await new Promise((resolve) => setTimeout(resolve, 1000));
      after = "";
    }
  }
}

async function main() {
  let state = await nextState("");
  await loadCesium(state.cesium);
  const { Viewer } = await import("./viewer.js");
  let viewer;
  for (; ; state = await nextState(state.revision)) {
    $("status").textContent = state.status;
    complain("build", state.error);
    if (state.scene) (viewer ??= new Viewer()).show(state);
  }
}

main().catch((error) => {
  $("status").textContent = "not running";
  complain("page", error.message);
});
