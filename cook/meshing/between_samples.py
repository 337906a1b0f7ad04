"""Keeping the mesh near the ground where no sample holds it.

That is on the falloff outside the data, on a source that is coarser than the tile, and at the vertices
themselves, which decimation may have moved.
"""

import numpy as np

from cook.arrays import Bools, Floats
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import GroundPoints, MeshInput
from cook.meshing.source_steps import past_the_foot
from cook.surface.falloff import SLOPE
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import QUANT_MAX
from cook.tin.mesh import LOCKED, REMOVED

_GRID = 32  # Probes across a tile, for its first fit.
_AIM, _MISS = 0.55, 0.7  # Fractions of the bound. The rest is for the surface between the probes.
_DOUBT = 0.25  # Of the bound: how far past `_MISS` a triangle may go unprobed.
_MAX_ROUNDS = 40
_STRIP = 512  # Quantisation units. Probes are sorted by strip, so that point location walks little.

_QUARTERS = np.array([(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)])  # Of three corners, then three middles.
_MAX_DEPTH = 8
_LEAST_SIDE = 4  # Quantisation units.


def probe_gaps(tile: MeshInput, samples: ControlPoints) -> ControlPoints:
    """A grid of control points over the parts of a tile that have none of `samples`."""
    if not _has_gaps(tile):
        return NO_POINTS
    column, row = ((uv * (_GRID / (QUANT_MAX + 1))).astype(np.int64) for uv in samples[:2])
    row, column = np.divmod(np.flatnonzero(np.bincount(row * _GRID + column, minlength=_GRID**2) == 0), _GRID)
    return _on_ground(tile, (column + 0.5) * (QUANT_MAX / _GRID), (row + 0.5) * (QUANT_MAX / _GRID))


def gap_heights(tile: MeshInput, probes: ControlPoints) -> Floats:
    """The lowest and highest that the falloff can be between the `probes` of `probe_gaps`; empty if none."""
    if not (tile.tiling.is_globe and tile.job.ground_bound < np.inf and np.isnan(tile.overview).any()):
        return np.empty(0)
    known = np.append(probes.height, tile.overview[~np.isnan(tile.overview)])
    if not known.size:
        return known
    drop, base = SLOPE * 2 * tile.unit_metres * QUANT_MAX / _GRID, tile.terrain.base_height
    return np.clip(base, [known.min() - drop, known.max()], [known.min(), known.max() + drop])


