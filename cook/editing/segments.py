"""Distances in metres from points to line segments."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.nearby import BATCH, pairs
from cook.editing.space import TOUCH, Space
from cook.geometry import BoxIndex, boxes_of, shares_in_box
from cook.tiling import Rect

_FEW_SEGMENTS = 4
_LARGEST_SQUARE = 8


def nearest_on(x: Floats, y: Floats, start: Floats, end: Floats, space: Space) -> tuple[Floats, Floats]:
    """Return the metres from each point to its segment, and the nearest position on it, from 0 to 1."""
    kx, ky = space.scale(y)
    return _nearest_on(x, y, kx, ky, start, end)


def _nearest_on(x: Floats, y: Floats, kx: Any, ky: Any, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    px, py = (x - start[..., 0]) * kx, (y - start[..., 1]) * ky
    dx, dy = (end[..., 0] - start[..., 0]) * kx, (end[..., 1] - start[..., 1]) * ky
    along = np.clip((px * dx + py * dy) / np.maximum(dx * dx + dy * dy, 1e-300), 0, 1)
    return np.sqrt((px - along * dx) ** 2 + (py - along * dy) ** 2), along


class PointSquares:
    """Groups a patch's points into small squares, so that one test rejects a segment for a whole square.

    `split` makes arrays of [squares, points], and `join` undoes it. The square size follows from `limit`, the
    greatest distance of interest; it changes the speed, never a result.
    """

    def __init__(self, x: Floats, y: Floats, limit: float, space: Space) -> None:
        self._shape, self._limit, self._space = x.shape, limit, space
        self._side = _square_side(x, y, limit, space)
        self._x, self._y = self.split(x), self.split(y)
        self._kx, self._ky = (np.broadcast_to(k, self._y.shape) for k in space.scale(self._y))
        (x0, x1), (y0, y1), (kx0, kx1), (ky0, ky1) = map(_ends, (self._x, self._y, self._kx, self._ky))
        self._centres = (x0 + x1) / 2, (y0 + y1) / 2
        self._half = np.array([np.fmax.reduce(x1 - x0, initial=0), np.fmax.reduce(y1 - y0, initial=0)]) / 2
        self._radius = np.hypot((x1 - x0) * kx1, (y1 - y0) * ky1) * 0.501 + TOUCH
        self._stretch = np.maximum(kx1 / kx0, ky1 / ky0) * 1.001

    def split(self, values: Floats) -> Floats:
        if (side := self._side) == 1:
            return np.array(values).reshape(-1, 1)
        values = np.pad(values, [(0, -n % side) for n in self._shape], "edge")
        return values.reshape(len(values) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side * side)

    def join(self, values: Floats) -> Floats:
        if (side := self._side) == 1:
            return values.reshape(self._shape)
        rows, columns = self._shape
        values = values.reshape(-(-rows // side), -1, side, side).swapaxes(1, 2)
        return values.reshape(len(values) * side, -1)[:rows, :columns]

    def near(self, start: Floats, end: Floats) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """Yield squares, the segments that may be within the limit, and bounds on each pair's distance."""
        boxes = self._space.grow(boxes_of(start, end), self._limit) + np.append(-self._half, self._half)
        x, y = self._centres
        for i, j in pairs(x, y, boxes):
            metres, _ = _nearest_on(x[i], y[i], self._kx[i, 0], self._ky[i, 0], start[j], end[j])
            stretch, radius = self._stretch[i], self._radius[i]
            yield i, j, metres / stretch - radius, metres * stretch + radius

    def measure(
        self, squares: Ints, start: Floats, end: Floats
    ) -> Iterator[tuple[slice, Ints, Floats, Floats]]:
        """`nearest_on` for the points of squares, each square with its own segment.

        Yields a slice of those, and as arrays of [squares, points]: flat indices, metres, and how far along.
        """
        size = self._side**2
        for first in range(0, len(squares), BATCH // size):
            some = slice(first, first + BATCH // size)
            i = squares[some]
            nearby = self._x[i], self._y[i], self._kx[i], self._ky[i]
            metres, along = _nearest_on(*nearby, start[some, None], end[some, None])
            yield some, i[:, None] * size + np.arange(size), metres, along


def _square_side(x: Floats, y: Floats, limit: float, space: Space) -> int:
    if x.ndim != 2 or min(x.shape) < 2:
        return 1
    kx, ky = space.scale(y[0, 0])
    diagonal = math.hypot((x[1, 1] - x[0, 0]) * kx, (y[1, 1] - y[0, 0]) * ky)
    return int(np.clip(limit / (2 * diagonal), 1, _LARGEST_SQUARE)) if diagonal > 0 else 1


def _ends(values: Floats) -> tuple[Floats, Floats]:
    return np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)


class SegmentSet:
    """An index of segments, for any distance. `LineDistance` is faster on grids, but has a fixed limit."""

    def __init__(self, start: Floats, end: Floats, space: Space) -> None:
        self.start, self.end, self.boxes, self._space = start, end, BoxIndex(boxes_of(start, end)), space

    def within(self, x: Floats, y: Floats, limit: float) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield batches of points, the segments within `limit` metres of them, and the metres between."""
        if (near := self.boxes.meeting(self._space.grown(Rect.around_known(x, y), limit))).size:
            for i, j in pairs(x, y, self._space.grow(self.boxes.each[near], limit)):
                j = near[j]
                metres, _ = nearest_on(x[i], y[i], self.start[j], self.end[j], self._space)
                close = metres <= limit
                yield i[close], j[close], metres[close]


class LineDistance:
    """Distances of up to `limit` metres to a set of lines. A line may be a single point."""

    def __init__(self, lines: list[Floats], limit: float, space: Space) -> None:
        self._start = np.concatenate([line[: max(1, len(line) - 1), :2] for line in lines])
        self._end = np.concatenate([line[min(1, len(line) - 1) :, :2] for line in lines])
        self._limit, self._space = limit, space
        self._boxes = BoxIndex(space.grow(boxes_of(self._start, self._end), limit))

    def is_near(self, box: Rect) -> bool:
        """Return False only if all of `box` is further than the limit from the lines."""
        near = self._boxes.meeting(box)
        if not near.size:
            return False
        reach = self._space.grown(box, self._limit)
        enter, leave = shares_in_box(self._start[near], self._end[near], reach[:2], reach[2:])
        return bool((enter <= leave).any())

    def distance(self, x: Floats, y: Floats) -> Floats:
        """Return the metres from each point to the nearest line; possibly infinite beyond the limit."""
        distance = np.full(x.shape, np.inf)
        near = self._boxes.meeting(Rect.around_known(x, y))
        start, end = self._start[near], self._end[near]
        if near.size <= _FEW_SEGMENTS:
            for a, b in zip(start, end, strict=True):
                np.fmin(distance, nearest_on(x, y, a, b, self._space)[0], out=distance)
            return distance
        squares = PointSquares(x, y, self._limit, self._space)
        distance = squares.split(distance)
        ceiling, found = np.full(len(distance), self._limit + TOUCH), []
        for i, j, least, most in squares.near(start, end):
            np.minimum.at(ceiling, i, most)
            kept = least <= ceiling[i]
            found.append((i[kept], j[kept], least[kept]))
        for i, j, least in found:
            kept = least <= ceiling[i]
            i, j = i[kept], j[kept]
            for _, nearby, metres, _ in squares.measure(i, start[j], end[j]):
                np.fmin.at(distance.reshape(-1), nearby.ravel(), metres.ravel())
        return squares.join(distance)
