"""Keeping the mesh near the ground where no sample holds it.

That is on the falloff outside the data, on a source that is coarser than the tile, and at the vertices
themselves, which decimation may have moved.
"""

import numpy as np

from cook.arrays import Bools, Floats
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.surface.falloff import SLOPE
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import QUANT_MAX
from cook.tin.mesh import LOCKED, REMOVED

_GRID = 32  # Probes across a tile, for its first fit.
_AIM, _MISS = 0.55, 0.65  # Fractions of the bound. The rest is for the surface between the probes.
_MAX_ROUNDS = 40
_STRIP = 512  # Quantisation units. Probes are sorted by strip, so that point location walks little.

# Where a triangle is probed, in barycentric coordinates: along its sides, near its corners, at its centroid.
_PROBES = (
    np.array(
        [np.roll(row, k) for row in ((3, 3, 0), (4.5, 1.5, 0), (1.5, 4.5, 0), (4, 1, 1)) for k in range(3)]
        + [(2, 2, 2)]
    )
    / 6
)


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
        u, v = (np.rint(uv[corners] @ _PROBES.T).ravel() for uv in mesher.vertices[:2])
        strip, rest = np.divmod(np.unique((u // _STRIP * 2**15 + v) * _STRIP + u % _STRIP), 2**15 * _STRIP)
        u, v = strip * _STRIP + rest % _STRIP, rest // _STRIP
        inner = tile.is_inner(u, v)
        probes = _on_ground(tile, u[inner], v[inner])
        missed = fitting.errors(probes) > probes.target + (_MISS - _AIM) * tile.job.ground_bound
        if not missed.any():
            return
        fitting.add(probes.where(missed))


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
    spikes = spikes[~tile.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED)]
    index, ground = index[spikes], ground[spikes]
    z[index] = np.clip(z[index], np.ceil(ground - limit), np.floor(ground + limit)).clip(0, QUANT_MAX)
    return ControlPoints.of(
        u[index].astype(float), v[index].astype(float), fitting.low + ground * fitting.step, fitting.bound
    )


def _has_gaps(tile: MeshInput) -> bool:
    return bool(tile.job.sparse) or (tile.tiling.is_globe and bool(np.isnan(tile.overview).any()))


def _on_ground(tile: MeshInput, u: Floats, v: Floats) -> ControlPoints:
    """Control points for those of some points that are on the falloff, or on a source that is sparse here."""
    ground = tile.ground(u, v)
    wanted = np.where(ground.source < 0, tile.tiling.is_globe, tile.is_sparse[ground.source])
    wanted[wanted] = ~tile.terrain.near_bed(*tile.rect.from_uv(u[wanted], v[wanted]), BESIDE_A_BED / 2)
    wanted[wanted] = ~tile.in_step(u[wanted], v[wanted])
    return ControlPoints.of(
        u, v, ground.height, tile.gap_tolerance(ground, tile.job.ground_bound, _AIM)
    ).where(wanted)
