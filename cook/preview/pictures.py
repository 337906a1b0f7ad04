"""The report's pictures, drawn from the tiles alone with no browser or GPU. North is up."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cook.arrays import Array, Floats
from cook.attributes.textures import Colour
from cook.errors import InputError
from cook.preview.colours import height_colours, paint_picture, ramp, water_colour
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.topology import HalfEdges

if TYPE_CHECKING:
    from cook.surface.terrain import Terrain

ERROR_RAMP = ((252, 250, 242), (250, 218, 130), (238, 132, 60), (176, 36, 54), (64, 12, 72))

_MAP_PIXELS = 1100
_WIRE_PIXELS = 900
_LEAST_TILE_PIXELS = 8  # A tile that would be smaller than this is drawn from its parent.
_SUN = np.array([-0.55, 0.45, 0.7]) / np.linalg.norm([-0.55, 0.45, 0.7])  # East, north, up.


class Canvas(NamedTuple):
    """Pixels over a rectangle of the frame, about square on the ground."""

    rect: Rect
    columns: int
    rows: int

    @classmethod
    def over(cls, tileset: Tileset, rect: Rect, longest: float) -> "Canvas":
        east, north = tileset.tiling.metres((rect.south + rect.north) / 2)
        sides = np.array([rect.width * east, rect.height * north])
        columns, rows = np.maximum(2, np.round(longest * sides / sides.max()))
        return cls(rect, int(columns), int(rows))

    def centres(self) -> tuple[Floats, Floats]:
        x = self.rect.west + self.rect.width * (np.arange(self.columns) + 0.5) / self.columns
        return x, self.rect.north - self.rect.height * (np.arange(self.rows) + 0.5) / self.rows

    def to_pixels(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        rect = self.rect
        return (x - rect.west) / rect.width * self.columns, (rect.north - y) / rect.height * self.rows


def _tiles_over(tileset: Tileset, rect: Rect, should_refine: Callable[[Rect], bool]) -> Iterator[TileId]:
    """Coarse to fine, the tiles that meet `rect` and that their children do not wholly cover.

    A tile's children count only if `should_refine` holds for its rectangle.
    """

    def children(tile: TileId) -> list[TileId]:
        inside = (child for child in tile.children if tileset.tiling.holds(child))
        return [child for child in inside if tileset.tiling.rect(child).meets(rect)]

    tiles = [root for root in tileset.tiles(0) if tileset.tiling.rect(root).meets(rect)]
    for tile in tiles:
        below = children(tile)
        is_refined = should_refine(tileset.tiling.rect(tile))
        drawn = [child for child in below if is_refined and tileset.has(child)]
        tiles += drawn
        if len(drawn) < len(below) or not below:
            yield tile


class MapView:
    """The data seen from above, each pixel from the finest tile there that is large enough to see."""

    def __init__(self, tileset: Tileset, rect: Rect) -> None:
        self._tileset, self._canvas = tileset, Canvas.over(tileset, rect, _MAP_PIXELS)
        self.heights = self._fill((), self._heights_in)

    def _fill(self, channels: tuple[int, ...], sample: Callable[[TileId, Floats, Floats], Array]) -> Floats:
        """An image whose pixels come from `sample(tile, x, y)`. A damaged tile's are NaN."""
        canvas, tiling = self._canvas, self._tileset.tiling
        values = np.full((canvas.rows, canvas.columns, *channels), np.nan)
        x, y = canvas.centres()
        least = 2 * _LEAST_TILE_PIXELS * canvas.rect.width / canvas.columns
        for shift in (0, 360) if tiling.is_globe and canvas.rect.east > 180 else (0,):
            here = x - shift
            view = canvas.rect._replace(west=here[0], east=here[-1])
            for tile in _tiles_over(self._tileset, view, lambda rect: rect.width >= least):
                west, south, east, north = tiling.rect(tile)
                columns = np.flatnonzero((here >= west) & (here <= east))
                rows = np.flatnonzero((y >= south) & (y <= north))[:, None]
                if columns.size and rows.size:
                    values[rows, columns] = np.nan
                    with suppress(InputError):
                        values[rows, columns] = sample(tile, *np.broadcast_arrays(here[columns], y[rows]))
        return values

    def _heights_in(self, tile: TileId, x: Floats, y: Floats) -> Floats:
        surface, rect = TileArrays.of(self._tileset.read(tile)), self._tileset.tiling.rect(tile)
        return PointIndex(x.ravel(), y.ravel()).heights(surface, rect).reshape(x.shape)

    def _paint_in(self, tile: TileId, x: Floats, y: Floats) -> Array:
        from scipy.ndimage import map_coordinates

        picture = paint_picture(self._tileset, tile)
        assert picture is not None
        u, v = self._tileset.tiling.rect(tile).to_uv(x, y)
        at = [(1 - v / QUANT_MAX) * (picture.shape[0] - 1), u / QUANT_MAX * (picture.shape[1] - 1)]
        return np.stack([map_coordinates(picture[..., i], at, order=1, mode="nearest") for i in range(3)], -1)

    def _water_in(self, tile: TileId, x: Floats, y: Floats) -> Floats:
        if (mask := self._tileset.read(tile).water_mask) is None:
            return np.zeros(x.shape)
        u, v = self._tileset.tiling.rect(tile).to_uv(x, y)
        row, column = (
            (uv / QUANT_MAX * len(mask)).astype(int).clip(0, len(mask) - 1) for uv in (QUANT_MAX - v, u)
        )
        return mask[row, column] / 255

    def _with_water(self, colours: Floats) -> Floats:
        if "watermask" not in self._tileset.layer.extensions:
            return colours
        share = np.nan_to_num(self._fill((), self._water_in))[..., None]
        return colours + share * (water_colour(self._tileset) - colours)

    @cached_property
    def range(self) -> tuple[float, float]:
        """The lowest and highest pixel."""
        found = self.heights[np.isfinite(self.heights)]
        return (float(found.min()), float(found.max())) if found.size else (0.0, 0.0)

    @cached_property
    def stops(self) -> list[Colour]:
        """The colours of that range."""
        return height_colours(self._tileset, *self.range)

    @cached_property
    def _light(self) -> Floats:
        """Each pixel's brightness. Gentle slopes are exaggerated, or a whole continent would look flat."""
        rect, columns, rows = self._canvas
        east, north = self._tileset.tiling.metres(self._canvas.centres()[1][:, None])
        down, across = np.nan_to_num(np.gradient(self.heights))
        slopes = np.stack([across / (east * rect.width / columns), -down / (north * rect.height / rows)])
        steepness = np.hypot(*slopes)
        typical = np.percentile(steepness[steepness > 0], 90) if steepness.any() else 1
        slopes *= np.clip(0.5 / typical, 1, 40)
        sun = (_SUN[2] - _SUN[0] * slopes[0] - _SUN[1] * slopes[1]) / np.sqrt(1 + (slopes**2).sum(axis=0))
        return 0.36 + 0.8 * sun.clip(0, 1)

    def hillshade(self) -> Image.Image:
        low, high = self.range
        return self._lit(self._with_water(ramp(self.stops, (self.heights - low) / max(high - low, 1))))

    def materials(self) -> Image.Image:
        """For a tileset with splat images."""
        return self._lit(self._with_water(self._fill((3,), self._paint_in)))

    def in_one_colour(self, colour: Colour) -> Image.Image:
        return self._lit(np.array(colour, float))

    def _lit(self, colours: Floats) -> Image.Image:
        return _to_image(colours * np.where(np.isnan(self.heights), np.nan, self._light)[..., None])


