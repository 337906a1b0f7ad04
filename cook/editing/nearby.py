"""Spatial indices: points in boxes, points in polygons, and windows that meet."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints, runs
from cook.sources.grid import Window
from cook.tiling import Rect
from cook.workspace import digest

BATCH = 30_000  # Pairs worked on at once: few enough to stay in the processor's cache.
_FEW_WINDOWS = 24  # Up to so many are searched more quickly without numpy.


def pairs(x: Floats, y: Floats, boxes: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of (point index, box index) for every point in every box.

    The points are sorted into horizontal bands, and by x within each, so a box finds its points by bisection.
    """
    if x.size * len(boxes) <= BATCH:
        yield np.divmod(np.flatnonzero(Rect(*boxes.T).holds(x[:, None], y[:, None])), len(boxes))
        return
    indices = np.flatnonzero(np.isfinite(x + y))
    held = Rect.around_known(x[indices], y[indices])
    if not (near := np.flatnonzero(held.meets(boxes))).size:
        return
    x0, y0, x1, y1 = np.clip(boxes[near], held[:2] * 2, held[2:] * 2).T
    width = max(held.width, 1e-300)
    height = max((y1 - y0).mean() / 2, held.height / math.sqrt(indices.size), 1e-300)

    def band(y: Floats) -> Ints:
        return ((y - held.south) / height).astype(np.int64)

    def key(band: Ints, x: Floats) -> Floats:
        return 2 * band + (x - held.west) / width

    keys = key(band(y[indices]), x[indices])
    order = np.argsort(keys)
    indices, keys = indices[order], keys[order]
    box, nth = runs(band(y1) - band(y0) + 1)
    bands = band(y0)[box] + nth
    first = np.searchsorted(keys, key(bands, x0[box]))
    counts = np.searchsorted(keys, key(bands, x1[box]), "right") - first
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // BATCH)) + 1
    for start, stop in pairwise([0, *cuts, len(box)]):
        row, nth = runs(counts[start:stop])
        i, j = indices[first[start:stop][row] + nth], box[start:stop][row]
        holds = Rect(x0[j], y0[j], x1[j], y1[j]).holds(x[i], y[i])
        yield i[holds], near[j[holds]]


def in_boxes(x: Floats, y: Floats, boxes: Floats) -> Bools:
    """Return which points are in any of the boxes."""
    inside = np.zeros(x.size, bool)
    for points, _ in pairs(x, y, boxes):
        inside[points] = True
    return inside


def points_in(polygons: Any, boxes: Floats, x: Floats, y: Floats) -> tuple[Ints, Ints]:
    """Return (point index, polygon index) for every point in or on every polygon.

    `boxes` are their bounds.
    """
    near = np.flatnonzero(Rect.around_known(x, y).meets(boxes))
    if not near.size:
        return near, near
    candidates = np.flatnonzero(in_boxes(x, y, boxes[near]))
    tree = shapely.STRtree(shapely.points(x[candidates], y[candidates]))
    polygon, point = tree.query(polygons[near], "intersects")  # It prepares each polygon privately.
    return candidates[point], near[polygon]


class Area:
    """Polygons to test points against. GEOS indexes them without a lock, so each thread has its own copy."""

    def __init__(self, geometry: Any) -> None:
        self.geometry = geometry
        self._own = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Area, (self.geometry,)

    def holds(self, x: Floats, y: Floats) -> Bools:
        return shapely.intersects_xy(self._prepared(), x, y)

    def meets(self, box: Rect) -> bool:
        return self._prepared().intersects(shapely.envelope(shapely.multipoints([box[:2], box[2:]])))

    def digest(self, box: Rect) -> str:
        """Return a content hash of the polygons that may meet a box."""
        boxes, hashes = self._parts
        return digest(hashes[box.meets(boxes)]) if self.meets(box) else ""

    @cached_property
    def _parts(self) -> tuple[Floats, Array]:
        parts = shapely.get_parts(self.geometry)
        return shapely.bounds(parts), np.array([digest(part.wkb) for part in parts])

    def _prepared(self) -> Any:
        if not hasattr(self._own, "geometry"):
            self._own.geometry = shapely.from_wkb(self.geometry.wkb)
            shapely.prepare(self._own.geometry)
        return self._own.geometry


class WindowIndex:
    """The windows of a recipe's steps on one grid, in order."""

    def __init__(self) -> None:
        self.windows: list[Window] = []
        self._sides = np.empty((16, 4), np.int64)  # The same, and room for more.

    def append(self, window: Window) -> None:
        if len(self.windows) == len(self._sides):
            self._sides = np.concatenate([self._sides, self._sides])
        self._sides[len(self.windows)] = window
        self.windows.append(window)

    def first(self, count: int) -> "WindowIndex":
        """A copy with only the first `count`."""
        copy = WindowIndex()
        copy.windows, copy._sides = self.windows[:count], self._sides.copy()
        return copy

    def meeting(self, window: Window, count: int) -> list[int]:
        """Which of the first `count` have samples in `window`."""
        if not count or window.empty:
            return []
        if count <= _FEW_WINDOWS:
            return [k for k in range(count) if _meet(self.windows[k], window)]
        return np.flatnonzero(_meet(self._sides[:count].T, window)).tolist()


def _meet(sides: Any, window: Window) -> Any:
    """Whether a window, or each column of an array of windows, has samples in `window`."""
    top, bottom, left, right = sides
    return (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
