// Where the terrain stands in Cesium's Earth-centred space, and which way is up there.
const { Cartesian3, Ellipsoid, IntersectionTests, Matrix3, Plane, Quaternion, Ray } = Cesium;

export const add = (a, b) => Cartesian3.add(a, b, new Cartesian3());
export const subtract = (a, b) => Cartesian3.subtract(a, b, new Cartesian3());
export const scale = (a, by) => Cartesian3.multiplyByScalar(a, by, new Cartesian3());
export const cross = (a, b) => Cartesian3.cross(a, b, new Cartesian3());
export const unit = (a) => Cartesian3.normalize(a, new Cartesian3());

/** Turn a camera about a line through `pivot`. */
export function turn(camera, pivot, axis, angle) {
  const rotation = Matrix3.fromQuaternion(Quaternion.fromAxisAngle(axis, angle));
  const rotate = (vector) => Matrix3.multiplyByVector(rotation, vector, new Cartesian3());
  camera.position = add(pivot, rotate(subtract(camera.position, pivot)));
  for (const name of ["direction", "up", "right"]) camera[name] = rotate(camera[name]);
}

/** A local tileset, whose x is east, y up and z south. It is set down on the equator, where y is up too. */
export class Flat {
  constructor(centre) {
    this.offset = subtract(new Cartesian3(0, Ellipsoid.WGS84.maximumRadius, 0), centre);
  }

  axes() {
    return { east: Cartesian3.UNIT_X, north: new Cartesian3(0, 0, -1), up: Cartesian3.UNIT_Y };
  }

  /** Where a ray meets the level of `anchor`. */
  level(ray, anchor) {
    return IntersectionTests.rayPlane(ray, Plane.fromPointNormal(anchor, Cartesian3.UNIT_Y));
  }

  /** Move the camera so that `to` appears where `from` did. */
  slide(camera, from, to) {
    camera.position = add(camera.position, subtract(to, from));
  }
}

/** The same for a tileset on the globe. */
export class Round {
  offset = Cartesian3.ZERO;

  axes(point) {
    const up = unit(point);
    const east = Math.abs(up.z) > 1 - 1e-12 ? Cartesian3.UNIT_Y : unit(cross(Cartesian3.UNIT_Z, up));
    return { east, north: cross(up, east), up };
  }

  level(ray, anchor) {
    const span = IntersectionTests.raySphere(ray, { center: Cartesian3.ZERO, radius: Cartesian3.magnitude(anchor) });
    return span && Ray.getPoint(ray, span.start || span.stop);
  }

  slide(camera, from, to) {
    const angle = Cartesian3.angleBetween(from, to);
    if (angle > 1e-13) turn(camera, Cartesian3.ZERO, unit(cross(from, to)), angle);
  }
}
