"""Control points that stand in for samples on a coarse level."""

import numpy as np
import shapely

from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.input import MeshInput
from cook.tiling import QUANT_MAX

_OVERVIEW_TOLERANCE = 0.85  # Of the bound.


def probe_hole_boundaries(tile: MeshInput, bound: float) -> ControlPoints:
    """Control points that keep the boundaries of holes near the ground, in a tile that has children."""
    if tile.job.lines.ground is None or tile.job.ground_bound < np.inf:
        return NO_POINTS
    outline = shapely.segmentize(tile.job.lines.ground.boundary, QUANT_MAX / tile.cells)
    positions = shapely.get_coordinates(outline)
    u, v = positions[((positions >= 1) & (positions <= QUANT_MAX - 1)).all(axis=1)].T
    ground = tile.ground(u, v)
    return ControlPoints.of(u, v, ground.height, ground.tolerance(bound), on_line=True)


def overview_points(tile: MeshInput, bound: float, stride: int) -> ControlPoints:
    """Every `stride`th node of the overview grid, for a coarse tile's first fit."""
    u, v = (
        np.arange(stride, tile.cells * share - 0.01, stride) * (QUANT_MAX / tile.cells / share)
        for share in tile.fractions
    )
    nodes = tile.overview[1 + stride :: stride, 1 + stride :: stride][: v.size, : u.size].flatten()
    controls = ControlPoints.of(np.tile(u, v.size), np.repeat(v, u.size), nodes, _OVERVIEW_TOLERANCE * bound)
    return controls.where(~gaps) if (gaps := np.isnan(nodes)).any() else controls
