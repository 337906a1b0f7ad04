// The camera: its first view, its clearance above the ground, and the pointer's control of it.
// Cesium's own controller assumes a globe, which a local tileset lacks.
import { add, cross, rotateAbout, scale, subtract } from "./frames.js";

const { Cartesian2, Cartesian3 } = Cesium;
const { clamp } = Cesium.Math;
const CLICK_PIXELS = 4;
const RADIANS_PER_PIXEL = 0.005;
const CLEARANCE_METRES = 0.5;
const WHOLE_EARTH_METRES = 9e6; // A tileset this wide is first seen from straight above.

/** The distance from its middle at which a box of this width, depth and height just fills the view. */
function fittingDistance([width, depth, height], pitch, [across, down]) {
  const [sine, cosine] = [Math.sin(pitch), Math.cos(pitch)];
  return (depth * cosine) / 2 + 0.55 * Math.max(width / across, (depth * sine + height * cosine) / down);
}

/** Look north and down at the whole terrain. */
export function frameTerrain({ scene: { camera, canvas }, frame, centre, description }) {
  const { east, north, up } = frame.axes(centre);
  camera.frustum.aspectRatio = canvas.clientWidth / canvas.clientHeight || 1;
  const tangents = [camera.frustum.aspectRatio, 1].map((by) => by * Math.tan(camera.frustum.fovy / 2));
  const overhead = description.globe && description.size > WHOLE_EARTH_METRES;
  const pitch = overhead ? Math.PI / 2 : 0.75;
  const direction = add(scale(north, Math.cos(pitch)), scale(up, -Math.sin(pitch)));
  const distance = overhead
    ? (0.6 * WHOLE_EARTH_METRES) / Math.min(...tangents)
    : fittingDistance(description.extent, pitch, tangents);
  const position = add(add(centre, scale(direction, -distance)), scale(north, overhead ? 0 : -0.05 * distance));
  Object.assign(camera, { position, direction, right: east.clone(), up: cross(east, direction) });
}

/** Lift the camera if it is below the ground, or beside a local terrain and below its edge. Returns whether. */
export function keepAboveGround({ scene: { camera }, frame, tiles, description }) {
  const { globe, rect: [west, south, east, north], heights: [lowest] } = description;
  const { x, y, height } = frame.fromSpace(camera.position);
  const below = globe ? tiles.groundAt(x, y) : tiles.groundAt(clamp(x, west, east), clamp(y, south, north));
  const least = (below?.height ?? lowest) + CLEARANCE_METRES;
  if (height >= least - 1e-3) return false;
  camera.position = frame.toSpace({ x, y, height: least });
  return true;
}

/** Pan, orbit and zoom about the ground under the pointer. A click inspects it, and a drag may draw a shape. */
export function listenToPointer(canvas, viewer) {
  const { scene: { camera }, draft } = viewer;
  const pixelOf = (event) => new Cartesian2(event.offsetX, event.offsetY);
  const rayAt = (event) => camera.getPickRay(pixelOf(event));
  const anchorAt = (event) => viewer.pick(pixelOf(event))?.point ?? viewer.frame.intersectLevel(rayAt(event), viewer.centre);
  let drag;

  function orbit(pivot, dx, dy) {
    const { up } = viewer.frame.axes(pivot);
    rotateAbout(camera, pivot, up, -dx * RADIANS_PER_PIXEL);
    const pitch = Math.atan2(-Cartesian3.dot(camera.direction, up), Cartesian3.dot(camera.up, up));
    const wanted = clamp(pitch + dy * RADIANS_PER_PIXEL, Math.min(pitch, 0.02), Math.max(pitch, Math.PI / 2));
    rotateAbout(camera, pivot, camera.right, pitch - wanted);
  }

  function pan(anchor, ray) {
    const under = viewer.frame.intersectLevel(ray, anchor);
    const farthest = 20 * Cartesian3.distance(anchor, camera.position); // Near the horizon a pixel spans miles.
    if (under && Cartesian3.distance(under, anchor) < farthest) viewer.frame.pan(camera, under, anchor);
  }

  canvas.oncontextmenu = (event) => event.preventDefault();

  canvas.onpointerdown = (event) => {
    if (!viewer.tiles) return;
    document.activeElement.blur(); // So that Enter and Ctrl+Z go to the page, not to a field.
    canvas.setPointerCapture(event.pointerId);
    const orbiting = event.button === 2 || event.shiftKey || event.ctrlKey;
    const drawing = event.button === 0 && !orbiting && draft.drawing;
    drag = { orbiting, drawing, anchor: anchorAt(event), start: event, last: event };
    if (drawing) draft.begin(viewer.pick(pixelOf(event)));
  };

  canvas.onpointermove = (event) => {
    if (!drag) return;
    const { anchor, last } = drag;
    drag.last = event;
    if (drag.drawing) return draft.extend(viewer.pick(pixelOf(event)), false);
    if (drag.orbiting) orbit(anchor ?? viewer.centre, event.clientX - last.clientX, event.clientY - last.clientY);
    else if (anchor) pan(anchor, rayAt(event));
    viewer.redraw();
  };

  canvas.onpointerup = (event) => {
    if (!drag) return;
    const moved = Math.hypot(event.clientX - drag.start.clientX, event.clientY - drag.start.clientY);
    if (drag.drawing) draft.extend(viewer.pick(pixelOf(event)), true);
    else if (moved < CLICK_PIXELS) viewer.inspect(viewer.pick(pixelOf(event)));
    drag = undefined;
  };
  canvas.onpointercancel = () => (drag = undefined);

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (!viewer.tiles) return;
    const target = anchorAt(event) ?? viewer.centre;
    const away = subtract(camera.position, target);
    const pixels = clamp(event.deltaY * (event.deltaMode ? 30 : 1), -400, 400);
    const distance = Cartesian3.magnitude(away);
    const wanted = clamp(distance * Math.exp(pixels / 500), CLEARANCE_METRES, 1e8);
    camera.position = add(target, scale(away, wanted / distance));
    viewer.redraw();
  }, { passive: false });
}
