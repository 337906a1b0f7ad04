"""Holding the mesh to the ground along breaklines."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.lines.crossings import find_crossings
from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.fitting import Fitting
from cook.pipeline.site import Site
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import Rect

# Shares of the bound. Between two probes of a line, the ground strays from a chord by at most `_CHORD`.
_CHORD = 0.14
_LINE = 0.85

_MOST_HALVINGS = 8
_MOST_ROUNDS = 12


def probe_lines(site: Site, traces: Floats, bound: float) -> Demands:
    """Demands wherever segments cross a cell's side, and between those as the cell's curve needs."""
    if not len(traces):
        return NO_DEMANDS
    segment, share = _cell_crossings(site, traces)
    u, v = (traces[segment, k] + (traces[segment, k + 2] - traces[segment, k]) * share for k in (0, 1))
    points = np.array([u, v, site.data_heights(*site.rect.from_uv(u, v))])
    joined = np.flatnonzero(segment[1:] == segment[:-1])
    found, starts, ends = [points], points[:, joined], points[:, joined + 1]
    for halving in range(_MOST_HALVINGS):
        middles = (starts + ends) / 2
        chords, middles[2] = middles[2].copy(), site.data_heights(*site.rect.from_uv(*middles[:2]))
        bent = np.abs(middles[2] - chords) > _CHORD * bound
        bent |= halving == 0 and site.terrain.asset.beds is not None  # To come close to the beds.
        if not bent.any():
            break
        found.append(middles := middles[:, bent])
        starts, ends = np.hstack([starts[:, bent], middles]), np.hstack([middles, ends[:, bent]])
    u, v, heights = np.hstack(found)
    return _drape(site, u, v, heights, bound)


def follow_lines(site: Site, traces: Floats, fitting: Fitting) -> float:
    """Probe segments wherever the mesh bends under them, until they hold.

    Returns the largest error along them as a share of its promise.
    """
    if not len(traces):
        return 0.0
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        u, v = fitting.mesher.cross_edges(traces)
        bends = _drape(site, u, v, site.data_heights(*site.rect.from_uv(u, v)), fitting.bound)
        missed = fitting.errors(bends) > bends.promise
        if not (missed.any() and rounds_left):
            break
        fitting.add(bends.where(missed))
    probes = [each for each in (bends, *fitting.demands) if each.on_line.all()]
    return max((fitting.errors(each) / each.promise).max(initial=0) for each in probes)


def _drape(site: Site, u: Floats, v: Floats, heights: Floats, bound: float) -> Demands:
    """Demands for places on a breakline. Beside a bed, whose edges have exact heights, there are none."""
    draped = ~np.isnan(heights) & ~site.terrain.near_bed(*site.rect.from_uv(u, v), BESIDE_A_BED / 2)
    return Demands.of(u, v, heights, _LINE * bound, _LINE * bound, on_line=True).where(draped)


def _cell_crossings(site: Site, traces: Floats) -> tuple[Ints, Floats]:
    """In order along each segment: its ends, and where it crosses a row or column of any source."""
    every = np.arange(len(traces))
    segments: list[Ints] = [every, every]
    shares = [np.zeros(every.size), np.ones(every.size)]
    x, y = site.rect.from_uv(traces[:, ::2].T, traces[:, 1::2].T)
    for view, (window, turn) in site.terrain.parts(Rect(x.min(), y.min(), x.max(), y.max())):
        column, row = view.index(x, y, turn)
        for index, low, high in ((column, window.left, window.right), (row, window.top, window.bottom)):
            segment, share, _ = find_crossings(index[0], index[1], low, high)
            segments.append(segment)
            shares.append(share)
    segment, share = np.concatenate(segments), np.concatenate(shares)
    order = np.lexsort((share, segment))
    return segment[order], share[order]
