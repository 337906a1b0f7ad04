// Ties the scene, the tiles and the panel together, and draws a frame whenever one of them changes.
import { frameTerrain, keepAboveGround, listenToPointer } from "./camera.js";
import { $, chosen, element, radio, setError } from "./dom.js";
import { GlobeFrame, LocalFrame, add, scale, unit } from "./frames.js";
import { showBearings, showLine, showMarker } from "./overlay.js";
import { showControls, showDescription, showLayers, showLevels } from "./panel.js";
import { Probe } from "./probe.js";
import { Renderer } from "./renderer.js";
import { request } from "./server.js";
import { Tiles } from "./tiles.js";

const { Cartesian3, Color } = Cesium;
const LOADING_FRAME_MS = 500; // Between frames while tiles arrive. Without a GPU, more would slow the loading.
const SETTLED_FRAMES = 3; // Cesium's globe also reports that it has loaded before it has requested anything.

function isSoftwareRenderer(gl) {
  const info = gl.getExtension("WEBGL_debug_renderer_info");
  return /swiftshader|llvmpipe|software/i.test(gl.getParameter(info?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
}

function createScene(canvas) {
  const scene = new Cesium.Scene({
    canvas,
    creditContainer: element("div"), // Never shown: it holds only the logo of ion, which is not used.
    scene3DOnly: true,
    orderIndependentTranslucency: false,
    contextOptions: { webgl: { antialias: false } }, // The scene does its own multisampling...
  });
  if (isSoftwareRenderer(canvas.getContext("webgl2"))) scene.msaaSamples = 1; // ...which is slow without a GPU.
  Object.assign(scene, { backgroundColor: Color.fromCssColorString("#11141a"), rethrowRenderErrors: true });
  Object.assign(scene.screenSpaceCameraController, { enableInputs: false, enableCollisionDetection: false });
  scene.fog.enabled = false;
  return scene;
}

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

async function loadLayerImage(index, side) {
  const response = await request(`texture/${index}`);
  return new ImageData(new Uint8ClampedArray(await response.arrayBuffer()), side);
}

export class Viewer {
  #probe = new Probe();
  #source;
  #layersKey;
  #loadingLayers = false;
  #scheduled = false;
  #urgent = false;
  #lastFrame = 0;
  #settledFrames = 0;

  constructor(draft) {
    this.draft = draft;
    this.scene = createScene($("view"));
    this.renderer = this.scene.primitives.add(new Renderer(this.scene.context));
    draft.onChange = () => this.redraw();
    listenToPointer($("view"), this);
    new ResizeObserver(() => this.redraw()).observe($("view"));
    for (const id of ["shading", "wireframe", "facets", "detail"]) $(id).oninput = () => this.redraw();
    $("native").oninput = () => this.#useProvider();
    $("home").onclick = () => {
      if (this.tiles) frameTerrain(this);
      this.redraw();
    };
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.#probe.at && this.inspect(undefined));
  }

  /** Show a state of the server. The camera stays, unless this is another terrain or it has moved elsewhere. */
  show({ scene: description, version, source }) {
    if (version === this.tiles?.version) return;
    const before = this.description;
    const isNew = source !== this.#source || description.globe !== before.globe || !overlap(description.rect, before.rect);
    const centre = Cartesian3.fromArray(description.centre);
    this.#source = source;
    this.description = description;
    this.renderer.describe(description);
    if (isNew) {
      this.frame = description.globe ? new GlobeFrame() : new LocalFrame(centre);
      this.tiles?.destroy();
      this.tiles = new Tiles(this.frame.offset, () => this.#schedule(), (mesh) => this.renderer.drop(mesh));
      $("native").checked = false;
      if (before) this.draft.clear();
    }
    if (description.layers.length > 1 && (isNew || before.layers.length < 2)) radio("shading", "materials").checked = true;
    this.centre = add(centre, this.frame.offset);
    this.tiles.reset(description.roots, version);
    showDescription(description);
    if (isNew) frameTerrain(this);
    this.#probe.inspect(isNew ? undefined : this.#probe.at, description.globe);
    this.#loadLayers();
    this.#lastFrame = performance.now();
    this.#useProvider();
  }

  /** The drawn ground under a pixel of the canvas: see `Tiles.intersect`. */
  pick(pixel) {
    const hit = this.tiles.intersect(this.scene.camera.getPickRay(pixel));
    return hit && { ...hit, pixel };
  }

  /** Describe the ground at a hit, or hide the card if there is none. */
  inspect(hit) {
    this.#probe.inspect(hit, this.description.globe);
    this.#showOverlays();
  }

  /** Draw a frame soon, even if tiles are still arriving. */
  redraw() {
    this.#urgent = true;
    this.#schedule();
  }

  /** Fetch the layers' textures, if the layers are not those of the last version. */
  async #loadLayers() {
    const { layers, textureSide } = this.description;
    const key = JSON.stringify([this.#source, layers, textureSide]);
    if (key === this.#layersKey) return;
    this.#layersKey = key;
    this.#loadingLayers = Boolean(textureSide);
    this.renderer.setLayerImages(null);
    showLayers(layers, null);
    setError("texture", null);
    if (!textureSide) return;
    let failed = false;
    const images = await Promise.all(layers.map(({ colour }, i) => loadLayerImage(i, textureSide).catch((error) => {
      setError("texture", error.message);
      failed = true;
      return new ImageData(Uint8ClampedArray.from(Color.fromCssColorString(colour).toBytes()), 1);
    })));
    if (key !== this.#layersKey) return;
    if (failed) this.#layersKey = null; // The next version tries again.
    this.renderer.setLayerImages(images);
    showLayers(layers, images);
    this.#loadingLayers = false;
    this.#schedule();
  }

  /** Let Cesium's own globe load the files, or go back to our meshes, as the checkbox says. */
  #useProvider() {
    setError("provider", null);
    this.scene.globe = $("native").checked ? new Cesium.Globe() : undefined;
    const { globe } = this.scene;
    showControls(Boolean(globe));
    this.#schedule();
    if (!globe) return;
    const fail = (error) => setError("provider", `CesiumTerrainProvider: ${error.message}`);
    Object.assign(globe, { baseColor: Color.fromCssColorString("#cfc6ae"), enableLighting: true, showGroundAtmosphere: false });
    Cesium.CesiumTerrainProvider.fromUrl(location.pathname, { requestVertexNormals: true, requestWaterMask: true }).then((provider) => {
      provider.errorEvent.addEventListener(fail);
      if (globe === this.scene.globe) globe.terrainProvider = provider;
      this.redraw();
    }, fail);
  }

  #schedule() {
    delete document.body.dataset.showing;
    if (this.#scheduled || !this.tiles) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      try {
        this.#update();
      } catch (error) {
        setError("page", `The terrain cannot be drawn: ${error.message}`);
      }
    });
  }

  #update() {
    const { scene, tiles } = this;
    const { camera, canvas, globe } = scene;
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    camera.frustum.aspectRatio = canvas.clientWidth / canvas.clientHeight;
    const select = () => tiles.select(camera, canvas.clientHeight, 2 ** $("detail").value);
    select();
    if (keepAboveGround(this)) select();
    const complete = tiles.complete && !this.#loadingLayers;
    if (!(this.#urgent || complete || globe || performance.now() > this.#lastFrame + LOADING_FRAME_MS)) return;
    this.#draw();
    this.#urgent = false;
    this.#lastFrame = performance.now();
    showControls(Boolean(globe));
    showLevels(this.description.levels, this.renderer.drawn);
    showBearings(this);
    this.#showOverlays();
    this.#settledFrames = globe?.terrainProvider.availability && globe.tilesLoaded ? this.#settledFrames + 1 : 0;
    if (globe && this.#settledFrames < SETTLED_FRAMES) this.#schedule();
    else if (complete) document.body.dataset.showing = tiles.version; // For scripts that take pictures.
  }

  #showOverlays() {
    const { at } = this.#probe;
    const ground = at && this.tiles.groundAt(at.x, at.y);
    this.#probe.showTile(ground);
    showMarker(this.scene, ground && this.frame.toSpace({ ...at, height: ground.height }));
    showLine(this.scene, this.draft.line);
  }

  #draw() {
    const { scene, renderer, draft } = this;
    const { camera, canvas } = scene;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const { east, north, up } = this.frame.axes(camera.position); // The sun is in the west.
    scene.light = new Cesium.DirectionalLight({ direction: unit(add(add(east, scale(north, 0.15)), scale(up, -0.95))) });
    const [wireframe, facets] = [$("wireframe").checked, $("facets").checked];
    renderer.style = { shading: chosen("shading"), wireframe, facets, fill: draft.filled };
    renderer.drawn = scene.globe ? [] : this.tiles.drawn;
    renderer.setShape(draft.weights);
    scene.initializeFrame();
    scene.render();
  }
}
