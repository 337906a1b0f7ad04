// What is drawn over the terrain in screen space: the click's marker, a drafted line, the north arrow and the scale bar.
import { $ } from "./dom.js";
import { subtract } from "./frames.js";

const { Cartesian2, Cartesian3 } = Cesium;
const LONGEST_BAR_PIXELS = 120;

/** A point in space on the canvas, in CSS pixels; undefined if it is behind the camera. */
function toPixel({ camera, canvas }, point) {
  const offset = subtract(point, camera.positionWC);
  const [right, up, depth] = [camera.rightWC, camera.upWC, camera.directionWC].map((axis) => Cartesian3.dot(offset, axis));
  const perMetre = pixelsPerMetre(camera, canvas, depth);
  return depth > 0 ? [canvas.clientWidth / 2 + right * perMetre, canvas.clientHeight / 2 - up * perMetre] : undefined;
}

const pixelsPerMetre = (camera, canvas, depth) => canvas.clientHeight / (2 * depth * Math.tan(camera.frustum.fovy / 2));

/** Put the marker on a point in space, or hide it. */
export function showMarker(scene, point) {
  const pixel = point && toPixel(scene, point);
  $("marker").setAttribute("visibility", pixel ? "visible" : "hidden");
  if (pixel) $("marker").setAttribute("transform", `translate(${pixel})`);
}

export function showLine(scene, points) {
  $("stroke").setAttribute("points", points.map((point) => toPixel(scene, point)).filter(Boolean).join(" "));
}

/** Turn the north arrow, and size the scale bar for the ground in the middle of the view. */
export function showBearings(viewer) {
  const { scene: { camera, canvas }, frame, centre } = viewer;
  const middle = viewer.pick(new Cartesian2(canvas.clientWidth / 2, canvas.clientHeight / 2))?.point ?? centre;
  const { east, north } = frame.axes(middle);
  const angle = Math.atan2(Cartesian3.dot(camera.rightWC, north), Cartesian3.dot(camera.rightWC, east));
  $("north").setAttribute("transform", `rotate(${Cesium.Math.toDegrees(angle)})`);

  const perMetre = pixelsPerMetre(camera, canvas, Cartesian3.distance(middle, camera.positionWC));
  const longest = LONGEST_BAR_PIXELS / perMetre;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const metres = decade * ([5, 2].find((digit) => digit * decade <= longest) ?? 1);
  $("scale").textContent = metres >= 1000 ? `${metres / 1000} km` : `${Number(metres.toPrecision(1))} m`;
  $("scale").style.width = `${metres * perMetre}px`;
  $("bearings").hidden = false;
}
