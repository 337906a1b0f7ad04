"""A level, or a camera's view, as one textured glTF mesh."""

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cook.api.exports import Exported, Request
from cook.arrays import Array
from cook.attributes.colour import bake_colour, in_metres, plain_colour, texture_scale
from cook.attributes.textures import Appearance, find_images, open_appearance
from cook.errors import InputError, reading
from cook.runtime.asset_ground import AssetGround
from cook.runtime.frame import ground_axes, to_geodetic, wrap_longitudes
from cook.runtime.lod import ByScreenError, choose_tiles
from cook.runtime.quadtree import leaves
from cook.runtime.stitching import Mesh, stitch
from cook.runtime.tile_ground import TileGround
from cook.runtime.tileset import Tileset
from cook.tiling import Rect, TileId
from formats import gltf

OPTIONS = ("level", "camera", "detail", "size")

_PRECISE = 16_384.0  # Metres. Within this of zero, float32 holds a position to a millimetre.
_MAX_TILE_BYTES = 300 << 20  # About 30 million triangles, which take gigabytes to stitch.
_PIXELS_PER_CELL = 8  # In the colour image, by default, up to...
_USUAL_SIDE = 2048
_MAX_SIDE = 8192


def write(request: Request) -> Exported:
    camera = request.camera
    if camera is None and request.detail is not None:
        raise InputError(f"{request.output}: --range and --pixels need a --camera")
    if camera is not None and request.level is not None:
        raise InputError(f"{request.output}: --level does not apply to a camera's view")
    if request.size and not 1 <= min(request.size) <= max(request.size) <= _MAX_SIDE:
        raise InputError(f"{request.output}: --size gives the colour image 1 to {_MAX_SIDE} pixels a side")
    with request.tileset() as tileset:
        if camera is None:
            cells = _whole_level(tileset, request.level)
        else:
            cells = choose_tiles(tileset, camera, request.detail or ByScreenError())
        mesh = stitch(tileset, cells)
        if not len(mesh.triangles):
            raise InputError(f"{tileset.folder}: the tiles hold no triangle")
        with reading(tileset.folder):
            data = gltf.encode(_to_model(request, tileset, mesh))
    facts = {"tiles": len(cells), "vertices": len(mesh.positions), "triangles": len(mesh.triangles)}
    summary = "{triangles:,} triangles and {vertices:,} vertices, from {tiles:,} tiles".format_map(facts)
    return Exported({request.output: data}, facts, summary)


def _to_model(request: Request, tileset: Tileset, mesh: Mesh) -> gltf.Model:
    """x is east, y up and z south. On the globe, the origin is at the camera or the mesh's middle."""
    node: dict[str, Any] = {"name": tileset.layer.name or tileset.folder.name, "extras": {}}
    middle = (mesh.positions.min(axis=0) + mesh.positions.max(axis=0)) / 2
    rect = _texture_rect(tileset)
    if tileset.tiling.is_globe:
        x, y, _ = to_geodetic(mesh.positions).T
        x = wrap_longitudes(x - (rect.west + rect.east) / 2) + (rect.west + rect.east) / 2
        origin = to_geodetic(middle)[:2].tolist() if request.camera is None else [*request.camera[::2]]
        mesh, node["extras"]["origin"] = _to_local_axes(tileset, mesh, *origin), origin
    else:
        x, y = mesh.positions[:, 0], -mesh.positions[:, 2]
        offset = np.round(middle) * [1, 0, 1] * (np.abs(mesh.positions).max() > _PRECISE)
        mesh = mesh._replace(positions=mesh.positions - offset)
        transform = tileset.properties.get("transform") or {}
        rotation = Rotation.from_quat(np.roll(transform.get("rotation") or [1, 0, 0, 0], -1))
        node["translation"] = (rotation.apply(offset) + (transform.get("position") or 0)).tolist()
        node["rotation"] = rotation.as_quat().tolist()
    uv = np.column_stack([(x - rect.west) / rect.width, (rect.north - y) / rect.height])
    attributes: dict[str, Array] = {"POSITION": mesh.positions, "TEXCOORD_0": uv}
    if mesh.normals is not None:
        attributes["NORMAL"] = mesh.normals
    if mesh.materials is not None:
        attributes["_MATERIAL"] = mesh.materials
        node["extras"]["layers"] = [layer["name"] for layer in tileset.properties.get("layers") or ()]
    image = _bake(request, tileset, rect) if tileset.properties.get("splats") else plain_colour()
    return gltf.Model(node, [gltf.Primitive(attributes, mesh.triangles)], image)


