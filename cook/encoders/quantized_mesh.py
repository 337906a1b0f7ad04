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
from cook.lod.context import TileInput
from cook.lod.tree import MeshTree
from cook.meshing.tile_mesh import TileMesh
from cook.surface.terrain import Terrain
from cook.workspace import Workspace
from formats import layer_json, quantized_mesh
from formats.quantized_mesh import Header, Tile

_FAR_OUT = 1e6  # Radii. A hemisphere has no horizon occlusion point, so one far along its axis stands in.
_BOX = np.mgrid[0:1:3j, 0:1:3j, 0:1:2j].reshape(3, -1)


def open_encoder(asset: Asset, workspace: Workspace) -> tuple["QuantizedMesh", MeshTree]:
    terrain, tiles = Terrain(asset), asset.recipe.tiles
    # 3d-tiles-renderer fails on the materials extension, so the globe has it only on request.
    wanted = not terrain.tiling.is_globe if tiles.materials is None else tiles.materials
    materials = wanted and asset.paint is not None
    splats = Splats.of(terrain) if asset.paint else None
    encoder = QuantizedMesh(tiles.gzip, tiles.normals, asset.water is not None, materials, splats)
    return encoder, MeshTree(terrain, workspace.store, paint_borders=materials)


@dataclass(frozen=True)
class QuantizedMesh:
    gzip: bool
    normals: bool
    water: bool
    materials: bool
    splats: Splats | None

    def encode(self, tile: TileData) -> EncodedTile:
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

    def index(self, tree: MeshTree, contents: Contents) -> dict[str, bytes]:
        layer = describe_layer(tree, contents)
        extensions = {"octvertexnormals": self.normals, "watermask": self.water}
        layer.extensions = [name for name, present in extensions.items() if present]
        return {"layer.json": layer_json.encode(layer)}


def _header(tile: TileInput, mesh: TileMesh) -> Header:
    """Bounding volumes for the box round the vertices, whose furthest points are corners and mid-sides."""
    u, v = (ends.min() + np.ptp(ends) * halves for ends, halves in zip(mesh[:2], _BOX, strict=False))
    points = tile.tiling.to_space(*tile.rect.from_uv(u, v), np.where(_BOX[2], mesh.high, mesh.low)).T
    centre = (points.min(axis=1) + points.max(axis=1)) / 2
    radius = math.sqrt(np.square(points - centre[:, None]).sum(axis=0).max()) * (1 + 1e-9)
    if (ellipsoid := tile.tiling.ellipsoid) is None:
        horizon = 0.0, 0.0, 0.0
    elif tile.id.level == 0:
        horizon = 0.0, _FAR_OUT if tile.id.x else -_FAR_OUT, 0.0
    else:
        horizon = _horizon_point((points.T / ellipsoid.radii).T, centre / ellipsoid.radii)
    x, y, z = centre.tolist()
    return Header((x, y, z), mesh.low, mesh.high, (x, y, z), radius, horizon)


def _horizon_point(scaled: Floats, centre: Floats) -> tuple[float, float, float]:
    """A point that is above the horizon whenever any of the `scaled` points is, all in ellipsoid radii."""
    axis = centre / math.hypot(*centre)
    squares = np.square(scaled).sum(axis=0)
    along = (scaled * axis[:, None]).sum(axis=0)
    aside = np.sqrt(np.square(scaled - along * axis[:, None]).sum(axis=0))
    # The cosine of a point's angle from the axis plus the dip of its horizon. A sunken point has no dip.
    cosines = (along - aside * np.sqrt(np.maximum(squares - 1, 0))) / np.sqrt(
        squares * np.maximum(squares, 1)
    )
    x, y, z = (axis / max(cosines.min(), 1 / _FAR_OUT) * (1 + 1e-14)).tolist()
    return x, y, z
