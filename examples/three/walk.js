// Streams a local 3D Tiles tileset from `cook build --format 3d-tiles`, and walks a camera over it.
// ?tileset=URL chooses the tileset, ?at=X,Z where to start, and ?baked shows the tiles' own colours.
import * as THREE from "three";
import { MeshoptDecoder } from "three/addons/libs/meshopt_decoder.module.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";
import { TilesRenderer } from "3d-tiles-renderer";
import { SplatPlugin } from "./splat.js";
import { WaterPlugin } from "./water.js";

const EYE_HEIGHT = 1.7;
const SPEED = 5; // Metres a second.
const SHADOW_REACH = 4000; // The most metres from the camera.
const HAZE = new THREE.Color("#c3d3e4");
const query = new URLSearchParams(location.search);

export const renderer = new THREE.WebGLRenderer({ antialias: true });
Object.assign(renderer.shadowMap, { enabled: true, autoUpdate: false });
document.body.append(renderer.domElement);
export const scene = new THREE.Scene();
scene.fog = new THREE.FogExp2(HAZE, 0.000085);
const sun = new THREE.DirectionalLight("#fff0d8", 3.4);
sun.castShadow = true;
sun.shadow.mapSize.set(2048, 2048);
scene.add(sun, sun.target, new THREE.HemisphereLight("#b4ccf4", "#6b6a58", 1.25));

const sky = new OffscreenCanvas(256, 128).getContext("2d");
sky.fillStyle = sky.createLinearGradient(0, 48, 0, 64);
sky.fillStyle.addColorStop(0, "#4f86cf");
sky.fillStyle.addColorStop(1, HAZE.getStyle());
sky.fillRect(0, 0, 256, 128);
scene.background = new THREE.CanvasTexture(sky.canvas, THREE.EquirectangularReflectionMapping);
scene.background.colorSpace = THREE.SRGBColorSpace;

export const camera = new THREE.PerspectiveCamera(60, 1, 0.3, 20_000);
camera.rotation.set(-0.15, 0, 0, "YXZ");
// Only tiles that a camera sees are loaded. This one looks down, so that there is always ground to stand on.
const downward = new THREE.PerspectiveCamera(60, 1, 0.3, 20_000);
downward.rotation.x = -Math.PI / 2;

export const tiles = new TilesRenderer(query.get("tileset") ?? "tiles/tileset.json");
tiles.manager.addHandler(/\.glb$/, new GLTFLoader(tiles.manager).setMeshoptDecoder(MeshoptDecoder));
const water = new WaterPlugin();
tiles.registerPlugin(water);
if (!query.has("baked")) tiles.registerPlugin(new SplatPlugin());
tiles.group.rotation.x = -Math.PI / 2; // 3D Tiles is z-up. This gives back the asset's x, y, z.
tiles.setCamera(camera);
tiles.setCamera(downward);
scene.add(tiles.group);
scene.updateMatrixWorld();

const bounds = new THREE.Box3();
tiles.addEventListener("load-error", ({ url, error }) => (document.querySelector("p").textContent = `${url}: ${error}`));
tiles.addEventListener("load-root-tileset", () => {
  tiles.getBoundingBox(bounds);
  bounds.applyMatrix4(tiles.group.matrixWorld).getCenter(camera.position).setY(bounds.max.y + EYE_HEIGHT);
  if (query.has("at")) [camera.position.x, camera.position.z] = query.get("at").split(",").map(Number);
});
tiles.addEventListener("load-model", ({ scene: model }) => model.traverse((mesh) => {
  if (!mesh.isMesh) return;
  const { skirt, water, paving, deck } = mesh.geometry.userData;
  Object.assign(mesh, { receiveShadow: true, castShadow: !(skirt || water || paving) });
  // These lie only centimetres over the ground, which a depth buffer cannot tell from afar.
  if (water || paving || deck) Object.assign(mesh.material, { polygonOffset: true, polygonOffsetUnits: -4 });
}));
tiles.addEventListener("tile-visibility-change", () => {
  const { center, radius } = bounds.getBoundingSphere(new THREE.Sphere());
  const reach = Math.min(radius, SHADOW_REACH);
  sun.target.position.copy(radius > reach ? camera.position : center);
  sun.position.set(-0.77, 0.53, 0.36).multiplyScalar(reach).add(sun.target.position);
  Object.assign(sun.shadow.camera, { left: -reach, right: reach, top: reach, bottom: -reach, far: 2 * reach });
  sun.shadow.camera.updateProjectionMatrix();
  sun.shadow.normalBias = reach / 500;
  renderer.shadowMap.needsUpdate = true;
});

const raycaster = new THREE.Raycaster(new THREE.Vector3(), new THREE.Vector3(0, -1, 0));

/** The height of the ground at x, z, or of a bridge that is below `eye`; undefined over a hole or off the terrain. */
export function heightAt(x, z, eye = Infinity) {
  raycaster.ray.origin.set(x, bounds.max.y + 1, z);
  return raycaster.intersectObject(tiles.group).find(({ object, point }) => {
    const { skirt, water, paving, deck } = object.geometry.userData;
    return !(skirt || water || paving) && !(deck && point.y > eye);
  })?.point.y;
}

const held = new Set();
addEventListener("keydown", (event) => held.add(event.code));
addEventListener("keyup", (event) => held.delete(event.code));
addEventListener("blur", () => held.clear());
addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
  if (!buttons) return;
  camera.rotation.y -= movementX / 300;
  camera.rotation.x = THREE.MathUtils.clamp(camera.rotation.x - movementY / 300, -1.5, 1.5);
});

function resize() {
  renderer.setSize(innerWidth, innerHeight);
  camera.aspect = innerWidth / innerHeight;
  camera.updateProjectionMatrix();
  for (const each of [camera, downward]) tiles.setResolutionFromRenderer(each, renderer);
}
addEventListener("resize", resize);
resize();

/** Take a step, unless there is no ground to step on. */
function walk(seconds) {
  const step = new THREE.Vector3(held.has("KeyD") - held.has("KeyA"), 0, held.has("KeyS") - held.has("KeyW"));
  step.applyAxisAngle(camera.up, camera.rotation.y).setLength(seconds * SPEED * (held.has("ShiftLeft") ? 5 : 1));
  const { x, z } = step.add(camera.position);
  const height = heightAt(x, z, camera.position.y);
  if (height !== undefined) camera.position.set(x, height + EYE_HEIGHT, z);
}

export function draw(seconds) {
  downward.position.copy(camera.position);
  camera.updateMatrixWorld();
  downward.updateMatrixWorld();
  tiles.update();
  water.reflect(renderer, scene, camera, seconds);
  renderer.render(scene, camera);
}

let last = 0;
renderer.setAnimationLoop((now) => {
  walk(Math.min(now - last, 100) / 1000);
  last = now;
  draw(now / 1000);
});