def follow_gaps(tile: MeshInput, fitting: Fitting) -> None:
    """In a tile with no children, refine until every triangle follows the ground between the samples."""
    if tile.job.ground_bound == np.inf or not _has_gaps(tile):
        return
    mesher, probed = fitting.mesher, fitting.mesher.snapshot()[:0]
    for _ in range(_MAX_ROUNDS):
        corners, probed = mesher.corners[mesher.changed_since(probed)], mesher.snapshot()
        u, v, z = (column[corners] for column in mesher.vertices)
        u, v = _find_misses(tile, np.array([u, v, fitting.low + z * fitting.step]))
        strip, rest = np.divmod(np.unique((u // _STRIP * 2**15 + v) * _STRIP + u % _STRIP), 2**15 * _STRIP)
        if not strip.size:
            return
        missed = _on_ground(tile, strip * _STRIP + rest % _STRIP, rest // _STRIP)
        fitting.add(missed, past_the_foot(tile, missed))


def _find_misses(tile: MeshInput, corners: Floats) -> Floats:
    """The u and v of points where triangles, given as [(u, v, height), triangle, corner], miss the ground.

    Each is probed at its corners and the middles of its sides. A crease between those, such as the
    slope's foot, shows as a bend at a middle, and rises at most twice as high. Where that could miss, the
    triangle's four quarters are probed in turn.
    """
    found, owner = [np.empty((2, 0))], np.arange(corners.shape[1])
    probes, clear = _probe(tile, corners), np.ones(owner.size, bool)
    for depth in range(_MAX_DEPTH):
        ends = np.roll(probes, -1, axis=2)
        middles = _probe(tile, (probes[:3] + ends[:3]) / 2)
        bend = np.abs(middles[3:5] - (probes[3:5] + ends[3:5]) / 2).max(axis=2)
        probes = np.concatenate([probes, middles], axis=2)
        positions, excess, in_gap = np.rint(probes[:2]), probes[3:5], probes[5] > 0
        missed = in_gap & (excess > 0).any(axis=0) & tile.is_inner(*positions)
        found.append(positions[:, missed])
        clear[owner[missed.any(axis=1)]] = False
        doubtful = (excess.max(axis=2) + 2 * bend > _DOUBT * tile.job.ground_bound).any(axis=0) | (depth == 0)
        doubtful &= clear[owner] & in_gap.any(axis=1) & (np.ptp(positions, axis=2).max(axis=0) > _LEAST_SIDE)
        if not doubtful.any():
            break
        probes, owner = probes[:, doubtful][..., _QUARTERS].reshape(6, -1, 3), np.repeat(owner[doubtful], 4)
    return np.hstack(found)


def _probe(tile: MeshInput, points: Floats) -> Floats:
    """To rows of u, v and height, add by how much that is too high, too low, and whether it is in a gap."""
    u, v, heights = points.reshape(3, -1)
    ground, wanted = _ground_in_gaps(tile, u, v)
    wanted &= (ground.source >= 0) | (ground.distance > tile.margin / 2)
    above, tolerance = heights - ground.height, ground.tolerance(_MISS * tile.job.ground_bound)
    return np.reshape([u, v, heights, above - tolerance, -above - tolerance, wanted], (6, *points.shape[1:]))


def limit_spikes(tile: MeshInput, fitting: Fitting, chosen: Bools | None = None) -> ControlPoints:
    """Move each inner vertex that is further than the bound from the bilinear ground back to within it.

    Returns control points that would keep the moved ones there. The caller must then refine.
    """
    mesher, (u, v, z) = fitting.mesher, fitting.mesher.vertices
    movable = (mesher.kinds != REMOVED) & (mesher.kinds != LOCKED)
    index = np.flatnonzero(movable if chosen is None else movable & chosen)
    x, y = tile.rect.from_uv(u[index].astype(float), v[index].astype(float))
    ground = (tile.clipped_heights(x, y) - fitting.low) / fitting.step
    limit = fitting.bound / fitting.step
    spikes = np.flatnonzero(np.abs(z[index] - ground) > limit)
    spikes = spikes[~tile.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED / 2)]
    spikes = spikes[
        ~tile.terrain.atop_step(x[spikes], y[spikes]) & ~tile.in_step(u[index[spikes]], v[index[spikes]])
    ]
    index, ground = index[spikes], ground[spikes]
    z[index] = np.clip(z[index], np.ceil(ground - limit), np.floor(ground + limit)).clip(0, QUANT_MAX)
    return ControlPoints.of(
        u[index].astype(float), v[index].astype(float), fitting.low + ground * fitting.step, fitting.bound
    )


def _has_gaps(tile: MeshInput) -> bool:
    return bool(tile.job.sparse) or (tile.tiling.is_globe and bool(np.isnan(tile.overview).any()))


def _on_ground(tile: MeshInput, u: Floats, v: Floats) -> ControlPoints:
    """Control points for those of some points that are in a gap."""
    ground, wanted = _ground_in_gaps(tile, u, v)
    tolerance = tile.gap_tolerance(ground, tile.job.ground_bound, _AIM)
    return ControlPoints.of(u, v, ground.height, tolerance).where(wanted)


def _ground_in_gaps(tile: MeshInput, u: Floats, v: Floats) -> tuple[GroundPoints, Bools]:
    """The ground at points, and which are on the falloff or on a source that is sparse here."""
    ground = tile.ground(u, v)
    wanted = np.where(ground.source < 0, tile.tiling.is_globe, tile.is_sparse[ground.source])
    wanted[wanted] = ~tile.terrain.near_bed(*tile.rect.from_uv(u[wanted], v[wanted]), BESIDE_A_BED / 2)
    wanted[wanted] = ~tile.in_step(u[wanted], v[wanted])
    return ground, wanted
