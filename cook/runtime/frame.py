"""Conversions between the three coordinate systems of a reader.

- Query coordinates are the user's: x, z on a game terrain, easting, northing on a local DEM, and longitude,
  latitude on the globe. The frame is the tiling's: x east and y north.
- Drawing space is an engine's: x east, y up and z south if local, and Earth-centred metres on the globe.
"""

from dataclasses import dataclass, field

import numpy as np

from cook.arrays import Floats
from cook.geometry import nearest_turn
from cook.runtime.tileset import Tileset
from cook.surface.placement import Placement
from cook.surface.projection import Projection, Scaling, projection
from cook.tiling import Globe, Tiling
from cook.tiling.base import WGS84

_ON_THE_GLOBE = ("lon", "lat")


@dataclass(frozen=True)
class Frame:
    """Converts between query coordinates and a tiling's frame."""

    scaling: Projection = field(default_factory=Scaling)
    axes: tuple[str, str] = ("x", "z")  # The names of the query coordinates.

    @classmethod
    def of(cls, placement: Placement) -> "Frame":
        if placement.tiling == "globe":
            return cls(axes=_ON_THE_GLOBE)
        scaling = projection(placement.crs, placement, (0.0, 0.0))
        return cls(scaling, ("easting", "northing")) if placement.crs else cls(scaling)

    @classmethod
    def of_tileset(cls, tileset: Tileset) -> "Frame":
        return cls.of(Placement.from_json(tileset.tiling.name, tileset.properties.get("placement") or {}))

    @property
    def globe(self) -> bool:
        return self.axes == _ON_THE_GLOBE

    def from_query(self, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        return (nearest_turn(x), z) if self.globe else self.scaling.forward(x, z)

    def to_query(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        x, z = self.scaling.inverse(x, y)
        return x + 0.0, z + 0.0  # No −0.

    def metres(self, z: Floats) -> tuple[Floats, Floats]:
        """The signed length in the frame, in metres, of one query unit along x and one along z."""
        if self.globe:
            return Globe().metres(z)
        assert isinstance(self.scaling, Scaling)
        return np.full(np.shape(z), self.scaling.scale[0]), np.full(np.shape(z), self.scaling.scale[1])


def to_drawing(tiling: Tiling, vectors: Floats) -> Floats:
    """Convert rows from a tiling's space (that of headers and normals) to drawing space."""
    return vectors if tiling.is_globe else vectors[..., [0, 2, 1]] * [1.0, 1.0, -1.0] + 0.0


def ground_axes(longitude: Floats, latitude: Floats) -> Floats:
    """The Earth-centred directions of east, up and north, as the rows of a matrix for each point."""
    x, y = np.radians(longitude), np.radians(latitude)
    east = np.stack([-np.sin(x), np.cos(x), np.zeros_like(x)], axis=-1)
    up = np.stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)], axis=-1)
    return np.stack([east, up, np.cross(up, east)], axis=-2)


def to_geodetic(points: Floats) -> Floats:
    """Earth-centred rows as longitude, latitude and height, by two rounds of Bowring's formula."""
    a, b = WGS84.equatorial_radius, WGS84.polar_radius
    x, y, z = np.moveaxis(points, -1, 0)
    out = np.hypot(x, y)
    reduced = np.arctan2(z * a, out * b)
    for _ in range(2):
        latitude = np.arctan2(
            z + (a * a - b * b) / b * np.sin(reduced) ** 3, out - (a * a - b * b) / a * np.cos(reduced) ** 3
        )
        sine, cosine = np.sin(latitude), np.cos(latitude)
        reduced = np.arctan2(b * sine, a * cosine)
    height = out * cosine + z * sine - np.hypot(a * cosine, b * sine)
    return np.stack([np.degrees(np.arctan2(y, x)), np.degrees(latitude), height], axis=-1)
