"""Tiles, their rectangles, and what a tiling must answer.

A tiling's *frame* has x to the east and y to the north: degrees on the globe, metres in a local tiling.
Its *space* is where headers and normals live: Earth-centred metres, or east, north and up.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cook.arrays import Floats
from formats.quantized_mesh import MAX_COORDINATE

QUANT_MAX = MAX_COORDINATE  # The quantisation maximum: a tile's u, v and height run from 0 to this.
FARTHEST = 2.0**50  # Beyond any coordinate or index, yet safe to compute with.
STEPS_THAT_FIT = 4.3  # The least bound, in height steps: an edge leaves an eighth of it for half a step.
METRES_A_DEGREE = 111_700  # At most, anywhere on the Earth.
SIDES = ((-1, 0), (0, -1), (1, 0), (0, 1))  # West, south, east, north: the order of a tile's edge lists.


class Ellipsoid(NamedTuple):
    """An ellipsoid of revolution, with radii in metres."""

    equatorial_radius: float
    polar_radius: float

    @property
    def radii(self) -> tuple[float, float, float]:
        """The radii along Earth-centred x, y and z."""
        return self.equatorial_radius, self.equatorial_radius, self.polar_radius

    @property
    def eccentricity_squared(self) -> float:
        return 1 - (self.polar_radius / self.equatorial_radius) ** 2


WGS84 = Ellipsoid(6378137.0, 6356752.3142451793)


class Rect(NamedTuple):
    """A closed rectangle. `south` is its least y, which is a game terrain's north if y is its own z."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, x: Any, y: Any) -> "Rect":
        return cls(float(np.min(x)), float(np.min(y)), float(np.max(x)), float(np.max(y)))

    @classmethod
    def around_known(cls, x: Floats, y: Floats) -> "Rect":
        """The bounds of the points that are not NaN. If there are none, it meets nothing."""
        low = (np.fmin.reduce(a, axis=None, initial=FARTHEST) for a in (x, y))
        high = (np.fmax.reduce(a, axis=None, initial=-FARTHEST) for a in (x, y))
        return cls(*map(float, low), *map(float, high))

    @property
    def centre(self) -> tuple[float, float]:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    @property
    def width(self) -> float:
        return self.east - self.west

    @property
    def height(self) -> float:
        return self.north - self.south

    def grown(self, dx: float, dy: float) -> "Rect":
        return Rect(self.west - dx, self.south - dy, self.east + dx, self.north + dy)

    def holds(self, x: Floats, y: Floats) -> Any:
        return (x >= self.west) & (x <= self.east) & (y >= self.south) & (y <= self.north)

    def meets(self, other: Any) -> Any:
        """Whether it meets a rectangle, or each row of an array of them."""
        west, south, east, north = other if isinstance(other, tuple) else other.T
        return (west <= self.east) & (east >= self.west) & (south <= self.north) & (north >= self.south)

    def unwrapped(self) -> "Rect":
        """Bounds whose east is less than their west cross the antimeridian. This east then runs past 180."""
        return self._replace(east=self.east + 360) if self.east < self.west else self

    def clipped(self, other: "Rect") -> "Rect":
        """The part shared with a rectangle that it `meets`."""
        return Rect(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def probes(self) -> tuple[Floats, Floats]:
        """Enough points to bound its image in another CRS, as a row of x and a column of y."""
        return np.linspace(self.west, self.east, 17), np.linspace(self.south, self.north, 17)[:, None]

    def to_uv(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The unrounded u, v of places, in a tile with this rectangle."""
        return (x - self.west) / self.width * QUANT_MAX, (y - self.south) / self.height * QUANT_MAX

    def from_uv(self, u: Floats, v: Floats) -> tuple[Floats, Floats]:
        """The places of u, v. Exact on the borders, so that neighbours agree."""
        s, t = u / QUANT_MAX, v / QUANT_MAX
        return self.west * (1 - s) + self.east * s, self.south * (1 - t) + self.north * t


class TileId(NamedTuple):
    """Level 0 is the coarsest; x counts from the west and y from the south."""

    level: int
    x: int
    y: int

    def __str__(self) -> str:
        return f"{self.level}/{self.x}/{self.y}"

    @property
    def parent(self) -> "TileId":
        return TileId(self.level - 1, self.x >> 1, self.y >> 1)

    @property
    def children(self) -> "list[TileId]":
        """South-west, south-east, north-west, north-east."""
        return [TileId(self.level + 1, 2 * self.x + i, 2 * self.y + j) for j in (0, 1) for i in (0, 1)]


class Tiling(ABC):
    """A quadtree over `bounds`, whose level 0 tiles measure `root_size`."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    crs: ClassVar[str | None]  # None for a local tiling, whose frame is in plain metres.
    ellipsoid: ClassVar[Ellipsoid | None]  # None for a flat tiling.
    bounds: Rect
    root_size: tuple[float, float]

    @property
    def is_globe(self) -> bool:
        """Whether the tiling covers an ellipsoid, so that its east border meets its west."""
        return self.ellipsoid is not None

    def span(self, level: int) -> tuple[float, float]:
        """A tile's width and height before clipping."""
        return self.root_size[0] / 2**level, self.root_size[1] / 2**level

    def shape(self, level: int) -> tuple[int, int]:
        """How many columns and rows of tiles `bounds` holds. A sliver left by rounding is no tile."""
        width, height = self.span(level)
        columns, rows = self.bounds.width / width, self.bounds.height / height
        return max(1, math.ceil(columns * (1 - 1e-10))), max(1, math.ceil(rows * (1 - 1e-10)))

    def holds(self, tile: TileId) -> bool:
        columns, rows = self.shape(tile.level)
        return 0 <= tile.x < columns and 0 <= tile.y < rows

    def rect(self, tile: TileId) -> Rect:
        """What u and v span: the tile's rectangle, clipped to `bounds`."""
        width, height = self.span(tile.level)
        west, south, east, north = self.bounds
        return Rect(
            west + tile.x * width,
            south + tile.y * height,
            min(west + (tile.x + 1) * width, east),
            min(south + (tile.y + 1) * height, north),
        )

    def neighbour(self, tile: TileId, side: int) -> TileId | None:
        """The tile across one of `SIDES`; None at the tiling's end."""
        x, y = tile.x + SIDES[side][0], tile.y + SIDES[side][1]
        other = TileId(tile.level, x % self.shape(tile.level)[0] if self.is_globe else x, y)
        return other if self.holds(other) else None

    def size(self, rect: Rect) -> float:
        """Metres that neither side of a rectangle exceeds."""
        return max(rect.width, rect.height) * (METRES_A_DEGREE if self.is_globe else 1)

    def unit_metres(self, level: int) -> float:
        """The longer side of a quantisation unit, in an unclipped tile."""
        return self.size(Rect(0, 0, *self.span(level))) / QUANT_MAX

    def around(self, rect: Rect, metres: float) -> Rect:
        """A rectangle that holds all points within a straight line of so many `metres` from `rect`."""
        if not self.ellipsoid:
            return rect.grown(metres, metres)
        rise = 1.02 * math.degrees(2 * math.asin(min(metres / (2 * self.ellipsoid.equatorial_radius), 1)))
        poleward = min(max(-rect.south, rect.north) + rise, 90)
        return rect.grown(min(rise / math.cos(math.radians(poleward)), 360), rise)

    def path(self, tile: TileId) -> str:
        return f"{tile}{self.suffix}"

    @abstractmethod
    def metres(self, y: Floats | float) -> tuple[Floats, Floats]:
        """The length on the ground of one frame unit eastward and one northward, at `y`."""

    @abstractmethod
    def to_space(self, x: Floats, y: Floats, height: Floats) -> Floats:
        """Places as rows of three coordinates."""

    @abstractmethod
    def longitude(self, x: Floats) -> tuple[Floats, Floats]:
        """Its sine and cosine. With `latitude`, it tells which way east, north and up point in space."""

    @abstractmethod
    def latitude(self, y: Floats) -> tuple[Floats, Floats]: ...
