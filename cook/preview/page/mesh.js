// One tile's mesh, as the server's `mesh` route sends it, and the queries that the page makes of it.
import { add, subtract } from "./frames.js";

const { BoundingSphere, Cartesian3, IntersectionTests, Ray } = Cesium;
export const FLOATS_PER_VERTEX = 9; // Position, normal, and then these:
const [U, V, HEIGHT] = [6, 7, 8];

const pixelCount = (size) => (size ? size[0] * size[1] : 0);

export class Mesh {
  /** `offset` moves the tileset to where it is drawn. */
  constructor(buffer, offset) {
    const length = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
    const vertices = new Float32Array(buffer, 4 + length, header.rows * FLOATS_PER_VERTEX);
    const indices = new Uint32Array(buffer, vertices.byteOffset + vertices.byteLength, header.indices);
    const paint = new Uint8Array(buffer, indices.byteOffset + indices.byteLength, 4 * pixelCount(header.paint));
    const water = new Uint8Array(buffer, paint.byteOffset + paint.byteLength, pixelCount(header.water));
    const sphere = new BoundingSphere(add(Cartesian3.fromArray(header.centre), offset), header.radius);
    Object.assign(this, { header, vertices, indices, paint, water, sphere });
  }

  /** The index of the child that covers u, v. */
  quadrant(u, v) {
    return (u > this.header.split[0]) + 2 * (v > this.header.split[1]);
  }

  /** The u, v of a point of the frame; undefined if it is outside the tile. */
  toUv(x, y) {
    const [west, south, east, north] = this.header.rect;
    const uv = [(x - west) / (east - west), (y - south) / (north - south)];
    return uv.every((share) => share > -1e-9 && share < 1 + 1e-9) ? uv : undefined;
  }

  /** The height at u, v; undefined in a hole. */
  heightAt(u, v) {
    const { vertices, indices } = this;
    for (let i = 0; i < 3 * this.header.triangles; i += 3) {
      const a = indices[i] * FLOATS_PER_VERTEX, b = indices[i + 1] * FLOATS_PER_VERTEX, c = indices[i + 2] * FLOATS_PER_VERTEX;
      const area = (p, q) => (vertices[p + U] - u) * (vertices[q + V] - v) - (vertices[p + V] - v) * (vertices[q + U] - u);
      const wa = area(b, c), wb = area(c, a), wc = area(a, b), sum = wa + wb + wc;
      if (Math.min(wa / sum, wb / sum, wc / sum) > -1e-6) {
        return (wa * vertices[a + HEIGHT] + wb * vertices[b + HEIGHT] + wc * vertices[c + HEIGHT]) / sum;
      }
    }
    return undefined;
  }

  /** A ray's nearest hit in the flagged quadrants, skirts aside: its distance, and its x, y in the frame. */
  intersect(ray, quadrants) {
    const { header, vertices, indices } = this;
    const local = new Ray(subtract(ray.origin, this.sphere.center), ray.direction);
    const corners = [0, 1, 2].map(() => new Cartesian3());
    const [west, south, east, north] = header.rect;
    let best;
    for (let i = 0; i < 3 * header.triangles; i += 3) {
      for (let k = 0; k < 3; k++) Cartesian3.fromArray(vertices, indices[i + k] * FLOATS_PER_VERTEX, corners[k]);
      const distance = IntersectionTests.rayTriangleParametric(local, corners[0], corners[1], corners[2]);
      if (!(distance > 0) || distance > best?.distance) continue;
      const shares = Cesium.barycentricCoordinates(Ray.getPoint(local, distance), ...corners);
      if (!shares) continue;
      const [u, v] = [U, V].map((column) => Cartesian3.pack(shares, [])
        .reduce((sum, share, k) => sum + share * vertices[indices[i + k] * FLOATS_PER_VERTEX + column], 0));
      if (quadrants[this.quadrant(u, v)]) best = { distance, x: west + u * (east - west), y: south + v * (north - south) };
    }
    return best;
  }

  /** Line indices for a wireframe: each edge once. */
  edges() {
    const { header, indices } = this;
    const edges = new Map();
    for (let i = 0; i < 3 * header.triangles; i++) {
      const ends = [indices[i], indices[i % 3 === 2 ? i - 2 : i + 1]];
      edges.set(Math.min(...ends) * header.rows + Math.max(...ends), ends);
    }
    return Uint32Array.from([...edges.values()].flat());
  }
}
