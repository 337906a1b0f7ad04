// Ties the scene, the tiles and the panel together, and draws a frame whenever one of them changes.
import { $, chosen, complain, element } from "./common.js";
import { listen } from "./controls.js";
import { Drafter } from "./drafter.js";
import { Painter } from "./painter.js";
import { showDescription, showLevels, showProbe } from "./panel.js";
import { Tiles } from "./tiles.js";
import { Flat, Round, add, cross, scale, unit } from "./world.js";

const { Cartesian3, Color } = Cesium;
const LOADING_FRAME_MS = 500; // While tiles arrive. Without a GPU, frames would crowd the loading out.
const WHOLE_EARTH = 9e6; // Metres across, from which a tileset is first seen from straight above.

/** Without a GPU, smooth edges take most of a frame's time. */
function isSoftware(gl) {
  const info = gl.getExtension("WEBGL_debug_renderer_info");
  return /swiftshader|llvmpipe|software/i.test(gl.getParameter(info?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
}

/** How far from its middle a box of this width, depth and height just fills the view. */
function fit([width, depth, height], pitch, [across, down]) {
  const [sine, cosine] = [Math.sin(pitch), Math.cos(pitch)];
  const nearer = (depth * cosine) / 2;
  return nearer + 0.55 * Math.max(width / across, (depth * sine + height * cosine) / down);
}

export class Viewer {
  #waiting = false;
  #urgent = false;
  #lastFrame = 0;

  constructor() {
    const canvas = $("view");
    const creditContainer = element("div"); // Never shown: it holds only the logo of ion, which is not used.
    this.scene = new Cesium.Scene({
      canvas,
      creditContainer,
      scene3DOnly: true,
      orderIndependentTranslucency: false,
      contextOptions: { webgl: { antialias: false } }, // The scene smooths edges itself.
    });
    if (isSoftware(canvas.getContext("webgl2"))) this.scene.msaaSamples = 1;
    Object.assign(this.scene, { backgroundColor: Color.fromCssColorString("#11141a"), rethrowRenderErrors: true });
    this.scene.screenSpaceCameraController.enableInputs = false;
    this.scene.screenSpaceCameraController.enableCollisionDetection = false;
    this.scene.fog.enabled = false;
    this.drafter = new Drafter((mask) => {
      this.painter.setMask(mask);
      this.redraw();
    });
    listen(canvas, this);
    new ResizeObserver(() => this.redraw()).observe(canvas);
    for (const id of ["shading", "wireframe", "facets", "detail"]) $(id).oninput = () => this.redraw();
    $("native").oninput = () => this.#useProvider();
    $("home").onclick = () => this.#goHome();
  }

  /** Show a state of the server. The camera stays where it is, unless the terrain moves to another world. */
  show({ scene: description, version, drafts }) {
    if (version === this.tiles?.version) return;
    const elsewhere = description.globe !== this.description?.globe;
    const centre = Cartesian3.fromArray(description.centre);
    this.description = description;
    this.painter ??= this.scene.primitives.add(new Painter(this.scene.context));
    this.painter.describe(description);
    if (elsewhere) {
      this.world = description.globe ? new Round() : new Flat(centre);
      this.tiles?.destroy();
      this.tiles = new Tiles(this.world.offset, () => this.#schedule(), (mesh) => this.painter.drop(mesh));
      $("native").checked = false;
      if (description.layers.length > 1) $("shading").querySelector("[value=materials]").checked = true;
    }
    this.centre = add(centre, this.world.offset);
    this.tiles.reset(description.roots, version);
    this.drafter.allow(drafts, description);
    showDescription(description);
    if (elsewhere) this.#goHome();
    this.#lastFrame = performance.now();
    this.#useProvider();
  }

  inspect(hit) {
    showProbe(hit, this.description.globe);
  }

  redraw() {
    this.#urgent = true;
    this.#schedule();
  }

  #goHome() {
    const { camera, canvas } = this.scene;
    const { east, north, up } = this.world.axes(this.centre);
    camera.frustum.aspectRatio = canvas.clientWidth / canvas.clientHeight || 1;
    const tangents = [camera.frustum.aspectRatio, 1].map((by) => by * Math.tan(camera.frustum.fovy / 2));
    const overhead = this.description.globe && this.description.size > WHOLE_EARTH;
    const pitch = overhead ? Math.PI / 2 : 0.75;
    const direction = add(scale(north, Math.cos(pitch)), scale(up, -Math.sin(pitch)));
    const distance = overhead ? (0.6 * WHOLE_EARTH) / Math.min(...tangents) : fit(this.description.extent, pitch, tangents);
    const position = add(add(this.centre, scale(direction, -distance)), scale(north, overhead ? 0 : -0.05 * distance));
    Object.assign(camera, { position, direction, right: east.clone(), up: cross(east, direction) });
    this.redraw();
  }

  /** Let Cesium's own globe load the files, or go back to our meshes, as the checkbox says. */
  #useProvider() {
    complain("provider", null);
    this.scene.globe = $("native").checked ? new Cesium.Globe() : undefined;
    const { globe } = this.scene;
    this.#schedule();
    if (!globe) return;
    const fail = (error) => complain("provider", `CesiumTerrainProvider: ${error.message}`);
    Object.assign(globe, { baseColor: Color.fromCssColorString("#cfc6ae"), enableLighting: true, showGroundAtmosphere: false });
    Cesium.CesiumTerrainProvider.fromUrl("/", { requestVertexNormals: true, requestWaterMask: true }).then((provider) => {
      provider.errorEvent.addEventListener(fail);
      if (globe === this.scene.globe) globe.terrainProvider = provider;
      this.redraw();
    }, fail);
  }

  #schedule() {
    delete document.body.dataset.showing;
    if (this.#waiting) return;
    this.#waiting = true;
    requestAnimationFrame(() => {
      this.#waiting = false;
      try {
        this.#update();
      } catch (error) {
        complain("page", `The terrain cannot be drawn: ${error.message}`);
      }
    });
  }

  #update() {
    const { scene, tiles } = this;
    const { camera, canvas } = scene;
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    camera.frustum.aspectRatio = canvas.clientWidth / canvas.clientHeight;
    tiles.choose(camera, canvas.clientHeight, 2 ** $("detail").value);
    if (!(this.#urgent || tiles.complete || scene.globe || performance.now() > this.#lastFrame + LOADING_FRAME_MS)) return;
    this.#draw();
    this.#urgent = false;
    this.#lastFrame = performance.now();
    showLevels(this.description.levels, this.painter.drawn);
    // A globe also calls itself loaded before it has asked for anything.
    this.quietFrames = scene.globe?.terrainProvider.availability && scene.globe.tilesLoaded ? this.quietFrames + 1 : 0;
    if (scene.globe && this.quietFrames < 3) this.#schedule();
    else if (tiles.complete) document.body.dataset.showing = tiles.version; // For scripts that take pictures.
  }

  #draw() {
    const { scene } = this;
    const { camera, canvas } = scene;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const { east, north, up } = this.world.axes(camera.position); // The sun is in the west.
    scene.light = new Cesium.DirectionalLight({ direction: unit(add(add(east, scale(north, 0.15)), scale(up, -0.95))) });
    const look = { shading: chosen("shading"), wireframe: $("wireframe").checked, facets: $("facets").checked };
    Object.assign(this.painter, { look, drawn: scene.globe ? [] : this.tiles.drawn });
    $("legend").hidden = look.shading !== "materials";
    scene.initializeFrame();
    scene.render();
  }
}
