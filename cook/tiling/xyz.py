"""Web Mercator image tiles, as web maps number them: here a `TileId`'s y counts from the north."""

import math

import numpy as np

from cook.arrays import Floats
from cook.tiling.base import Rect, TileId
from cook.tiling.mercator import Mercator

PIXELS = 512  # Across a tile.
HALF = PIXELS // 2
ROOT = TileId(0, 0, 0)


def rect(tile: TileId) -> Rect:
    """A tile's longitudes and latitudes."""
    return Mercator().rect(tile._replace(y=2**tile.level - 1 - tile.y))


def centres(tile: TileId, pixels: int = PIXELS) -> tuple[Floats, Floats]:
    """The longitudes of the centres of a tile's pixels as a row, and their latitudes as a column."""
    x, y = _at(tile, (np.arange(pixels) + 0.5) / pixels)
    return x, y[:, None]


def borders(tile: TileId, pixels: int = PIXELS) -> tuple[Floats, Floats]:
    """The longitudes and the latitudes of the borders of a tile's pixels."""
    return _at(tile, np.arange(pixels + 1) / pixels)


def _at(tile: TileId, shares: Floats) -> tuple[Floats, Floats]:
    across, down = (tile.x + shares) / 2**tile.level, (tile.y + shares) / 2**tile.level
    return 360 * across - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * down))))


def quadrant(child: TileId) -> tuple[slice, slice]:
    """The rows and columns that a tile covers in its parent."""
    top, left = child.y % 2 * HALF, child.x % 2 * HALF
    return slice(top, top + HALF), slice(left, left + HALF)


def zoom_for(cell: tuple[float, float], box: Rect) -> int:
    """The first level whose pixels are no larger than a `cell`, in degrees, anywhere in `box`."""
    nearest_equator = max(0.0, box.south, -box.north)
    pixels = 360 * max(1 / cell[0], math.cos(math.radians(nearest_equator)) / cell[1])
    return max(0, math.ceil(math.log2(pixels / PIXELS) - 1e-6))
