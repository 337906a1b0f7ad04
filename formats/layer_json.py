"""layer.json: where a tileset's tiles are, and which of them exist."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from formats.errors import FormatError
from formats.fields import Fields, Whole, length
from formats.text import parse_json

FORMAT = "quantized-mesh-1.0"
MAX_LEVELS = 48

Run = tuple[int, int, int]  # Tiles in a row: their y, first x and last x.
Range = tuple[int, int, int, int]  # x0, y0, x1, y1: a rectangle of tiles, ends included, y from the south.

_RANGE_KEYS = ("startX", "startY", "endX", "endY")
_WORLD = (-180.0, -90.0, 180.0, 90.0)

_Number = Annotated[float, Field(gt=-1e100, le=1e100)]
_Pair = Annotated[list[_Number], length(2)]
_Size = Annotated[list[Annotated[float, Field(ge=1e-100, le=1e100)]], length(2)]


@dataclass
class Layer:
    projection: str
    bounds: tuple[float, float, float, float]  # West, south, east, north.
    tiles: str  # A template such as "{z}/{x}/{y}.terrain".
    available: list[list[Range]]  # By level. Empty if the file lists nothing.
    extensions: list[str] = field(default_factory=list)
    version: str = "1.0.0"
    name: str = ""
    root_size: tuple[float, float] | None = None  # Of a local tiling, in metres.
    cook: dict[str, Any] | None = None  # Error bounds, placement and materials, in tilesets of ours.
    scheme: str = "tms"  # Under "slippyMap", y in a tile's path counts from the north.
    metadata_availability: int | None = None  # Tiles at every so many levels list the tiles below them.
    max_zoom: int | None = None  # Written as the last level of `available` if not given.
    parent_url: str | None = None
    attribution: str = ""  # HTML.
    description: str = ""
    extent: tuple[float, float, float, float] | None = None  # What clients zoom to, if not `bounds`.


def encode(layer: Layer) -> bytes:
    """JSON with a key a line, and a line for each level of `available`.

    An `extent` is written as "bounds", and the data's own bounds then go under "cook".
    """
    document = {
        "tilejson": "2.1.0",
        "format": FORMAT,
        "name": layer.name,
        "description": layer.description or None,
        "attribution": layer.attribution or None,
        "version": layer.version,
        "projection": layer.projection,
        "scheme": layer.scheme,
        "bounds": layer.extent or layer.bounds,
        "rootSize": layer.root_size,
        "tiles": [layer.tiles],
        "extensions": layer.extensions,
        "minzoom": 0,
        "maxzoom": max(0, len(layer.available) - 1) if layer.max_zoom is None else layer.max_zoom,
        "metadataAvailability": layer.metadata_availability,
        "parentUrl": layer.parent_url,
        "cook": layer.cook | {"bounds": layer.bounds} if layer.cook and layer.extent else layer.cook,
    }
    lines = [f'  "{key}": {json.dumps(value)},\n' for key, value in document.items() if value is not None]
    levels = ([dict(zip(_RANGE_KEYS, one, strict=True)) for one in level] for level in layer.available)
    available = ",\n".join(f"    {json.dumps(level)}" for level in levels)
    return f'{{\n{"".join(lines)}  "available": [\n{available}\n  ]\n}}\n'.encode()


class _RangeFields(Fields):
    startX: Whole
    startY: Whole
    endX: Whole
    endY: Whole


class _AvailabilityFields(Fields):
    available: list[list[_RangeFields]] = Field([], max_length=MAX_LEVELS)

    def ranges(self) -> list[list[Range]]:
        return [[(one.startX, one.startY, one.endX, one.endY) for one in level] for level in self.available]


class _LayerFields(_AvailabilityFields):
    format: Literal["quantized-mesh-1.0"]
    tiles: list[Any] = Field([])
    projection: Literal["EPSG:4326", "EPSG:3857", "local", ""] = ""
    scheme: Literal["tms", "slippyMap", ""] = ""
    bounds: Annotated[list[_Number], length(4)] | None = None
    extensions: list[Any] = Field([])
    metadataAvailability: Annotated[Whole, Field(ge=1)] | None = None
    maxzoom: Whole | None = None
    parentUrl: str | None = None


class _LocalFields(Fields):
    bounds: list[_Number]
    rootSize: _Size


class _PlacementFields(Fields):
    crs: str | None = None
    anchor: _Pair | None = None
    origin: _Pair | None = None


class _NameFields(Fields):
    name: str


_Corner = Annotated[list[_Number], length(3)]


class _DeckFields(Fields):
    quads: Annotated[list[Annotated[list[_Corner], length(4)]], Field(min_length=1)]
    layer: Annotated[int, Field(ge=0, le=255)] = 0


_Row = Annotated[list[_Number], length(17)]


_Ring = Annotated[list[_Pair], Field(min_length=4)]


class _GeoidFields(Fields):
    bounds: Annotated[list[_Number], length(4)] | None = None
    aboveEgm96: Annotated[list[_Row], length(17)] | None = None


class _CookFields(Fields):
    """The keys of "cook" that readers compute with."""

    errors: list[_Number] = Field([])
    deepestError: _Number = 0
    baseHeight: _Number = 0
    cell: _Size | None = None
    bounds: Annotated[list[_Number], length(4)] | None = None
    outline: list[Annotated[list[_Ring], Field(min_length=1)]] = Field([])
    placement: _PlacementFields | None = None
    geoid: _GeoidFields | None = None
    layers: list[_NameFields] = Field([])
    splats: list[str] = Field([])
    seaLevel: _Number | None = None
    decks: list[_DeckFields] = Field([])
    site: list[list[Annotated[list[Whole], length(4)]]] = Field([], max_length=MAX_LEVELS)


def decode(data: bytes) -> Layer:
    """Read any tool's layer.json. Keys left out take the defaults that CesiumJS gives them."""
    document = parse_json(data)
    known = _LayerFields.read(document)
    if not known.tiles or not isinstance(known.tiles[0], str):
        raise FormatError('"tiles" must list a template, such as "{z}/{x}/{y}.terrain"')
    if (cook := document.get("cook")) is not None:
        if isinstance(cook, dict) and cook.get("version") != 1:
            raise FormatError(f'"cook" has version {cook.get("version")!r:.40}; this release reads version 1')
        _CookFields.read(cook, "cook")
    own_bounds = cook and cook.get("bounds")
    west, south, east, north = own_bounds or known.bounds or _WORLD
    return Layer(
        projection=known.projection or "EPSG:4326",
        bounds=(west, south, east, north),
        tiles=known.tiles[0],
        available=known.ranges(),
        extensions=[str(name) for name in known.extensions],
        version=str(document.get("version", "1.0.0")),
        name=str(document.get("name") or ""),
        root_size=_root_size(_LocalFields.read(document)) if known.projection == "local" else None,
        cook=cook,
        scheme=known.scheme or "tms",
        metadata_availability=known.metadataAvailability,
        max_zoom=known.maxzoom,
        parent_url=known.parentUrl,
        attribution=str(document.get("attribution") or ""),
        description=str(document.get("description") or ""),
        extent=tuple(document["bounds"]) if own_bounds and known.bounds else None,
    )


