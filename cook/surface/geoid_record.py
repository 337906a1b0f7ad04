"""The geoid of a tileset on the globe, as its index records it.

The built-in EGM96 needs only its name. A reader may lack any other grid, so that is recorded as a few of its
differences from EGM96.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cook.arrays import Floats
from cook.geometry import nearest_turn
from cook.sources.crs import WGS84
from cook.sources.geoid import EGM96, Geoid
from cook.surface.bilinear import bilinear
from cook.tiling import Rect

_SIDE = 17  # Points across the table of differences.


def record_geoid(geoid: Geoid, box: Rect) -> dict[str, Any]:
    if geoid.key == EGM96.key:
        return {"name": geoid.name}
    x, y = np.meshgrid(np.linspace(box.west, box.east, _SIDE), np.linspace(box.south, box.north, _SIDE))
    own, usual = (each.at(x.ravel(), y.ravel(), WGS84) for each in (geoid, EGM96))
    differences = (own - usual).round(2).reshape(x.shape)
    return {"name": geoid.name, "bounds": list(map(float, box)), "aboveEgm96": differences.tolist()}


def sea_level(record: Mapping[str, Any] | None, longitude: Floats, latitude: Floats) -> Floats:
    """The ellipsoidal height of sea level at points, given as flat arrays. With no `record`, EGM96's."""
    heights = EGM96.at(longitude, latitude, WGS84)
    if not record or not record.get("bounds") or not record.get("aboveEgm96"):
        return heights
    (west, south, east, north), table = record["bounds"], np.array(record["aboveEgm96"], float)
    column = np.interp(nearest_turn(longitude, (west + east) / 2), (west, east), (0, table.shape[1] - 1))
    row = np.interp(latitude, (south, north), (0, len(table) - 1))
    return heights + bilinear(table, 0, 0, column, row)
