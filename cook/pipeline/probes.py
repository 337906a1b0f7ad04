"""Demands that are not samples: along breaklines and rims, and where samples are missing."""

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.lines.crossings import find_crossings
from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.site import Site
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import LATTICE, Rect

# Shares of the bound. Between two probes of a line, the ground strays from a chord by at most `_CHORD`.
_CHORD = 0.14
_LINE = 0.85
_SKETCH = 0.85

_MOST_HALVINGS = 8
_BINS = 32  # Across a tile, in the search for parts with no sample.


def probe_lines(site: Site, traces: Floats, bound: float) -> Demands:
    """Demands wherever segments cross a cell's side, and between those as the cell's curve needs."""
    if not len(traces):
        return NO_DEMANDS
    segment, share = _cell_crossings(site, traces)
    u, v = (traces[segment, k] + (traces[segment, k + 2] - traces[segment, k]) * share for k in (0, 1))
    points = np.array([u, v, site.data_heights(*site.rect.from_lattice(u, v))])
    joined = np.flatnonzero(segment[1:] == segment[:-1])
    found, starts, ends = [points], points[:, joined], points[:, joined + 1]
    for halving in range(_MOST_HALVINGS):
        middles = (starts + ends) / 2
        chords, middles[2] = middles[2].copy(), site.data_heights(*site.rect.from_lattice(*middles[:2]))
        bent = np.abs(middles[2] - chords) > _CHORD * bound
        bent |= halving == 0 and site.terrain.asset.beds is not None  # To come close to the beds.
        if not bent.any():
            break
        found.append(middles := middles[:, bent])
        starts, ends = np.hstack([starts[:, bent], middles]), np.hstack([middles, ends[:, bent]])
    u, v, heights = np.hstack(found)
    return drape(site, u, v, heights, bound)


def drape(site: Site, u: Floats, v: Floats, heights: Floats, bound: float) -> Demands:
    """Demands for places on a breakline. Beside a bed, whose edges have exact heights, there are none."""
    draped = ~np.isnan(heights) & ~site.terrain.near_bed(*site.rect.from_lattice(u, v), BESIDE_A_BED / 2)
    return Demands.of(u, v, heights, _LINE * bound, _LINE * bound, on_line=True).where(draped)


def _cell_crossings(site: Site, traces: Floats) -> tuple[Ints, Floats]:
    """In order along each segment: its ends, and where it crosses a row or column of any source."""
    every = np.arange(len(traces))
    segments: list[Ints] = [every, every]
    shares = [np.zeros(every.size), np.ones(every.size)]
    x, y = site.rect.from_lattice(traces[:, ::2].T, traces[:, 1::2].T)
    for view, (window, turn) in site.terrain.parts(Rect(x.min(), y.min(), x.max(), y.max())):
        column, row = view.index(x + turn, y)
        for index, low, high in ((column, window.left, window.right), (row, window.top, window.bottom)):
            segment, share, _ = find_crossings(index[0], index[1], low, high)
            segments.append(segment)
            shares.append(share)
    segment, share = np.concatenate(segments), np.concatenate(shares)
    order = np.lexsort((share, segment))
    return segment[order], share[order]


def probe_rims(site: Site, bound: float) -> Demands:
    """Wishes that keep the rims of holes on the ground."""
    if site.job.lines.ground is None:
        return NO_DEMANDS
    outline = shapely.segmentize(site.job.lines.ground.boundary, LATTICE / site.cells)
    places = shapely.get_coordinates(outline)
    u, v = places[((places >= 1) & (places <= LATTICE - 1)).all(axis=1)].T
    ground = site.ground(u, v)
    return Demands.of(u, v, ground.height, ground.tolerance(bound), on_line=True)


def probe_gaps(site: Site, others: Demands, bound: float) -> Demands:
    """Wishes where `others` leave the mesh free: on the slope outside the data, and on a coarser source."""
    if not (site.job.sparse or (site.tiling.wraps and np.isnan(site.relief).any())):
        return NO_DEMANDS
    column, row = ((places * (_BINS / (LATTICE + 1))).astype(np.int64) for places in others[:2])
    row, column = np.divmod(np.flatnonzero(np.bincount(row * _BINS + column, minlength=_BINS**2) == 0), _BINS)
    u, v = ((index + 0.5) * (LATTICE / _BINS) for index in (column, row))
    ground = site.ground(u, v)
    wishes = Demands.of(u, v, ground.height, np.maximum(ground.slack, max(site.slack, bound)))
    return wishes.where(np.where(ground.outside, site.tiling.wraps, site.job.sparse))


def sketch(site: Site, bound: float, stride: int) -> Demands:
    """Wishes on the relief, which stand in for a coarse tile's samples until those are checked."""
    u, v = (
        np.arange(stride, site.cells * share - 0.01, stride) * (LATTICE / site.cells / share)
        for share in site.shares
    )
    nodes = site.relief[1 + stride :: stride, 1 + stride :: stride][: v.size, : u.size].flatten()
    wishes = Demands.of(np.tile(u, v.size), np.repeat(v, u.size), nodes, _SKETCH * bound)
    return wishes.where(~gaps) if (gaps := np.isnan(nodes)).any() else wishes