def decode_availability(metadata: bytes) -> list[list[Range]]:
    """What a tile's metadata lists: the ranges of the levels below it, its children's first."""
    return _AvailabilityFields.read(parse_json(metadata)).ranges()


def to_ranges(tiles: Iterable[tuple[int, int]]) -> list[Range]:
    """Disjoint rectangles that hold exactly these x, y: runs along rows, joined where they line up."""
    return join_runs((y, x, x) for y, x in sorted({(int(y), int(x)) for x, y in tiles}))


def join_runs(pieces: Iterable[Run]) -> list[Range]:
    """`to_ranges` of tiles that are given as sorted runs, which may abut but not overlap."""
    runs: list[list[int]] = []
    for y, first, last in pieces:
        if runs and runs[-1][2:] == [first - 1, y]:
            runs[-1][2] = last
        else:
            runs.append([first, y, last, y])
    growing: dict[Range, int] = {}  # The run that would extend a rectangle: that rectangle's first row.
    for x0, y, x1, _ in runs:
        growing[x0, y + 1, x1, y + 1] = growing.pop((x0, y, x1, y), y)
    return sorted((x0, first, x1, y - 1) for (x0, y, x1, _), first in growing.items())


def _root_size(local: _LocalFields) -> tuple[float, float]:
    (west, south, east, north), (width, height) = local.bounds, local.rootSize
    if west >= east or south >= north:
        raise FormatError('"bounds" must be west, south, east, north, and enclose an area')
    for root, extent in ((width, east - west), (height, north - south)):
        if not (root >= extent or math.isclose(root, extent)):
            raise FormatError(f'"rootSize" must cover "bounds", but {root:g} is less than {extent:g}')
    return width, height
