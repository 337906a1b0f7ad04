// Follows the server's state for as long as the page is open, and starts the viewer once CesiumJS has loaded.
import { $, chosen, element, setError } from "./dom.js";
import { Draft } from "./draft.js";
import { Edits } from "./edits.js";
import { Layers } from "./layers.js";
import { showTitle } from "./panel.js";
import { Properties } from "./properties.js";
import { post, requestJson, states } from "./server.js";
import { Steps } from "./steps.js";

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

const edits = new Edits(takeState);
const layers = new Layers(edits);
const properties = new Properties(edits);
let state, draft, steps, viewer;

/** The reply to a change and the long poll both bring states, and either may be the older. */
function takeState(latest) {
  if (!(latest.revision < state?.revision)) state = latest;
  showState();
}

function showState() {
  const { status, error, progress, scene } = state;
  $("status").textContent = status;
  setError("build", error);
  $("loading").hidden = Boolean(error || (scene && viewer));
  $("activity").textContent = scene ? "loading CesiumJS…" : status;
  if (progress === null) $("progress").removeAttribute("value");
  else $("progress").value = progress;
  showTitle(state);
  for (const part of [edits, draft, steps, layers, properties]) part.update(state);
  if (scene) viewer?.show(state);
}

function showTab() {
  for (const pane of document.querySelectorAll("[data-tab]")) pane.hidden = !pane.dataset.tab.includes(chosen("tabs"));
  $("panes").scrollTop = 0;
  if (chosen("tabs") === "layers") layers.findFiles();
  draft.changeTab();
}

/** Of a folder's terrains, the server cooks the one whose page last had the focus. */
function open() {
  post("open").catch(() => {}); // If the server has stopped, the long poll says so.
  if (chosen("tabs") === "layers") layers.findFiles();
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
  draft = new Draft(await requestJson("tools"), edits);
  steps = new Steps(draft, edits);
  $("tabs").onchange = showTab;
  window.onfocus = open;
  open();
  for await (const latest of states()) {
    const before = state;
    takeState(latest);
    if (!before) startViewer().catch(showFailure);
    else if (!viewer && latest.cesium !== before.cesium) location.reload(); // It was restarted with --cesium.
  }
}

main().catch(showFailure);
