"""Reading a folder of tiles: quantized-mesh from any tool, or 3D Tiles from `cook`."""

import glob
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from cook.errors import InputError, reading
from cook.files import INDEXES, MANIFEST, UNFINISHED
from cook.runtime.availability import Availability
from cook.tiling import Globe, Local, Rect, TileId, Tiling
from cook.tiling.globe import assumed_error
from cook.tiling.mercator import Mercator
from formats import glb_tile, layer_json, manifest, quantized_mesh, tileset_json
from formats.errors import FormatError
from formats.layer_json import MAX_LEVELS, Layer, Range
from formats.quantized_mesh import Tile

MESH_INDEXES = ("layer.json", tileset_json.NAME)  # Of quantized-mesh, and of 3D Tiles.

_AXES = ("{z}", "{x}", "{y}")
_LARGEST_MANIFEST = 8 << 20  # Bytes, for about 150,000 tiles. A longer one is not worth reading for a query.


class TileExtent(NamedTuple):
    """A tile's height range and size, read without decoding it."""

    low: float  # Its least and greatest height.
    high: float
    size: int  # Uncompressed bytes.


class Tileset:
    """Reads tiles by their `TileId`, whose y counts from the south under any scheme. Safe among threads."""

    def __init__(self, path: str | os.PathLike[str], *, check_hashes: bool = False) -> None:
        """Open a tileset's folder, or its layer.json or tileset.json.

        With `check_hashes`, tiles must match manifest.parquet, if there is one: some damage still decodes.
        """
        path = Path(path)
        self.folder = path.parent if path.name in MESH_INDEXES else path
        if (file := find_index(path)) is None:
            raise InputError(f"{self.folder}: {_why_no_tileset(self.folder)}")
        self.index_file = file
        self.tree: tileset_json.Index | None = None  # The volumes and errors of 3D Tiles.
        with reading(file):
            if file.name == tileset_json.NAME:
                self.tree = tileset_json.decode(file.read_bytes(), self._read_external)
            self.layer = self.tree.layer if self.tree else layer_json.decode(file.read_bytes())
            self._check_template(self.layer.tiles)
            for template in self.properties.get("splats") or ():
                self._check_template(template)
        self.tiling = _tiling(self.layer)
        self._hashes = self._read_hashes() if check_hashes and self.layer.cook else {}
        self._outlines: dict[TileId, TileExtent] = {}

    @property
    def properties(self) -> dict[str, Any]:
        """The `cook` object of the index; empty for another tool's tileset."""
        return self.layer.cook or {}

    @property
    def is_whole_globe(self) -> bool:
        """Whether it has ground everywhere. A local tileset, or a site alone, ends where its data does."""
        return self.tiling.is_globe and not (self.properties.get("placement") or {}).get("alone")

    @property
    def unfinished(self) -> bool:
        """Whether a build stopped while it was replacing tiles, so that old and new may be mixed."""
        return (self.folder / UNFINISHED).exists()

    @property
    def levels(self) -> range:
        """From 0 to the finest level that has a tile."""
        return range(len(self.available))

    @cached_property
    def available(self) -> list[Availability]:
        """By level, the tiles that layer.json and tiles' metadata list; if neither does, the files there."""
        listed = [*self.layer.available] + [[] for _ in range(MAX_LEVELS - len(self.layer.available))]
        if self.layer.metadata_availability:
            listed = self._with_metadata(listed, self.layer.metadata_availability)
        elif not self.layer.available:
            listed = [layer_json.to_ranges(tile[1:] for tile in self.stored(z)) for z in range(MAX_LEVELS)]
        levels = [Availability(ranges, self.tiling.shape(level)) for level, ranges in enumerate(listed)]
        while levels and not levels[-1].ranges:
            levels.pop()
        return levels

    def tiles(self, level: int) -> Iterator[TileId]:
        """The listed tiles of a level, in rising order. They are made one by one: there may be very many."""
        if level in self.levels:
            yield from (TileId(level, x, y) for x, y in self.available[level])

    def count(self, level: int) -> int:
        """How many tiles `tiles` gives."""
        return self.available[level].count() if level in self.levels else 0

    def has(self, tile: TileId) -> bool:
        """Whether the tile is listed. Its file may still be missing."""
        level, x, y = tile
        return level in self.levels and self.available[level].has(x, y)

    def stored(self, level: int) -> list[TileId]:
        """The tiles of a level whose files exist, listed or not, in rising order."""
        template = self._relative(self.layer.tiles).replace("{z}", str(level))
        pattern = re.escape(template)
        for axis in "xy":
            pattern = pattern.replace(rf"\{{{axis}\}}", rf"(?P<{axis}>0|[1-9][0-9]*)", 1)
        names = glob.glob(glob.escape(template).replace("{x}", "*").replace("{y}", "*"), root_dir=self.folder)
        matches = filter(None, (re.fullmatch(pattern, name.replace(os.sep, "/")) for name in names))
        tiles = (TileId(level, int(match["x"]), self._row(level, int(match["y"]))) for match in matches)
        return sorted(filter(self.tiling.holds, tiles))

    def error(self, level: int) -> float:
        """A level's error bound in metres; for another tool's tileset, what Cesium assumes."""
        errors = self.properties.get("errors") or ()
        if level < len(errors):
            return float(errors[level])
        return assumed_error(level) * self.tiling.root_size[0] / (180 if self.tiling.is_globe else 20_037_508)

    def path(self, tile: TileId, template: str | None = None) -> Path:
        """Where a tile's file is, or with one of the `splats` templates, its image."""
        level, x, y = tile
        name = self._relative(template or self.layer.tiles)
        for axis, number in zip(_AXES, (level, x, self._row(level, y)), strict=True):
            name = name.replace(axis, str(number))
        return self.folder / name

    def splat_paths(self, tile: TileId) -> list[Path]:
        """Where a tile's splat images are; empty if the terrain is not painted."""
        return [self.path(tile, template) for template in self.properties.get("splats") or ()]

    def read(self, tile: TileId) -> Tile:
        """Decode a tile. If it is missing or damaged, the `InputError` names its file."""
        with reading(path := self.path(tile)):
            return decode_tile(path, self.read_bytes(tile))

    def read_bytes(self, tile: TileId) -> bytes:
        """A tile's bytes, decompressed."""
        with reading(path := self.path(tile)), _open(path) as file:
            data = file.read()
            if tile in self._hashes and hashlib.sha256(data).hexdigest() != self._hashes[tile]:
                raise FormatError("is damaged: its hash is not the manifest's; build the tileset again")
            return quantized_mesh.decompress(data)

    def outline(self, tile: TileId) -> TileExtent:
        """A tile's least and greatest height, and its size. The result is kept."""
        if tile not in self._outlines:
            with reading(path := self.path(tile)), _open(path) as file:
                if self.tree:
                    data = quantized_mesh.decompress(file.read())
                    header, size = decode_tile(path, data).header, len(data)
                else:
                    header, size = quantized_mesh.peek(file)
            self._outlines[tile] = TileExtent(header.min_height, header.max_height, size)
        return self._outlines[tile]

    def _read_external(self, name: str) -> bytes:
        with reading(path := self.folder / name):
            return path.read_bytes()

    def _read_hashes(self) -> dict[TileId, str]:
        with reading(path := self.folder / MANIFEST):
            if not path.is_file() or path.stat().st_size > _LARGEST_MANIFEST:
                return {}
            return {TileId(*row[:3]): row.sha256 for row in manifest.decode(path.read_bytes())}

    def _row(self, level: int, y: int) -> int:
        """The y in a path from the y of a `TileId`, or back."""
        return y if self.layer.scheme == "tms" else self.tiling.shape(level)[1] - 1 - y

    def _relative(self, template: str) -> str:
        """A URL template as a template of paths."""
        return unquote(template.replace("{version}", self.layer.version).partition("?")[0]).removeprefix("./")

    def _check_template(self, template: str) -> None:
        name = self._relative(template)
        path = PureWindowsPath(name)  # The stricter reading: either slash divides, and drives count.
        if path.anchor or ".." in path.parts or ":" in name or not name.isprintable():
            raise FormatError(f"the template {template!r:.100} leads outside the folder; make it relative")
        if not all(axis in name for axis in _AXES):
            raise FormatError(f"the template {template!r:.100} must hold {{z}}, {{x}} and {{y}} in its path")

    def _with_metadata(self, listed: list[list[Range]], step: int) -> list[list[Range]]:
        """Add what the tiles of every `step`th level list. A damaged one lists nothing."""
        listed = [[*ranges] for ranges in listed]
        listed[0] = listed[0] or [(0, 0, 1, 0)]
        for level in range(0, MAX_LEVELS, step):
            for tile in self.stored(level):
                try:
                    metadata = self.read(tile).metadata
                except InputError:
                    continue
                with reading(f"{self.path(tile)}: metadata"):
                    below = layer_json.decode_availability(metadata) if metadata else []
                for ranges, more in zip(listed[level + 1 :], below, strict=False):
                    ranges += more
        return listed


