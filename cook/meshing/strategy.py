"""Three ways to fit a tile, by how many samples lie under it.

A finest tile is fitted to its samples. A coarser one is fitted to its overview grid first, which is far less
to scan, and then to its samples. One with too many samples to read is fitted to its overview grid, and then
refined until the conservative error test passes.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats
from cook.lod.quadtree import height_range
from cook.meshing.beds import follow_beds
from cook.meshing.between_samples import (
    around_spikes,
    follow_gaps,
    gap_heights,
    has_gaps,
    limit_spikes,
    prevent_spikes,
    probe_gaps,
)
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.draping import boundary_traces, follow_lines, probe_lines
from cook.meshing.effort import EFFORTS, Effort
from cook.meshing.error_test import ConservativeErrorTest
from cook.meshing.fitting import Fitting, rms
from cook.meshing.initial import InitialTriangulation
from cook.meshing.input import MeshInput
from cook.meshing.probes import overview_points, probe_hole_boundaries
from cook.meshing.samples import TileSamples
from cook.tiling import QUANT_MAX
from cook.tin.grid import Grid
from cook.tin.mesher import NO_HINTS
from cook.tin.samples import MARGIN

_MIN_NODES_A_VERTEX = 8  # With fewer, the overview grid is too coarse to guide decimation.
_MAX_GROWTH = 2.3  # If the samples enlarge the overview's mesh by this factor, it is decimated again.
_DENSE = 16  # Samples a vertex. With more, relocation costs too much, as each trial scans them.
_SPIKE_ROUNDS = 2
_MAX_ROUNDS = 12


class FitError(NamedTuple):
    error: float  # At most, over the samples.
    rms: float
    excess: float  # The largest error as a fraction of its limit: over 1 if the tile fails.


def fit(
    tile: MeshInput, initial: InitialTriangulation, samples: TileSamples | None, traces: Floats, bound: float
) -> tuple[Fitting, FitError]:
    """Fit a mesh to `samples`, or without them to the tile's block, and drape the `traces`."""
    if tile.is_flat:
        return Fitting(*initial, [], bound), FitError(0.0, 0.0, 0.0)
    effort, boundaries, grid = EFFORTS[tile.job.effort], boundary_traces(tile), samples and samples.grid
    if grid and not (effort.passes or len(traces) or len(boundaries)) and _has_only_samples(tile):
        fitting = Fitting(*initial, [np.array([grid.low, grid.high])], bound, grid.size)
        if (achieved := _fit_to_grid(tile, fitting, grid)).excess <= 1:
            return fitting, achieved

    points = samples.points.under(bound) if samples else NO_POINTS
    coarse = not samples or (points.u.size > 2 * tile.cells**2 and bool(effort.passes or not grid))
    first = overview_points(tile, bound, 1 if tile.block or effort.passes else 2) if coarse else points
    gaps = probe_gaps(tile, first)
    others = [
        probe_lines(tile, traces, bound),
        probe_lines(tile, boundaries, bound, required=False),
        probe_hole_boundaries(tile, bound),
        gaps,
        initial.controls(tile, bound),
    ]
    heights = [first.height, gap_heights(tile, gaps), *(each.height for each in others)]
    if coarse:
        heights.append(height_range(tile.block) if tile.block else points.height)
    fitting = Fitting(*initial, heights, bound, first.u.size)
    if coarse or not grid:
        fitting.seed(first)
        fitting.set_points(first, *others)
    if not samples:
        return fitting, _fit_to_block(tile, traces, boundaries, fitting, effort)

    if points.u.size and any(each.relocates for each in effort.passes):
        prevent_spikes(tile, fitting)
    if coarse:
        _fit_by_overview(fitting, effort, samples, points, others)
    else:
        if grid:
            _set_samples(fitting, samples, points, others, effort.loose)
        if fitting.simplify(effort):
            _decimate_without_spikes(tile, fitting, effort)
    if effort.passes:
        fitting.lower_rms(points.u.size)
    on_lines = _follow_ground(tile, traces, boundaries, fitting)
    achieved = _measure(fitting, points)
    return fitting, achieved._replace(excess=max(achieved.excess, on_lines))


def _has_only_samples(tile: MeshInput) -> bool:
    """Whether one bound at the samples is all that a tile without lines must keep."""
    return not (tile.zones or tile.job.beds or tile.job.lines.ground is not None or has_gaps(tile))


def _fit_to_grid(tile: MeshInput, fitting: Fitting, grid: Grid) -> FitError:
    """Insertion alone. It can fail on cliffs, which need control points."""
    error, squares = fitting.mesher.measure_grid(grid, fitting.scan(grid), fitting.low, fitting.step)
    excess = np.inf if limit_spikes(tile, fitting).u.size else error / fitting.bound
    return FitError(error, min(math.sqrt(squares / grid.size), error), excess)


def _set_samples(
    fitting: Fitting, samples: TileSamples, points: ControlPoints, others: list[ControlPoints], scale: float
) -> None:
    """Make the control points those of the samples. If they have a grid, refine on that first."""
    hints = fitting.scan(samples.grid, scale)[samples.places] if samples.grid else NO_HINTS
    fitting.set_points(points, *others, hints=hints)


