"""Which tiles to draw for a camera."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cook.errors import InputError
from cook.runtime.frame import Frame
from cook.runtime.quadtree import roots, source, split
from cook.runtime.tileset import Tileset
from cook.tiling import TileId

_CUT_SLACK = 1024  # Bytes. A quarter of a tile of a few triangles can have more of them than the whole.


@dataclass(frozen=True)
class ByDistance:
    """The finest level within `range` metres, and one level coarser for each doubling."""

    range: float

    def __post_init__(self) -> None:
        if not self.range > 0:
            raise InputError(f"the range must be above 0 metres, not {self.range}")

    def reach(self, tileset: Tileset, level: int) -> float:
        """The distance within which a tile of `level` is too coarse."""
        return self.range * 2.0 ** (tileset.levels[-1] - level - 1)


@dataclass(frozen=True)
class ByScreenError:
    """The coarsest level whose error bound spans at most `pixels` on the screen."""

    pixels: float = 2.0
    screen_height: int = 1080
    field_of_view: float = 60.0  # Vertical, in degrees.

    def __post_init__(self) -> None:
        if not (self.pixels > 0 and self.screen_height > 0 and 0 < self.field_of_view < 180):
            raise InputError(f"{self}: pixels and height must be above 0, and the field of view within 180°")

    def reach(self, tileset: Tileset, level: int) -> float:
        """The distance within which a tile of `level` is too coarse."""
        focal_length = self.screen_height / (2 * math.tan(math.radians(self.field_of_view) / 2))
        return tileset.error(level) * focal_length / self.pixels


def choose_tiles(
    tileset: Tileset, camera: Sequence[float], detail: ByDistance | ByScreenError, budget: int | None = None
) -> list[TileId]:
    """Cells that cover all the ground once, nearest first. Only tiles' headers are read.

    `camera` is x, height, z, with x and z as for ground queries. With a `budget`, refining stops, evenly over
    the view, before the decoded tiles would take more bytes than that. The roots are always kept.
    """
    eye = _Camera(tileset, camera)
    chosen: dict[TileId, float] = {}
    too_coarse: list[tuple[float, TileId]] = []  # A heap: the cell most in need of refining comes first.

    def choose(cells: list[TileId]) -> None:
        for cell in cells:
            chosen[cell] = distance = eye.distance(cell)
            reach = detail.reach(tileset, cell.level)
            if distance <= reach and reach > 0:
                heapq.heappush(too_coarse, (distance / reach, cell))

    choose(roots(tileset))
    spent = sum(_most_bytes(tileset, cell) for cell in chosen)
    while too_coarse:
        _, cell = heapq.heappop(too_coarse)
        if (children := split(tileset, cell)) is not None:
            spent += sum(_most_bytes(tileset, child) for child in children) - _most_bytes(tileset, cell)
            if budget is not None and spent > budget:
                break
            del chosen[cell]
            choose(children)
    return sorted(chosen, key=lambda cell: (chosen[cell], cell))


def _most_bytes(tileset: Tileset, cell: TileId) -> int:
    """An upper bound on a decoded cell's bytes. Decoding at most doubles a tile, by widening indices."""
    tile = source(tileset, cell)
    return 2 * tileset.outline(tile).size + (0 if tile == cell else _CUT_SLACK)


class _Camera:
    def __init__(self, tileset: Tileset, camera: Sequence[float]) -> None:
        if len(camera) != 3 or not all(map(math.isfinite, camera)):
            raise InputError(f"a camera is three finite numbers, x, height and z, not {camera}")
        self._tileset, self._height = tileset, float(camera[1])
        x, y = Frame.of_tileset(tileset).from_query(np.array(float(camera[0])), np.array(float(camera[2])))
        if tileset.tiling.is_globe and abs(y) > 90:
            raise InputError(f"a camera is longitude, height, latitude, and {y:g} is no latitude")
        self._x, self._y = float(x), float(y)
        self._point = tileset.tiling.to_space(x, y, np.array(self._height))

    def distance(self, cell: TileId) -> float:
        """Metres to the nearest point of the cell's rectangle, between its least and greatest height."""
        tiling = self._tileset.tiling
        west, south, east, north = tiling.rect(cell)
        low, high, _ = self._tileset.outline(source(self._tileset, cell))
        x, y = self._x, self._y
        if tiling.is_globe:
            x -= 360 * round((x - (west + east) / 2) / 360)
            y = _nearest_latitude(y, max(west - x, x - east, 0))
        nearest = (min(max(x, west), east), min(max(y, south), north), min(max(self._height, low), high))
        return math.dist(tiling.to_space(*map(np.array, nearest)), self._point)


def _nearest_latitude(latitude: float, apart: float) -> float:
    """The latitude at which a meridian `apart` degrees away comes nearest to a point."""
    radians = math.radians(latitude)
    return math.degrees(math.atan2(math.sin(radians), math.cos(radians) * math.cos(math.radians(apart))))
