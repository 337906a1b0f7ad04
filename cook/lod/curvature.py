"""Limits that the Earth's curvature sets. A straight edge of length d sags d²/8R below the ellipsoid."""

import math
from functools import lru_cache

import numpy as np

from cook.arrays import Floats
from cook.tiling import QUANT_MAX, Tiling

MAX_DIVISIONS = 1024  # Of a tile's side, which makes a million vertices.


def max_vertex_spacing(tiling: Tiling, level: int, bound: float) -> float:
    """The widest grid of vertices, in quantisation units, whose triangles sag no more than `bound` metres."""
    if tiling.ellipsoid is None:
        return QUANT_MAX
    diagonal = math.sqrt(8 * bound / tiling.ellipsoid.equatorial_radius) / math.radians(tiling.span(level)[0])
    return QUANT_MAX if diagonal > 1.43 else 0.6 * diagonal * QUANT_MAX


def divisions(spacing: float) -> int:
    """How many equal parts of a tile's side are `spacing` long or less."""
    return math.ceil(QUANT_MAX / spacing)


@lru_cache(64)
def even_steps(parts: int) -> Floats:
    """The whole positions that divide a tile's side into about equal parts, with its ends. Read only."""
    return np.rint(np.arange(parts + 1) * (QUANT_MAX / parts))


def min_bound(tiling: Tiling, level: int, parts: int = MAX_DIVISIONS) -> float:
    """The smallest bound on sag, in metres, that a tile can meet with a grid of so many parts a side."""
    if tiling.ellipsoid is None:
        return 0.0
    return (math.radians(tiling.span(level)[0]) / parts / 0.6) ** 2 * tiling.ellipsoid.equatorial_radius / 8
