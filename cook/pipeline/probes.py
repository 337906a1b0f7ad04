"""Wishes that keep the mesh near the ground where no sample does."""

import numpy as np
import shapely

from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.site import Site
from cook.tiling import QUANT_MAX

_SKETCH = 0.85  # Of the bound.
_BINS = 32  # Across a tile, in the search for parts with no sample.


def probe_rims(site: Site, bound: float) -> Demands:
    """Wishes that keep the rims of holes on the ground."""
    if site.job.lines.ground is None:
        return NO_DEMANDS
    outline = shapely.segmentize(site.job.lines.ground.boundary, QUANT_MAX / site.cells)
    places = shapely.get_coordinates(outline)
    u, v = places[((places >= 1) & (places <= QUANT_MAX - 1)).all(axis=1)].T
    ground = site.ground(u, v)
    return Demands.of(u, v, ground.height, ground.tolerance(bound), on_line=True)


def probe_gaps(site: Site, others: Demands, bound: float) -> Demands:
    """Wishes where `others` leave the mesh free: on the slope outside the data, and on a coarser source."""
    if not (site.job.sparse or (site.tiling.is_globe and np.isnan(site.relief).any())):
        return NO_DEMANDS
    column, row = ((places * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for places in others[:2])
    row, column = np.divmod(np.flatnonzero(np.bincount(row * _BINS + column, minlength=_BINS**2) == 0), _BINS)
    u, v = ((index + 0.5) * (QUANT_MAX / _BINS) for index in (column, row))
    ground = site.ground(u, v)
    wishes = Demands.of(u, v, ground.height, np.maximum(ground.slack, max(site.slack, bound)))
    return wishes.where(np.where(ground.outside, site.tiling.is_globe, site.job.sparse))


def sketch(site: Site, bound: float, stride: int) -> Demands:
    """Wishes on the relief, which stand in for a coarse tile's samples until those are checked."""
    u, v = (
        np.arange(stride, site.cells * share - 0.01, stride) * (QUANT_MAX / site.cells / share)
        for share in site.shares
    )
    nodes = site.relief[1 + stride :: stride, 1 + stride :: stride][: v.size, : u.size].flatten()
    wishes = Demands.of(np.tile(u, v.size), np.repeat(v, u.size), nodes, _SKETCH * bound)
    return wishes.where(~gaps) if (gaps := np.isnan(nodes)).any() else wishes
