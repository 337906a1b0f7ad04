// How a tileset's frame (x, y and height) sits in Cesium's Earth-centred space, for each of the two tilings.
const { Cartesian3, Cartographic, Ellipsoid, IntersectionTests, Matrix3, Plane, Quaternion, Ray } = Cesium;
const { toDegrees } = Cesium.Math;

export const add = (a, b) => Cartesian3.add(a, b, new Cartesian3());
export const subtract = (a, b) => Cartesian3.subtract(a, b, new Cartesian3());
export const scale = (a, by) => Cartesian3.multiplyByScalar(a, by, new Cartesian3());
export const cross = (a, b) => Cartesian3.cross(a, b, new Cartesian3());
export const unit = (a) => Cartesian3.normalize(a, new Cartesian3());

/** Rotate a camera about a line through `pivot`. */
export function rotateAbout(camera, pivot, axis, angle) {
  const rotation = Matrix3.fromQuaternion(Quaternion.fromAxisAngle(axis, angle));
  const rotate = (vector) => Matrix3.multiplyByVector(rotation, vector, new Cartesian3());
  camera.position = add(pivot, rotate(subtract(camera.position, pivot)));
  for (const name of ["direction", "up", "right"]) camera[name] = rotate(camera[name]);
}

/** A local tileset, drawn with x east, y up and z south. It is put on the equator, where y is up too. */
export class LocalFrame {
  constructor(centre) {
    this.offset = subtract(new Cartesian3(0, Ellipsoid.WGS84.maximumRadius, 0), centre);
  }

  axes() {
    return { east: Cartesian3.UNIT_X, north: new Cartesian3(0, 0, -1), up: Cartesian3.UNIT_Y };
  }

  fromSpace(point) {
    const { x, y, z } = subtract(point, this.offset);
    return { x, y: -z, height: y };
  }

  toSpace({ x, y, height }) {
    return add(new Cartesian3(x, height, -y), this.offset);
  }

  /** Where a ray reaches the height of `anchor`. */
  intersectLevel(ray, anchor) {
    return IntersectionTests.rayPlane(ray, Plane.fromPointNormal(anchor, Cartesian3.UNIT_Y));
  }

  /** Move the camera so that `to` appears where `from` did. */
  pan(camera, from, to) {
    camera.position = add(camera.position, subtract(to, from));
  }
}

/** The same for a tileset on the globe, whose x and y are longitude and latitude. */
export class GlobeFrame {
  offset = Cartesian3.ZERO;

  axes(point) {
    const up = unit(point);
    const east = Math.abs(up.z) > 1 - 1e-12 ? Cartesian3.UNIT_Y : unit(cross(Cartesian3.UNIT_Z, up));
    return { east, north: cross(up, east), up };
  }

  fromSpace(point) {
    const { longitude, latitude, height } = Cartographic.fromCartesian(point);
    return { x: toDegrees(longitude), y: toDegrees(latitude), height };
  }

  toSpace({ x, y, height }) {
    return Cartesian3.fromDegrees(x, y, height);
  }

  intersectLevel(ray, anchor) {
    const span = IntersectionTests.raySphere(ray, { center: Cartesian3.ZERO, radius: Cartesian3.magnitude(anchor) });
    return span && Ray.getPoint(ray, span.start || span.stop);
  }

  pan(camera, from, to) {
    const angle = Cartesian3.angleBetween(from, to);
    if (angle > 1e-13) rotateAbout(camera, Cartesian3.ZERO, unit(cross(from, to)), angle);
  }
}
