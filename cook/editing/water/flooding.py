"""The ground that water covers: a lake from a point in it, or the sea."""

import math
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.contours import area_below
from cook.editing.datum import SeaLevel
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.prepared import MAX_SAMPLES
from cook.editing.space import indices
from cook.errors import InputError
from cook.sources.grid import Window

_SHORE_ERROR = 0.05  # Cells by which a shore may be straightened.
_SPECK = 0.01  # Cells. Water or land that is under twice this wide is left out.
_FIRST_REACH = 128  # Samples around the point that are flooded first.


def flood(
    ground: EditedSurface, index: int, at: Floats, level: float, sea: SeaLevel | None
) -> tuple[Any, bool]:
    """The polygon that water at `level` fills from a point, before step `index`, and if it reaches the edge.

    `level` is above `sea`, if that is given.
    """
    from scipy import ndimage

    x, y = at[:, None]
    height = float((ground.heights(index, x, y) - (sea.at(x, y) if sea else 0))[0])
    if math.isnan(height):
        raise InputError(f"there is no ground at ({at[0]:.9g}, {at[1]:.9g}) to flood from")
    if height >= level:
        raise InputError(
            f"the ground at ({at[0]:.9g}, {at[1]:.9g}) is at {height:.6g} m, which is not below the level of "
            f"{level:.6g} m; raise `level`, or move `at` into the basin"
        )
    grid = next(grid for grid in ground.grids if not np.isnan(EditedSurface([grid]).heights(index, x, y)))
    column, row = (math.floor(each[0]) for each in grid.view.index(x, y))
    cell, reach = Window(row, row + 2, column, column + 2), _FIRST_REACH
    while True:
        window = cell.grown(reach, reach).clipped(grid.extent.grown(1, 1))
        if math.prod(window.shape) > MAX_SAMPLES:
            raise InputError(f"the water spreads over more than {MAX_SAMPLES:,} samples; lower its `level`")
        heights = _above_sea(grid.before(index), window, sea)
        pools = ndimage.label(heights <= level)[0]
        start = cell.clipped(window).within(window)
        wet = pools == pools[start].flat[np.nanargmin(heights[start])]
        if wet.sum() == wet[1:-1, 1:-1].sum():
            break
        reach *= 2
    spills = bool((ndimage.binary_dilation(wet) & np.isnan(heights)).any())
    heights = np.where(~wet & (heights <= level), np.inf, heights)
    return shore(grid, window, heights, level), spills


def shore(grid: EditedGrid, window: Window, heights: Floats, level: float) -> Any:
    """The polygons, in the asset's coordinates, where a window's `heights` are at or below `level`."""
    area = area_below(heights, level, 0)
    # Samples that are just at the level leave specks and threads. Shrinking and growing removes them.
    for distance in (-_SPECK, 2 * _SPECK, -_SPECK):
        area = shapely.buffer(area, distance, join_style="mitre", mitre_limit=2)
    area = shapely.simplify(area, _SHORE_ERROR)
    return shapely.transform(
        area,
        lambda column, row: grid.view.position(column + window.left, row + window.top),
        interleaved=False,
    )


def _above_sea(grid: EditedGrid, window: Window, sea: SeaLevel | None) -> Floats:
    heights = grid.read(window)
    return heights - sea.at(*grid.view.position(*indices(window))) if sea else heights
