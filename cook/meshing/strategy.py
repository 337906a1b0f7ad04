"""Three ways to fit a tile, by how many samples lie under it.

A finest tile is fitted to its samples. A coarser one is fitted to its overview grid first, which is far less
to scan, and then to its samples. One with too many samples to read is fitted to its overview grid, and then
refined until the conservative error test passes.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.lod.quadtree import height_range
from cook.meshing.beds import follow_beds
from cook.meshing.control_points import ControlPoints
from cook.meshing.draping import follow_lines, probe_lines
from cook.meshing.effort import EFFORTS, Effort
from cook.meshing.error_test import ConservativeErrorTest
from cook.meshing.fitting import Fitting, rms
from cook.meshing.initial import InitialTriangulation
from cook.meshing.input import MeshInput
from cook.meshing.probes import overview_points, probe_gaps, probe_hole_boundaries
from cook.surface.terrain import BESIDE_A_BED
from cook.tin.mesh import FREE
from cook.tin.samples import MARGIN

_MIN_NODES_A_VERTEX = 8  # With fewer, the overview grid is too coarse to guide decimation.
_MAX_GROWTH = 2.3  # If the samples enlarge the overview's mesh by this factor, it is decimated again.
_DENSE = 16  # Samples a vertex. With more, relocation costs too much, as each trial scans them.
_SPIKE = 2.5  # Bounds.
_MAX_ROUNDS = 12


class FitError(NamedTuple):
    error: float  # At most, over the samples.
    rms: float
    excess: float  # The largest error as a fraction of its limit: over 1 if the tile fails.


def fit(
    tile: MeshInput, initial: InitialTriangulation, samples: ControlPoints, traces: Floats, bound: float
) -> tuple[Fitting, FitError]:
    """Fit a mesh to `samples`, or to the tile's block if it has one, and drape the `traces`."""
    effort, samples = EFFORTS[tile.job.effort], samples.under(bound)
    coarse = tile.block is not None or samples.u.size > 2 * tile.cells**2
    first = overview_points(tile, bound, 1 if tile.block or effort.passes else 2) if coarse else samples
    others = [
        probe_lines(tile, traces, bound),
        probe_hole_boundaries(tile, bound),
        probe_gaps(tile, first, bound),
    ]
    others.append(initial.controls(tile, bound))
    heights = [first.height, *(each.height for each in others)]
    if coarse:
        heights.append(height_range(tile.block) if tile.block else samples.height)
    fitting = Fitting(*initial, heights, bound)
    fitting.set_points(first, *others)

    if tile.block:
        fitting.simplify(effort.on_overview)
        overview_count = fitting.vertex_count
        achieved = _hold_to_bound(tile, traces, fitting, first)
        if not (effort.passes and fitting.vertex_count > _MAX_GROWTH * overview_count):
            return fitting, achieved
        fitting.simplify(effort.on_overview)  # Now with the samples that matter.
        return fitting, _hold_to_bound(tile, traces, fitting, first)
    if coarse:
        _fit_by_overview(fitting, effort, samples, others)
    elif fitting.simplify(effort):
        _limit_spikes(tile, fitting)
    if effort.passes:
        fitting.lower_rms(samples.u.size)
    follow_beds(tile, fitting)
    on_lines = follow_lines(tile, traces, fitting)
    achieved = _measure(fitting, samples)
    return fitting, achieved._replace(excess=max(achieved.excess, on_lines))


def _fit_by_overview(
    fitting: Fitting, effort: Effort, samples: ControlPoints, others: list[ControlPoints]
) -> None:
    fitting.refine()
    if fitting.mesher.tolerances.size < _MIN_NODES_A_VERTEX * fitting.vertex_count:
        fitting.set_points(samples, *others)
        fitting.simplify(effort if samples.u.size < _DENSE * fitting.vertex_count else effort.on_overview)
        return
    if effort.passes:
        fitting.simplify(effort.on_overview)
    overview_count = fitting.vertex_count
    fitting.set_points(samples, *others)
    fitting.refine()
    if effort.passes and fitting.vertex_count > _MAX_GROWTH * overview_count:
        fitting.simplify(effort.on_overview)


def _limit_spikes(tile: MeshInput, fitting: Fitting) -> None:
    """A vertex that has slid between the samples can stand far off the ground, unseen by any of them."""
    free = fitting.mesher.kinds == FREE
    u, v, z = (column[free].astype(float) for column in fitting.mesher.vertices)
    x, y = tile.rect.from_uv(u, v)
    ground = tile.data_heights(x, y)
    spikes = np.flatnonzero(np.abs(fitting.low + z * fitting.step - ground) > _SPIKE * fitting.bound)
    spikes = spikes[~tile.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED)]
    if spikes.size:
        fitting.add(ControlPoints.of(u[spikes], v[spikes], ground[spikes], _SPIKE * fitting.bound))


def _measure(fitting: Fitting, samples: ControlPoints) -> FitError:
    """The errors at the samples: approximate for most, and exact for the worst."""
    misses = fitting.misses()[: samples.u.size]
    limits = np.minimum(samples.max_error, misses.max(initial=0)) - 2 * MARGIN * fitting.step
    worst = samples.where(np.flatnonzero(misses > limits))
    errors = fitting.errors(worst)
    error = float(errors.max(initial=0))
    return FitError(error, min(rms(misses), error), (errors / worst.max_error).max(initial=0))


def _hold_to_bound(tile: MeshInput, traces: Floats, fitting: Fitting, nodes: ControlPoints) -> FitError:
    """Refine for samples and for lines in turn, since either may undo the other."""
    for turn in range(_MAX_ROUNDS):
        test = ConservativeErrorTest(tile, fitting)
        test.run()
        before = fitting.mesher.snapshot()
        if not turn:  # Later turns leave beds alone: if both cannot hold, the sample must.
            follow_beds(tile, fitting)
        excess = max(test.excess, follow_lines(tile, traces, fitting))
        if not fitting.mesher.changed_since(before).any():
            return FitError(float(test.ceiling), min(rms(fitting.errors(nodes)), test.ceiling), excess)
    return FitError(np.inf, np.inf, 2.0)  # Not converged: report a failure.
