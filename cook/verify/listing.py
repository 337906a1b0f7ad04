"""Check layer.json and the manifest against each other, and against the tileset's files."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from cook.errors import InputError, reading
from cook.files import MANIFEST
from cook.runtime.availability import Availability
from cook.runtime.tileset import Tileset
from cook.sources.cache import Recent
from cook.store import OUTPUT_VERSION
from cook.tiling import STEPS_THAT_FIT, Globe, TileId
from cook.verify.findings import Violation, Violations, count
from cook.verify.focus import Depths, rows_near
from cook.verify.point_index import TileArrays
from formats import manifest
from formats.layer_json import MAX_LEVELS
from formats.manifest import Row
from formats.quantized_mesh import Tile

if TYPE_CHECKING:
    from cook.runtime.base_tileset import BaseTileset

ROUNDING = 1e-6  # Metres by which two correct computations of one height may differ.
_TILES_KEPT = 48  # Decoded: those of one part of the terrain, and their ancestors.
_MOST_NAMED = 1000  # Missing files on a level. A layer.json can list trillions.

Located = Iterator[tuple[object, Violation]]


class Listing:
    """A tileset's contents. `present` has the tiles both listed and stored; `ours`, if this cook made it.

    The tiles that were copied from a base keep none of our promises, and are among the `copies` instead.
    """

    def __init__(self, tileset: Tileset, focus: Collection[TileId] | None = None) -> None:
        """With a `focus`, if the listing is sound, `present` has only those tiles and their parents."""
        self.tileset = tileset
        # The promises are this output version's, so an older tileset is checked as another tool's is.
        self.ours = tileset.properties.get("outputVersion") == OUTPUT_VERSION
        self._surfaces: Recent[TileArrays] = Recent(_TILES_KEPT)
        self.present: list[TileId] = []
        self.copies: set[TileId] = set()
        self.has_base = self.ours and "site" in tileset.properties
        self.below: Mapping[TileId, int]  # How many finer levels there are under each tile.
        self._unlisted: list[TileId] = []
        self._rows: list[Row] = []
        self._unreadable = ""
        self.splat_hashes: dict[tuple[int, int, int], list[str]] = {}
        self._is_sound = focus is not None and self._focus_on(focus)
        if not self._is_sound:
            self._list_all()
        if self.ours:
            self._read_manifest(tileset.folder / MANIFEST)
        self.rows = {TileId(row.level, row.x, row.y): row for row in self._rows}

    def _focus_on(self, tiles: Collection[TileId]) -> bool:
        tileset = self.tileset
        if not self.ours or tileset.tree or self.has_base:
            return False
        if (rows := rows_near(tileset, tiles, ROUNDING)) is None:
            return False
        self._rows, self.below = rows, Depths(tileset)
        self.present = sorted(filter(tileset.has, {*tiles, *(tile.parent for tile in tiles)}))
        return True

    def _list_all(self) -> None:
        for level in range(MAX_LEVELS):
            for tile in self.tileset.stored(level):
                (self.present if self.tileset.has(tile) else self._unlisted).append(tile)
        if self.has_base:
            listed = enumerate(self.tileset.properties["site"])
            site = {level: Availability(ranges, self.tileset.tiling.shape(level)) for level, ranges in listed}
            self.copies = {
                tile for tile in self.present if not (tile.level in site and site[tile.level].has(*tile[1:]))
            }
            self.present = [tile for tile in self.present if tile not in self.copies]
        below = self.below = dict.fromkeys(self.present, 0)
        for tile in reversed(self.present):
            if tile.parent in below:
                below[tile.parent] = max(below[tile.parent], below[tile] + 1)

    def count_children_in(self, base: "BaseTileset") -> None:
        """A tile is no leaf if all its children are left to the base."""
        self.below = {
            tile: below or int(any(map(base.has, tile.children))) for tile, below in self.below.items()
        }

    def _read_manifest(self, path: Path) -> None:
        try:
            with reading(MANIFEST):
                if not self._is_sound:
                    self._rows = manifest.decode(path.read_bytes())
                if self.tileset.properties.get("splats"):
                    self.splat_hashes = manifest.splat_hashes(path)
        except InputError as error:
            self._unreadable = str(error).removeprefix(f"{MANIFEST}: ")

    def surface(self, tile: TileId) -> TileArrays:
        return self._surfaces.get(tile) or self.keep(tile, self.tileset.read(tile))

    def keep(self, name: TileId, tile: Tile) -> TileArrays:
        """Spare `surface` the reading of a tile that has just been decoded."""
        return self._surfaces.put(name, TileArrays.of(tile))

    def bound(self, tile: TileId) -> float | None:
        """The tile's maximum error in metres; None in another tool's tileset."""
        if tile in self.rows:
            return self.rows[tile].bound
        return self.tileset.error(tile.level) if self.ours else None

    def ground_bound(self, *tiles: TileId) -> float:
        """The bound between and beyond some leaves' samples: the coarsest source's, if 16 bits allow."""
        promised = self.tileset.properties.get("deepestError", 0)
        return max(promised, *(STEPS_THAT_FIT * self.surface(tile).step for tile in tiles))

    def deepest_over(self, tile: TileId) -> TileId | None:
        """The tile itself, or its nearest ancestor that is present."""
        while tile.level >= 0 and tile not in self.below:
            tile = tile.parent
        return tile if tile.level >= 0 else None

    def check(self) -> Located:
        yield from ((self.tileset.index_file.name, violation) for violation in self._check_layer())
        if not self._is_sound:
            yield from self._check_files()
        if self._unreadable:
            yield MANIFEST, Violation("manifest", self._unreadable)
        elif self.ours and not self._is_sound:
            yield from self._check_rows()
            yield from ((self.tileset.index_file.name, violation) for violation in self._check_errors())

    def _check_layer(self) -> Violations:
        tileset, layer = self.tileset, self.tileset.layer
        if not layer.available and not layer.metadata_availability:
            yield Violation("availability", "no tile is listed, so CesiumJS loads none", 0)
        if layer.max_zoom is not None and layer.max_zoom < len(tileset.levels) - 1:
            message = f"maxzoom {layer.max_zoom} hides the levels down to {tileset.levels[-1]}"
            yield Violation("availability", message, layer.max_zoom)
        for level, ranges in enumerate(layer.available if self.ours else []):
            corners = (TileId(level, *corner) for one in ranges for corner in (one[:2], one[2:]))
            if not all(map(tileset.tiling.holds, corners)):
                yield Violation("availability", f"level {level} lists tiles outside the tiling", level)

    def _check_files(self) -> Located:
        tileset = self.tileset
        for tile in self._unlisted:
            yield tile, Violation("availability", "the file is there, but is not listed")
        for level in tileset.levels:
            missing = (
                tile for tile in tileset.tiles(level) if tile not in self.below and tile not in self.copies
            )
            for tile in islice(missing, _MOST_NAMED):
                yield tile, Violation("availability", "it is listed, but its file is missing")
            if next(missing, None):
                total = tileset.count(level) - sum(
                    tile.level == level for tile in (*self.present, *self.copies)
                )
                message = f"level {level} lacks {count(total, 'file')} in all"
                yield self.tileset.index_file.name, Violation("availability", message, total)
        if tileset.layer.parent_url:
            return  # Ancestors may be in that other tileset.
        roots = {TileId(0, x, 0) for x in range(tileset.tiling.shape(0)[0])}
        if tileset.tiling.is_globe and not tileset.is_whole_globe:
            roots = set()  # A site alone has only those with ground.
        for tile in sorted(roots | {tile.parent for tile in self.present if tile.level}):
            if tile not in self.below and not tileset.has(tile):
                reason = "every root must be" if tile.level == 0 else "a tile below it is"
                yield tile, Violation("availability", f"it is not listed, but {reason}")

    def _check_rows(self) -> Located:
        if twice := len(self._rows) - len(self.rows):
            yield MANIFEST, Violation("manifest", f"{count(twice, 'row')} repeating a tile", twice)
        for tile in (*self.present, *sorted(self.copies)):
            if tile not in self.rows:
                yield tile, Violation("manifest", "it has no row")
        for tile, row in self.rows.items():
            if tile not in self.below and not self.tileset.has(tile):
                yield tile, Violation("manifest", "it has a row, but is not listed")
            elif not 0 <= row.error <= row.bound < float("inf"):
                message = f"error {row.error:.6g} m with bound {row.bound:.6g} m"
                yield tile, Violation("manifest", message, row.error)
            elif not 0 <= row.rms <= row.error + ROUNDING:
                yield (
                    tile,
                    Violation("manifest", f"rms {row.rms:.6g} m with error {row.error:.6g} m", row.rms),
                )

    def _check_errors(self) -> Violations:
        if "deepestError" not in self.tileset.properties:
            yield Violation("manifest", "cook.deepestError is missing")
        errors, levels = self.tileset.properties.get("errors") or [], len(self.tileset.levels)
        if len(errors) != levels:
            yield Violation("manifest", f"cook.errors lists {len(errors)} of {levels} levels", len(errors))
        largest: dict[int, float] = {}
        for row in self._rows:
            largest[row.level] = max(row.bound, largest.get(row.level, 0))
        for level, error in enumerate(errors):
            if (bound := largest.get(level, error)) != error:
                message = f"cook.errors gives level {level} {error:.9g} m; its largest bound is {bound:.9g} m"
                yield Violation("manifest", message, error)


def check_row(row: Row, tile: Tile, data: bytes) -> Violations:
    """Check the manifest's counts and hash against the file."""
    for name, real in (("vertices", len(tile.u)), ("triangles", len(tile.triangles)), ("bytes", len(data))):
        if (said := getattr(row, name)) != real:
            yield Violation("manifest", f"it has {real:,} {name}; the manifest says {said:,}", real)
    if (digest := hashlib.sha256(data).hexdigest()) != row.sha256:
        yield Violation("hash", f"its SHA-256 is {digest[:16]}…; the manifest says {row.sha256[:16]}…")


def check_extensions(tile: Tile, tileset: Tileset) -> Violations:
    """Check that the tile has the extensions that layer.json announces, and none that clients reject."""
    layer = tileset.layer
    if tile.normals is None and {"octvertexnormals", "vertexnormals"} & set(layer.extensions):
        yield Violation("extensions", "layer.json announces normals, but the tile has none")
    if tile.metadata is not None and isinstance(tileset.tiling, Globe) and not layer.metadata_availability:
        yield Violation("extensions", "it has metadata, which CesiumJS fails without metadataAvailability")
    if tile.materials is not None:
        layers, highest = len(tileset.properties.get("layers") or ()), int(tile.materials.max(initial=0))
        if highest >= max(layers, 1):
            yield Violation("extensions", f"material {highest} with {count(layers, 'layer')} listed", highest)
