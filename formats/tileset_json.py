"""tileset.json: the index of a 3D Tiles 1.1 tileset, as an explicit quadtree of `{z}/{x}/{y}.glb` tiles.

A large tree is split into external tilesets, `{z}/{x}/{y}.json`. The `extras` of tileset.json describe the
tiling and the terrain, with the keys of a layer.json. Only tilesets that have those can be read.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from formats import layer_json
from formats.errors import FormatError
from formats.fields import Fields, length
from formats.layer_json import Layer
from formats.text import parse_json

NAME = "tileset.json"
TEMPLATE = "{z}/{x}/{y}.glb"
MAX_FILE_BYTES = 900_000  # Of one file's tree.

Key = tuple[int, int, int]  # Level, x, y.
TOP: Key = (-1, 0, 0)  # The parent of the level 0 tiles, where there are two. It has no content.

_QUANTIZED_MESH_KEYS = ("tilejson", "format", "scheme", "tiles", "extensions", "available")
_URI = re.compile(r"(0|[1-9][0-9]?)/(0|[1-9][0-9]{0,14})/(0|[1-9][0-9]{0,14})\.(glb|json)")
_IMAGE = r"^textures/[0-9a-f]+\.(png|jpg|webp)$"


class Node(NamedTuple):
    volume: dict[str, list[float]]  # A `box` or a `region`.
    geometric_error: float
    error: float = 0.0  # Metres: the tile's true error...
    bound: float = 0.0  # ...and the bound that it was meshed to.


class Index(NamedTuple):
    layer: Layer
    nodes: dict[Key, Node]
    geometric_error: float  # Of drawing nothing.
    transform: list[float] | None  # The root's 4 × 4 matrix, by columns.


def encode(index: Index) -> dict[str, bytes]:
    """tileset.json and its external tilesets, by path. URIs get the query of the layer's template."""
    files: dict[str, bytes] = {}
    _, mark, query = index.layer.tiles.partition("?")
    root, _ = _subtree(index.nodes, min(index.nodes), mark + query, files)
    extras = json.loads(
        layer_json.encode(replace(index.layer, available=[], max_zoom=len(index.layer.available) - 1))
    )
    asset: dict[str, Any] = {"version": "1.1"}
    if query:  # CesiumJS adds this to every URL, which would otherwise defeat caches after each build.
        asset["tilesetVersion"] = index.layer.version
    if credit := index.layer.attribution:  # Where CesiumJS looks for it.
        asset["extras"] = {"cesium": {"credits": [{"html": credit}]}}
    head = {
        "asset": asset,
        "geometricError": index.geometric_error,
        "extras": {key: value for key, value in extras.items() if key not in _QUANTIZED_MESH_KEYS},
    }
    root = {"refine": "REPLACE", **({"transform": index.transform} if index.transform else {}), **root}
    files[NAME] = f'{json.dumps(head, indent=2)[:-2]},\n  "root": {_compact(root)}\n}}\n'.encode()
    return files


def _subtree(
    nodes: dict[Key, Node], key: Key, query: str, files: dict[str, bytes]
) -> tuple[dict[str, Any], int]:
    """A tile's JSON, and at least its size. While that is too large, its largest child moves to `files`."""
    (level, x, y), node = key, nodes[key]
    entry: dict[str, Any] = {"boundingVolume": node.volume, "geometricError": node.geometric_error}
    if key != TOP:
        entry["content"] = {"uri": f"{level}/{x}/{y}.glb{query}"}
        entry["extras"] = {"error": node.error, "bound": node.bound}
    size = len(_compact(entry)) + len(',"children":[]../../')
    below = ((level + 1, 2 * x + i, 2 * y + j) for j in (0, 1) for i in (0, 1))
    children = {child: _subtree(nodes, child, query, files) for child in below if child in nodes}
    while size + sum(part for _, part in children.values()) > MAX_FILE_BYTES:
        child = max(children, key=lambda child: children[child][1])
        children[child] = _to_external(child, children[child][0], query, files)
    if children:
        entry["children"] = [child for child, _ in children.values()]
    return entry, size + sum(part for _, part in children.values())


def _to_external(
    key: Key, entry: dict[str, Any], query: str, files: dict[str, bytes]
) -> tuple[dict[str, Any], int]:
    """Write a subtree as its own tileset. Returns the JSON that refers to it, and at least its size."""
    name, error = "{}/{}/{}.json".format(*key), entry["geometricError"]
    tileset = {"asset": {"version": "1.1"}, "geometricError": error, "root": {"refine": "REPLACE", **entry}}
    files[name] = _compact(tileset).replace('"uri":"', '"uri":"../../').encode()
    reference = {
        "boundingVolume": entry["boundingVolume"],
        "geometricError": error,
        "content": {"uri": name + query},
    }
    return reference, len(_compact(reference)) + len(",../../")


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class _Volume(Fields):
    box: Annotated[list[float], length(12)] | None = None
    region: Annotated[list[float], length(6)] | None = None


