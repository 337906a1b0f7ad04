"""Cesium's geographic tiling of the WGS 84 ellipsoid: EPSG:4326, TMS, two roots."""

import math
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.tiling.base import Rect, Tiling

EQUATORIAL_RADIUS = 6378137.0
POLAR_RADIUS = 6356752.3142451793
RADII = np.array([EQUATORIAL_RADIUS, EQUATORIAL_RADIUS, POLAR_RADIUS])
_ECCENTRICITY_SQUARED = 1 - (POLAR_RADIUS / EQUATORIAL_RADIUS) ** 2


def assumed_error(level: int) -> float:
    """The error that Cesium takes a level to have, whatever its meshes achieve."""
    return 2 * math.pi * EQUATORIAL_RADIUS / (4 * 65 * 2) / 2**level


@dataclass(frozen=True)
class Globe(Tiling):
    name = "globe"
    suffix = ".terrain"
    wraps = True
    bounds = Rect(-180.0, -90.0, 180.0, 90.0)
    root_size = (180.0, 180.0)

    def metres(self, y: Floats | float) -> tuple[Floats, Floats]:
        latitude = np.radians(y)
        w = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        across = math.radians(EQUATORIAL_RADIUS) / np.sqrt(w)
        return across * np.cos(latitude), across * (1 - _ECCENTRICITY_SQUARED) / w

    def to_space(self, x: Floats, y: Floats, height: Floats) -> Floats:
        longitude, latitude = np.radians(x), np.radians(y)
        sine = np.sin(latitude)
        radius = EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
        out = (radius + height) * np.cos(latitude)
        z = (radius * (1 - _ECCENTRICITY_SQUARED) + height) * sine
        return np.stack([out * np.cos(longitude), out * np.sin(longitude), z], axis=-1)

    def to_normals(self, x: Floats, y: Floats, slope_east: Floats, slope_north: Floats) -> Floats:
        longitude = np.radians(np.where(x == 180, -180, x))  # One answer on both sides of the antimeridian.
        latitude = np.radians(y)
        up = 1 / np.sqrt(1 + slope_east**2 + slope_north**2)
        east, north = -slope_east * up, -slope_north * up
        sine, cosine = np.sin(latitude), np.cos(latitude)
        out, z = up * cosine - north * sine, up * sine + north * cosine
        sine, cosine = np.sin(longitude), np.cos(longitude)
        return np.stack([out * cosine - east * sine, out * sine + east * cosine, z], axis=-1)
