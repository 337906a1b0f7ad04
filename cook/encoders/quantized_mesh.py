"""Cesium's quantized-mesh-1.0, with its layer.json."""

import math
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.attributes.attribute import TileData
from cook.attributes.normals import Normals
from cook.attributes.paint import Materials, Splats
from cook.attributes.water import WaterMask
from cook.editing.asset import Asset
from cook.encoders.encoder import Contents, EncodedTile, describe_layer, paint_border_vertices
from cook.jit import kernel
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
    points = tile.tiling.to_space(x, y, np.where(_BOX[2], mesh.high, mesh.low))
    centre, radius = _bounding_sphere(points)
    if (ellipsoid := tile.tiling.ellipsoid) is None:
        horizon = 0.0, 0.0, 0.0
    elif tile.id.level == 0:
        horizon = 0.0, _FAR_OUT if tile.id.x else -_FAR_OUT, 0.0
    else:
        radii = np.array(ellipsoid.radii)
        horizon = _horizon_point(points / radii, centre / radii)
    return Header(centre, mesh.low, mesh.high, centre, radius, horizon)


def _bounding_sphere(points: Floats) -> tuple[Point, float]:
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = math.sqrt(np.square(points - centre).sum(axis=1).max())
    return tuple(centre.tolist()), radius * (1 + 1e-9)


@kernel
def _horizon_point(points: Floats, centre: Floats) -> Point:
    """A point that is above the horizon whenever any of `points` is, all in ellipsoid radii.

    It lies toward the centre, by the largest of a point's angle from there plus the dip of its horizon.
    A sunken point has no dip.
    """
    length = math.sqrt(centre[0] ** 2 + centre[1] ** 2 + centre[2] ** 2)
    i, j, k = centre[0] / length, centre[1] / length, centre[2] / length
    cosine = np.inf
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        square, along = x * x + y * y + z * z, x * i + y * j + z * k
        aside = math.sqrt((x - along * i) ** 2 + (y - along * j) ** 2 + (z - along * k) ** 2)
        raised = max(square, 1)
        cosine = min(cosine, (along - aside * math.sqrt(raised - 1)) / math.sqrt(square * raised))
    scale = (1 + 1e-14) / max(cosine, 1 / _FAR_OUT)
    return i * scale, j * scale, k * scale
