"""Cesium's quantized-mesh-1.0, with its layer.json."""

import math
from dataclasses import dataclass

import numpy as np

from cook.attributes.attribute import TileData
from cook.attributes.normals import Normals
from cook.attributes.paint import Materials, Splats
from cook.attributes.water import WaterMask
from cook.editing.asset import Asset
from cook.encoders.encoder import Contents, EncodedTile, describe_layer, paint_border_vertices
from cook.lod.context import BuildContext
from cook.lod.tile_input import TileInput
from cook.lod.tree import MeshTree
from cook.meshing.input import MeshInput
from cook.meshing.tile_mesh import TileMesh
from cook.runtime.base_tileset import BaseTileset, open_base
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import Workspace
from formats import layer_json, quantized_mesh
from formats.quantized_mesh import Header, Tile

_FAR_OUT = 1e6  # Radii. A hemisphere has no horizon occlusion point, so one far along its axis stands in.
_BOX = np.mgrid[0:1:3j, 0:1:3j, 0:1:2j].reshape(3, -1)

Point = tuple[float, float, float]


def open_encoder(asset: Asset, workspace: Workspace) -> tuple["QuantizedMesh", MeshTree]:
    terrain, tiles = Terrain(asset), asset.recipe.tiles
    if tiles.has_base_tileset and terrain.tiling.is_globe:
        return _open_in_base(terrain, workspace)
    # 3d-tiles-renderer fails on the materials extension, so the globe has it only on request.
    wanted = not terrain.tiling.is_globe if tiles.materials is None else tiles.materials
    materials = wanted and asset.paint is not None
    splats = Splats.of(terrain) if asset.paint else None
    encoder = QuantizedMesh(tiles.gzip, tiles.normals, asset.water is not None, materials, splats)
    return encoder, MeshTree(terrain, workspace.store, paint_borders=materials)


def _open_in_base(terrain: Terrain, workspace: Workspace) -> tuple["QuantizedMesh", MeshTree]:
    """Clients expect the same of every tile, so the base decides what the site's tiles carry."""
    asset, tiles = terrain.asset, terrain.asset.recipe.tiles
    boundary = BuildContext(terrain, workspace.store).boundary
    base = open_base(terrain, boundary, workspace.inputs, is_copied=tiles.parent_url is None)
    if "normals" in tiles.model_fields_set and tiles.normals != base.has_normals:
        workspace.note("tiles.normals is ignored: the tiles have normals if those of tiles.base do")
    if asset.water and not base.has_water:
        workspace.note("tiles.base has no water mask, so these tiles have none")
    if asset.paint:
        workspace.note("tiles that are set into a tiles.base carry no paint")
    encoder = QuantizedMesh(tiles.gzip, base.has_normals, base.has_water, materials=False, splats=None)
    return encoder, MeshTree(terrain, workspace.store, base, paint_borders=False)


@dataclass(frozen=True)
class QuantizedMesh:
    gzip: bool
    normals: bool
    water: bool
    materials: bool
    splats: Splats | None

    def encode(self, tile: TileData) -> EncodedTile:
        if not isinstance(tile.input, MeshInput):
            return self._copy(tile.input)
        mesh, name = tile.mesh, tile.input.id
        contents = Tile(
            _header(tile.input, mesh),
            mesh.u,
            mesh.v,
            mesh.z,
            mesh.triangles,
            mesh.edges(),
            normals=tile.get(Normals())["normals"] if self.normals else None,
            water_mask=tile.get(WaterMask())["mask"] if self.water else None,
            materials=tile.get(Materials())["materials"] if self.materials else None,
        )
        data = quantized_mesh.encode(contents)
        files = {tile.input.tiling.path(name): quantized_mesh.compress(data) if self.gzip else data}
        if self.splats:
            files |= {f"{name}{suffix}": image.tobytes() for suffix, image in tile.get(self.splats).items()}
        details = paint_border_vertices(tile, contents.materials) or None
        return EncodedTile(files, mesh.u.size, len(mesh.triangles), mesh.bound, mesh.error, mesh.rms, details)

    def _copy(self, tile: TileInput) -> EncodedTile:
        """A tile of the base, which is its ground, so that it has no error."""
        base = tile.context.base
        assert base
        contents, data = base.copy(tile.id, gzip=self.gzip)
        files, bound = {tile.tiling.path(tile.id): data}, base.tileset.error(tile.id.level)
        return EncodedTile(files, contents.u.size, len(contents.triangles), bound, 0.0, 0.0)

    def index(self, tree: MeshTree, contents: Contents) -> dict[str, bytes]:
        layer = describe_layer(tree, contents)
        if tree.base:
            _describe_base(layer, tree, tree.base)
        extensions = {"octvertexnormals": self.normals, "watermask": self.water}
        layer.extensions = [name for name, present in extensions.items() if present]
        return {"layer.json": layer_json.encode(layer)}


