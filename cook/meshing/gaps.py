"""Keeping the mesh near the ground in gaps: on the falloff, and on a source coarser than the tile."""

from functools import partial, reduce

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.draping import around, hold_within_relief
from cook.meshing.fitting import Fitting
from cook.meshing.gap_search import GapSearch
from cook.meshing.input import GroundPoints, MeshInput
from cook.meshing.source_steps import past_the_foot
from cook.surface.falloff import SLOPE
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import QUANT_MAX

_GRID = 32  # Probes across a tile, for its first fit.
_CELL = (QUANT_MAX + 1) // _GRID
_AIM, _MISS = 0.55, 0.7  # Fractions of the bound. The rest is for the surface between the probes.
_DOUBT = 0.25  # Of the bound: how far past `_MISS` a triangle may go unprobed.
_SHIFT = 0.4  # Of the bound. See `_border_errors`.
_STRIP, _BESIDE_BORDER = 512, 8  # Quantisation units.
_MAX_ROUNDS = 40


def probe_gaps(tile: MeshInput, samples: ControlPoints) -> ControlPoints:
    """A grid of control points over the parts of a tile that have none of `samples`."""
    if not has_gaps(tile):
        return NO_POINTS
    column, row = (uv.astype(np.int32) // _CELL for uv in samples[:2])
    row, column = np.divmod(np.flatnonzero(np.bincount(row * _GRID + column, minlength=_GRID**2) == 0), _GRID)
    u, v = (column + 0.5) * (QUANT_MAX / _GRID), (row + 0.5) * (QUANT_MAX / _GRID)
    ground, wanted = _ground_in_gaps(tile, u, v)
    tolerance = tile.gap_tolerance(ground, tile.job.ground_bound, _AIM)
    return ControlPoints.of(u, v, ground.height, tolerance).where(wanted)


def gap_heights(tile: MeshInput, probes: ControlPoints) -> Floats:
    """The lowest and highest that the falloff can be between the `probes` of `probe_gaps`; empty if none."""
    if not (tile.tiling.is_globe and tile.job.ground_bound < np.inf and tile.leaves_data):
        return np.empty(0)
    known = np.append(probes.height, tile.overview[~np.isnan(tile.overview)])
    if not known.size:
        return known
    drop, base = SLOPE * 2 * tile.unit_metres * QUANT_MAX / _GRID, tile.terrain.base_height
    return np.clip(base, [known.min() - drop, known.max()], [known.min(), known.max() + drop])


def follow_gaps(tile: MeshInput, fitting: Fitting, boundaries: Floats) -> None:
    """In a tile with no children, refine until every triangle follows the ground between the samples."""
    if tile.job.ground_bound == np.inf or not has_gaps(tile):
        return
    search = GapSearch(partial(_probe, tile), _DOUBT * tile.job.ground_bound)
    mesher, probed, earlier = fitting.mesher, None, np.empty((4, 0))
    for _ in range(_MAX_ROUNDS):
        corners = mesher.corners[mesher.changed_since(probed)]
        u, v, z = mesher.vertices
        if probed is None:
            corners = corners[_may_be_in_gaps(tile, boundaries, u.take(corners.T), v.take(corners.T))]
        probed = mesher.snapshot()
        misses = search.misses(u[corners], v[corners], fitting.low + z[corners] * fitting.step)
        if misses.size:
            missed = _for_misses(tile, fitting, *np.rint(_in_strips(misses)[:2]))
            fitting.add(missed, past_the_foot(tile, missed))
            earlier = np.hstack([earlier, misses])
            continue
        # Rounding can move a miss out of a thin triangle, which then stays as it is.
        exact, earlier = ControlPoints.of(*_in_strips(earlier)), earlier[:, :0]
        if not exact.u.size or not (remaining := fitting.errors(exact) > exact.target).any():
            return
        fitting.add(around(tile, exact := exact.where(remaining)))
        hold_within_relief(fitting, exact, lambda u, v: tile.ground(u, v).height, 1.0)


def _in_strips(points: Floats) -> Floats:
    """Columns that start with u and v, in an order that point location walks little in. One a position."""
    u, v = np.rint(points[:2]).astype(np.int64)
    return points[:, np.unique((u // _STRIP << 15 | v) * _STRIP + u % _STRIP, return_index=True)[1]]


def _may_be_in_gaps(tile: MeshInput, boundaries: Floats, u: Ints, v: Ints) -> Bools:
    """Which triangles, given as [corner, triangle], may leave the dense data.

    A cell of a grid that no boundary crosses is wholly on that data or wholly off it, as its middle is.
    """
    if u.shape[1] < _GRID**2 or tile.patch is None or tile.job.sparse:
        return np.ones(u.shape[1], bool)
    middles = (np.arange(_GRID) + 0.5) * (QUANT_MAX / _GRID)
    x, y = np.broadcast_arrays(*tile.rect.from_uv(middles, middles[:, None]))
    changes = np.zeros((_GRID + 1, _GRID + 1), np.int64)
    (left, right), (bottom, top) = _cells(boundaries[:, ::2].T), _cells(boundaries[:, 1::2].T)
    for row, column, sign in ((bottom, left, 1), (bottom, right, -1), (top, left, -1), (top, right, 1)):
        np.add.at(changes, (row, column), sign)
    suspect = np.isnan(tile.clipped_heights(x, y)) | (changes.cumsum(0).cumsum(1)[:-1, :-1] > 0)
    suspect |= ~shapely.intersects_xy(tile.terrain.ground, x, y)  # A strand has heights, but no area.
    sums = np.zeros_like(changes)  # A summed-area table.
    sums[1:, 1:] = suspect.cumsum(0).cumsum(1)
    (left, right), (bottom, top) = _cells(u), _cells(v)
    return sums[top, right] + sums[bottom, left] > sums[top, left] + sums[bottom, right]


def _cells(positions: Array) -> tuple[Ints, Ints]:
    """The half-open range of the grid's cells that each column of u or of v spans."""
    low, high = (reduce(end, positions).astype(np.int64) // _CELL for end in (np.minimum, np.maximum))
    return low, high + 1


def _probe(tile: MeshInput, u: Floats, v: Floats) -> tuple[Floats, Floats, Bools]:
    """The ground's height at points, how far the mesh may be from it, and whether they are in a gap."""
    ground, wanted = _ground_in_gaps(tile, u, v)
    wanted &= (ground.source >= 0) | (ground.distance > tile.margin / 2)
    return ground.height, ground.tolerance(_MISS * tile.job.ground_bound), wanted


def has_gaps(tile: MeshInput) -> bool:
    return bool(tile.job.sparse) or (tile.tiling.is_globe and tile.leaves_data)


def _for_misses(tile: MeshInput, fitting: Fitting, u: Floats, v: Floats) -> ControlPoints:
    """Control points for those of some misses that are in a gap.

    A vertex in the middle of a wide band would make a cliff against the data beside it. So each point lies no
    further inside its band than it is from the data.
    """
    ground, wanted = _ground_in_gaps(tile, u, v)
    shifts, near = np.zeros(u.size), np.flatnonzero(ground.slack > ground.distance)
    if near.size:
        room = ground.slack[near] - ground.distance[near]
        shifts[near] = np.clip(fitting.heights(u[near], v[near]) - ground.height[near], -room, room)
    near = np.flatnonzero(np.minimum(np.minimum(u, v), QUANT_MAX - np.maximum(u, v)) < _BESIDE_BORDER)
    if near.size:
        room = ground.slack[near] + _SHIFT * tile.job.ground_bound
        shifts[near] = np.clip(_border_errors(tile, fitting, u[near], v[near]), -room, room)
    tolerance = ground.tolerance(_AIM * tile.job.ground_bound) - np.abs(shifts)
    return ControlPoints.of(u, v, ground.height + shifts, tolerance).where(wanted)


def _border_errors(tile: MeshInput, fitting: Fitting, u: Floats, v: Floats) -> Floats:
    """How far the mesh is above the ground at the nearest points of the tile's border.

    A vertex beside the border should be as far above. Its triangles run a long way along the border, so any
    difference would add to the border's own error there.
    """
    feet = np.array([u, v])
    across = np.abs(feet - QUANT_MAX / 2).argmax(axis=0), np.arange(u.size)
    feet[across] = np.rint(feet[across] / QUANT_MAX) * QUANT_MAX
    return fitting.heights(*feet) - tile.ground(*feet).height


def _ground_in_gaps(tile: MeshInput, u: Floats, v: Floats) -> tuple[GroundPoints, Bools]:
    """The ground at points, and which are on the falloff or on a source that is sparse here."""
    ground = tile.ground(u, v)
    wanted = np.where(ground.source < 0, tile.tiling.is_globe, tile.is_sparse[ground.source])
    if tile.terrain.beds:
        wanted[wanted] = ~tile.terrain.near_bed(*tile.rect.from_uv(u[wanted], v[wanted]), BESIDE_A_BED / 2)
    if len(tile.terrain.views) > 1:
        wanted[wanted] = ~tile.in_step(u[wanted], v[wanted])
    return ground, wanted
