"""Fitting a tile that has too many samples to read, by its block of the min/max quadtree."""

import numpy as np

from cook.arrays import Bools, Floats
from cook.meshing.beds import follow_beds
from cook.meshing.control_points import ControlPoints
from cook.meshing.draping import follow_lines
from cook.meshing.effort import MAX_GROWTH, Effort
from cook.meshing.error_test import ConservativeErrorTest
from cook.meshing.fitting import FitError, Fitting, rms
from cook.meshing.gaps import follow_gaps
from cook.meshing.input import MeshInput
from cook.meshing.spikes import remove_spikes
from cook.tiling import QUANT_MAX

_MAX_ROUNDS = 12


def fit_to_block(
    tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting, effort: Effort
) -> FitError:
    fitting.simplify(effort.on_overview)
    overview_count = fitting.vertex_count
    achieved = _hold_to_bound(tile, traces, boundaries, fitting)
    if not (effort.passes and fitting.vertex_count > MAX_GROWTH * overview_count):
        return achieved
    fitting.simplify(effort.on_overview)  # Now with the samples that matter.
    return _hold_to_bound(tile, traces, boundaries, fitting)


def _hold_to_bound(tile: MeshInput, traces: Floats, boundaries: Floats, fitting: Fitting) -> FitError:
    """Refine for samples and for the ground between them in turn, since either may undo the other."""
    assert tile.block is not None
    remove_spikes(tile, fitting, _off_nodes(tile, fitting))
    for turn in range(_MAX_ROUNDS):
        test, heights = ConservativeErrorTest(tile, fitting), fitting.mesher.vertices[2].copy()
        test.run()
        before = fitting.mesher.snapshot()
        if not turn:  # Later turns leave these alone: if they and a sample cannot both hold, the sample must.
            follow_beds(tile, fitting)
        if turn < _MAX_ROUNDS / 2:
            now = fitting.mesher.vertices[2]  # On a cliff, refining moves vertices that were there before.
            remove_spikes(tile, fitting, np.append(heights, now[heights.size :]) != now)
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
