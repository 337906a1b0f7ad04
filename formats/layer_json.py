"""layer.json: where a tileset's tiles are, and which of them exist."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from formats.errors import FormatError
from formats.text import parse_json

FORMAT = "quantized-mesh-1.0"
MAX_LEVELS = 48
PROJECTIONS = ("EPSG:4326", "EPSG:3857", "local")
SCHEMES = ("tms", "slippyMap")

Range = tuple[int, int, int, int]  # x0, y0, x1, y1: a rectangle of tiles, ends included, y from the south.

_RANGE_KEYS = ("startX", "startY", "endX", "endY")
_WORLD = (-180.0, -90.0, 180.0, 90.0)
_KINDS = {str: "text", list: "a list", dict: "an object", int: "a whole number"}

T = TypeVar("T")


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
    attribution: str = ""


def encode(layer: Layer) -> bytes:
    """JSON with a key a line, and a line for each level of `available`."""
    document = {
        "tilejson": "2.1.0",
        "format": FORMAT,
        "name": layer.name,
        "attribution": layer.attribution or None,
        "version": layer.version,
        "projection": layer.projection,
        "scheme": layer.scheme,
        "bounds": layer.bounds,
        "rootSize": layer.root_size,
        "tiles": [layer.tiles],
        "extensions": layer.extensions,
        "minzoom": 0,
        "maxzoom": max(0, len(layer.available) - 1) if layer.max_zoom is None else layer.max_zoom,
        "metadataAvailability": layer.metadata_availability,
        "parentUrl": layer.parent_url,
        "cook": layer.cook,
    }
    lines = [f'  "{key}": {json.dumps(value)},\n' for key, value in document.items() if value is not None]
    levels = ([dict(zip(_RANGE_KEYS, one, strict=True)) for one in level] for level in layer.available)
    available = ",\n".join(f"    {json.dumps(level)}" for level in levels)
    return f'{{\n{"".join(lines)}  "available": [\n{available}\n  ]\n}}\n'.encode()


def decode(data: bytes) -> Layer:
    """Read any tool's layer.json. Keys left out take the defaults that CesiumJS gives them."""
    document = _parse_object(data)
    _choice(document, "format", (FORMAT,), None)
    templates: list[Any] = _optional(document, "tiles", list) or []
    if not templates or not isinstance(templates[0], str):
        raise FormatError('"tiles" must list a template, such as "{z}/{x}/{y}.terrain"')
    extensions: list[Any] = _optional(document, "extensions", list) or []
    layer = Layer(
        projection=_choice(document, "projection", PROJECTIONS, "EPSG:4326"),
        bounds=_WORLD if document.get("bounds") is None else _numbers(document["bounds"], 4, "bounds"),
        tiles=templates[0],
        available=_availability(document),
        extensions=[str(name) for name in extensions],
        version=str(document.get("version", "1.0.0")),
        name=str(document.get("name") or ""),
        cook=_optional(document, "cook", dict),
        scheme=_choice(document, "scheme", SCHEMES, "tms"),
        metadata_availability=_optional(document, "metadataAvailability", int),
        max_zoom=_optional(document, "maxzoom", int),
        parent_url=_optional(document, "parentUrl", str),
        attribution=str(document.get("attribution") or ""),
    )
    if layer.metadata_availability is not None and layer.metadata_availability < 1:
        raise FormatError('"metadataAvailability" must be at least 1')
    if layer.projection == "local":
        layer.root_size = _root_size(document)
    if layer.cook is not None:
        _check_cook(layer.cook)
    return layer


def decode_availability(metadata: bytes) -> list[list[Range]]:
    """What a tile's metadata lists: the ranges of the levels below it, its children's first."""
    return _availability(_parse_object(metadata))


def to_ranges(tiles: Iterable[tuple[int, int]]) -> list[Range]:
    """Disjoint rectangles that hold exactly these x, y: runs along rows, joined where they line up."""
    runs: list[list[int]] = []
    for y, x in sorted({(int(y), int(x)) for x, y in tiles}):
        if runs and runs[-1][2:] == [x - 1, y]:
            runs[-1][2] = x
        else:
            runs.append([x, y, x, y])
    growing: dict[Range, int] = {}  # The run that would extend a rectangle: that rectangle's first row.
    for x0, y, x1, _ in runs:
        growing[x0, y + 1, x1, y + 1] = growing.pop((x0, y, x1, y), y)
    return sorted((x0, first, x1, y - 1) for (x0, y, x1, _), first in growing.items())


