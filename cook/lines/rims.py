"""The outline of the ground, simplified for a coarse level."""

from typing import Any

import numpy as np
import shapely

from cook.tin.mesh import QUANT_MAX

_MOST_MOVED = QUANT_MAX / 128 / 2  # Half of what is allowed, since a rim may move diagonally.


def coarsen(ground: Any) -> Any:
    """Polygons on a level's lattice with their small holes closed, and fewer vertices."""
    rings, owner = shapely.get_rings(shapely.get_parts(ground), return_index=True)
    west, south, east, north = shapely.bounds(rings).T
    keep = (np.diff(owner, prepend=-1) != 0) | (np.maximum(east - west, north - south) > _MOST_MOVED)
    return shapely.simplify(
        shapely.union_all(shapely.polygons(rings[keep], indices=owner[keep])), _MOST_MOVED
    )