def _follow_ground(tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting) -> float:
    """Refine for gaps, lines, beds and spikes until no pass adds a vertex. Returns `follow_lines`' result."""
    if fitting.bound < fitting.step:  # The bound is about to be refused or doubled.
        boundaries = boundaries[:0]
    spiked = _remove_spikes(tile, fitting)
    for turn in range(_MAX_ROUNDS):
        first = fitting.mesher.kinds.size
        follow_gaps(tile, fitting, boundaries)
        count = fitting.mesher.kinds.size
        follow_lines(tile, boundaries, fitting, required=False)
        if not turn:  # Nothing else has control points near a bed.
            follow_beds(tile, fitting)
        on_lines = follow_lines(tile, traces, fitting)
        if spiked or first < fitting.mesher.kinds.size:
            spiked = _remove_spikes(tile, fitting, surround=turn >= _MAX_ROUNDS / 2)
        if count == fitting.mesher.kinds.size and not spiked:
            break
    return on_lines


def _remove_spikes(
    tile: MeshInput, fitting: Fitting, chosen: Bools | None = None, *, surround: bool = False
) -> bool:
    """Returns whether there were any. `surround` is for those that keep coming back."""
    if (held := limit_spikes(tile, fitting, chosen)).u.size:
        fitting.add(held, around_spikes(tile, held) if surround else NO_POINTS)
    return bool(held.u.size)


def _fit_to_block(
    tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting, effort: Effort
) -> FitError:
    fitting.simplify(effort.on_overview)
    overview_count = fitting.vertex_count
    achieved = _hold_to_bound(tile, traces, boundaries, fitting)
    if not (effort.passes and fitting.vertex_count > _MAX_GROWTH * overview_count):
        return achieved
    fitting.simplify(effort.on_overview)  # Now with the samples that matter.
    return _hold_to_bound(tile, traces, boundaries, fitting)


def _fit_by_overview(
    fitting: Fitting, effort: Effort, samples: TileSamples, points: ControlPoints, others: list[ControlPoints]
) -> None:
    fitting.refine()
    if fitting.mesher.tolerances.size < _MIN_NODES_A_VERTEX * fitting.vertex_count:
        effort = effort if points.u.size < _DENSE * fitting.vertex_count else effort.on_overview
        _set_samples(fitting, samples, points, others, effort.loose)
        fitting.simplify(effort)
        return
    if effort.passes:
        fitting.simplify(effort.on_overview)
    overview_count = fitting.vertex_count
    _set_samples(fitting, samples, points, others, 1.0)
    fitting.refine()
    if effort.passes and fitting.vertex_count > _MAX_GROWTH * overview_count:
        fitting.simplify(effort.on_overview)


def _decimate_without_spikes(tile: MeshInput, fitting: Fitting, effort: Effort) -> None:
    """A vertex that was relocated between the samples can stand far off the ground, unseen by any of them.

    Bringing it back takes more vertices, some of which a pass that relocates none can then remove.
    """
    for _ in range(_SPIKE_ROUNDS):
        if not (held := limit_spikes(tile, fitting)).u.size:
            return
        fitting.add(held)
        fitting.simplify(effort.on_overview)


def _measure(fitting: Fitting, samples: ControlPoints) -> FitError:
    """The errors at the samples: approximate for most, and exact for the worst."""
    misses = fitting.misses()[: samples.u.size]
    limits = np.minimum(samples.max_error, misses.max(initial=0)) - 2 * MARGIN * fitting.step
    worst = samples.where(np.flatnonzero(misses > limits))
    errors = fitting.errors(worst)
    error = float(errors.max(initial=0))
    return FitError(error, min(rms(misses), error), (errors / worst.max_error).max(initial=0))


def _hold_to_bound(tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting) -> FitError:
    """Refine for samples and for the ground between them in turn, since either may undo the other."""
    assert tile.block is not None
    _remove_spikes(tile, fitting, _off_nodes(tile, fitting))
    for turn in range(_MAX_ROUNDS):
        test, heights = ConservativeErrorTest(tile, fitting), fitting.mesher.vertices[2].copy()
        test.run()
        before = fitting.mesher.snapshot()
        if not turn:  # Later turns leave these alone: if they and a sample cannot both hold, the sample must.
            follow_beds(tile, fitting)
        if turn < _MAX_ROUNDS / 2:
            now = fitting.mesher.vertices[2]  # On a cliff, refining moves vertices that were there before.
            _remove_spikes(tile, fitting, np.append(heights, now[heights.size :]) != now)
            follow_gaps(tile, fitting, boundaries)
            follow_lines(tile, boundaries, fitting, required=False)
        excess = max(test.excess, follow_lines(tile, traces, fitting))
        if not fitting.mesher.changed_since(before).any():
            x, y, heights = tile.block.subset
            errors = fitting.errors(ControlPoints.of(*tile.rect.to_uv(x, y), heights, 0.0))
            return FitError(float(test.ceiling), min(rms(errors), test.ceiling), excess)
    return FitError(np.inf, np.inf, 2.0)  # Not converged: report a failure.


def _off_nodes(tile: MeshInput, fitting: Fitting) -> Bools:
    """Which vertices are not at a node of the overview grid. Those that are have a control point there."""
    spacings = (QUANT_MAX / tile.cells / fraction for fraction in tile.fractions)
    offsets = [
        np.abs(uv - np.rint(uv / step) * step)
        for uv, step in zip(fitting.mesher.vertices, spacings, strict=False)
    ]
    return np.maximum(*offsets) > 0.51