def _parse_object(data: bytes) -> dict[str, Any]:
    document = parse_json(data)
    if not isinstance(document, dict):
        raise FormatError("expected a JSON object")
    return document


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _optional(document: dict[str, Any], key: str, kind: type[T]) -> T | None:
    value = _whole(document.get(key))
    if value is not None and type(value) is not kind:
        raise FormatError(f'"{key}" must be {_KINDS[kind]}, not {value!r:.40}')
    return value


def _choice(document: dict[str, Any], key: str, choices: tuple[str, ...], default: str | None) -> str:
    value = document.get(key) or default
    if value not in choices:
        found = "missing" if value is None else f"{value!r:.40}"
        raise FormatError(f'"{key}" is {found}; expected {" or ".join(choices)}')
    return str(value)


def _numbers(values: Any, count: int | None, key: str) -> Any:
    if (
        not isinstance(values, list)
        or count not in (None, len(values))
        or not all(type(value) in (int, float) and abs(value) < 1e100 for value in values)
    ):
        raise FormatError(f'"{key}" must be a list of {count or "finite"} numbers, not {values!r:.60}')
    return tuple(map(float, values))


def _availability(document: dict[str, Any]) -> list[list[Range]]:
    levels: list[Any] = _optional(document, "available", list) or []
    if len(levels) > MAX_LEVELS:
        raise FormatError(f'"available" lists {len(levels):,} levels; the limit is {MAX_LEVELS}')
    if not all(isinstance(ranges, list) for ranges in levels):
        raise FormatError('"available" must hold a list of ranges for each level')
    return [[_range(one, level) for one in ranges] for level, ranges in enumerate(levels)]


def _range(entry: Any, level: int) -> Any:
    corners = tuple(_whole(entry.get(key)) for key in _RANGE_KEYS) if isinstance(entry, dict) else (None,)
    if not all(type(corner) is int for corner in corners):
        raise FormatError(
            f"available[{level}]: expected whole numbers {', '.join(_RANGE_KEYS)}, not {entry!r:.80}"
        )
    return corners


def _root_size(document: dict[str, Any]) -> tuple[float, float]:
    west, south, east, north = _numbers(document.get("bounds"), 4, "bounds")
    width, height = _numbers(document.get("rootSize"), 2, "rootSize")
    if west >= east or south >= north:
        raise FormatError('"bounds" must be west, south, east, north, and enclose an area')
    for root, extent in ((width, east - west), (height, north - south)):
        if not (root >= extent or math.isclose(root, extent)) or root < 1e-100:
            raise FormatError(f'"rootSize" must cover "bounds", but {root:g} is less than {extent:g}')
    return width, height


def _check_cook(cook: dict[str, Any]) -> None:
    """Check the keys that readers compute with."""
    if cook.get("version") != 1:
        raise FormatError(f'"cook" has version {cook.get("version")!r:.40}; this release reads version 1')
    _numbers(cook.get("errors", []), None, "cook.errors")
    if "cell" in cook and min(_numbers(cook["cell"], 2, "cook.cell")) < 1e-100:
        raise FormatError('"cook.cell" must be a width and a height above 0')
    placement: dict[str, Any] = _optional(cook, "placement", dict) or {}
    _optional(placement, "crs", str)
    for key in ("anchor", "origin"):
        if key in placement:
            _numbers(placement[key], 2, f"cook.placement.{key}")
    layers: list[Any] = _optional(cook, "layers", list) or []
    if not all(isinstance(layer, dict) and isinstance(layer.get("name"), str) for layer in layers):
        raise FormatError('each of "cook.layers" must be an object with a name')
    splats: list[Any] = _optional(cook, "splats", list) or []
    if not all(isinstance(template, str) for template in splats):
        raise FormatError('"cook.splats" must list templates')
