// Streams a local 3D Tiles tileset from `cook build --format 3d-tiles`, and walks a camera over it.
// ?tileset=URL chooses the tileset, ?at=X,Z where to start, and ?baked shows the tiles' own colour images.
import * as THREE from "three";
import { TilesRenderer } from "3d-tiles-renderer";
import { SplatPlugin } from "./splat.js";

const EYE_HEIGHT = 1.7;
const SPEED = 5; // Metres a second.
const query = new URLSearchParams(location.search);

export const renderer = new THREE.WebGLRenderer({ antialias: true });
document.body.append(renderer.domElement);
export const scene = new THREE.Scene();
scene.background = new THREE.Color("#b8d4ee");
const sun = new THREE.DirectionalLight("white", 2.2);
sun.position.set(-1, 1.5, 1);
scene.add(sun, new THREE.HemisphereLight("#dde8ff", "#665544", 1.1));

export const camera = new THREE.PerspectiveCamera(60, 1, 0.2, 20_000);
camera.rotation.set(-0.15, 0, 0, "YXZ");
// Only tiles that a camera sees are loaded. This one looks down, so that there is always ground to stand on.
const downward = new THREE.PerspectiveCamera(60, 1, 0.2, 20_000);
downward.rotation.x = -Math.PI / 2;

export const tiles = new TilesRenderer(query.get("tileset") ?? "tiles/tileset.json");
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

const raycaster = new THREE.Raycaster(new THREE.Vector3(), new THREE.Vector3(0, -1, 0));

/** The height of the loaded ground at x, z; undefined over a hole or off the terrain. */
export function heightAt(x, z) {
  raycaster.ray.origin.set(x, bounds.max.y + 1, z);
  return raycaster.intersectObject(tiles.group).find((hit) => !hit.object.geometry.userData.skirt)?.point.y;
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
  const height = heightAt(x, z);
  if (height !== undefined) camera.position.set(x, height + EYE_HEIGHT, z);
}

let last = 0;
renderer.setAnimationLoop((now) => {
  walk(Math.min(now - last, 100) / 1000);
  last = now;
  downward.position.copy(camera.position);
  camera.updateMatrixWorld();
  downward.updateMatrixWorld();
  tiles.update();
  renderer.render(scene, camera);
});
