// The quadtree: which tiles to load and draw for a camera, and where a ray meets them.
import { ask, complain } from "./common.js";
import { add } from "./world.js";

const { BoundingSphere, Cartesian3, Intersect, IntersectionTests, Ray } = Cesium;
export const FLOATS_A_VERTEX = 9;
const MOST_REQUESTS = 5; // Browsers allow six, and one waits for the next state.
const MOST_KEPT = 600;
const MOST_DRAWN_TRIANGLES = 6e6;

/** Whether a tile should give way to its children, when a metre of it covers so many pixels. */
function looksCoarse({ head, sphere }, pixels) {
  const radius = sphere.radius * pixels;
  const triangleArea = (2 * radius ** 2) / head.triangles;
  return head.bound * pixels > 1 || radius > 260 || (radius > 70 && triangleArea > 16);
}

const pixels = (size) => (size ? size[0] * size[1] : 0);

/** A reply to the `mesh` route. */
function parse(buffer, offset) {
  const length = new DataView(buffer).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  const rows = new Float32Array(buffer, 4 + length, head.rows * FLOATS_A_VERTEX);
  const indices = new Uint32Array(buffer, rows.byteOffset + rows.byteLength, head.indices);
  const paint = new Uint8Array(buffer, indices.byteOffset + indices.byteLength, 3 * pixels(head.paint));
  const water = new Uint8Array(buffer, paint.byteOffset + paint.byteLength, pixels(head.water));
  const sphere = new BoundingSphere(add(Cartesian3.fromArray(head.centre), offset), head.radius);
  return { head, rows, indices, paint, water, sphere };
}

/** The nearest hit among a mesh's own triangles, with its place in the tiling's frame. */
function meet({ head, rows, indices, sphere }, ray, accept) {
  const local = new Ray(Cartesian3.subtract(ray.origin, sphere.center, new Cartesian3()), ray.direction);
  const corners = [0, 1, 2].map(() => new Cartesian3());
  let best;
  for (let i = 0; i < 3 * head.triangles; i += 3) {
    for (let k = 0; k < 3; k++) Cartesian3.fromArray(rows, indices[i + k] * FLOATS_A_VERTEX, corners[k]);
    const distance = IntersectionTests.rayTriangleParametric(local, ...corners);
    if (!(distance > 0) || distance > best?.distance) continue;
    const shares = Cesium.barycentricCoordinates(Ray.getPoint(local, distance), ...corners);
    if (!shares) continue;
    const [u, v] = [6, 7].map((column) => Cartesian3.pack(shares, [])
      .reduce((sum, share, k) => sum + share * rows[indices[i + k] * FLOATS_A_VERTEX + column], 0));
    const [west, south, east, north] = head.rect;
    if (accept(u, v)) best = { distance, x: west + u * (east - west), y: south + v * (north - south) };
  }
  return best;
}

export class Tiles {
  /** Each is {name, level, mesh, quarters}: `quarters` flags the parts that no child draws. */
  drawn = [];
  /** Whether all that the last camera wanted is here, from the latest build. */
  complete = false;
  #known = new Map(); // By name, the least recently wanted first.
  #requests = 0;

  /** `onLoad` is called when a request ends, and `onDrop` with each mesh that is no longer needed. */
  constructor(offset, onLoad, onDrop) {
    Object.assign(this, { offset, onLoad, onDrop });
  }

  /** Start on a new build. The old meshes stay on screen until theirs arrive. */
  reset(roots, version) {
    Object.assign(this, { roots, version, complete: false });
    complain("tile", null);
  }

  choose(camera, pixelsHigh, detail) {
    const volume = camera.frustum.computeCullingVolume(camera.positionWC, camera.directionWC, camera.upWC);
    const focal = (detail * pixelsHigh) / (2 * Math.tan(camera.frustum.fovy / 2));
    const drawn = [];
    const queue = this.roots.map((name) => this.#want(name));
    let triangles = 0;
    for (const { name, mesh } of queue) { // Breadth first: it grows as we go.
      if (!mesh || volume.computeVisibility(mesh.sphere) === Intersect.OUTSIDE) continue;
      const { head, sphere } = mesh;
      const distance = Math.max(Cartesian3.distance(camera.positionWC, sphere.center) - sphere.radius, 1e-3);
      const split = looksCoarse(mesh, focal / distance) && triangles < MOST_DRAWN_TRIANGLES;
      const children = head.children.map((child) => (split && child ? this.#want(child) : undefined));
      queue.push(...children.filter(Boolean));
      const beyond = (i) => (i & 1 && head.split[0] >= 1) || (i & 2 && head.split[1] >= 1);
      const quarters = children.map((child, i) => !child?.mesh && !beyond(i));
      if (quarters.includes(true)) {
        drawn.push({ name, level: parseInt(name), mesh, quarters });
        triangles += head.triangles;
      }
    }
    const stale = queue.filter((tile) => tile.version !== this.version);
    for (const tile of stale) if (!tile.loading && this.#requests < MOST_REQUESTS) this.#load(tile);
    Object.assign(this, { drawn, complete: !stale.length });
    this.#forget(Math.max(MOST_KEPT, queue.length));
  }

  hit(ray) {
    let best;
    for (const tile of this.drawn) {
      const { mesh, quarters } = tile;
      const span = IntersectionTests.raySphere(ray, mesh.sphere);
      if (!span || span.start > best?.distance) continue;
      const found = meet(mesh, ray, (u, v) => quarters[(u > mesh.head.split[0]) + 2 * (v > mesh.head.split[1])]);
      if (found && !(found.distance > best?.distance)) best = { ...found, tile };
    }
    return best && { ...best, point: Ray.getPoint(ray, best.distance) };
  }

  destroy() {
    this.#forget(0);
  }

  #want(name) {
    const tile = this.#known.get(name) ?? { name };
    this.#known.delete(name);
    this.#known.set(name, tile);
    return tile;
  }

  #forget(keep) {
    for (const [name, tile] of this.#known) {
      if (this.#known.size <= keep) return;
      this.#known.delete(name);
      this.#replace(tile, undefined);
    }
  }

  #replace(tile, mesh) {
    if (tile.mesh) this.onDrop(tile.mesh);
    tile.mesh = mesh;
  }

  async #load(tile) {
    const { version } = this;
    tile.loading = true;
    this.#requests++;
    try {
      const headers = tile.mesh ? { "If-None-Match": tile.tag } : {};
      const response = await ask(`mesh/${tile.name}`, { headers, cache: "no-store" });
      if (response.ok) {
        this.#replace(tile, parse(await response.arrayBuffer(), this.offset));
        tile.tag = response.headers.get("ETag");
      }
    } catch (error) {
      if (version === this.version) complain("tile", `Tile ${tile.name} cannot be drawn: ${error.message}`);
    }
    Object.assign(tile, { version, loading: false });
    this.#requests--;
    this.onLoad();
  }
}
