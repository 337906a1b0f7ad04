"""Lines snapped to a whole level's lattice, then dealt out to its tiles.

A level's lattice runs on across tiles, with a border at every multiple of 32767. Noding there, and not tile by
tile, gives both sides of a border the same vertices on it. Snap rounding leaves no two segments crossing, and
moves none by more than half a unit either way.
"""

from collections import defaultdict
from collections.abc import Container
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Floats, Ints
from cook.lines.crossings import split_at_grid
from cook.tin.mesh import LATTICE


def segments_of(lines: Any) -> Floats:
    """Line strings as rows of x0, y0, x1, y1, none of which crosses a border."""
    points, owner = split_at_grid(*shapely.get_coordinates(lines, return_index=True), LATTICE)
    return np.hstack([points[:-1], points[1:]])[(np.diff(owner) == 0) & np.diff(points, axis=0).any(axis=1)]


def snap_round(segments: Floats) -> Ints:
    """Segments between lattice points that meet only at their ends, in an order that depends on them alone."""
    noded = shapely.union_all(shapely.linestrings(segments.reshape(-1, 2, 2)), grid_size=1)
    rows = segments_of(lines_of(noded)).astype(np.int64)
    backward = (rows[:, 0] > rows[:, 2]) | ((rows[:, 0] == rows[:, 2]) & (rows[:, 1] > rows[:, 3]))
    rows[backward] = rows[backward][:, [2, 3, 0, 1]]
    return np.unique(rows, axis=0)


def deal(rows: Array, reach: float, tiles: Container[tuple[int, int]]) -> dict[tuple[int, int], Array]:
    """For each of `tiles`, the segments whose box comes within `reach` of it, measured from its corner."""
    low = np.ceil((np.minimum(rows[:, :2], rows[:, 2:]) - reach) / LATTICE).astype(np.int64) - 1
    high = np.floor((np.maximum(rows[:, :2], rows[:, 2:]) + reach) / LATTICE).astype(np.int64)
    found = defaultdict(list)
    for index, (x0, y0, x1, y1) in enumerate(np.hstack([low, high]).tolist()):
        for tile in ((x, y) for x in range(x0, x1 + 1) for y in range(y0, y1 + 1)):
            found[tile].append(index)
    return {tile: rows[some] - np.tile(tile, 2) * LATTICE for tile, some in found.items() if tile in tiles}


def lines_of(geometry: Any) -> Any:
    """The line strings in geometries, as an array; points are left out."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return parts[(shapely.get_dimensions(parts) == 1) & ~shapely.is_empty(parts)]
