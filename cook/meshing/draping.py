"""Draping: keeping the mesh within the bound of the bilinear ground along breaklines."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.lines.crossings import find_crossings
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import Rect

# Fractions of the bound: how far the ground may stray from the chord between two probes of a line, and how
# far the mesh may stray from a probe.
_CHORD = 0.14
_LINE = 0.85

_MAX_HALVINGS = 8
_MAX_ROUNDS = 12


def probe_lines(tile: MeshInput, traces: Floats, bound: float) -> ControlPoints:
    """Control points where segments cross a cell's side, and between those where the ground curves."""
    if not len(traces):
        return NO_POINTS
    segment, share = _cell_crossings(tile, traces)
    u, v = (traces[segment, k] + (traces[segment, k + 2] - traces[segment, k]) * share for k in (0, 1))
    points = np.array([u, v, tile.data_heights(*tile.rect.from_uv(u, v))])
    joined = np.flatnonzero(segment[1:] == segment[:-1])
    found, starts, ends = [points], points[:, joined], points[:, joined + 1]
    for halving in range(_MAX_HALVINGS):
        middles = (starts + ends) / 2
        chords, middles[2] = middles[2].copy(), tile.data_heights(*tile.rect.from_uv(*middles[:2]))
        bent = np.abs(middles[2] - chords) > _CHORD * bound
        bent |= halving == 0  # Always once, so that probes come close to any bed on the line.
        if not bent.any():
            break
        found.append(middles := middles[:, bent])
        starts, ends = np.hstack([starts[:, bent], middles]), np.hstack([middles, ends[:, bent]])
    u, v, heights = np.hstack(found)
    return _drape(tile, u, v, heights, bound)


def follow_lines(tile: MeshInput, traces: Floats, fitting: Fitting) -> float:
    """Refine until the segments hold wherever they cross a mesh edge.

    Returns the largest error along them, as a fraction of what is allowed.
    """
    if not len(traces):
        return 0.0
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        u, v = fitting.mesher.cross_edges(traces)
        bends = _drape(tile, u, v, tile.data_heights(*tile.rect.from_uv(u, v)), fitting.bound)
        missed = fitting.errors(bends) > bends.max_error
        if not (missed.any() and rounds_left):
            break
        fitting.add(bends.where(missed))
    probes = [each for each in (bends, *fitting.points) if each.on_line.all()]
    return max((fitting.errors(each) / each.max_error).max(initial=0) for each in probes)


def _drape(tile: MeshInput, u: Floats, v: Floats, heights: Floats, bound: float) -> ControlPoints:
    """Control points on a breakline. There are none beside a bed, whose edges have exact heights."""
    draped = ~np.isnan(heights) & ~tile.terrain.near_bed(*tile.rect.from_uv(u, v), BESIDE_A_BED / 2)
    return ControlPoints.of(u, v, heights, _LINE * bound, _LINE * bound, on_line=True).where(draped)


def _cell_crossings(tile: MeshInput, traces: Floats) -> tuple[Ints, Floats]:
    """Each segment's ends and its crossings of any source's rows and columns, as its index and a fraction."""
    every = np.arange(len(traces))
    segments: list[Ints] = [every, every]
    fractions = [np.zeros(every.size), np.ones(every.size)]
    x, y = tile.rect.from_uv(traces[:, ::2].T, traces[:, 1::2].T)
    for view, (window, turn) in tile.terrain.parts(Rect(x.min(), y.min(), x.max(), y.max())):
        column, row = view.index(x, y, turn)
        for index, low, high in ((column, window.left, window.right), (row, window.top, window.bottom)):
            segment, share, _ = find_crossings(index[0], index[1], low, high)
            segments.append(segment)
            fractions.append(share)
    segment, share = np.concatenate(segments), np.concatenate(fractions)
    order = np.lexsort((share, segment))
    return segment[order], share[order]
