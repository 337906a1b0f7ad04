"""The area below a level, by marching squares."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats

_CLEARANCE = 1e-4  # Of a cell. A contour stays this far from each sample, so that no two rings touch.
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])  # Column and row. Side k runs from corner k to k + 1.


def area_below(values: Floats, level: float, tolerance: float) -> Any:
    """Polygons, in columns and rows, around the values at or below `level`, to within `tolerance` cells.

    Samples that meet only at a corner are not joined. Beside a NaN or the border, the area reaches a cell
    beyond its last sample, so that its outline is off the ground.
    """
    values = np.pad(values, 1, constant_values=np.nan)
    low = values <= level
    corners = np.stack([low[:-1, :-1], low[:-1, 1:], low[1:, 1:], low[1:, :-1]])
    row, column = np.nonzero(corners.any(axis=0) & ~corners.all(axis=0))
    if not row.size:
        return shapely.MultiPolygon()
    is_low = corners[:, row, column].T

    # Going round a cell, each run of low corners is cut off by one segment.
    cell, first = np.nonzero(is_low & ~np.roll(is_low, 1, axis=1))
    last = first.copy()
    for _ in range(2):
        last = np.where(is_low[cell, (last + 1) % 4], (last + 1) % 4, last)
    origins = np.column_stack([column, row])[cell]

    def crossing(wet: Any, dry: Any) -> Floats:
        start, end = origins + _CORNERS[wet], origins + _CORNERS[dry % 4]
        under, over = values[start[:, 1], start[:, 0]], values[end[:, 1], end[:, 0]]
        share = np.nan_to_num((level - under) / (over - under), nan=1).clip(_CLEARANCE, 1 - _CLEARANCE)
        return start - 1 + share[:, None] * (end - start)

    segments = shapely.linestrings(np.stack([crossing(first, first - 1), crossing(last, last + 1)], axis=1))
    rings = shapely.line_merge(shapely.multilinestrings(segments))
    return shapely.simplify(shapely.build_area(rings), tolerance)
