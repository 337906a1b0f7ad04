// The quadtree: which tiles to load and draw for a camera, and queries of the ground that they make up.
import { setError } from "./dom.js";
import { Mesh } from "./mesh.js";
import { request, requestJson } from "./server.js";

const { Cartesian3, Intersect, IntersectionTests, Ray } = Cesium;
const MAX_REQUESTS = 5; // Browsers allow six, and one waits for the next state.
const MAX_CACHED_TILES = 600;
const MAX_DRAWN_TRIANGLES = 6e6;

/** Whether to draw a tile's children in its place: its error is over a pixel, or it or its triangles look large. */
function needsRefining({ header, sphere }, pixelsPerMetre) {
  const radius = sphere.radius * pixelsPerMetre;
  const triangleArea = (2 * radius ** 2) / header.triangles;
  return header.bound * pixelsPerMetre > 1 || radius > 260 || (radius > 70 && triangleArea > 16);
}

export class Tiles {
  /** Each is {name, level, mesh, quadrants}. `quadrants` flags the parts that no child draws. */
  drawn = [];
  /** Whether every tile that the last camera wanted has arrived, from the latest build. */
  complete = false;
  #cache = new Map(); // By name, the least recently used first.
  #wanted = new Set();
  #requests = 0;
  #checked; // The last version for which the cached meshes were checked.

  /** `onLoad` is called when a request ends, and `onDrop` with each mesh that is no longer needed. */
  constructor(offset, onLoad, onDrop) {
    Object.assign(this, { offset, onLoad, onDrop });
  }

  /** Start on a new build. Meshes that it left alone are kept, and the rest stay on screen until replaced. */
  async reset(roots, version) {
    Object.assign(this, { roots, version, complete: false });
    setError("tile", null);
    const loaded = [...this.#cache.values()].filter((tile) => tile.mesh);
    const body = loaded.map((tile) => tile.name).join(" ");
    const keys = await requestJson("keys", { method: "POST", body }).catch(() => ({})); // Then all are loaded again.
    if (version !== this.version) return;
    for (const tile of loaded) if (tile.mesh && tile.mesh.header.key === keys[tile.name]) tile.version = version;
    this.#checked = version;
    this.onLoad();
  }

  /** Set `drawn` for a camera, and request what is missing. `detail` multiplies the screen's resolution. */
  select(camera, pixelsHigh, detail) {
    const volume = camera.frustum.computeCullingVolume(camera.positionWC, camera.directionWC, camera.upWC);
    const focalLength = (detail * pixelsHigh) / (2 * Math.tan(camera.frustum.fovy / 2));
    const drawn = [];
    const queue = this.roots.map((name) => this.#use(name));
    let triangles = 0;
    for (const { name, mesh } of queue) { // Breadth first: the queue grows during the loop.
      if (!mesh || volume.computeVisibility(mesh.sphere) === Intersect.OUTSIDE) continue;
      const { header, sphere } = mesh;
      const distance = Math.max(Cartesian3.distance(camera.positionWC, sphere.center) - sphere.radius, 1e-3);
      const refine = needsRefining(mesh, focalLength / distance) && triangles < MAX_DRAWN_TRIANGLES;
      const children = header.children.map((child) => (refine && child ? this.#use(child) : undefined));
      queue.push(...children.filter(Boolean));
      const isClippedAway = (i) => (i & 1 && header.split[0] >= 1) || (i & 2 && header.split[1] >= 1);
      const quadrants = children.map((child, i) => !child?.mesh && !isClippedAway(i));
      if (quadrants.includes(true)) {
        drawn.push({ name, level: parseInt(name), mesh, quadrants });
        triangles += header.triangles;
      }
    }
    const stale = queue.filter((tile) => tile.version !== this.version);
    const limit = this.#checked === this.version ? MAX_REQUESTS : 0;
    for (const tile of stale) if (!tile.loading && this.#requests < limit) this.#load(tile);
    Object.assign(this, { drawn, complete: !stale.length });
    this.#wanted = new Set(queue);
    this.#evict(Math.max(MAX_CACHED_TILES, queue.length));
  }

  /** Where a ray first meets the drawn tiles: {x, y} in the frame, `point` in space, and `distance`. */
  intersect(ray) {
    let best;
    for (const { mesh, quadrants } of this.drawn) {
      const span = IntersectionTests.raySphere(ray, mesh.sphere);
      if (!span || span.start > best?.distance) continue;
      const hit = mesh.intersect(ray, quadrants);
      if (hit && !(hit.distance > best?.distance)) best = hit;
    }
    return best && { ...best, point: Ray.getPoint(ray, best.distance) };
  }

  /** The {height, name, header} of the finest tile in use at a point of the frame, whether in view or not. */
  groundAt(x, y) {
    const inUse = (name) => (this.#wanted.has(this.#cache.get(name)) && this.#cache.get(name).mesh ? name : undefined);
    let name = this.roots.find((root) => inUse(root) && this.#cache.get(root).mesh.toUv(x, y));
    while (name) {
      const { mesh } = this.#cache.get(name);
      const uv = mesh.toUv(x, y);
      const child = uv && inUse(mesh.header.children[mesh.quadrant(...uv)]);
      if (!child) {
        const height = uv && mesh.heightAt(...uv);
        return height === undefined ? undefined : { height, name, header: mesh.header };
      }
      name = child;
    }
    return undefined;
  }

  destroy() {
    this.#evict(0);
  }

  #use(name) {
    const tile = this.#cache.get(name) ?? { name };
    this.#cache.delete(name);
    this.#cache.set(name, tile);
    return tile;
  }

  #evict(keep) {
    for (const [name, tile] of this.#cache) {
      if (this.#cache.size <= keep) return;
      this.#cache.delete(name);
      this.#replaceMesh(tile, undefined);
    }
  }

  #replaceMesh(tile, mesh) {
    if (tile.mesh) this.onDrop(tile.mesh);
    tile.mesh = mesh;
  }

  async #load(tile) {
    const { version } = this;
    tile.loading = true;
    this.#requests++;
    try {
      const response = await request(`mesh/${tile.name}`, { cache: "no-store" });
      this.#replaceMesh(tile, new Mesh(await response.arrayBuffer(), this.offset));
    } catch (error) {
      if (version === this.version) setError("tile", `Tile ${tile.name} cannot be drawn: ${error.message}`);
    }
    Object.assign(tile, { version, loading: false });
    this.#requests--;
    this.onLoad();
  }
}
