"""Which of many places are near which of many segments, without trying every pair."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.recipe.space import Box, Space

_MOST_PAIRS = 60_000  # Tried at once: few enough to stay in the processor's cache.


def neighbourhoods(x: Floats, y: Floats, boxes: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Split places into clusters, and yield the indices of each with those of the boxes that it may be in."""
    pending = [(np.flatnonzero(np.isfinite(x + y)), np.arange(len(boxes)))]
    while pending:
        places, near = pending.pop()
        if not places.size:
            continue
        xs, ys = x[places], y[places]
        box = Box.around(xs, ys)
        near = near[box.meets(boxes[near])]
        if not near.size:
            continue
        if places.size * near.size <= _MOST_PAIRS or places.size == 1:
            yield places, near
            continue
        first = xs <= box.centre[0] if box.x1 - box.x0 > box.y1 - box.y0 else ys <= box.centre[1]
        if first.all():
            first[places.size // 2 :] = False
        pending += [(places[first], near), (places[~first], near)]


def pairs(x: Floats, y: Floats, boxes: Floats) -> tuple[Ints, Ints]:
    """The indices of every place and box that holds it, in order of place and then of box."""
    x0, y0, x1, y1 = np.ascontiguousarray(boxes.T)
    place, box = np.nonzero(Box(x0, y0, x1, y1).holds(x[:, None], y[:, None]))
    return place, box


def boxes_of(start: Floats, end: Floats) -> Floats:
    return np.hstack([np.minimum(start, end)[:, :2], np.maximum(start, end)[:, :2]])


def nearest_on(x: Floats, y: Floats, start: Floats, end: Floats, space: Space) -> tuple[Floats, Floats]:
    """For each place and its own segment: the metres to it, and how far along it is nearest, from 0 to 1."""
    kx, ky = space.scale(y)
    px, py = (x - start[:, 0]) * kx, (y - start[:, 1]) * ky
    dx, dy = (end[:, 0] - start[:, 0]) * kx, (end[:, 1] - start[:, 1]) * ky
    along = np.clip((px * dx + py * dy) / np.maximum(dx * dx + dy * dy, 1e-300), 0, 1)
    return np.sqrt((px - along * dx) ** 2 + (py - along * dy) ** 2), along


def spans(start: Floats, end: Floats, box: Box) -> tuple[Floats, Floats, Bools]:
    """How far along each segment it enters and leaves a box, from 0 to 1, and whether it meets it at all."""
    step = (end - start)[:, :2]
    step = np.where(np.abs(step) < 1e-100, 1e-100, step)
    low, high = (box[:2] - start[:, :2]) / step, (box[2:] - start[:, :2]) / step
    enter, leave = np.minimum(low, high).max(axis=1, initial=0), np.maximum(low, high).min(axis=1, initial=1)
    return enter, leave, enter <= leave


class Segments:
    """The segments of lines, for distances up to `reach` metres. A line of one point is a segment too."""

    def __init__(self, lines: list[Floats], reach: float, space: Space) -> None:
        self._start = np.concatenate([line[: max(1, len(line) - 1), :2] for line in lines])
        self._end = np.concatenate([line[min(1, len(line) - 1) :, :2] for line in lines])
        self._reach, self._space = reach, space
        self.boxes = space.grow(boxes_of(self._start, self._end), reach)

    def reach(self, box: Box) -> bool:
        """False only if all of `box` is beyond the reach."""
        near = box.meets(self.boxes)
        return bool(near.any()) and bool(
            spans(self._start[near], self._end[near], self._space.grown(box, self._reach))[2].any()
        )

    def distance(self, x: Floats, y: Floats) -> Floats:
        """Metres from each place to the nearest segment; maybe infinite where that is beyond the reach."""
        distance = np.full(x.size, np.inf)
        flat_x, flat_y = x.ravel(), y.ravel()
        for places, near in neighbourhoods(flat_x, flat_y, self.boxes):
            i, j = pairs(flat_x[places], flat_y[places], self.boxes[near])
            i, j = places[i], near[j]
            metres, _ = nearest_on(flat_x[i], flat_y[i], self._start[j], self._end[j], self._space)
            np.minimum.at(distance, i, metres)
        return distance.reshape(x.shape)


class Area:
    """Polygons to test places against. GEOS indexes them without a lock, so each thread has its own copy."""

    def __init__(self, geometry: Any) -> None:
        self.geometry = geometry
        self._own = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Area, (self.geometry,)

    def holds(self, x: Floats, y: Floats) -> Bools:
        return shapely.intersects_xy(self._prepared(), x, y)

    def meets(self, box: Box) -> bool:
        return self._prepared().intersects(shapely.envelope(shapely.multipoints([box[:2], box[2:]])))

    def _prepared(self) -> Any:
        if not hasattr(self._own, "geometry"):
            self._own.geometry = shapely.from_wkb(self.geometry.wkb)
            shapely.prepare(self._own.geometry)
        return self._own.geometry
