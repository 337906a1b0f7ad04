"""Where the falloff lies, so that the pyramid can be deep enough there to follow it."""

from collections.abc import Sequence

import numpy as np
import shapely

from cook.arrays import Floats
from cook.lod.coverage import SourceCoverage
from cook.surface.falloff import SLOPE
from cook.tiling import Rect

_METRES_A_DEGREE = 110_500  # At least.


class FalloffExtent:
    """Boxes that together hold every point where the falloff is not at the base height."""

    def __init__(self, boundary: Floats, base_height: float, sources: Sequence[SourceCoverage]) -> None:
        """`boundary` is from `trace_boundary`, and `sources` are those that have ground."""
        ends = boundary.reshape(-1, 2, 3).copy()
        ends[:, 1, 0] -= 360 * np.round((ends[:, 1, 0] - ends[:, 0, 0]) / 360)
        size = 180 / 2 ** max(source.finest for source in sources)
        low, high, width = _grouped(ends, size, np.maximum(*np.abs(ends[..., 2].T - base_height)) / SLOPE)
        rise = width / _METRES_A_DEGREE
        poleward = np.minimum(np.maximum(-low[:, 1], high[:, 1]) + rise, 90)
        grown = np.column_stack([np.minimum(rise / np.cos(np.radians(poleward)), 360), rise])
        around = shapely.box(*(low - 1e-3 * size).T, *(high + 1e-3 * size).T)
        source, box = shapely.STRtree(around).query([source.area for source in sources], "intersects")
        turns = np.array([-360, 0, 360])[:, None, None] * (1, 0, 1, 0)
        boxes = (np.hstack([low - grown, high + grown])[box] + turns).reshape(-1, 4)
        on_globe = (boxes[:, 2] >= -180) & (boxes[:, 0] <= 180)
        self._boxes, self._source = boxes[on_globe], np.tile(source, 3)[on_globe]
        self._figures = np.array([source[1:3] for source in sources])[self._source]
        self._index, self._sources = shapely.STRtree(shapely.box(*self._boxes.T)), sources

    def sources_near(self, rect: Rect) -> list[SourceCoverage]:
        """The sources whose falloff may reach into `rect`."""
        return [self._sources[k] for k in np.unique(self._source[self._index.query(shapely.box(*rect))])]

    def boxes_in(self, rect: Rect) -> Floats:
        """The parts of the boxes in `rect`, each with its source's level and bound, sorted."""
        near = self._index.query(shapely.box(*rect))
        if not near.size:
            return np.empty((0, 6))
        rows = np.hstack([self._boxes[near].clip(rect[:2] * 2, rect[2:] * 2), self._figures[near]])
        rows = rows[np.lexsort(rows.T)]
        return rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]


def _grouped(ends: Floats, size: float, width: Floats) -> tuple[Floats, Floats, Floats]:
    """For each square of a grid: the least and greatest corner of its segments, and their widest slope."""
    if not len(ends):
        return np.empty((0, 2)), np.empty((0, 2)), np.empty(0)
    column, row = np.floor(ends[:, 0, :2] / size).T
    order = np.lexsort((column, row))
    first = np.flatnonzero((np.diff([column[order], row[order]], prepend=np.nan) != 0).any(axis=0))
    points = ends.take(order, axis=0)[..., :2].swapaxes(0, 1)
    low, high = (extreme.reduceat(extreme(*points), first) for extreme in (np.minimum, np.maximum))
    return low, high, np.maximum.reduceat(width[order], first)
