"""The falloff: on the globe, the ground outside the data slopes from its boundary to the base.

At a distance d from the data, the ground is d / 4 nearer the base than the nearest point of the boundary is.
So it keeps the base's own relief.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

from cook.arrays import Floats, doubled
from cook.editing.datum import SeaLevel
from cook.surface.boundary import Boundary
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest

SLOPE = 0.25

# Fill nodes: see `cook.meshing.nodes`.
NODE_REACH = 8.0007  # Pitches from a boundary. Not exactly 8, where rounding would decide for many grids.
NODE_LEVELS = 13  # The lattices of a leaf, counted from its own level. The last has a pitch of four units.

_SLACK = 0.25  # Of the drop from the boundary, or of the height above the base if that is less.
_GEOID_SLACK = 1 / 20_000  # Of the distance. It covers the geoid's bends between two fill nodes.
_SURVEY = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1)


class Base(Protocol):
    """What the ground comes down to."""

    def at(self, x: Floats, y: Floats, level: int | None = None) -> Floats | float:
        """Its heights on a level of the pyramid, or by default on the deepest."""

    @property
    def key(self) -> object: ...

    @property
    def flat_height(self) -> float | None:
        """Its height, if that is the same everywhere."""

    @property
    def bend(self) -> float:
        """The slack that it needs between fill nodes, as a share of the distance to the data."""


class LevelBase(NamedTuple):
    """A height, above the geoid if there is one."""

    height: float
    sea_level: SeaLevel | None = None

    def at(self, x: Floats, y: Floats, level: int | None = None) -> Floats | float:
        return self.height + self.sea_level.at(x, y) if self.sea_level else self.height

    @property
    def key(self) -> tuple[float, str]:
        return self.height, self.sea_level.key if self.sea_level else ""

    @property
    def flat_height(self) -> float | None:
        return None if self.sea_level else self.height

    @property
    def bend(self) -> float:
        return _GEOID_SLACK if self.sea_level else 0.0


class FalloffPoints(NamedTuple):
    height: Floats
    slack: Floats  # How far a mesh may be from that height, besides its bound.
    distance: Floats  # To the data.


class Falloff:
    """A function of position alone, so it is the same on both sides of a seam and on every level.

    It does not slope in slivers, the gaps between unlike sheets that abut. Nor does it where the mesh ends
    with the data: there it only gives heights to vertices that snapping has moved off the data.
    """

    def __init__(self, terrain: Terrain, base: Base, boundary: Boundary) -> None:
        self.base, self._tiling, self._slivers = base, terrain.tiling, terrain.slivers
        self._slopes = terrain.has_falloff
        self.boundary = boundary.above(base.at) if self._slopes else boundary
        highest = np.abs(self.boundary.segments[..., 2]).max(initial=0)
        # No slope is wider. It is a power of two, so that an edit seldom changes it.
        self.width = float(2 ** np.ceil(np.log2(1.01 * highest + 1))) / SLOPE if self._slopes else np.inf

    def heights(self, x: Floats, y: Floats, level: int) -> Floats:
        """Those of `at`. This is quicker far from the data, where it need not find the distance."""
        return self.at(x, y, level, self.width).height

    def at(self, x: Floats, y: Floats, level: int | None = None, reach: float = np.inf) -> FalloffPoints:
        distance, rise = self.boundary.nearest(x, y, reach=reach)
        if not self._slopes:
            return FalloffPoints(rise, np.full(x.size, np.inf), distance)
        base, drop = self.base.at(x, y, level), SLOPE * distance
        if self._slivers is not None:
            drop[shapely.intersects_xy(self._slivers, x, y)] = 0
        rise -= rise.clip(-drop, drop)
        slack = _SLACK * np.minimum(np.abs(rise), drop)
        if self.base.bend:
            slack += self.base.bend * distance
        return FalloffPoints(base + rise, slack, distance)

    def image(self, x: Floats, y: Floats) -> Floats:
        """Heights at the pixels of an image, given the x and y of their 2ⁿ + 1 borders.

        Read at every pixel, the falloff would carry each notch of the boundary down the slope as a streak.
        So, like a mesh, an image takes it at nodes that grow sparser with distance, and interpolates.
        """
        x, y = np.broadcast_arrays(x, y[:, None])
        pixel = (x[0, 1] - x[0, 0]) * self._tiling.metres(y[:, :1])[0]
        heights, distance = np.zeros((2, 2)), np.zeros((2, 2))
        stride = len(x) - 1
        while True:
            nodes = distance < NODE_REACH * stride * pixel[::stride]
            found = self.at(x[::stride, ::stride][nodes], y[::stride, ::stride][nodes])
            heights[nodes], distance[nodes] = found.height, found.distance
            if stride == 1:
                return (heights[:-1, :-1] + heights[:-1, 1:] + heights[1:, :-1] + heights[1:, 1:]) / 4
            heights, distance = doubled(heights), doubled(distance)
            stride //= 2

    def is_level_in(self, rect: Rect) -> bool:
        """Whether all that is outside the data in `rect` is at the base's height."""
        if self.base.flat_height is None:
            return False
        x, y, gap = self._survey(rect)
        return bool(self.boundary.nearest(x, y)[0].min() > self.width + gap)

    def key(self, rect: Rect, ground: Any) -> str:
        """A key for all that shapes the falloff and places its nodes in `rect`, outside `ground`."""
        x, y, gap = self._survey(rect)
        distance = self.boundary.nearest(x, y)[0]
        # A point outside the data is within `gap` of a probe that is outside it too, or near the boundary.
        outside = (distance <= gap) | ~shapely.intersects_xy(ground, x, y)
        if not outside.any():
            return ""
        distance = distance[outside]
        slopes = distance.min() <= self.width + gap
        if not (slopes or self.base.flat_height is None):
            return digest(self.base.key)
        reach = distance.max() + gap
        heights = slopes and self.boundary.key(rect, min(reach, self.width), heights=True)
        if len(self.boundary.depths) > 1:  # A finer source has nodes even where it is not the nearest.
            reach = max(reach, NODE_REACH * self._tiling.size(rect))
        return digest(self.base.key, heights, self.boundary.key(rect, reach, heights=False))

    def _survey(self, rect: Rect) -> tuple[Floats, Floats, float]:
        """The x and y of a grid of probes, and the most metres from any point of `rect` to one of them."""
        x, y = rect.west + rect.width * _SURVEY[1], rect.south + rect.height * _SURVEY[0]
        return x, y, self._tiling.size(rect) / 8
