"""The ground's boundary, simplified by Douglas-Peucker for a coarse level."""

from typing import Any

import numpy as np
import shapely

from cook.tiling import QUANT_MAX

_TOLERANCE = QUANT_MAX / 128 / 2  # Half of what is allowed, since a boundary may move diagonally.
_ON_GLOBE = _TOLERANCE / 4  # About a pixel, since it must meet the rim of a hole in other terrain.


def coarsen(ground: Any, *, on_globe: bool) -> Any:
    """Close the small holes of polygons in a level's quantised coordinates, and simplify them."""
    tolerance = _ON_GLOBE if on_globe else _TOLERANCE
    rings, owner = shapely.get_rings(shapely.get_parts(ground), return_index=True)
    west, south, east, north = shapely.bounds(rings).T
    keep = (np.diff(owner, prepend=-1) != 0) | (np.maximum(east - west, north - south) > tolerance)
    return shapely.simplify(shapely.union_all(shapely.polygons(rings[keep], indices=owner[keep])), tolerance)
