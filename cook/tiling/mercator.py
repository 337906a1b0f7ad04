"""The web Mercator tiling, EPSG:3857, which we read but never cook."""

import math
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.tiling.base import Rect, TileId
from cook.tiling.globe import Globe


def _latitude(share: float) -> float:
    """The latitude that lies `share` of the way up the square map."""
    return math.degrees(math.atan(math.sinh(math.pi * (2 * share - 1))))


@dataclass(frozen=True)
class Mercator(Globe):
    """One root. Only the borders between rows are Mercator's: within a tile, v is linear in latitude."""

    crs = "EPSG:3857"
    bounds = Rect(-180.0, _latitude(0), 180.0, _latitude(1))
    root_size = (bounds.width, bounds.height)

    def rect(self, tile: TileId) -> Rect:
        west, _, east, _ = super().rect(tile)
        return Rect(west, _latitude(tile.y / 2**tile.level), east, _latitude((tile.y + 1) / 2**tile.level))

    def share(self, latitude: Floats) -> Floats:
        """How far up the square map latitudes lie, from 0 to 1."""
        return (np.arcsinh(np.tan(np.radians(latitude))) / math.pi + 1) / 2
