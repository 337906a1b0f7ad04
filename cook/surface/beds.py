"""Where a finest tile owes a corridor's bed its height to one step."""

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Rect

_CLEARANCE = 2  # Quantisation units: more than an outline or a crease is moved by snapping.
_AROUND = _CLEARANCE * np.array([(1, 0), (0, 1), (1, 1), (1, -1)]).T[:, None, :, None] * [[[1]], [[-1]]]
_JUMP = 1 / 3  # Of a height step. Rounding takes half of one.


def is_open_bed(terrain: Terrain, rect: Rect, u: Floats, v: Floats, step: float) -> Bools:
    """Which points in a tile are on a bed that lies as it was laid, and clear of what the lattice blurs.

    That is its edges, its sharp folds, and the foot of a step up or down to a later bed.
    """
    if terrain.asset.beds is None or not u.size:
        return np.zeros(u.size, bool)
    x, y = rect.from_uv(u, v)
    heights = terrain.bed_heights(x, y, 0)
    around = terrain.bed_heights(*rect.from_uv(u + _AROUND[0], v + _AROUND[1]), 0)
    is_open = (np.abs(around.mean(axis=0) - heights) <= _JUMP * step).all(axis=0)

    east, north = terrain.tiling.metres(min(abs(rect.south), abs(rect.north)))
    clearance = _CLEARANCE * float(max(rect.width * east, rect.height * north)) / QUANT_MAX
    for slack in (clearance, clearance + terrain.asset.beds.gap):
        is_open &= np.abs(terrain.bed_heights(x, y, slack) - heights) <= _JUMP * step
    is_open &= ~terrain.asset.beds.may_be_moved(*terrain.to_own(x, y), clearance)
    return is_open & shapely.intersects_xy(terrain.ground, x, y)
