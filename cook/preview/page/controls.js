// The pointer: move, turn and zoom about the ground under it, click, or hand a drag to the drafter.
// Cesium's own controller assumes a globe, which a local tileset lacks.
import { add, scale, subtract, turn } from "./world.js";

const { Cartesian2, Cartesian3 } = Cesium;
const CLICK_PIXELS = 4;
const RADIANS_A_PIXEL = 0.005;
const NEAREST_METRES = 0.5;

export function listen(canvas, viewer) {
  const { camera } = viewer.scene;
  const rayAt = (event) => camera.getPickRay(new Cartesian2(event.offsetX, event.offsetY));
  const anchorOn = (ray) => viewer.tiles.hit(ray)?.point ?? viewer.world.level(ray, viewer.centre);
  let drag;

  function orbit(pivot, dx, dy) {
    const { up } = viewer.world.axes(pivot);
    turn(camera, pivot, up, -dx * RADIANS_A_PIXEL);
    const pitch = Math.atan2(-Cartesian3.dot(camera.direction, up), Cartesian3.dot(camera.up, up));
    const wanted = Cesium.Math.clamp(pitch + dy * RADIANS_A_PIXEL, Math.min(pitch, 0.02), Math.max(pitch, Math.PI / 2));
    turn(camera, pivot, camera.right, pitch - wanted);
  }

  canvas.oncontextmenu = (event) => event.preventDefault();

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    const turning = event.button === 2 || event.shiftKey || event.ctrlKey;
    const drawing = event.button === 0 && !turning && viewer.drafter.active;
    drag = { turning, drawing, anchor: anchorOn(rayAt(event)), start: event, last: event };
    if (drawing) viewer.drafter.begin(viewer.tiles.hit(rayAt(event)));
  };

  canvas.onpointermove = (event) => {
    if (!drag) return;
    const { anchor, last } = drag;
    drag.last = event;
    if (drag.drawing) return viewer.drafter.extend(viewer.tiles.hit(rayAt(event)));
    if (drag.turning) orbit(anchor ?? viewer.centre, event.clientX - last.clientX, event.clientY - last.clientY);
    else if (anchor) {
      const under = viewer.world.level(rayAt(event), anchor);
      const reach = 20 * Cartesian3.distance(anchor, camera.position); // Near the horizon a pixel is miles.
      if (under && Cartesian3.distance(under, anchor) < reach) viewer.world.slide(camera, under, anchor);
    }
    viewer.redraw();
  };

  canvas.onpointerup = (event) => {
    const moved = drag && Math.hypot(event.clientX - drag.start.clientX, event.clientY - drag.start.clientY);
    if (drag && !drag.drawing && moved < CLICK_PIXELS) viewer.inspect(viewer.tiles.hit(rayAt(event)));
    drag = undefined;
  };
  canvas.onpointercancel = () => (drag = undefined);

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const target = anchorOn(rayAt(event)) ?? viewer.centre;
    const away = subtract(camera.position, target);
    const pixels = Cesium.Math.clamp(event.deltaY * (event.deltaMode ? 30 : 1), -400, 400);
    const distance = Cartesian3.magnitude(away);
    const wanted = Cesium.Math.clamp(distance * Math.exp(pixels / 500), NEAREST_METRES, 1e8);
    camera.position = add(target, scale(away, wanted / distance));
    viewer.redraw();
  }, { passive: false });
}