class _Content(Fields):
    uri: Annotated[str, AfterValidator(lambda uri: uri.partition("?")[0])]


class _Errors(Fields):
    error: float = 0.0
    bound: float = 0.0


class _Tile(Fields):
    boundingVolume: _Volume
    geometricError: float
    refine: Literal["REPLACE"] = "REPLACE"
    transform: list[float] | None = None
    content: _Content | None = None
    extras: _Errors | None = None
    children: list["_Tile"] = Field([])


class _Tileset(Fields):
    geometricError: float
    root: _Tile


class _Images(Fields):
    images: list[dict[str, Annotated[str, Field(pattern=_IMAGE)]]] = Field([])


def decode(data: bytes, read: Callable[[str], bytes]) -> Index:
    """Read tileset.json. `read` gives the bytes of an external tileset, from its path."""
    document = parse_json(data)
    extras = document.get("extras") if isinstance(document, dict) else None
    if not isinstance(extras, dict) or extras.get("cook") is None:
        raise FormatError("has no `extras.cook`; of 3D Tiles, only tilesets that cook wrote can be read")
    layer = layer_json.decode(
        json.dumps(extras | {"format": layer_json.FORMAT, "tiles": [TEMPLATE]}).encode()
    )
    if len(_Images.read(layer.cook, "cook").images) != len(extras["cook"].get("layers") or ()):
        raise FormatError('"cook.images" must have an entry for each of "cook.layers"')
    tileset, nodes = _Tileset.read(document), dict[Key, Node]()
    root = tileset.root.model_copy(update={"transform": None})
    if root.content is None:
        nodes[TOP] = _to_node(root)
    for tile in [root] if root.content else root.children:
        _collect(tile, TOP, "", nodes, read)
    levels = defaultdict(list)
    for level, x, y in nodes.keys() - {TOP}:
        levels[level].append((x, y))
    layer.available = [layer_json.to_ranges(levels[level]) for level in range(len(levels))]
    return Index(layer, nodes, tileset.geometricError, tileset.root.transform)


def _collect(
    tile: _Tile, parent: Key, folder: str, nodes: dict[Key, Node], read: Callable[[str], bytes]
) -> None:
    """Add a tile and its descendants to `nodes`. `folder` is that of the file that holds it."""
    uri = posixpath.normpath(posixpath.join(folder, tile.content.uri)) if tile.content else ""
    if not (match := _URI.fullmatch(uri)) or int(match[1]) >= layer_json.MAX_LEVELS:
        raise FormatError(f"expected a tile's content to be {TEMPLATE}, found {uri!r:.80}")
    key = level, x, y = int(match[1]), int(match[2]), int(match[3])
    if (level - 1, x >> 1, y >> 1) != parent or key in nodes or tile.transform:
        raise FormatError(f"{uri} is listed twice, under the wrong parent, or with a transform")
    if match[4] == "glb":
        nodes[key] = _to_node(tile)
        for child in tile.children:
            _collect(child, key, folder, nodes, read)
        return
    try:
        root = _Tileset.read(parse_json(read(uri))).root
    except FormatError as error:
        raise FormatError(f"{uri}: {error}") from None
    if _to_node(root)[:2] != _to_node(tile)[:2] or root.content != _Content(uri=f"../../{uri[:-5]}.glb"):
        raise FormatError(f"{uri}: its root differs from the tile that refers to it")
    _collect(root, parent, posixpath.dirname(uri), nodes, read)


def _to_node(tile: _Tile) -> Node:
    errors = tile.extras or _Errors()
    return Node(
        tile.boundingVolume.model_dump(exclude_none=True), tile.geometricError, errors.error, errors.bound
    )


def root_transform(transform: dict[str, Any]) -> list[float] | None:
    """The z-up matrix, by columns, of an asset's y-up `transform`; None if it moves nothing."""
    east, up, south = transform.get("position") or (0, 0, 0)
    w, x, z, minus_y = transform.get("rotation") or (1, 0, 0, 0)
    if not any((east, up, south, x, z, minus_y)):
        return None
    y, k = -minus_y, 2 / (w * w + x * x + minus_y * minus_y + z * z)
    columns = (
        (1 - k * (y * y + z * z), k * (x * y + z * w), k * (x * z - y * w), 0),
        (k * (x * y - z * w), 1 - k * (x * x + z * z), k * (y * z + x * w), 0),
        (k * (x * z + y * w), k * (y * z - x * w), 1 - k * (x * x + y * y), 0),
        (east, -south, up, 1),
    )
    return [value + 0.0 for column in columns for value in column]
