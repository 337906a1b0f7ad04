"""Where the falloff lies, so that the pyramid can be deep enough there to follow it."""

from collections.abc import Sequence

import numpy as np
import shapely

from cook.arrays import Floats
from cook.lod.coverage import SourceCoverage
from cook.surface.falloff import SLOPE
from cook.tiling import Rect

_METRES_A_DEGREE = 110_500  # At least.
_EASTWARD = np.array([1, 0, 1, 0])


class FalloffExtent:
    """Boxes that together hold every point where the falloff is not at the base height.

    Others hold the steep parts of the boundary, beside which the falloff is steep too.
    """

    def __init__(self, boundary: Floats, base_height: float, sources: Sequence[SourceCoverage]) -> None:
        """`boundary` is from `trace_boundary`, and `sources` are those that have ground."""
        ends = boundary.reshape(-1, 2, 3).copy()
        ends[:, 1, 0] -= 360 * np.round((ends[:, 1, 0] - ends[:, 0, 0]) / 360)
        size = 180 / 2 ** max(source.finest for source in sources)
        widths = np.maximum(*np.abs(ends[..., 2].T - base_height)) / SLOPE
        low, high, (width, slope) = _grouped(ends, size, np.array([widths, _slopes(ends)]))
        rise = width / _METRES_A_DEGREE
        poleward = np.minimum(np.maximum(-low[:, 1], high[:, 1]) + rise, 90)
        grown = np.column_stack([np.minimum(rise / np.cos(np.radians(poleward)), 360), rise])
        around = shapely.box(*(low - 1e-3 * size).T, *(high + 1e-3 * size).T)
        source, box = shapely.STRtree(around).query([source.area for source in sources], "intersects")
        figures = np.array([source[1:3] for source in sources])[source]
        self._sources = sources
        self._reach = _Boxes(np.hstack([low - grown, high + grown])[box], np.column_stack([figures, source]))
        # Rounded up to a power of two, so that an edit seldom changes one.
        self._cliffs = _Boxes(
            np.hstack([low, high])[slope > 1], 2 ** np.ceil(np.log2(slope[slope > 1, None]))
        )

    def sources_near(self, rect: Rect) -> list[SourceCoverage]:
        """The sources whose falloff may reach into `rect`."""
        return [self._sources[int(k)] for k in np.unique(self._reach.rows_in(rect)[:, -1])]

    def steepest_in(self, rect: Rect) -> float:
        """At least 1, and at least the slope of the boundary along its length in `rect`."""
        return float(self._cliffs.rows_in(rect)[:, -1].max(initial=1))

    def boxes_in(self, rect: Rect) -> tuple[Floats, Floats]:
        """All that decides the answers within `rect`. It names no source, as their indices may change."""
        return _clipped(self._reach.rows_in(rect)[:, :-1], rect), _clipped(self._cliffs.rows_in(rect), rect)


class _Boxes:
    """Boxes with some figures each, repeated across the antimeridian."""

    def __init__(self, boxes: Floats, figures: Floats) -> None:
        rows = np.vstack([np.hstack([boxes + turn * _EASTWARD, figures]) for turn in (-360, 0, 360)])
        self._rows = rows[(rows[:, 2] >= -181) & (rows[:, 0] <= 181)]  # A tile asks a little past 180°.
        self._index = shapely.STRtree(shapely.box(*self._rows[:, :4].T))

    def rows_in(self, rect: Rect) -> Floats:
        return self._rows[self._index.query(shapely.box(*rect))] if len(self._rows) else self._rows


def _clipped(rows: Floats, rect: Rect) -> Floats:
    """Boxes and their figures, cut to `rect`, sorted, and each once."""
    if not len(rows):
        return rows
    rows = np.hstack([rows[:, :4].clip(rect[:2] * 2, rect[2:] * 2), rows[:, 4:]])
    rows = rows[np.lexsort(rows.T)]
    return rows[np.append(True, (rows[1:] != rows[:-1]).any(axis=1))]


def _slopes(ends: Floats) -> Floats:
    east, north, up = (ends[:, 1] - ends[:, 0]).T
    degrees = np.hypot(east * np.cos(np.radians(ends[:, 0, 1])), north)
    return np.abs(up) / np.maximum(degrees * _METRES_A_DEGREE, 1e-3)


def _grouped(ends: Floats, size: float, figures: Floats) -> tuple[Floats, Floats, Floats]:
    """For each square of a grid: the least and greatest corner of its segments, and their largest figures."""
    if not len(ends):
        return np.empty((0, 2)), np.empty((0, 2)), figures
    column, row = np.floor(ends[:, 0, :2] / size).T
    order = np.lexsort((column, row))
    first = np.flatnonzero((np.diff([column[order], row[order]], prepend=np.nan) != 0).any(axis=0))
    points = ends.take(order, axis=0)[..., :2].swapaxes(0, 1)
    low, high = (extreme.reduceat(extreme(*points), first) for extreme in (np.minimum, np.maximum))
    return low, high, np.maximum.reduceat(figures[:, order], first, axis=1)
