"""What a tile format must provide."""

import importlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from cook.attributes.attribute import TileData
from cook.attributes.paint import splat_suffixes
from cook.editing.asset import Asset
from cook.encoders import FORMATS
from cook.lod.tree import MeshTree, TileTree
from cook.workspace import Workspace
from formats.manifest import Row


class EncodedTile(NamedTuple):
    """A tile's files, and its figures for the manifest."""

    files: dict[str, bytes]  # By path in the tileset. The first is the tile itself.
    vertices: int
    triangles: int
    bound: float
    error: float
    rms: float
    details: Any = None  # Plain JSON data that the index needs of the tile, such as its height range.


class Encoder(Protocol):
    """A frozen dataclass of the settings that decide a tile's bytes. Its `repr` is in each tile's key."""

    def encode(self, tile: TileData) -> EncodedTile: ...

    def index(self, tree: Any, tiles: Sequence[tuple[Row, Any]], version: str) -> dict[str, bytes]:
        """The index files, by path. `tiles` are the rows and `details` of all the tiles, coarsest first."""


def open_encoder(asset: Asset, workspace: Workspace) -> tuple[Encoder, TileTree]:
    """The encoder of the asset's `tiles.format`, and the tiles that it is to write."""
    return importlib.import_module(FORMATS[asset.recipe.tiles.format][0]).open_encoder(asset, workspace)


def by_level(rows: Sequence[Row]) -> list[list[Row]]:
    levels = defaultdict(list)
    for row in sorted(rows):
        levels[row.level].append(row)
    return list(levels.values())


def cook_properties(tree: MeshTree, rows: Sequence[Row]) -> dict[str, Any]:
    """The `cook` object of a mesh tileset's index: bounds, placement and materials."""
    terrain, asset = tree.terrain, tree.terrain.asset
    properties = {
        "version": 1,
        "errors": [max(row.bound for row in level) for level in by_level(rows)],
        "name": asset.name,
        "placement": terrain.placement.to_json(),
        "constrained": tree.lines.any,
        "cell": min((view.cell for view in terrain.views), key=lambda cell: cell[0] * cell[1]),
        **(asset.document.properties if asset.document else {}),
    }
    if terrain.paint:
        properties["layers"] = [dict(layer) for layer in terrain.paint.layers]
        properties["splats"] = ["{z}/{x}/{y}" + suffix for suffix in splat_suffixes(terrain)]
    return properties
