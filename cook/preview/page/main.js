// Follows the server's state for as long as the page is open, and starts the viewer once CesiumJS has loaded.
import { $, element, setError } from "./dom.js";
import { Draft } from "./draft.js";
import { states } from "./server.js";

const SLOW_DOWNLOAD_MS = 8000;

/** Resolves once CesiumJS has run. If it fails or is slow, the page says how to do without the download. */
function loadCesium({ cesium: base, cesiumPackage }) {
  const advise = (what) => setError("cesium", `CesiumJS ${what} from ${base}\n`
    + `To work offline, get it with \`npm install ${cesiumPackage}\` and serve with --cesium node_modules/cesium.`);
  const timer = setTimeout(advise, SLOW_DOWNLOAD_MS, "has still not loaded");
  window.CESIUM_BASE_URL = base;
  return new Promise((resolve) => {
    function finish() {
      clearTimeout(timer);
      if (!window.Cesium) return advise("could not be loaded");
      setError("cesium", null);
      resolve();
    }
    document.head.append(element("script", { src: `${base}Cesium.js`, onload: finish, onerror: finish }));
  });
}

const draft = new Draft();
let state, viewer, cesiumBase;

function showState() {
  const { status, error, progress, scene } = state;
  $("status").textContent = status;
  setError("build", error);
  $("loading").hidden = Boolean(error || (scene && viewer));
  $("activity").textContent = scene ? "loading CesiumJS…" : status;
  if (progress === null) $("progress").removeAttribute("value");
  else $("progress").value = progress;
  draft.update(state);
  if (scene) viewer?.show(state);
}

async function startViewer() {
  await loadCesium(state);
  const { Viewer } = await import("./viewer.js");
  viewer = new Viewer(draft);
  showState();
}

function showFailure(error) {
  $("loading").hidden = true;
  setError("page", error.message);
}

async function main() {
  for await (state of states()) {
    if (!cesiumBase) startViewer().catch(showFailure);
    else if (!viewer && state.cesium !== cesiumBase) location.reload(); // It was restarted with --cesium.
    cesiumBase = state.cesium;
    showState();
  }
}

main().catch(showFailure);
