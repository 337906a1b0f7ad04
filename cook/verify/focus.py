"""Look at a few tiles of a large tileset without making an object for each of the others.

A quick test in arrays shows that the index, the manifest and the files agree. If they do not, the caller
lists the tileset in full, to say what is wrong.
"""

import functools
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from cook.arrays import Ints
from cook.files import MANIFEST
from cook.runtime.availability import Availability
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from formats import manifest
from formats.errors import FormatError
from formats.layer_json import MAX_LEVELS
from formats.manifest import Row


class Depths(Mapping[TileId, int]):
    """How many finer levels there are under each tile that the index lists."""

    def __init__(self, tileset: Tileset) -> None:
        self._tileset = tileset
        self._known: dict[TileId, int] = {}

    def __contains__(self, tile: object) -> bool:
        return isinstance(tile, TileId) and (tile in self._known or self._tileset.has(tile))

    def __getitem__(self, tile: TileId) -> int:
        if tile not in self._known:
            if not self._tileset.has(tile):
                raise KeyError(tile)
            finer = enumerate(self._tileset.available[tile.level + 1 :], 1)
            self._known[tile] = sum(
                level.meets(tile.x << down, tile.y << down, 1 << down) for down, level in finer
            )
        return self._known[tile]

    def __iter__(self) -> Iterator[TileId]:
        return (tile for level in self._tileset.levels for tile in self._tileset.tiles(level))

    def __len__(self) -> int:
        return sum(map(self._tileset.count, self._tileset.levels))


def rows_near(tileset: Tileset, tiles: Collection[TileId], rounding: float) -> list[Row] | None:
    """The manifest's rows for `tiles`, their ancestors and the neighbours of both.

    None unless the files and the rows are just the listed tiles, each has its parent, and the figures fit.
    """
    near = {TileId(z - up, x >> up, y >> up) for z, x, y in tiles for up in range(z + 1)}
    near |= {other for tile in near for side in range(4) if (other := tileset.tiling.neighbour(tile, side))}
    wanted = np.array([_numbers(*tile) for tile in near], np.int64)
    rows, numbers, bounds = [], [np.empty(0, np.int64)], np.zeros(MAX_LEVELS)
    try:
        if not all(_has_listed_files(tileset, level) for level in range(MAX_LEVELS)):
            return None
        with open(tileset.folder / MANIFEST, "rb") as file:
            for table in manifest.tables(file):
                names = "level", "x", "y", "rms", "error", "bound"
                level, x, y, rms, error, bound = (table[name].to_numpy() for name in names)
                fits = (rms >= 0) & (rms <= error + rounding) & (error >= 0) & (error <= bound)
                fits &= (level >= 0) & (level < MAX_LEVELS) & (x >> level + 1 == 0) & (y >> level == 0)
                if not fits.all():
                    return None
                np.maximum.at(bounds, level, bound)
                numbers.append(_numbers(level, x, y))
                rows += manifest.rows_of(table.filter(np.isin(numbers[-1], wanted)))
    except (OSError, FormatError):
        return None
    errors = tileset.properties.get("errors")
    agrees = np.isfinite(bounds).all() and bounds[: len(tileset.levels)].tolist() == errors
    return rows if agrees and _are_listed(tileset, np.concatenate(numbers)) else None


def _numbers(level: Any, x: Any, y: Any) -> Any:
    """Numbers that sort as the tiles do."""
    return (2 << 2 * level) + (x << level) + y


def _are_listed(tileset: Tileset, numbers: Ints) -> bool:
    """Whether `numbers` are the listed tiles in order, which are all the roots and otherwise have parents."""
    if not tileset.levels or tileset.count(0) != tileset.tiling.shape(0)[0]:
        return False
    above, start = numbers[:0], 0
    for level, available in enumerate(tileset.available):
        first = start
        for columns, runs in available.strips():
            x, y = np.array(columns)[:, None], np.concatenate(runs)
            if not np.array_equal(
                numbers[start : (start := start + x.size * y.size)], _numbers(level, x, y).ravel()
            ):
                return False
            if level:
                parents = _numbers(level - 1, x >> 1, y >> 1)
                if not above.size or (above.take(above.searchsorted(parents), mode="clip") != parents).any():
                    return False
        above = numbers[first:start]
    return start == len(numbers)


def _has_listed_files(tileset: Tileset, level: int) -> bool:
    first = tileset.path(TileId(level, 0, 0))
    folder, suffix = first.parents[1], first.suffix
    available = tileset.available[level] if level in tileset.levels else Availability([], (1, 1))
    name_of = functools.cache(lambda y: f"{y}{suffix}")  # Most columns have the same rows.
    unlisted = set(filter(str.isdigit, os.listdir(folder))) if folder.is_dir() else set()
    for columns, runs in available.strips():
        for x in map(str, columns):
            names = {name for name in os.listdir(f"{folder}/{x}") if name.endswith(suffix)}
            if len(names) != sum(map(len, runs)) or names != {name_of(y) for run in runs for y in run}:
                return False
            unlisted.discard(x)
    return not unlisted
