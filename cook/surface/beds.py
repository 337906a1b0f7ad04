"""How closely a finest tile must follow a bed at each point. The mesher and the checks share this rule."""

import numpy as np
import shapely

from cook.arrays import Floats
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Rect

_CLEARANCE = 2  # Quantisation units: more than an outline or a crease is moved by snapping.
_AROUND = _CLEARANCE * np.array([(1, 0), (0, 1), (1, 1), (1, -1)]).T[:, None, :, None] * [[[1]], [[-1]]]
_SHARPEST_FOLD = 0.5  # A change of grade.


def bed_tolerances(terrain: Terrain, rect: Rect, u: Floats, v: Floats, step: float) -> Floats:
    """The beds' own tolerance in metres at points on them, or the tile's height `step` if that is more."""
    assert terrain.beds is not None
    return np.maximum(terrain.beds.tolerances(*terrain.to_own(*rect.from_uv(u, v))), step)


def snapping_allowances(terrain: Terrain, rect: Rect, u: Floats, v: Floats, step: float) -> Floats:
    """Return the metres to add to `bed_tolerances` because lines are snapped to whole u and v.

    It is 0 on a smooth bed, and at most what a sharp fold changes within two units. It is infinite within two
    units of a bed's outer edge or of a cliff between beds that are not joined, and where a later step moved
    it.
    """
    if (beds := terrain.beds) is None or not u.size:
        return np.full(u.size, np.inf)
    east, north = terrain.tiling.metres(min(abs(rect.south), abs(rect.north)))
    clearance = _CLEARANCE * float(max(rect.width * east, rect.height * north)) / QUANT_MAX
    x, y = rect.from_uv(u, v)
    beside = rect.from_uv(u + _AROUND[0], v + _AROUND[1])
    heights, around = terrain.bed_heights(x, y, 0), terrain.bed_heights(*beside, 0)
    folds = np.abs(around.mean(axis=0) - heights).max(axis=0)

    own = terrain.to_own(x, y)
    exempt = (
        np.isnan(folds) | beds.may_be_moved(*own, clearance) | ~shapely.intersects_xy(terrain.ground, x, y)
    )
    gaps = beds.gap_at(*own)
    for gap in np.unique(gaps):
        near = np.flatnonzero((gaps == gap) & ~exempt & beds.may_have_cliff(*own, 3 * clearance + gap))
        at_foot = terrain.bed_heights(x[near], y[near], clearance + gap) - heights[near]
        at_top = (
            terrain.bed_heights(beside[0][..., near], beside[1][..., near], 3 * clearance) - around[..., near]
        )
        exempt[near] = (np.abs(at_foot) > step / 3) | (np.abs(at_top) > step / 3).any(axis=(0, 1))
    return np.where(exempt, np.inf, np.minimum(2 * folds, _SHARPEST_FOLD * clearance))
