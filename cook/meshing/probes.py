"""Control points that keep the mesh near the ground where no sample does."""

import numpy as np
import shapely

from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.input import MeshInput
from cook.tiling import QUANT_MAX

_OVERVIEW_TOLERANCE = 0.85  # Of the bound.
_BINS = 32  # Across a tile, in the search for parts with no sample.


def probe_hole_boundaries(tile: MeshInput, bound: float) -> ControlPoints:
    """Control points that keep the boundaries of holes on the ground."""
    if tile.job.lines.ground is None:
        return NO_POINTS
    outline = shapely.segmentize(tile.job.lines.ground.boundary, QUANT_MAX / tile.cells)
    positions = shapely.get_coordinates(outline)
    u, v = positions[((positions >= 1) & (positions <= QUANT_MAX - 1)).all(axis=1)].T
    ground = tile.ground(u, v)
    return ControlPoints.of(u, v, ground.height, ground.tolerance(bound), on_line=True)


def probe_gaps(tile: MeshInput, others: ControlPoints, bound: float) -> ControlPoints:
    """Control points where `others` leave gaps: on the falloff outside the data, and on a coarser source."""
    if not (tile.job.sparse or (tile.tiling.is_globe and np.isnan(tile.overview).any())):
        return NO_POINTS
    column, row = ((positions * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for positions in others[:2])
    row, column = np.divmod(np.flatnonzero(np.bincount(row * _BINS + column, minlength=_BINS**2) == 0), _BINS)
    u, v = ((index + 0.5) * (QUANT_MAX / _BINS) for index in (column, row))
    ground = tile.ground(u, v)
    controls = ControlPoints.of(u, v, ground.height, np.maximum(ground.slack, max(tile.slack, bound)))
    return controls.where(np.where(ground.outside, tile.tiling.is_globe, tile.job.sparse))


def overview_points(tile: MeshInput, bound: float, stride: int) -> ControlPoints:
    """Every `stride`th node of the overview grid, for a coarse tile's first fit."""
    u, v = (
        np.arange(stride, tile.cells * share - 0.01, stride) * (QUANT_MAX / tile.cells / share)
        for share in tile.fractions
    )
    nodes = tile.overview[1 + stride :: stride, 1 + stride :: stride][: v.size, : u.size].flatten()
    controls = ControlPoints.of(np.tile(u, v.size), np.repeat(v, u.size), nodes, _OVERVIEW_TOLERANCE * bound)
    return controls.where(~gaps) if (gaps := np.isnan(nodes)).any() else controls
