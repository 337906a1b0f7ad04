"""Compare two tilesets, or two folders of them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cook.errors import InputError, reading
from cook.recipe.discover import StrPath
from cook.runtime.changes import Change, compare_ground
from cook.runtime.opening import open_finished
from cook.runtime.tileset import Tileset, find_tilesets
from cook.tiling import TileId
from formats.quantized_mesh import Tile


@dataclass
class Difference:
    """From the first to the second. Tiles are named level/x/y, after their folder if there are several."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # In their decompressed bytes, or their splat images.
    unchanged: int = 0
    largest: Change | None = None  # Of the ground's height, between the two finest surfaces.
    outline: Change | None = None  # A point where only one of the two has ground.

    def within(self, tolerance: float) -> bool:
        """Whether the ground has the same outline, and has moved by at most `tolerance` metres."""
        return self.outline is None and (self.largest is None or abs(self.largest.by) <= tolerance)


def diff(first: StrPath, second: StrPath) -> Difference:
    """What changed from `first` to `second`. The largest change of height is exact, not sampled."""
    old, new = _tilesets(Path(first)), _tilesets(Path(second))
    if ("" in old) != ("" in new):
        raise InputError(f"{first} and {second}: one is a tileset, and the other a folder of them")
    difference = Difference()
    for prefix in sorted(old.keys() | new.keys()):
        _compare(old.get(prefix), new.get(prefix), prefix, difference)
    return difference


def _tilesets(path: Path) -> dict[str, Tileset]:
    """The tilesets at `path`, keyed by the folder prefix that their tiles get in the result."""
    folders = find_tilesets(path)
    if folders in ([], [path]):
        return {"": open_finished(path)}
    return {f"{folder.relative_to(path).as_posix()}/": open_finished(folder) for folder in folders}


def _compare(old: Tileset | None, new: Tileset | None, prefix: str, difference: Difference) -> None:
    before, after = _listed(old), _listed(new)
    both = before & after
    same, same_mesh = set[TileId](), set[TileId]()
    if old and new:
        same = {tile for tile in both if _same_files(old, new, tile)}
        same_mesh = same | {tile for tile in both - same if _same_mesh(old.read(tile), new.read(tile))}
    difference.added += [f"{prefix}{tile}" for tile in sorted(after - both)]
    difference.removed += [f"{prefix}{tile}" for tile in sorted(before - both)]
    difference.changed += [f"{prefix}{tile}" for tile in sorted(both - same)]
    difference.unchanged += len(same)
    largest, outline = compare_ground(old, new, same_mesh)
    if largest and abs(largest.by) > abs(difference.largest.by if difference.largest else 0):
        difference.largest = largest._replace(tile=prefix + largest.tile)
    if outline and not difference.outline:
        difference.outline = outline._replace(tile=prefix + outline.tile)


def _listed(tileset: Tileset | None) -> set[TileId]:
    """The listed tiles. Each is opened, so a huge list of missing tiles fails at the first."""
    if tileset is None:
        return set()
    return {tile for level in tileset.levels for tile in tileset.tiles(level) if tileset.outline(tile)}


def _same_files(old: Tileset, new: Tileset, tile: TileId) -> bool:
    return old.read_bytes(tile) == new.read_bytes(tile) and _splats(old, tile) == _splats(new, tile)


def _same_mesh(old: Tile, new: Tile) -> bool:
    arrays = ((tile.u, tile.v, tile.heights(), tile.triangles) for tile in (old, new))
    return all(map(np.array_equal, *arrays))


def _splats(tileset: Tileset, tile: TileId) -> list[bytes]:
    images = []
    for path in tileset.splat_paths(tile):
        with reading(path):
            images.append(path.read_bytes())
    return images
