"""Keeping the vertices near the ground. Decimation may move one far from it, unseen by any sample."""

import numpy as np

from cook.arrays import Bools
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.draping import around
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import QUANT_MAX
from cook.tin.mesh import REMOVED

_SPIKE = 0.92  # Of the bound. The rest is for the ground between the nodes that decimation knows.


def prevent_spikes(tile: MeshInput, fitting: Fitting) -> None:
    """Have decimation keep the vertices that it moves near the ground, so that few need `limit_spikes`."""
    steps = np.linspace(0, QUANT_MAX, 2 * tile.cells + 1)
    ground = tile.clipped_heights(*tile.rect.from_uv(steps, steps[:, None]))
    fitting.mesher.set_ground((ground - fitting.low) / fitting.step, _SPIKE * fitting.bound / fitting.step)


def remove_spikes(
    tile: MeshInput, fitting: Fitting, chosen: Bools | None = None, *, surround: bool = False
) -> bool:
    """Returns whether there were any. `surround` is for those that keep coming back."""
    if (held := limit_spikes(tile, fitting, chosen)).u.size:
        fitting.add(held, around(tile, held) if surround else NO_POINTS)
    return bool(held.u.size)


def limit_spikes(tile: MeshInput, fitting: Fitting, chosen: Bools | None = None) -> ControlPoints:
    """Move each inner vertex that is further than the bound from the bilinear ground back to within it.

    Returns control points that would keep the moved ones there. The caller must then refine.
    """
    mesher, (u, v, z) = fitting.mesher, fitting.mesher.vertices
    # Also a locked one: it may have been optimised before a constraint was rerouted through it.
    movable = (mesher.kinds != REMOVED) & tile.is_inner(u, v)
    index = np.flatnonzero(movable if chosen is None else movable & chosen)
    x, y = tile.rect.from_uv(u[index].astype(float), v[index].astype(float))
    ground = (tile.clipped_heights(x, y) - fitting.low) / fitting.step
    limit = fitting.bound / fitting.step
    spikes = np.flatnonzero(np.abs(z[index] - ground) > limit)
    if not spikes.size:
        return NO_POINTS
    spikes = spikes[~tile.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED / 2)]
    spikes = spikes[
        ~tile.terrain.atop_step(x[spikes], y[spikes]) & ~tile.in_step(u[index[spikes]], v[index[spikes]])
    ]
    index, ground = index[spikes], ground[spikes]
    z[index] = np.clip(z[index], np.ceil(ground - limit), np.floor(ground + limit)).clip(0, QUANT_MAX)
    return ControlPoints.of(
        u[index].astype(float), v[index].astype(float), fitting.low + ground * fitting.step, fitting.bound
    )
