"""Which of a tile's triangles are ground."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.tiling import QUANT_MAX
from cook.tin.mesh import NONE
from cook.tin.mesher import Mesher


def on_ground(mesher: Mesher, ground: Any) -> Bools:
    """A mask of the triangles that are in `ground` and not in a hole.

    Snapping moves the holes' boundaries, so each region between them is classified by the centroid of its
    widest triangle.
    """
    live = mesher.corners[:, 0] != NONE
    if ground is None:
        return live
    centres, widths = measure_triangles(*mesher.vertices[:2], mesher.corners[live])
    order = np.argsort(-widths, kind="stable")
    _, first, region = np.unique(mesher.regions()[live][order], return_index=True, return_inverse=True)
    live[np.flatnonzero(live)[order]] = shapely.intersects_xy(ground, *centres[order[first]].T)[region]
    return live


def measure_triangles(u: Ints, v: Ints, triangles: Ints) -> tuple[Floats, Floats]:
    """Each triangle's centroid, and its smallest altitude."""
    u, v = u[triangles].astype(np.int64), v[triangles].astype(np.int64)
    du, dv = u - np.roll(u, 1, axis=1), v - np.roll(v, 1, axis=1)
    widths = (du[:, 0] * dv[:, 1] - dv[:, 0] * du[:, 1]) / np.hypot(du, dv).max(axis=1)
    return np.column_stack([u.mean(axis=1), v.mean(axis=1)]), widths


def placeholder_triangle(ground: Any) -> Ints:
    """The corners of a triangle one quantisation unit wide, on ground that is narrower still."""
    point = (QUANT_MAX / 2, QUANT_MAX / 2) if ground.is_empty else ground.representative_point().coords[0]
    return np.clip(np.array(point, np.int64), 1, QUANT_MAX - 2) + np.array([[0, 0], [1, 0], [0, 1]])
