"""Cesium's geographic tiling of the WGS 84 ellipsoid: EPSG:4326, TMS, two roots."""

import math
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.tiling.base import WGS84, Rect, Tiling


def assumed_error(level: int) -> float:
    """The error that Cesium takes a level to have, whatever its meshes achieve."""
    return 2 * math.pi * WGS84.equatorial_radius / (4 * 65 * 2) / 2**level


@dataclass(frozen=True)
class Globe(Tiling):
    name = "globe"
    suffix = ".terrain"
    crs = "EPSG:4326"
    ellipsoid = WGS84
    bounds = Rect(-180.0, -90.0, 180.0, 90.0)
    root_size = (180.0, 180.0)

    def metres(self, y: Floats | float) -> tuple[Floats, Floats]:
        latitude = np.radians(y)
        w = 1 - WGS84.eccentricity_squared * np.sin(latitude) ** 2
        across = math.radians(WGS84.equatorial_radius) / np.sqrt(w)
        return across * np.cos(latitude), across * (1 - WGS84.eccentricity_squared) / w

    def to_space(self, x: Floats, y: Floats, height: Floats) -> Floats:
        longitude, latitude = np.radians(x), np.radians(y)
        sine = np.sin(latitude)
        radius = WGS84.equatorial_radius / np.sqrt(1 - WGS84.eccentricity_squared * sine**2)
        out = (radius + height) * np.cos(latitude)
        z = (radius * (1 - WGS84.eccentricity_squared) + height) * sine
        return np.stack([out * np.cos(longitude), out * np.sin(longitude), z], axis=-1)

    def longitude(self, x: Floats) -> tuple[Floats, Floats]:
        angle = np.radians(np.where(x == 180, -180, x))  # One answer on both sides of the antimeridian.
        return np.sin(angle), np.cos(angle)

    def latitude(self, y: Floats) -> tuple[Floats, Floats]:
        return np.sin(np.radians(y)), np.cos(np.radians(y))
