"""The order in which a tile is fitted, by its effort and by how many samples lie under it.

Samples that form one grid are scanned there, and become control points only if more is to be done. Before a
coarse tile's mesh is decimated, it is fitted to the overview grid, which has far fewer points. So is that of
a tile with too many samples to read.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.lod.quadtree import height_range
from cook.meshing.beds import follow_beds
from cook.meshing.block_fit import fit_to_block
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.draping import boundary_traces, follow_lines, probe_lines
from cook.meshing.effort import EFFORTS, MAX_GROWTH, Effort
from cook.meshing.fitting import MAX_RMS, FitError, Fitting, OutOfRange, rms
from cook.meshing.gaps import follow_gaps, gap_heights, has_gaps, probe_gaps
from cook.meshing.initial import InitialTriangulation
from cook.meshing.input import MeshInput
from cook.meshing.probes import overview_points, probe_hole_boundaries
from cook.meshing.samples import TileSamples
from cook.meshing.spikes import limit_spikes, prevent_spikes, remove_spikes
from cook.tin.grid import Grid
from cook.tin.mesher import NO_HINTS
from cook.tin.samples import MARGIN

_MIN_NODES_A_VERTEX = 8  # With fewer, the overview grid is too coarse to guide decimation.
_DENSE = 16  # Samples a vertex. With more, relocation costs too much, as each trial scans them.
_SPIKE_ROUNDS = 2
_MAX_ROUNDS = 12


class _Plan(NamedTuple):
    tile: MeshInput
    initial: InitialTriangulation
    traces: Floats  # Of breaklines, as rows of u0, v0, u1, v1.
    boundaries: Floats  # Of the data.
    effort: Effort
    bound: float
    span: Floats  # Heights that the tile's range must hold, besides those of its first control points.


def fit(
    tile: MeshInput, initial: InitialTriangulation, samples: TileSamples | None, traces: Floats, bound: float
) -> tuple[Fitting, FitError]:
    """Fit a mesh to `samples`, or without them to the tile's block, and drape the `traces`."""
    if tile.is_flat:
        return Fitting(*initial, [], bound), FitError(0.0, 0.0, 0.0)
    plan = _Plan(tile, initial, traces, boundary_traces(tile), EFFORTS[tile.job.effort], bound, np.empty(0))
    while True:
        try:
            return _fit(plan, samples)
        except OutOfRange as error:  # As where a coarse source rises toward a sample that a finer one hides.
            plan = plan._replace(span=error.args[0])


def _fit(plan: _Plan, samples: TileSamples | None) -> tuple[Fitting, FitError]:
    tile, bound = plan.tile, plan.bound
    if samples is None:
        assert tile.block
        overview = overview_points(tile, bound, stride=1)
        fitting, others = _start(plan, overview, height_range(tile.block))
        _set_seeded(fitting, overview, others)
        return fitting, fit_to_block(tile, plan.traces, plan.boundaries, fitting, plan.effort)
    if (grid := samples.grid) and not plan.effort.passes and _needs_only_samples(plan):
        gaps = probe_gaps(tile, overview_points(tile, bound, stride=2)) if has_gaps(tile) else NO_POINTS
        fitting = Fitting(*plan.initial, [samples.extremes, gaps.height], bound, grid.size)
        if gaps.u.size:
            fitting.add(gaps)
        if achieved := _measure_grid(tile, fitting, grid, fitting.scan(grid), [gaps]):
            return fitting, achieved
    return _fit_to_points(plan, samples)


def _start(plan: _Plan, first: ControlPoints, *heights: Floats) -> tuple[Fitting, list[ControlPoints]]:
    """A fitting for the `first` points and for other `heights`, and the control points between them."""
    tile, bound, gaps = plan.tile, plan.bound, probe_gaps(plan.tile, first)
    others = [
        probe_lines(tile, plan.traces, bound),
        probe_lines(tile, plan.boundaries, bound, required=False),
        probe_hole_boundaries(tile, bound),
        gaps,
        plan.initial.controls(tile, bound),
    ]
    held = [*heights, plan.span, first.height, gap_heights(tile, gaps), *(each.height for each in others)]
    return Fitting(*plan.initial, held, bound, first.u.size), others