def _to_image(colours: Floats) -> Image.Image:
    """Transparent where they are NaN."""
    alpha = 255 * np.isfinite(colours[..., :1])
    return Image.fromarray(np.dstack([np.nan_to_num(colours).clip(0, 255).round(), alpha]).astype(np.uint8))


def error_map(tileset: Tileset, terrain: "Terrain", rect: Rect) -> tuple[Image.Image, float]:
    """The largest error of the finest tiles at the samples in each pixel, and the largest of all."""
    _, columns, rows = whole = Canvas.over(tileset, rect, _MAP_PIXELS)
    for view in terrain.views:  # No pixel may be so small that it lacks a sample.
        width, height = (size * (1 if view.aligned else math.sqrt(2)) for size in view.cell)
        columns, rows = min(columns, 1 + int(rect.width / width)), min(rows, 1 + int(rect.height / height))
    canvas = Canvas(rect, columns, rows)
    errors = np.full((canvas.rows, canvas.columns), np.nan)
    for piece in terrain.pieces(tileset.tiling.bounds):
        x, y, heights, *_ = terrain.samples(piece)
        if not len(x):
            continue
        index, found = PointIndex(x, y), np.full(len(x), np.nan)
        for tile in _tiles_over(tileset, Rect(x.min(), y.min(), x.max(), y.max()), lambda _: True):
            with suppress(InputError):
                finer = index.heights(TileArrays.of(tileset.read(tile)), tileset.tiling.rect(tile))
                np.copyto(found, finer, where=np.isfinite(finer))
        column, row = canvas.to_pixels(x + 360 * (rect.east > 180 and tileset.tiling.is_globe) * (x < 0), y)
        pixel = row.astype(int).clip(0, canvas.rows - 1), column.astype(int).clip(0, canvas.columns - 1)
        np.fmax.at(errors, pixel, np.abs(found - heights))
    largest = float(np.nan_to_num(errors).max())
    image = _to_image(ramp(ERROR_RAMP, errors / (largest or 1)))
    image = image.quantize()  # Noise compresses badly in full colour.
    return image.resize(whole[1:], Image.Resampling.NEAREST), largest