def _texture_rect(tileset: Tileset) -> Rect:
    """What the UVs span: the data's bounds. On the globe, a margin gives the ground outside one colour."""
    west, south, east, north = tileset.layer.bounds
    rect = Rect(west, south, east + 360 * (east < west), north)
    return rect.grown(rect.width / 64, rect.height / 64) if tileset.tiling.is_globe else rect


def _bake(request: Request, tileset: Tileset, rect: Rect) -> bytes:
    """The colour image, from the finest level whose splat images have no more pixels than it."""
    cells = np.divide((rect.width, rect.height), tileset.properties["cell"])
    wanted = np.clip(_PIXELS_PER_CELL * cells, 1, _USUAL_SIDE)
    width, height = request.size or (2 ** math.ceil(math.log2(side) - 1e-6) for side in wanted)
    coarser = max(0, math.ceil(math.log2((cells / (width, height)).max()) - 1e-6))
    ground = TileGround(tileset, max(0, tileset.levels[-1] - coarser))
    columns, rows = np.maximum(np.rint(cells / 2**coarser), 1).astype(int) + 1
    xs, ys = np.meshgrid(
        np.linspace(rect.west, rect.east, columns), np.linspace(rect.north, rect.south, rows)
    )
    x, y = (wrap_longitudes(xs) if ground.frame.globe else xs).ravel(), ys.ravel()
    planes = (np.nan_to_num(ground.weights(layer, x, y)) for layer in range(len(ground.layers)))
    weights = np.array([np.rint(plane).astype(np.uint8).reshape(rows, columns) for plane in planes])
    metres = in_metres(rect, texture_scale(tileset.tiling, rect))
    return bake_colour(_appearance(request, tileset).shadings, weights, metres, (width, height))


def _appearance(request: Request, tileset: Tileset) -> Appearance:
    """With the images of the source, or those that a 3D Tiles tileset holds."""
    layers, workspace = tileset.properties["layers"], request.workspace
    if isinstance(ground := request.ground(), AssetGround) and (paint := ground.terrain.asset.paint):
        paths = [find_images(*pair, workspace) for pair in zip(layers, paint.files, strict=True)]
    elif images := tileset.properties.get("images"):
        paths = [{key: tileset.folder / name for key, name in names.items()} for names in images]
    else:
        paths = [{} for _ in layers]
        if any("albedo" in layer for layer in layers):
            workspace.note(
                f"{tileset.folder}: holds no albedo images, so layers get plain colours; export the source"
            )
    return open_appearance(layers, paths, workspace)


def _whole_level(tileset: Tileset, level: int | None) -> list[TileId]:
    """The tiles of a level. In a local tileset, coarser tiles fill in where that level has none."""
    level = len(tileset.levels) - 1 if level is None else level
    cells, size = [], 0
    for cell in tileset.tiles(level) if tileset.tiling.is_globe else leaves(tileset, level):
        cells.append(cell)
        size += tileset.outline(cell).size if tileset.has(cell) else 0
        if size > _MAX_TILE_BYTES:
            raise InputError(
                f"{tileset.folder}: level {level} has over {_MAX_TILE_BYTES >> 20} MB of tiles, too much "
                "for one mesh; choose a coarser --level, or a --camera"
            )
    return cells


def _to_local_axes(tileset: Tileset, mesh: Mesh, longitude: float, latitude: float) -> Mesh:
    x, y, height = np.array([longitude, latitude, 0.0])
    axes = ground_axes(x, y).T * [1, 1, -1]
    positions = (mesh.positions - tileset.tiling.to_space(x, y, height)) @ axes
    return mesh._replace(positions=positions, normals=None if mesh.normals is None else mesh.normals @ axes)
