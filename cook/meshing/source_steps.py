"""Control points that confine the step between two sources to a narrow strip.

The ground is held up to a line on each side of the step. A vertex put on such a line leaves the line itself
on a steep triangle, and so does the next one. These points lie a little past the line, so that one is enough.
"""

import numpy as np

from cook.arrays import Floats
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.input import MeshInput
from cook.surface.bilinear import OVERHANG
from cook.surface.terrain import AROUND
from cook.tiling import QUANT_MAX

_FOOT = 0.4  # Cells.


def past_the_top(tile: MeshInput, points: ControlPoints) -> ControlPoints:
    """Around those of `points` that are on the boundary of a source which lies over another."""
    if len(tile.terrain.views) == 1:
        return NO_POINTS
    points = points.where(tile.terrain.atop_step(*tile.rect.from_uv(points.u, points.v)))
    return _around(tile, points, 0.6 * OVERHANG)


def past_the_foot(tile: MeshInput, points: ControlPoints) -> ControlPoints:
    """Around those of `points` that are just outside a step, on the source beneath."""
    if len(tile.terrain.views) == 1:
        return NO_POINTS
    near = tile.terrain.in_step(*tile.rect.from_uv(points.u, points.v), 1.5)
    return _around(tile, points.where(near), _FOOT)


def _around(tile: MeshInput, points: ControlPoints, cells: float) -> ControlPoints:
    if not points.u.size:
        return NO_POINTS
    cell = np.min([view.cell for view, _ in tile.terrain.parts(tile.around)], axis=0)
    across, up = cells * cell / (tile.rect.width, tile.rect.height) * QUANT_MAX
    u, v = (
        np.clip(each, 1, QUANT_MAX - 1) for each in (points.u + across * AROUND[0], points.v + up * AROUND[1])
    )
    ground, own = tile.ground(u.ravel(), v.ravel()), tile.ground(points.u, points.v).source
    target: Floats = np.broadcast_to(points.target, u.shape).ravel()
    same = (ground.source.reshape(u.shape) == own).ravel() & ~ground.in_bed
    return ControlPoints.of(u.ravel(), v.ravel(), ground.height, target).where(same)
