// Draws the README's picture from the 3D Tiles of the Lakeland fixture, with three.js in headless Chromium.
// It needs what `make test-cesium` does. `make picture` runs it: node docs/showcase.mjs TILESET OUT.jpg
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { launch } from "../tests/cesium/chromium.mjs";
import { serve } from "../tests/cesium/serve.mjs";

const IMPORTS = {
  "three": "/modules/three/build/three.module.js",
  "three/addons/": "/modules/three/examples/jsm/",
  "3d-tiles-renderer": "/modules/3d-tiles-renderer/build/index.three.js",
};
const VIEW = { eye: [2400, 660, 5150], target: [2470, 400, 2400], lake: [2270, 198.3, 3930] };

// Runs in the page.
async function draw({ eye, target, lake }) {
  const THREE = await import("three");
  const { Reflector } = await import("three/addons/objects/Reflector.js");
  const { TilesRenderer } = await import("3d-tiles-renderer");
  const { SplatPlugin } = await import("/example/splat.js");
  const [WIDTH, HEIGHT, WIRE_WIDTH, SUPERSAMPLING] = [1200, 720, 600, 2];
  const HAZE = "#c3d3e4";

  const renderer = new THREE.WebGLRenderer({ preserveDrawingBuffer: true });
  renderer.setSize(WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING);
  renderer.shadowMap.enabled = true;
  const camera = new THREE.PerspectiveCamera(38, WIDTH / HEIGHT, 20, 40_000);
  camera.position.set(...eye);
  camera.lookAt(...target);
  camera.updateMatrixWorld();

  const scene = new THREE.Scene();
  scene.fog = new THREE.FogExp2(HAZE, 0.000085);
  const sun = new THREE.DirectionalLight("#fff0d8", 3.4);
  sun.target.position.set(2560, 500, 2560);
  sun.position.set(-3600, 2500, 1700).add(sun.target.position);
  sun.castShadow = true;
  Object.assign(sun.shadow.camera, { left: -3700, right: 3700, top: 2600, bottom: -2600, far: 10_000 });
  Object.assign(sun.shadow, { normalBias: 5, radius: 2 }).mapSize.set(4096, 4096);
  scene.add(sun, sun.target, new THREE.HemisphereLight("#b4ccf4", "#6b6a58", 1.25));

  const dome = new THREE.SphereGeometry(20_000, 32, 128);
  const skyAt = (i) => new THREE.Color(HAZE).lerp(new THREE.Color("#4f86cf"), THREE.MathUtils.clamp(dome.attributes.position.getY(i) / 6500, 0, 1));
  const colours = Array.from({ length: dome.attributes.position.count }, (_, i) => skyAt(i).toArray());
  dome.setAttribute("color", new THREE.Float32BufferAttribute(colours.flat(), 3));
  const sky = new THREE.Mesh(dome, new THREE.MeshBasicMaterial({ vertexColors: true, side: THREE.BackSide, fog: false }));
  scene.add(sky);

  // A second camera sees the whole terrain, so that mountains out of view are loaded and cast their shadows.
  const above = new THREE.OrthographicCamera(0, 5120, 0, -5120, -2000, 2000).rotateX(-Math.PI / 2);
  above.updateMatrixWorld();
  const tiles = new TilesRenderer("/tiles/tileset.json");
  tiles.registerPlugin(new SplatPlugin());
  tiles.group.rotation.x = -Math.PI / 2;
  tiles.errorTarget = 0.01;
  tiles.setCamera(above);
  tiles.setResolution(above, 4096, 4096);
  scene.add(tiles.group);
  scene.updateMatrixWorld();
  for (let quiet = 0; quiet < 20; quiet = tiles.root && tiles.loadProgress === 1 ? quiet + 1 : 0) {
    tiles.update();
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
  const ground = [];
  tiles.group.traverse((object) => object.isMesh && !object.geometry.userData.skirt && ground.push(object));
  for (const mesh of ground) mesh.castShadow = mesh.receiveShadow = true;

  const mirror = new Reflector(new THREE.PlaneGeometry(1580, 1620), { textureWidth: 700, textureHeight: 420, multisample: 0 });
  mirror.material.fragmentShader = mirror.material.fragmentShader.replace("color ), 1.0 )", "color ), 0.36 )");
  mirror.material.uniforms.color.value.setScalar(0.5);
  mirror.material.transparent = true;
  mirror.rotateX(-Math.PI / 2).position.set(...lake);
  scene.add(mirror);

  const picture = Object.assign(document.createElement("canvas"), { width: WIDTH + WIRE_WIDTH, height: HEIGHT }).getContext("2d");
  picture.imageSmoothingQuality = "high";
  renderer.render(scene, camera);
  picture.drawImage(renderer.domElement, 0, 0, WIDTH, HEIGHT);

  // The triangles, over plain shading, in a closer view of the same scene.
  scene.remove(sky, mirror);
  scene.background = new THREE.Color("white");
  scene.fog = new THREE.Fog("white", 1200, 5500);
  const paper = new THREE.MeshLambertMaterial({ color: "#b0b0b0", emissive: "#a0a0a0", polygonOffset: true, polygonOffsetFactor: 1, polygonOffsetUnits: 1 });
  const ink = new THREE.MeshBasicMaterial({ color: "#14202e", wireframe: true });
  for (const mesh of ground) {
    Object.assign(mesh, { material: paper, receiveShadow: false });
    scene.add(new THREE.Mesh(mesh.geometry.clone().applyMatrix4(mesh.matrixWorld), ink));
  }
  renderer.setSize(WIRE_WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING);
  camera.aspect = WIRE_WIDTH / HEIGHT;
  camera.updateProjectionMatrix();
  camera.position.set(2250, 1050, 4350);
  camera.lookAt(2000, 300, 2800);
  renderer.render(scene, camera);
  picture.drawImage(renderer.domElement, WIDTH, 0, WIRE_WIDTH, HEIGHT);
  picture.fillStyle = "white";
  picture.fillRect(WIDTH, 0, 6, HEIGHT);
  return picture.canvas.toDataURL("image/jpeg", 0.84).split(",")[1];
}

const [tileset, out] = process.argv.slice(2);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const server = await serve({ "/tiles/": tileset, "/modules/": here("../tests/cesium/node_modules"), "/example/": here("../examples/three") });
const browser = await launch();
try {
  const page = await browser.newPage();
  page.on("console", (message) => message.type() === "error" && console.error(message.text()));
  const body = `<link rel="icon" href="data:,"><script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`;
  await page.route(`${server.origin}/`, (route) => route.fulfill({ contentType: "text/html", body }));
  await page.goto(server.origin);
  writeFileSync(out, Buffer.from(await page.evaluate(draw, VIEW), "base64"));
} finally {
  await browser.close();
  server.close();
}
