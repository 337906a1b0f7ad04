"""A tileset's name, manifest rows, and the extent and height range of its data."""

from itertools import islice

import numpy as np

from cook.errors import InputError
from cook.files import MANIFEST
from cook.runtime.tileset import Tileset
from cook.tiling import Rect, TileId
from formats import manifest
from formats.errors import FormatError

_TILES_SAMPLED = 64


def name_of(tileset: Tileset) -> str:
    return str(tileset.properties.get("name") or tileset.layer.name or tileset.folder.resolve().name)


def read_rows(tileset: Tileset) -> dict[TileId, manifest.Row]:
    """The manifest, or nothing if there is none that can be read."""
    try:
        rows = manifest.decode((tileset.folder / MANIFEST).read_bytes())
    except (OSError, FormatError):
        return {}
    return {TileId(row.level, row.x, row.y): row for row in rows}


def data_rect(tileset: Tileset) -> Rect:
    """The rectangle of the frame that holds the data.

    Other tools often give the whole globe as `bounds`. The finest level's tiles then give the rectangle.
    """
    if not tileset.levels:
        raise InputError(f"{tileset.folder}: lists no tile")
    bounds = Rect(*tileset.properties.get("unwrappedBounds") or tileset.layer.bounds).unwrapped()
    spans_globe = tileset.tiling.is_globe and bounds.width >= 360
    if tileset.layer.cook is not None and not spans_globe and bounds.width > 0 and bounds.height > 0:
        return bounds
    tiles = _finest_rect(tileset)
    if spans_globe:
        bounds = bounds._replace(west=tiles.west, east=tiles.east)
    both = bounds.clipped(tiles)
    return both if both.width > 0 and both.height > 0 else tiles


def _finest_rect(tileset: Tileset) -> Rect:
    """The bounding rectangle of the finest level. Across the antimeridian, its east is over 180."""
    level, tiling = tileset.levels[-1], tileset.tiling
    x0, y0, x1, y1 = np.array(sorted(tileset.available[level].ranges)).T
    columns, eastmost = tiling.shape(level)[0], np.maximum.accumulate(x1)
    gaps = x0 - np.r_[eastmost[-1] - columns, eastmost[:-1]]  # To the west of each range.
    first = int(gaps.argmax()) if tiling.is_globe else 0
    west, south, *_ = tiling.rect(TileId(level, int(x0[first]), int(y0.min())))
    *_, east, north = tiling.rect(TileId(level, int(eastmost[first - 1]), int(y1.max())))
    return Rect(west, south, east + 360 * (first > 0), north)


def height_range(tileset: Tileset) -> tuple[float, float]:
    """Roughly the lowest and highest ground of the data, from the deepest level that has few tiles."""
    rect = data_rect(tileset)
    level = max((z for z in tileset.levels if 0 < tileset.count(z) <= _TILES_SAMPLED), default=0)
    inside: list[float] = []
    anywhere: list[float] = []
    for name in islice(tileset.tiles(level), _TILES_SAMPLED):
        try:
            tile = tileset.read(name)
        except InputError:
            continue  # The error is reported when the tile is drawn.
        x, y = tileset.tiling.rect(name).from_uv(tile.u.astype(float), tile.v.astype(float))
        x = x + 360 * (tileset.tiling.is_globe & (x < rect.west))
        heights = tile.heights()[rect.holds(x, y)]
        inside += [heights.min(), heights.max()] if len(heights) else []
        anywhere += [tile.header.min_height, tile.header.max_height]
    found = inside or anywhere or [0.0]
    return float(min(found)), float(max(found))
