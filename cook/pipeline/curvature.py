"""Clients draw flat triangles on a round Earth: an edge of length d sags d²/8R below it."""

import math

from cook.tiling import QUANT_MAX, Tiling
from cook.tiling.ellipsoid import WGS84

MOST_DIVISIONS = 1024  # Of a tile's side; that makes a million vertices.


def longest_step(tiling: Tiling, level: int, bound: float) -> float:
    """The spacing, in lattice units, of a grid of vertices among which no triangle sags more than `bound`."""
    if not tiling.is_globe:
        return QUANT_MAX
    diagonal = math.sqrt(8 * bound / WGS84.equatorial_radius) / math.radians(tiling.span(level)[0])
    return QUANT_MAX if diagonal > 1.43 else 0.6 * diagonal * QUANT_MAX


def least_bound(tiling: Tiling, level: int) -> float:
    """The smallest bound that a tile has vertices enough for."""
    if not tiling.is_globe:
        return 0.0
    return (math.radians(tiling.span(level)[0]) / MOST_DIVISIONS / 0.6) ** 2 * WGS84.equatorial_radius / 8
