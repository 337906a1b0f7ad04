"""The height correction that makes a side road's bed meet the main road's along their seam."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.nearby import pairs
from cook.editing.segments import boxes_of, nearest_on
from cook.editing.space import Box, Space
from cook.editing.targets import smoothstep


class Warp(NamedTuple):
    """Shepard's inverse-distance interpolation from segments, faded to 0 at each one's radius.

    It equals each segment's correction on that segment, and is continuous everywhere.
    """

    start: Floats  # [n, 3]: x, y and the metres to add to the bed.
    end: Floats
    radius: Floats  # Metres.
    piece: Ints  # The piece of pavement that each segment corrects.
    boxes: Floats  # Where each segment has any weight.

    @classmethod
    def of(cls, start: Floats, end: Floats, radius: Floats, piece: Ints, space: Space) -> "Warp":
        return cls(start, end, radius, piece, space.grow(boxes_of(start, end), radius))

    def at(self, x: Floats, y: Floats, piece: Ints, space: Space) -> Floats:
        """Return the metres to add to each point's own piece."""
        near = np.flatnonzero(Box.around_known(x, y).meets(self.boxes))
        if not near.size:
            return np.zeros(x.size)
        found = [
            (i[own], near[j[own]])
            for i, j in pairs(x, y, self.boxes[near])
            for own in [self.piece[near[j]] == piece[i]]
        ]
        i, j = np.hstack([np.empty((2, 0), np.intp), *found])
        i, j = i[order := np.argsort(j, kind="stable")], j[order]  # Sums must not depend on the other points.
        start, end = self.start[j], self.end[j]
        metres, along = nearest_on(x[i], y[i], start, end, space)
        remaining = np.maximum(1 - metres / self.radius[j], 0)
        weight = (remaining / (metres + 1e-9)) ** 4
        value = (start[:, 2] + along * (end[:, 2] - start[:, 2])) * smoothstep(remaining)
        return np.bincount(i, weight * value, x.size) / np.maximum(np.bincount(i, weight, x.size), 1e-300)


NO_WARP = Warp(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0, np.intp), np.empty((0, 4)))