def _fit_to_points(plan: _Plan, samples: TileSamples) -> tuple[Fitting, FitError]:
    tile, effort = plan.tile, plan.effort
    if samples.count > 2 * tile.cells**2 and (effort.passes or not samples.grid):
        overview = overview_points(tile, plan.bound, stride=1 if effort.passes else 2)
        fitting, others = _start(plan, overview, samples.extremes)
        _set_seeded(fitting, overview, others)
        _prevent_spikes(plan, fitting)
        if achieved := _fit_by_overview(plan, fitting, samples, others):
            return fitting, achieved
    else:
        fitting, others = _start(plan, points := samples.under(plan.bound))
        if samples.grid:
            _set_samples(fitting, samples, others, effort.loose)
        else:
            _set_seeded(fitting, points, others)
            fitting.refine(effort.loose)
        if samples.count:
            _prevent_spikes(plan, fitting)
        if fitting.simplify(effort):
            _decimate_without_spikes(tile, fitting, effort)
    points = samples.under(plan.bound)
    if effort.passes:
        fitting.lower_rms(points.u.size)
    on_lines = _follow_ground(tile, plan.traces, plan.boundaries, fitting)
    achieved = _measure(fitting, points)
    return fitting, achieved._replace(excess=max(achieved.excess, on_lines))


def _set_seeded(fitting: Fitting, points: ControlPoints, others: list[ControlPoints]) -> None:
    fitting.seed(points)
    fitting.set_points(points, *others)


def _prevent_spikes(plan: _Plan, fitting: Fitting) -> None:
    if any(each.relocates for each in plan.effort.passes):
        prevent_spikes(plan.tile, fitting)


def _needs_only_samples(plan: _Plan) -> bool:
    """Whether one bound at its samples is all that a tile must keep, besides its first control points."""
    tile = plan.tile
    has_lines = plan.traces.size or plan.boundaries.size or tile.job.lines.ground is not None
    follows_gaps = tile.job.ground_bound < np.inf and has_gaps(tile)
    return not (has_lines or tile.zones or tile.keeps_level or tile.job.beds or follows_gaps)


def _measure_grid(
    tile: MeshInput, fitting: Fitting, grid: Grid, owners: Array, others: list[ControlPoints]
) -> FitError | None:
    """None if a scan was not enough. It is not on cliffs, which need control points."""
    error, squares = fitting.mesher.measure_grid(grid, owners, fitting.low, fitting.step)
    if error > fitting.bound or limit_spikes(tile, fitting).u.size:
        return None
    if any(each.u.size and (fitting.errors(each) > each.target).any() for each in others):
        return None
    return FitError(error, min(math.sqrt(squares / grid.size), error), error / fitting.bound)


def _set_samples(fitting: Fitting, samples: TileSamples, others: list[ControlPoints], scale: float) -> None:
    """Make the control points those of the samples, and refine to `scale` times their tolerance."""
    hints = fitting.scan(samples.grid, scale)[samples.places] if samples.grid else NO_HINTS
    fitting.set_points(points := samples.under(fitting.bound), *others, hints=hints)
    if not samples.grid or points.target.size > 1 or len(fitting.points) > 1:  # The scan had one tolerance.
        fitting.refine(scale)


def _follow_ground(tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting) -> float:
    """Refine for gaps, lines, beds and spikes until no pass adds a vertex. Returns `follow_lines`' result."""
    if fitting.bound < fitting.step:  # The bound is about to be refused or doubled.
        boundaries = boundaries[:0]
    spiked = remove_spikes(tile, fitting)
    for turn in range(_MAX_ROUNDS):
        first = fitting.mesher.kinds.size
        follow_gaps(tile, fitting, boundaries)
        count = fitting.mesher.kinds.size
        follow_lines(tile, boundaries, fitting, required=False)
        if not turn:  # Nothing else has control points near a bed.
            follow_beds(tile, fitting)
        on_lines = follow_lines(tile, traces, fitting)
        if spiked or first < fitting.mesher.kinds.size:
            spiked = remove_spikes(tile, fitting, surround=turn >= _MAX_ROUNDS / 2)
        if count == fitting.mesher.kinds.size and not spiked:
            break
    return on_lines


def _fit_by_overview(
    plan: _Plan, fitting: Fitting, samples: TileSamples, others: list[ControlPoints]
) -> FitError | None:
    """Go from the overview grid to the samples. Returns the error if that is all that the tile needs."""
    effort = plan.effort
    fitting.refine()
    if fitting.mesher.tolerances.size < _MIN_NODES_A_VERTEX * fitting.vertex_count:
        effort = effort if samples.count < _DENSE * fitting.vertex_count else effort.on_overview
        _set_samples(fitting, samples, others, effort.loose)
        fitting.simplify(effort)
        return None
    if effort.passes:
        fitting.simplify(effort.on_overview)
    most, hints = MAX_GROWTH * fitting.vertex_count, NO_HINTS
    if grid := samples.grid:
        owners = fitting.scan(grid)
        if fitting.vertex_count <= most and _needs_only_samples(plan):
            achieved = _measure_grid(plan.tile, fitting, grid, owners, others)
            if achieved and achieved.rms <= MAX_RMS * plan.bound:
                return achieved
        hints = owners[samples.places]
    fitting.set_points(samples.under(plan.bound), *others, hints=hints)
    fitting.refine()
    if effort.passes and fitting.vertex_count > most:
        fitting.simplify(effort.on_overview)
    return None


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
