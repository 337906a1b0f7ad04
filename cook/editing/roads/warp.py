"""The height correction that makes a side road's bed meet the main road's along their seam."""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.space import Space
from cook.geometry import boxes_of
from cook.jit import inline, kernel


class Warp(NamedTuple):
    """Shepard's inverse-distance interpolation from segments, faded to 0 at each one's radius.

    It equals each segment's correction on that segment, and is continuous everywhere.
    """

    start: Floats  # [n, 3]: x, y and the metres to add to the bed.
    end: Floats
    radius: Floats  # Metres.
    piece: Ints  # The piece of pavement that each segment corrects, in rising order.
    boxes: Floats  # Where each segment has any weight.

    @classmethod
    def of(cls, start: Floats, end: Floats, radius: Floats, piece: Ints, space: Space) -> "Warp":
        return cls(start, end, radius, piece, space.grow(boxes_of(start, end), radius))

    def at(self, x: Floats, y: Floats, piece: Ints, space: Space) -> Floats:
        """Return the metres to add to each point's own piece."""
        corrections = np.zeros(x.size)
        if self.piece.size:
            points = np.column_stack(np.broadcast_arrays(x, y, *space.scale(y)))
            ranges = np.searchsorted(self.piece, piece[:, None] + np.arange(2))
            _interpolate(points, ranges, self.start, self.end, self.radius, self.boxes, corrections)
        return corrections


NO_WARP = Warp(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0, np.intp), np.empty((0, 4)))


@inline
def _nearest(px: float, py: float, dx: float, dy: float) -> tuple[float, float]:
    """Return the distance from p to the segment from the origin to d, and the nearest position on it."""
    along = min(max((px * dx + py * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    return math.sqrt((px - along * dx) ** 2 + (py - along * dy) ** 2), along


@kernel
def _interpolate(
    points: Floats, ranges: Ints, start: Floats, end: Floats, radius: Floats, boxes: Floats, out: Floats
) -> None:
    """`points` are rows of x, y and the metres in a unit of each; `ranges` are their runs of segments."""
    for i in range(out.size):
        x, y, kx, ky = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        total = weights = 0.0
        for j in range(ranges[i, 0], ranges[i, 1]):
            if not (boxes[j, 0] <= x <= boxes[j, 2] and boxes[j, 1] <= y <= boxes[j, 3]):
                continue
            x0, y0 = start[j, 0], start[j, 1]
            dx, dy = end[j, 0] - x0, end[j, 1] - y0
            metres, along = _nearest((x - x0) * kx, (y - y0) * ky, dx * kx, dy * ky)
            left = 1 - metres / radius[j]
            if left > 0:
                weight = (left / (metres + 1e-9)) ** 4
                correction = start[j, 2] + along * (end[j, 2] - start[j, 2])
                total += weight * correction * left * left * (3 - 2 * left)
                weights += weight
        out[i] = total / weights if weights > 0 else 0.0
