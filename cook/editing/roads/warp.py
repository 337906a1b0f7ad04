"""The height correction that makes a side road's bed meet the main road's along their seam."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.segments import boxes_of
from cook.editing.space import Space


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
            from cook.editing.roads.shepard import interpolate

            points = np.column_stack(np.broadcast_arrays(x, y, *space.scale(y)))
            ranges = np.searchsorted(self.piece, piece[:, None] + np.arange(2))
            interpolate(points, ranges, self.start, self.end, self.radius, self.boxes, corrections)
        return corrections


NO_WARP = Warp(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0, np.intp), np.empty((0, 4)))