def wireframe(tileset: Tileset, level: int, rect: Rect) -> tuple[Image.Image, list[TileId]]:
    """Up to two by two tiles of a level, as near the middle of `rect` as there are any, and their names."""
    tiling = tileset.tiling

    def distance_from_middle(tile: TileId) -> float:
        west, south, east, north = tiling.rect(tile)
        return math.hypot(west + east - rect.west - rect.east, south + north - rect.south - rect.north)

    nearest = sorted(islice(tileset.tiles(level), 100_000), key=distance_from_middle)[:9]
    blocks = (
        [tile for tile in nearest if 0 <= tile.x - x <= 1 and 0 <= tile.y - y <= 1]
        for x in (nearest[0].x, nearest[0].x - 1)
        for y in (nearest[0].y, nearest[0].y - 1)
    )
    tiles = sorted(min(blocks, key=lambda block: (-len(block), sum(map(distance_from_middle, block)))))
    wests, souths, easts, norths = zip(*map(tiling.rect, tiles), strict=True)
    canvas = Canvas.over(tileset, Rect(min(wests), min(souths), max(easts), max(norths)), 3 * _WIRE_PIXELS)
    image = Image.new("L", (canvas.columns + 3, canvas.rows + 3), 255)
    draw = ImageDraw.Draw(image)
    for tile in tiles:
        with suppress(InputError):
            mesh = HalfEdges(tileset.read(tile))
            for edges, shade, width in ((mesh.edges(), 50, 2), (mesh.open, 0, 5)):
                u, v = mesh.segments(edges).reshape(-1, 2).T
                ends = np.column_stack(canvas.to_pixels(*tiling.rect(tile).from_uv(u, v))) + 1
                for segment in ends.reshape(-1, 4).tolist():
                    draw.line(segment, shade, width)
    return image.reduce(3), tiles
