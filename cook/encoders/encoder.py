"""What a tile format must provide, and what the indexes of all formats say."""

import importlib
from collections.abc import Callable, Iterator
from html import escape
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

from cook.arrays import Bytes
from cook.attributes.attribute import TileData
from cook.attributes.paint import splat_suffixes
from cook.editing.asset import Asset
from cook.encoders import FORMATS
from cook.geometry import polygons_of
from cook.lod.tree import MeshTree, TileTree
from cook.meshing.input import MeshInput
from cook.store import OUTPUT_VERSION
from cook.surface.decks import decks_in_frame
from cook.surface.geoid_record import record_geoid
from cook.surface.terrain import Terrain
from cook.workspace import Workspace
from formats.layer_json import Layer, Range
from formats.manifest import Row

PAINT_VERTICES = "paint_vertices"
_OUTLINE_VERTICES = 1000  # Every client downloads them.


class EncodedTile(NamedTuple):
    """A tile's files, and its figures for the manifest."""

    files: dict[str, bytes]  # By path in the tileset. The first is the tile itself.
    vertices: int
    triangles: int
    bound: float
    error: float
    rms: float
    details: Any = None  # A plain JSON object of what the index needs of the tile, such as its height range.


class Contents(NamedTuple):
    """What an index needs to know of a tileset's tiles."""

    version: str  # Changes with any tile's files.
    available: list[list[Range]]  # By level.
    bounds: list[float]  # The largest of each level.
    tiles: Callable[[], Iterator[tuple[Row, Any]]]  # Every tile's row and `details`, the finest level first.


class Encoder(Protocol):
    """A frozen dataclass of the settings that decide a tile's bytes. Its `repr` is in each tile's key."""

    def encode(self, tile: TileData) -> EncodedTile: ...

    def index(self, tree: Any, contents: Contents) -> dict[str, bytes]:
        """The index files, by path."""


def open_encoder(asset: Asset, workspace: Workspace) -> tuple[Encoder, TileTree]:
    """The encoder of the asset's `tiles.format`, and the tiles that it is to write."""
    tiles = asset.recipe.tiles
    if tiles.gzip and not tiles.is_raster:
        workspace.note(
            "the tiles are gzipped, so the server must send Content-Encoding: gzip; `cook publish` sets it"
        )
    if tiles.compression != "none" and tiles.format != "3d-tiles":
        workspace.note("tiles.compression applies only with --format 3d-tiles")
    wanted = "quantized-mesh" if tiles.has_base_tileset else "3d-tiles"
    if tiles.base and (tiles.format, tiles.tiling_for(asset.crs)) != (wanted, "globe"):
        workspace.note(f"this tiles.base applies only with --format {wanted}, on the globe")
    return importlib.import_module(FORMATS[tiles.format]).open_encoder(asset, workspace)


def paint_border_vertices(tile: TileData, materials: Bytes | None) -> dict[str, int]:
    """For `details`: if a tile was given vertices along paint borders, how many touch another material."""
    if materials is None or not (isinstance(tile.input, MeshInput) and tile.input.job.paint_borders):
        return {}
    starts = tile.mesh.triangles
    ends = np.roll(starts, 1, axis=1)
    return {PAINT_VERTICES: np.unique(starts[materials[starts] != materials[ends]]).size}


def describe_layer(tree: MeshTree, contents: Contents) -> Layer:
    """What the index of a mesh tileset says of its tiling and its terrain."""
    terrain, tiling = tree.terrain, tree.terrain.tiling
    return Layer(
        projection=tiling.crs or "local",
        bounds=terrain.box if tiling.is_globe else tiling.bounds,
        tiles="{z}/{x}/{y}" + tiling.suffix + version_query(terrain.asset, contents.version),
        available=contents.available,
        version=contents.version,
        **Credits.of(terrain.asset)._asdict(),
        extent=terrain.asset.recipe.tiles.extent if tiling.is_globe else None,
        root_size=None if tiling.is_globe else tiling.root_size,
        cook=cook_properties(tree, contents.bounds),
    )


def cook_properties(tree: MeshTree, bounds: list[float]) -> dict[str, Any]:
    """The `cook` object of a mesh tileset's index: bounds, placement and materials."""
    terrain, asset = tree.terrain, tree.terrain.asset
    tile_cells, geoid = asset.recipe.tiles.tile_cells, asset.vertical.geoid
    properties = {
        "version": 1,
        "outputVersion": OUTPUT_VERSION,
        "errors": bounds,
        "deepestError": tree.pyramid.deepest_error(),
        **({"baseHeight": terrain.base_height} if terrain.has_falloff else {}),
        **({"tileCells": tile_cells} if tile_cells else {}),
        "name": asset.name,
        "placement": terrain.placement.to_json(),
        "constrained": tree.lines.any,
        "cell": min((view.cell for view in terrain.views), key=lambda cell: cell[0] * cell[1]),
        **(asset.document.properties if asset.document else {}),
    }
    if terrain.tiling.is_globe:
        properties["geoid"] = geoid and record_geoid(geoid, terrain.unwrapped_box)
        properties["outline"] = _outline(terrain, min(properties["cell"]))
    if terrain.unwrapped_box.east > 180 and terrain.tiling.is_globe:
        properties["unwrappedBounds"] = list(map(float, terrain.unwrapped_box))
    if terrain.water and terrain.water.common_level is not None:
        properties["seaLevel"] = terrain.water.common_level
    if asset.decks:
        properties["decks"] = decks_in_frame(terrain)
    if terrain.paint:
        properties["layers"] = [dict(layer) for layer in terrain.paint.layers]
        properties["splats"] = ["{z}/{x}/{y}" + suffix for suffix in splat_suffixes(terrain)]
    return properties


def _outline(terrain: Terrain, cell: float) -> list[list[list[list[float]]]]:
    """Where the data is, as the rings of a few polygons. The tiles go on beyond it, down the falloff."""
    polygons, tolerance = polygons_of(terrain.ground), cell / 16
    while True:
        polygons = polygons_of(shapely.simplify(polygons, tolerance, preserve_topology=False))
        if shapely.get_num_coordinates(polygons).sum() <= _OUTLINE_VERTICES:
            break
        tolerance *= 2
    return [
        [shapely.get_coordinates(ring).round(8).tolist() for ring in shapely.get_rings(one)]
        for one in polygons
    ]


class Credits(NamedTuple):
    name: str
    description: str  # Plain text.
    attribution: str  # HTML, as clients show it. The recipe's text is escaped.

    @classmethod
    def of(cls, asset: Asset) -> "Credits":
        tiles = asset.recipe.tiles
        html = escape(tiles.attribution or tiles.attribution_url or "")
        if tiles.attribution_url:
            html = f'<a href="{escape(tiles.attribution_url)}" target="_blank" rel="noopener">{html}</a>'
        return cls(tiles.name or asset.name, tiles.description or "", html)


def as_copyright(credit: str) -> str:
    """Plain text for a glTF's `asset.copyright`. Clients take that as HTML, but split it at each `;`.

    So escapes such as `&lt;` would not survive, and angle brackets become look-alikes.
    """
    return credit.replace("<", "‹").replace(">", "›")


def version_query(asset: Asset, version: str) -> str:
    """What follows a tile's path in its URL: the content version, if `tiles.versioned_urls` asks for it."""
    return f"?v={version}" if asset.recipe.tiles.versioned_urls else ""
