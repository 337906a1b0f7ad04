"""A tileset that a site is set into: `tiles.base`. It may be any tool's quantized-mesh.

Its surface depends on the level, as a client's does: at each point, that of the deepest tile on that level
or above. Tiles are recorded, and fetched, when it is opened, so that workers only read local files.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.errors import InputError, reading
from cook.files import UNFINISHED
from cook.inputs import Inputs
from cook.remote import is_url, is_web
from cook.runtime.availability import Availability
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.tileset import Tileset
from cook.sources.cache import Recent
from cook.surface.areas import meets
from cook.surface.boundary import Boundary
from cook.surface.falloff import Falloff
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Globe, Rect, TileId
from cook.workspace import digest
from formats import layer_json, quantized_mesh
from formats.errors import FormatError

COARSE_SHARE = 1 / 8  # Of its bound: how near a tile that has children stays to the base on its level.

_GLOBE = Globe()
_ROOTS = [TileId(0, 0, 0), TileId(0, 1, 0)]
_MARGIN = 2 / QUANT_MAX  # Of a tile's size. A tile's border holds the samples within a unit of it.
_MASK = 256  # Pixels across a water mask.


class BaseTileset:
    """Picklable, and safe among threads once `read_around` has returned. It is a `Base`."""

    key, flat_height, bend = "tileset", None, 0.0  # Each tile's key has the hashes of what it reads.

    def __init__(self, location: str | Path, inputs: Inputs, *, is_copied: bool) -> None:
        """If it `is_copied` into the output, all its tiles are inputs."""
        self.is_copied, self._address = is_copied, str(location) if is_url(location) else None
        self.name = self._address.partition("?")[0] if self._address else str(location)
        self.tileset = Tileset(self._find_index(location, inputs))
        self.layer = self.tileset.layer
        self._listed: dict[TileId | None, dict[int, Availability]] = {
            None: _by_level(self.layer.available, 0)
        }
        self._hashes: dict[TileId, str] = {}  # Of the tiles that are inputs...
        self._subtree_hashes: dict[TileId, str] = {}  # ...and of each with those below it.
        self.depth = 0  # The deepest level among them.
        self._meshes: Recent[MeshIndex] = Recent(64 << 20)
        if fault := self._fault(inputs):
            raise InputError(f"{self.name}: cannot be a base: {fault}")

    @property
    def has_normals(self) -> bool:
        return not {"octvertexnormals", "vertexnormals"}.isdisjoint(self.layer.extensions)

    @property
    def has_water(self) -> bool:
        return "watermask" in self.layer.extensions

    def has(self, tile: TileId) -> bool:
        """Whether a tile is listed, by layer.json or by an ancestor that has been read."""
        if not (step := self.layer.metadata_availability):
            levels = self._listed[None]
        elif tile.level == 0:
            return True
        else:
            levels = self._listed.get(_ancestor(tile, (tile.level - 1) // step * step), {})
        return tile.level in levels and levels[tile.level].has(tile.x, tile.y)

    def shown(self, tile: TileId) -> TileId:
        """The tile itself, or else its nearest ancestor in the base. It must be in or beside the site's."""
        while tile not in self._hashes:
            tile = tile.parent
        return tile

    def read_around(self, is_changed: Callable[[TileId], bool], inputs: Inputs) -> None:
        """Record what is needed to cook the tiles that a site changes, and the siblings that the base lacks.

        That is the base in and beside each of them.
        """
        tiles = _ROOTS
        while tiles:
            if self.is_copied:
                parents = found = set(filter(self.has, tiles))
            else:
                parents = set(filter(is_changed, tiles))
                cooked = (tile for tile in tiles if tile in parents or not self.has(tile))
                found = set(filter(self.has, set(tiles).union(*map(tiles_around, cooked))))
            self._record(sorted(found - self._hashes.keys()), inputs)
            tiles = [
                child
                for tile in parents
                if not found.isdisjoint(tiles_around(tile))
                for child in tile.children
            ]
        for tile in sorted(self._hashes, reverse=True):
            below = map(self._subtree_hashes.get, tile.children)
            self._subtree_hashes[tile] = digest(self._hashes[tile], *below)

    def digest(self, tiles: list[TileId], below: bool) -> str:
        """A key for what is `shown` at some tiles, and if asked for all that was read `below` that."""
        hashes = self._subtree_hashes if below else self._hashes
        return digest([(tile, hashes[tile]) for tile in map(self.shown, tiles)])

    def at(self, x: Floats, y: Floats, level: int | None = None) -> Floats:
        """Heights on a level, or by default on the deepest."""
        heights = np.empty(x.size)
        for mesh, chosen, east, north in self._locate(x, y, level):
            heights[chosen] = mesh.find(east, north)[1]
        if np.isnan(heights).any():
            k = np.isnan(heights).argmax()
            raise InputError(
                f"{self.name}: has no triangle at {x[k]:.7f},{y[k]:.7f}; `cook verify` on it names the tile"
            )
        return heights

    def water(self, x: Floats, y: Floats, level: int) -> Array:
        """The water mask's values on a level."""
        values = np.zeros(x.size, np.uint8)
        for mesh, chosen, east, north in self._locate(x, y, level):
            if mesh.tile.water_mask is not None:
                pixels = np.array(mesh.rect.to_uv(east, north)) * (_MASK / QUANT_MAX)
                column, row = pixels.astype(np.int64).clip(0, _MASK - 1)
                values[chosen] = np.broadcast_to(mesh.tile.water_mask, (_MASK, _MASK))[::-1][row, column]
        return values

    def edges(self, tile: TileId) -> Floats:
        """The edges of the base whose bounds meet a tile, as [edge, end, (u, v, height)] in its u and v."""
        shown = self.shown(tile)
        mesh, scale = self._mesh(shown).tile, 2 ** (tile.level - shown.level)
        u = mesh.u * float(scale) - tile.x % scale * QUANT_MAX
        v = mesh.v * float(scale) - tile.y % scale * QUANT_MAX
        beyond = np.packbits([u < 0, u > QUANT_MAX, v < 0, v > QUANT_MAX], axis=0)[0]  # A bit for each side.
        a, b = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
        meets = beyond[a] & beyond[b] == 0
        low, high = np.sort([a[meets], b[meets]], axis=0)
        keys: Ints = np.unique(low.astype(np.int64) << 32 | high)
        return np.column_stack([u, v, mesh.heights()])[np.column_stack([keys >> 32, keys & 0xFFFFFFFF])]

    def profile(self, tile: TileId, side: int) -> tuple[Floats, Floats]:
        """The base along one side of a tile, from within: rising positions from end to end, and heights."""
        ends, axis = self.edges(tile), side % 2
        offsets = ends[..., axis] - QUANT_MAX * (side >= 2)
        crosses = offsets[:, 0] * offsets[:, 1] < 0
        start, end = ends[crosses, 0], ends[crosses, 1]
        share = offsets[crosses, :1] / (offsets[crosses, :1] - offsets[crosses, 1:])
        points = np.vstack([ends[offsets == 0], start + (end - start) * share])
        along, first = np.unique(points[:, 1 - axis], return_index=True)
        if not along.size:
            raise InputError(f"{self.name}: tile {self.shown(tile)} does not reach its border")
        inside = np.unique(np.append(along, (0, QUANT_MAX)).clip(0, QUANT_MAX))
        return inside, np.interp(inside, along, points[first, 2])

    def copy(self, tile: TileId, *, gzip: bool) -> tuple[quantized_mesh.Tile, bytes]:
        """A tile and its file's bytes, changed only where they would contradict the output's layer.json."""
        with reading(self._describe(tile)):
            stored = self.tileset.path(tile).read_bytes()
            plain = quantized_mesh.decompress(stored)
            contents = quantized_mesh.decode(plain)
            if contents.metadata is not None or contents.layout.big_endian:
                contents.metadata, contents.layout = None, contents.layout._replace(big_endian=False)
                stored = plain = quantized_mesh.encode(contents)
        if gzip:
            return contents, quantized_mesh.compress(plain) if stored == plain else stored
        return contents, plain

    def _locate(
        self, x: Floats, y: Floats, level: int | None
    ) -> Iterator[tuple[MeshIndex, Ints, Floats, Floats]]:
        """Each tile that has some of the points, their indices, and their x and y in its rectangle.

        A point on a border belongs to the tile east or north of it, whichever side asks.
        """
        level = self.depth if level is None else level
        (columns, rows), (width, height) = _GLOBE.shape(level), _GLOBE.span(level)
        x = x - 360 * np.floor((x + 180) / 360)
        column = ((x + 180) // width).clip(0, columns - 1).astype(np.int64)
        row = ((y + 90) // height).clip(0, rows - 1).astype(np.int64)
        cells, cell = np.unique(column * rows + row, return_inverse=True)
        shown = [self.shown(TileId(level, *divmod(each, rows))) for each in cells.tolist()]
        numbers = {tile: number for number, tile in enumerate(dict.fromkeys(shown))}
        owners = np.array([numbers[tile] for tile in shown], np.int64)[cell]
        for tile, number in numbers.items():
            mesh, chosen = self._mesh(tile), np.flatnonzero(owners == number)
            west, south, east, north = mesh.rect
            yield mesh, chosen, x[chosen].clip(west, east), y[chosen].clip(south, north)

    def _mesh(self, tile: TileId) -> MeshIndex:
        if mesh := self._meshes.get(tile):
            return mesh
        mesh = MeshIndex(self._decode(tile), _GLOBE.rect(tile))
        return self._meshes.put(tile, mesh, mesh.bytes)

    def _decode(self, tile: TileId) -> quantized_mesh.Tile:
        with reading(self._describe(tile)):
            return quantized_mesh.decode(self.tileset.path(tile).read_bytes())

    def _describe(self, tile: TileId) -> str:
        return f"{self.name}: tile {tile}"

    def _record(self, tiles: list[TileId], inputs: Inputs) -> None:
        paths = [self.tileset.path(tile) for tile in tiles]
        if self._address and tiles:
            names = (path.relative_to(self.tileset.folder).as_posix() for path in paths)
            query = self.layer.tiles.replace("{version}", self.layer.version).partition("?")[2]
            self._fetch(names, inputs, query)
        for tile, path in zip(tiles, paths, strict=True):
            with reading(self._describe(tile)):
                if not path.is_file():
                    raise FormatError("is listed, but its file is missing; restore it")
                quantized_mesh.check_size(path.stat().st_size)
        inputs.record(paths)
        self.depth = max([self.depth, *(tile.level for tile in tiles)])
        self._hashes |= {tile: inputs.hash(path) for tile, path in zip(tiles, paths, strict=True)}
        step = self.layer.metadata_availability
        for tile in (tile for tile in tiles if step and tile.level % step == 0):
            if metadata := self._decode(tile).metadata:
                with reading(self._describe(tile)):
                    self._listed[tile] = _by_level(layer_json.decode_availability(metadata), tile.level + 1)

    def _find_index(self, location: str | Path, inputs: Inputs) -> Path:
        if self._address:
            (path,) = self._fetch(["layer.json"], inputs)
        else:
            path = Path(location) if Path(location).name == "layer.json" else Path(location, "layer.json")
        if path is None or not path.is_file():
            raise InputError(f"{self.name}: has no layer.json; tiles.base must be a quantized-mesh tileset")
        inputs.hash(path)
        return path

    def _fetch(self, names: Iterable[str], inputs: Inputs, query: str = "") -> list[Path | None]:
        """On the web, the query of the base's own address goes with each request, as in CesiumJS."""
        from cook.remote.fetch import fetch_files

        assert self._address
        folder, _, own = self._address.partition("?")
        folder = folder.removesuffix("/layer.json").rstrip("/")
        if is_web(folder):
            query = "&".join(filter(None, (own, query)))
            names = (f"{quote(name)}?{query}".removesuffix("?") for name in names)
        return fetch_files([f"{folder}/{name}" for name in names], inputs)

    def _fault(self, inputs: Inputs) -> str | None:
        if self.layer.projection != _GLOBE.crs:
            return f"its projection is {self.layer.projection}, and must be EPSG:4326"
        if self.layer.parent_url:
            return "it has a parentUrl, so it is not whole; cook it without tiles.parent_url"
        if self.layer.scheme != "tms" and not self.is_copied:
            return "CesiumJS would apply its slippyMap scheme to the site too; leave out tiles.parent_url"
        if not all(map(self.has, _ROOTS)):
            return "its layer.json does not list both tiles of level 0 as `available`"
        if inputs.exists(self.tileset.folder / UNFINISHED):
            return "a build left it unfinished; run that build again"
        return None


def open_base(terrain: Terrain, boundary: Boundary, inputs: Inputs, *, is_copied: bool) -> BaseTileset:
    """The recipe's base, read under the ground, and then as far as the falloff from there turns out to go."""
    assert terrain.asset.recipe.tiles.base
    base = BaseTileset(terrain.asset.recipe.tiles.base, inputs, is_copied=is_copied)
    base.read_around(partial(changes, terrain, 0.0), inputs)
    if not is_copied:
        base.read_around(partial(changes, terrain, Falloff(terrain, base, boundary).width), inputs)
    return base


def changes(terrain: Terrain, width: float, tile: TileId) -> bool:
    """Whether a tile has any of a terrain's ground, or of a falloff `width` metres wide."""
    rect = _GLOBE.rect(tile)
    rect = rect.grown(_MARGIN * rect.width, _MARGIN * rect.height)
    # Degrees of longitude are shortest at the poleward end of the data, or of the tile if that comes first.
    reach = _GLOBE.around(terrain.box, width)
    south, north = max(rect.south, reach.south), min(rect.north, reach.north)
    if south > north:
        return False
    region = _GLOBE.around(Rect(rect.west, south, rect.east, north), width)
    turns = range(math.floor((region.west + 180) / 360), math.floor((region.east + 180) / 360) + 1)
    moved = (region._replace(west=region.west - 360 * turn, east=region.east - 360 * turn) for turn in turns)
    return any(meets(terrain.ground, each) for each in moved)


def tiles_around(tile: TileId) -> list[TileId]:
    """A tile and those that touch it."""
    (level, x, y), (columns, rows) = tile, _GLOBE.shape(tile.level)
    return [
        TileId(level, (x + i) % columns, y + j) for j in (-1, 0, 1) for i in (-1, 0, 1) if 0 <= y + j < rows
    ]


def _ancestor(tile: TileId, level: int) -> TileId:
    return TileId(level, tile.x >> tile.level - level, tile.y >> tile.level - level)


def _by_level(listed: list[list[layer_json.Range]], first: int) -> dict[int, Availability]:
    return {level: Availability(ranges, _GLOBE.shape(level)) for level, ranges in enumerate(listed, first)}
