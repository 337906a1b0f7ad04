// Draw a 3D Tiles tileset in headless Chromium, with CesiumJS or with 3d-tiles-renderer at default settings.
// usage: node tiles3d.mjs DIR cesium|three VIEW OUT.png
// VIEW is JSON: `eye`, `direction` and `up` in the tileset's z-up space, `globe`, and optionally `rays`, a list of
// [origin, direction] for three.js to cast. With `hole`, the lines that cut a hole in CesiumJS's `globe`, that is drawn too,
// from the folder `base` beside DIR. Magenta is the background. Prints a JSON report.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { launch } from "./chromium.mjs";
import { serve, tilesetMounts } from "./serve.mjs";

const PAGE = `<!doctype html><link rel="icon" href="data:,"><body><canvas width="480" height="360"></canvas>
<script type="importmap">{"imports": {
  "three": "/modules/three/build/three.module.js", "three/addons/": "/modules/three/examples/jsm/"}}</script>`;

// Each of these runs in the page, and returns how to draw a frame and what to report.
async function cesium({ eye, direction, up, globe, hole }, canvas, errors) {
  const { Cartesian3, Matrix4 } = Cesium;
  const scene = new Cesium.Scene({ canvas, msaaSamples: 1, orderIndependentTranslucency: false });
  Object.assign(scene, { rethrowRenderErrors: true, backgroundColor: Cesium.Color.MAGENTA });
  const frame = globe ? Matrix4.IDENTITY : Cesium.Transforms.eastNorthUpToFixedFrame(Cartesian3.fromDegrees(8, 46));
  const tileset = scene.primitives.add(await Cesium.Cesium3DTileset.fromUrl("/tiles/tileset.json", { modelMatrix: frame }));
  const vector = (xyz) => Matrix4.multiplyByPointAsVector(frame, Cartesian3.fromArray(xyz), new Cartesian3());
  scene.camera.setView({
    destination: Matrix4.multiplyByPoint(frame, Cartesian3.fromArray(eye), new Cartesian3()),
    orientation: { direction: vector(direction), up: vector(up) },
  });
  scene.light = new Cesium.DirectionalLight({ direction: scene.camera.directionWC.clone(), intensity: 3 });
  if (hole) {
    scene.globe = new Cesium.Globe();
    scene.fog.enabled = false;
    const terrainProvider = await Cesium.CesiumTerrainProvider.fromUrl("/base/", { requestVertexNormals: true });
    terrainProvider.errorEvent.addEventListener(({ message }) => errors.push(message));
    const look = { baseColor: Cesium.Color.SEAGREEN, enableLighting: true, showGroundAtmosphere: false };
    Object.assign(scene.globe, { terrainProvider, ...look });
    await new Function("viewer", `return (async () => { ${hole} })()`)({ scene });
  }
  const drawn = new Set();
  tileset.tileFailed.addEventListener(({ url, message }) => errors.push(`${url}: ${message}`));
  tileset.tileVisible.addEventListener((tile) => drawn.add(tile.content.url));
  function draw() {
    drawn.clear();
    scene.initializeFrame();
    scene.render();
    return tileset.tilesLoaded && (!hole || scene.globe.tilesLoaded);
  }
  return { gl: scene.context._gl, draw, report: () => ({ drawn: [...drawn] }) };
}

async function three({ eye, direction, up, globe, rays = [] }, canvas, errors) {
  const THREE = await import("three");
  const { TilesRenderer } = await import("/modules/3d-tiles-renderer/build/index.three.js");
  const vector = (xyz) => new THREE.Vector3(...xyz);
  const renderer = new THREE.WebGLRenderer({ canvas, logarithmicDepthBuffer: true });
  const camera = new THREE.PerspectiveCamera(47, 4 / 3, 1, globe ? 3e7 : 1e5);
  camera.position.copy(vector(eye));
  camera.up.copy(vector(up));
  camera.lookAt(vector(eye).add(vector(direction)));
  camera.updateMatrixWorld();
  const tiles = new TilesRenderer("/tiles/tileset.json");
  const { GLTFLoader } = await import("three/addons/loaders/GLTFLoader.js");
  const { MeshoptDecoder } = await import("three/addons/libs/meshopt_decoder.module.js");
  tiles.manager.addHandler(/\.glb$/, new GLTFLoader(tiles.manager).setMeshoptDecoder(MeshoptDecoder));
  tiles.setCamera(camera);
  tiles.setResolutionFromRenderer(camera, renderer);
  tiles.addEventListener("load-error", ({ url, error }) => errors.push(`${url}: ${error}`));
  const light = new THREE.DirectionalLight("white", 2.5);
  light.position.copy(vector(direction).negate());
  const scene = new THREE.Scene().add(tiles.group, light, new THREE.AmbientLight("white", 0.5));
  scene.background = new THREE.Color("magenta");
  function draw() {
    tiles.update();
    renderer.render(scene, camera);
    return tiles.visibleTiles.size > 0 && tiles.loadProgress === 1;
  }
  function cast([origin, heading]) {
    const hits = new THREE.Raycaster(vector(origin), vector(heading)).intersectObject(tiles.group);
    const hit = hits.find(({ object }) => !(object.geometry.userData.skirt || object.geometry.userData.water));
    return hit && { distance: hit.distance, tile: hit.object.userData.tile.content.uri };
  }
  const report = () => ({ drawn: [...tiles.visibleTiles].map((tile) => tile.content.uri), hits: rays.map(cast) });
  return { gl: renderer.getContext(), draw, report };
}

// Frames are not rasterised while loading: in software that is most of the cost.
async function shoot(client, view) {
  const [canvas, errors, deadline] = [document.querySelector("canvas"), [], performance.now() + 150_000];
  const { gl, draw, report } = await client(view, canvas, errors);
  if (view.hole) for (let frame = 0; frame < 3; frame++) draw(); // Its polygons are rasterised once, at the start.
  gl.enable(gl.RASTERIZER_DISCARD);
  for (let quietFrames = 0; quietFrames < 10; quietFrames = draw() ? quietFrames + 1 : 0) {
    if (performance.now() > deadline) throw new Error("the tiles did not finish loading");
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  gl.disable(gl.RASTERIZER_DISCARD);
  draw();
  return { png: canvas.toDataURL("image/png").split(",")[1], errors, ...report() };
}

const [dir, client, view, out] = process.argv.slice(2);
const browser = await launch();
const server = await serve({ ...tilesetMounts(dir), "/modules/": path.join(import.meta.dirname, "node_modules") });
try {
  const page = await browser.newPage();
  const thrown = [];
  page.on("pageerror", (error) => thrown.push(error.message));
  await page.route(`${server.origin}/`, (route) => route.fulfill({ contentType: "text/html", body: PAGE }));
  await page.goto(server.origin);
  if (client === "cesium") await page.addScriptTag({ url: "/modules/cesium/Build/Cesium/Cesium.js" });
  const { png, errors, ...report } = await page.evaluate(`(${shoot})(${{ cesium, three }[client]}, ${view})`);
  writeFileSync(out, Buffer.from(png, "base64"));
  console.log(JSON.stringify({ ...report, errors: [...errors, ...thrown, ...server.notFound] }));
} finally {
  await browser.close();
  server.close();
}