def read_tile(path: Path) -> Tile:
    """Decode one tile's file."""
    with reading(path), _open(path) as file:
        return decode_tile(path, file.read())


def decode_tile(path: Path, data: bytes) -> Tile:
    """Decode the bytes of the tile at `path`, whose suffix gives the format."""
    return glb_tile.decode(data).tile if path.suffix.lower() == ".glb" else quantized_mesh.decode(data)


def find_index(path: Path) -> Path | None:
    """The layer.json or tileset.json that `path` is, or that it holds; None if there is no such file."""
    files = [path] if path.name in MESH_INDEXES else [path / name for name in MESH_INDEXES]
    return next(filter(Path.is_file, files), None)


def _open(path: Path) -> BinaryIO:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise FormatError("the tile is missing; restore it, or build the tileset again") from None
    if not stat.S_ISREG(status.st_mode):
        raise FormatError("not a file")
    quantized_mesh.check_size(status.st_size)
    return open(path, "rb", buffering=0)


def find_tilesets(folder: str | os.PathLike[str]) -> list[Path]:
    """The tileset that `folder` is, or those below it at any depth, finished or not. Sorted."""
    found = []
    for here, folders, files in os.walk(folder):
        if {*INDEXES, UNFINISHED} & set(files):
            found.append(Path(here))
            folders.clear()
        folders[:] = [name for name in folders if not name.startswith(".")]
    return sorted(found)


def _why_no_tileset(folder: Path) -> str:
    if not folder.exists():
        return "no such file or folder"
    found = find_tilesets(folder)
    if found == [folder] and (folder / UNFINISHED).exists():
        return "its first build is unfinished; run the build again"
    if folder.name == "tiles.json" or (folder / "tiles.json").exists():
        return "holds height images, and this command reads meshes; name the source, or a mesh tileset"
    if found:
        return f"holds tilesets but is not one; name one of them, such as {found[0]}"
    return "not a tileset: expected a folder with a layer.json or tileset.json, such as `cook build` writes"


def _tiling(layer: Layer) -> Tiling:
    if layer.root_size:
        return Local(Rect(*layer.bounds), layer.root_size)
    return Mercator() if layer.projection == "EPSG:3857" else Globe()
