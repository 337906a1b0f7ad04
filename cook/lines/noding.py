"""Lines as segments in a whole level's quantised coordinates, binned by tile.

Those coordinates continue across tiles, with a border at every multiple of 32767. Noding in them, rather
than tile by tile, gives both sides of a border the same vertices.
"""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Floats, runs
from cook.lines.crossings import split_at_grid
from cook.tiling import QUANT_MAX

# Units by which a coarse level's boundary is simplified. It may move by 1/128 of a tile in all.
_TOLERANCE = QUANT_MAX / 128 / 2
_ON_GLOBE = _TOLERANCE / 4  # About a pixel, since it must meet the rim of a hole in other terrain.


def cut_at_borders(lines: Any) -> Floats:
    """Line strings as rows of x0, y0, x1, y1, none of which crosses a border."""
    points, owner = shapely.get_coordinates(lines, return_index=True)
    points, owner = split_at_grid(points, owner, QUANT_MAX)
    return np.hstack([points[:-1], points[1:]])[(np.diff(owner) == 0) & np.diff(points, axis=0).any(axis=1)]


def bin_by_tile(rows: Array, halo: float) -> dict[tuple[int, int], Array]:
    """For each tile, the segments whose box comes within `halo` of it, in that tile's u and v."""
    low = np.ceil((np.minimum(rows[:, :2], rows[:, 2:]) - halo) / QUANT_MAX).astype(np.int64) - 1
    high = np.floor((np.maximum(rows[:, :2], rows[:, 2:]) + halo) / QUANT_MAX).astype(np.int64)
    shape = high - low + 1
    row, nth = runs(shape.prod(axis=1))
    places = low[row] + np.column_stack(np.divmod(nth, shape[row, 1]))
    order = np.lexsort(places.T)
    row, places = row[order], places[order]
    first = np.flatnonzero(np.diff(places, axis=0, prepend=places[:1] - 1).any(axis=1))
    found = zip(map(tuple, places[first].tolist()), np.split(row, first)[1:], strict=True)
    return {tile: rows[some] - np.tile(tile, 2) * QUANT_MAX for tile, some in found}


def coarsen(ground: Any, *, on_globe: bool) -> Any:
    """Close the small holes of polygons in a level's quantised coordinates, and simplify their rings."""
    tolerance = _ON_GLOBE if on_globe else _TOLERANCE
    rings, owner = shapely.get_rings(shapely.get_parts(ground), return_index=True)
    west, south, east, north = shapely.bounds(rings).T
    keep = (np.diff(owner, prepend=-1) != 0) | (np.maximum(east - west, north - south) > tolerance)
    return shapely.simplify(shapely.union_all(shapely.polygons(rings[keep], indices=owner[keep])), tolerance)
