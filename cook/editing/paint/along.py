"""The area that a paint step with `along` covers, which may be narrower than a cell."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.nearby import Area
from cook.editing.patch import HeightPatch
from cook.editing.segments import SegmentSet, ring_segments
from cook.editing.space import NOWHERE, Box, Space
from cook.workspace import digest


def fibonacci_lattice(count: int, previous: int) -> Floats:
    """Points in a unit square around 0. No two share a row or a column, so thin strips are found too."""
    return (np.arange(count) * np.array([[1], [previous]]) % count + 0.5) / count - 0.5


SUBSAMPLES = fibonacci_lattice(55, 34)


class BedArea:
    def __init__(self, area: Any, space: Space) -> None:
        self.box, self._area = NOWHERE if area.is_empty else Box(*area.bounds), Area(area)
        self._outline = SegmentSet(*ring_segments(shapely.get_parts(area))[:2], space)

    @property
    def area(self) -> Any:
        return self._area.geometry

    def holds(self, x: Floats, y: Floats) -> Bools:
        return self._area.holds(x, y)

    def near_outline(self, x: Floats, y: Floats, metres: float) -> Bools:
        """Return which points are within `metres` of its outline."""
        found = np.zeros(x.size, bool)
        for near, _, _ in self._outline.within(x, y, metres):
            found[near] = True
        return found

    def coverage(self, patch: HeightPatch) -> Floats:
        """Return the share, from 0 to 1, of the cell around each sample that it covers."""
        x, y, column, row = (
            each.ravel() for each in np.broadcast_arrays(patch.x, patch.y, patch.column, patch.row)
        )
        coverage = self.holds(x, y).astype(float)
        if (edge := np.flatnonzero(self.near_outline(x, y, max(patch.view.spacing)))).size:
            points = patch.view.position(column[edge, None] + SUBSAMPLES[0], row[edge, None] + SUBSAMPLES[1])
            coverage[edge] = self.holds(*points).mean(axis=1)
        return coverage.reshape(patch.heights.shape)

    def digest(self, box: Box) -> str | None:
        """Return a content hash of its part in `box`; None if there is none."""
        if not self._area.meets(box):
            return None
        near = self._outline.boxes.meeting(box)
        return digest(
            np.unique(np.hstack([self._outline.start[near], self._outline.end[near]]), axis=0),
            self.holds(*map(np.array, box.centre)),
        )