def _describe_base(layer: layer_json.Layer, tree: MeshTree, base: BaseTileset) -> None:
    """Add the base's address or its bounds, its credit, and the list of the tiles that are not its copies."""
    assert layer.cook
    layer.parent_url = tree.terrain.asset.recipe.tiles.parent_url
    if base.layer.attribution not in layer.attribution:
        layer.attribution = f"{layer.attribution} {base.layer.attribution}".strip()
    if base.is_copied:
        bounds = np.array([layer.bounds, base.layer.bounds])
        layer.bounds = Rect(*bounds[:, :2].min(axis=0).tolist(), *bounds[:, 2:].max(axis=0).tolist())
    cooked, tiles = [], tree.roots()
    while tiles := [tile for tile in tiles if not tree.pyramid.is_from_base(tile)]:
        cooked.append(layer_json.to_ranges(tile[1:] for tile in tiles))
        tiles = [child for tile in tiles for child in tree.children(tile)]
    layer.cook["site"] = cooked
    for key in ("baseHeight", "layers", "splats", *["unwrappedBounds"] * base.is_copied):
        layer.cook.pop(key, None)


def _header(tile: TileInput, mesh: TileMesh) -> Header:
    """Bounding volumes for the box round the vertices, whose furthest points are corners and mid-sides."""
    (west, east), (south, north) = ((int(uv.min()), int(uv.max())) for uv in mesh[:2])
    x, y = tile.rect.from_uv(west + (east - west) * _BOX[0], south + (north - south) * _BOX[1])
    points = tile.tiling.to_space(x, y, np.where(_BOX[2], mesh.high, mesh.low)).tolist()
    x, y, z = ((min(axis) + max(axis)) / 2 for axis in zip(*points, strict=True))
    radius = max(math.dist(point, (x, y, z)) for point in points) * (1 + 1e-9)
    if (ellipsoid := tile.tiling.ellipsoid) is None:
        horizon = 0.0, 0.0, 0.0
    elif tile.id.level == 0:
        horizon = 0.0, _FAR_OUT if tile.id.x else -_FAR_OUT, 0.0
    else:
        a, b, c = ellipsoid.radii
        horizon = _horizon_point([(p[0] / a, p[1] / b, p[2] / c) for p in points], (x / a, y / b, z / c))
    return Header((x, y, z), mesh.low, mesh.high, (x, y, z), radius, horizon)


def _horizon_point(points: list[Point], centre: Point) -> Point:
    """A point that is above the horizon whenever any of `points` is, all in ellipsoid radii."""
    x, y, z = (each / math.hypot(*centre) for each in centre)
    cosine = max(min(_cosine_to_horizon(point, (x, y, z)) for point in points), 1 / _FAR_OUT)
    scale = (1 + 1e-14) / cosine
    return x * scale, y * scale, z * scale


def _cosine_to_horizon(point: Point, axis: Point) -> float:
    """Of a point's angle from an axis plus the dip of its horizon. A sunken point has no dip."""
    (x, y, z), (i, j, k) = point, axis
    square, along = x * x + y * y + z * z, x * i + y * j + z * k
    aside, raised = math.hypot(x - along * i, y - along * j, z - along * k), max(square, 1)
    return (along - aside * math.sqrt(raised - 1)) / math.sqrt(square * raised)
