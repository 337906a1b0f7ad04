"""Check that outside the data the deepest surface follows the falloff, and is level beyond its foot."""

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.surface.areas import covers
from cook.surface.falloff import boundary_margin
from cook.surface.terrain import AROUND, BESIDE_A_BED
from cook.tiling import QUANT_MAX, TileId
from cook.verify.findings import Violation, Violations
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.source import SNAP, Reference

_GRID = (np.mgrid[:24, :24].reshape(2, -1) + 0.41) * (QUANT_MAX / 24)


def check_falloff(source: Reference, listing: Listing, tile: TileId, surface: TileArrays) -> Violations:
    """Probe the parts of a tile that no child replaces: at vertices, in each triangle, and on a grid."""
    terrain, rect = source.terrain, listing.tileset.tiling.rect(tile)
    shown = np.array([child not in listing.below for child in tile.children])
    if not shown.any() or covers(terrain.ground, rect):
        return
    u, v = _probes(surface)
    x, y = rect.from_uv(u, v)
    chosen = shown[(u > QUANT_MAX / 2) + 2 * (v > QUANT_MAX / 2)]
    chosen &= ~shapely.intersects_xy(terrain.ground, x, y)
    if not chosen.any():
        return
    x, y = x[chosen], y[chosen]
    heights, limit = PointIndex(x, y).heights(surface, rect), listing.ground_bound(tile)
    low, high, distance = source.falloff.band(x, y)
    errors = np.maximum(low - heights, heights - high)
    off = np.flatnonzero((errors > limit + ROUNDING) & (distance > boundary_margin(terrain, rect)))
    off = off[source.is_clear(x[off], y[off], rect, SNAP) & ~terrain.near_bed(x[off], y[off], BESIDE_A_BED)]
    # A grid that goes round the world also has data between its last row and a pole.
    off = off[np.isnan(terrain.clipped(terrain.heights(x[off], y[off]), x[off], y[off]))]
    off = off[~_is_beside_band(source, x[off], y[off], heights[off], limit)]
    if off.size:
        k = off[errors[off].argmax()]
        wanted = np.clip(heights[k], low[k], high[k])
        message = f"the ground outside the data is at {heights[k]:.6g} m, not {wanted:.6g} m"
        where = terrain.describe(x[k], y[k])
        yield Violation("falloff", f"{message}, at {where}; the bound is {limit:.6g} m", errors[k])


def _is_beside_band(source: Reference, x: Floats, y: Floats, heights: Floats, metres: float) -> Bools:
    """Which heights the falloff reaches within `metres` sideways. That matters only below a cliff."""
    east, north = source.terrain.tiling.metres(y)
    moved = x + metres / east * AROUND[0] * 0.7, np.clip(y + metres / north * AROUND[1] * 0.7, -90, 90)
    low, high, _ = (
        row.reshape(len(AROUND[0]), -1) for row in source.falloff.band(*(a.ravel() for a in moved))
    )
    return (low.min(axis=0) <= heights) & (heights <= high.max(axis=0))


def _probes(surface: TileArrays) -> Floats:
    vertices = np.array([surface.u, surface.v])
    corners = vertices[:, surface.corners.reshape(-1, 3)]
    return np.hstack([vertices, corners @ np.array([0.27, 0.33, 0.4]), _GRID])
