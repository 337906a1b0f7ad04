"""A level, or a camera's view, as one textured glTF mesh."""

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from cook.api.exports import Exported, Ground, Request
from cook.api.exports.images import crop_box
from cook.arrays import Array, Bools, Floats
from cook.attributes.colour import bake_colour, in_metres, plain_colour, texture_scale
from cook.attributes.textures import Appearance, find_images, open_appearance
from cook.encoders.encoder import as_copyright
from cook.errors import InputError, reading
from cook.geometry import nearest_turn
from cook.runtime.asset_ground import AssetGround
from cook.runtime.cut import clip_mesh
from cook.runtime.frame import ground_axes, to_drawing, to_geodetic
from cook.runtime.lod import ByScreenError, choose_tiles
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.opening import open_finished
from cook.runtime.quadtree import leaves
from cook.runtime.stitching import Mesh, stitch
from cook.runtime.tileset import Tileset
from cook.runtime.tileset_ground import TilesetGround
from cook.tiling import Rect, TileId
from formats import glb_tile, gltf

OPTIONS = ("level", "camera", "detail", "size", "bbox")

_PRECISE = 16_384.0  # Metres. Within this of zero, float32 holds a position to a millimetre.
_MAX_TILE_BYTES = 300 << 20  # About 30 million triangles, which take gigabytes to stitch.
_PIXELS_PER_CELL = 8  # In the colour image, by default, up to...
_USUAL_SIDE = 2048
_MAX_SIDE = 8192
_TAG = re.compile("<[^>]*>")


class _Part(NamedTuple):
    """The ground, or one kind of cover."""

    mesh: Mesh
    extras: dict[str, Any] | None = None
    material: gltf.Material = gltf.Material("ground")


def write(request: Request) -> Exported:
    camera = request.camera
    if camera is None and request.detail is not None:
        raise InputError(f"{request.output}: --range and --pixels need a --camera")
    if camera is not None and request.level is not None:
        raise InputError(f"{request.output}: --level does not apply to a camera's view")
    if request.size and not 1 <= min(request.size) <= max(request.size) <= _MAX_SIDE:
        raise InputError(f"{request.output}: --size gives the colour image 1 to {_MAX_SIDE} pixels a side")
    ground = replace(request, level=None).ground()
    tileset, box = _open_tileset(request, ground), crop_box(request, ground)
    if camera is None:
        cells = _whole_level(tileset, request.level, box)
    else:
        cells = choose_tiles(tileset, camera, request.detail or ByScreenError())
        cells = [cell for cell in cells if _meets(tileset, cell, box)]
    covers, paved = _covers(tileset, cells)
    parts = [_Part(stitch(tileset, cells)), *covers]
    if box:
        parts = [part._replace(mesh=_cropped(tileset, part.mesh, box)) for part in parts]
    mesh = parts[0].mesh
    if not len(mesh.triangles):
        raise InputError(f"{request.path}: the tiles hold no triangle{' in --bbox' if box else ''}")
    parts = [part for part in parts if len(part.mesh.triangles)]
    rect = box or _texture_rect(tileset)
    with reading(tileset.folder):
        node, primitives = _place(request, tileset, parts, rect)
        primitives[0] = glb_tile.split_beds(primitives[0], _on_bed(tileset, cells, mesh))
        painted = tileset.properties.get("splats")
        image = _bake(request, ground, tileset, rect, paved) if painted else plain_colour()
        credit = as_copyright(html.unescape(_TAG.sub("", tileset.layer.attribution or "")))
        data = gltf.encode(gltf.Model(node, primitives, image, credit))
    facts = {"tiles": len(cells), "vertices": len(mesh.positions), "triangles": len(mesh.triangles)}
    summary = "{triangles:,} triangles and {vertices:,} vertices, from {tiles:,} tiles".format_map(facts)
    return Exported({request.output: data}, facts, summary)


def _open_tileset(request: Request, ground: Ground) -> Tileset:
    """A source is cooked first: as 3D Tiles if it has beds or water, which quantized-mesh cannot hold."""
    if isinstance(ground, TilesetGround):
        if "watermask" in ground.tileset.layer.extensions:
            request.workspace.note(
                f"{request.path}: holds no water's surface; export the source, or 3D Tiles"
            )
        return open_finished(request.path, request.level, check_hashes=True)
    terrain = ground.terrain
    if not (terrain.beds or terrain.water):
        return open_finished(request.cook("quantized-mesh"), request.level)
    settings = ["tiles.texture_size=16", "tiles.compression=none"]
    if terrain.asset.recipe.tiles.materials is None and not terrain.tiling.is_globe:
        settings.append("tiles.materials=true")
    return open_finished(request.cook("3d-tiles", *settings), request.level)


def _glb_tiles(tileset: Tileset, cells: list[TileId]) -> Iterator[tuple[TileId, glb_tile.GlbTile]]:
    if not tileset.tree:  # It is quantized-mesh.
        return
    for cell in filter(tileset.has, cells):
        with reading(tileset.path(cell)):
            yield cell, glb_tile.decode(tileset.read_bytes(cell))


def _covers(tileset: Tileset, cells: list[TileId]) -> tuple[list[_Part], list[int]]:
    """The tiles' water, paving and decks, joined by kind; and the layers that all leave to their paving."""
    kinds, parts, paved = defaultdict(list), [], None
    for _, tile in _glb_tiles(tileset, cells):
        paved = [layer for layer in tile.paved if paved is None or layer in paved]
        for cover in tile.covers:
            kinds[repr(cover.extras), cover.material].append(cover)
    for covers in kinds.values():
        firsts = np.cumsum([0, *(len(cover.positions) for cover in covers[:-1])])
        triangles = np.vstack([cover.triangles + first for cover, first in zip(covers, firsts, strict=True)])
        positions = to_drawing(tileset.tiling, np.vstack([cover.positions for cover in covers]))
        normals = to_drawing(tileset.tiling, np.vstack([cover.normals for cover in covers]))
        parts.append(_Part(Mesh(positions, triangles, normals, None), covers[0].extras, covers[0].material))
    return parts, paved or []


def _on_bed(tileset: Tileset, cells: list[TileId], mesh: Mesh) -> Bools:
    """Which triangles of the stitched ground come from a bed's."""
    on_bed = np.zeros(len(mesh.triangles), bool)
    if not tileset.tree:
        return on_bed
    x, y = (each[mesh.triangles].mean(axis=1) for each in _in_frame(tileset, mesh.positions))
    x = nearest_turn(x) if tileset.tiling.is_globe else x
    order = np.argsort(x)
    for cell, glb in _glb_tiles(tileset, cells):
        if glb.on_bed.any():
            rect = tileset.tiling.rect(cell)
            near = order[slice(*np.searchsorted(x, [rect.west, rect.east], sorter=order))]
            near = near[(rect.south <= y[near]) & (y[near] <= rect.north)]
            found, _ = MeshIndex(glb.tile, rect).find(x[near], y[near])
            on_bed[near] = glb.on_bed[found] & (found >= 0)
    return on_bed


def _in_frame(tileset: Tileset, positions: Floats) -> tuple[Floats, Floats]:
    """x and y of points in drawing space. Longitudes run on across the antimeridian, as the bounds do."""
    if not tileset.tiling.is_globe:
        return positions[:, 0], -positions[:, 2]
    x, y, _ = to_geodetic(positions).T
    return nearest_turn(x, _texture_rect(tileset).centre[0]), y


def _cropped(tileset: Tileset, mesh: Mesh, box: Rect) -> Mesh:
    count = len(mesh.positions)
    normals = np.ones((count, 3)) if mesh.normals is None else mesh.normals
    materials = np.zeros(count) if mesh.materials is None else mesh.materials
    vertices = np.column_stack([*_in_frame(tileset, mesh.positions), mesh.positions, normals, materials])
    vertices, triangles = clip_mesh(vertices.astype(float), mesh.triangles, box, label=-1)
    used, triangles = np.unique(triangles, return_inverse=True)
    _, positions, normals, materials = np.hsplit(vertices[used], [2, 5, 8])
    return Mesh(
        positions,
        triangles.reshape(-1, 3).astype(np.uint32),
        None if mesh.normals is None else normals / np.linalg.norm(normals, axis=1, keepdims=True),
        None if mesh.materials is None else materials[:, 0].astype(np.uint8),
    )


def _place(
    request: Request, tileset: Tileset, parts: list[_Part], rect: Rect
) -> tuple[dict[str, Any], list[gltf.Primitive]]:
    """x is east, y up and z south. On the globe, the origin is at the camera or the mesh's middle."""
    node: dict[str, Any] = {"name": tileset.layer.name or tileset.folder.name, "extras": {}}
    ground = parts[0].mesh
    middle = (ground.positions.min(axis=0) + ground.positions.max(axis=0)) / 2
    if tileset.tiling.is_globe:
        origin = to_geodetic(middle)[:2].tolist() if request.camera is None else [*request.camera[::2]]
        longitude, latitude, height = np.array([*origin, 0.0])
        offset = tileset.tiling.to_space(longitude, latitude, height)
        axes = ground_axes(longitude, latitude).T * [1, 1, -1]
        node["extras"]["origin"] = origin
    else:
        offset, axes = np.round(middle) * [1, 0, 1] * (np.abs(ground.positions).max() > _PRECISE), np.eye(3)
        transform = tileset.properties.get("transform") or {}
        rotation = Rotation.from_quat(np.roll(transform.get("rotation") or [1, 0, 0, 0], -1))
        node["translation"] = (rotation.apply(offset) + (transform.get("position") or 0)).tolist()
        node["rotation"] = rotation.as_quat().tolist()

    primitives = []
    for mesh, extras, material in parts:
        attributes: dict[str, Array] = {"POSITION": (mesh.positions - offset) @ axes}
        if material.colour is None:
            x, y = _in_frame(tileset, mesh.positions)
            uv = (x - rect.west) / rect.width, (rect.north - y) / rect.height
            attributes["TEXCOORD_0"] = np.column_stack(uv)
        if mesh.normals is not None:
            attributes["NORMAL"] = mesh.normals @ axes
        if mesh.materials is not None:
            attributes["_MATERIAL"] = mesh.materials
            node["extras"]["layers"] = [layer["name"] for layer in tileset.properties.get("layers") or ()]
        primitives.append(gltf.Primitive(attributes, mesh.triangles, extras, material))
    return node, primitives


def _texture_rect(tileset: Tileset) -> Rect:
    """What the UVs span: the data's bounds. On the globe, a margin gives the ground outside one colour."""
    rect = Rect(*tileset.layer.bounds).unwrapped()
    return rect.grown(rect.width / 64, rect.height / 64) if tileset.tiling.is_globe else rect


def _bake(request: Request, source: Ground, tileset: Tileset, rect: Rect, paved: list[int]) -> bytes:
    """The colour image, from the finest level whose splat images have no more pixels than it."""
    cells = np.divide((rect.width, rect.height), tileset.properties["cell"])
    wanted = np.clip(_PIXELS_PER_CELL * cells, 1, _USUAL_SIDE)
    width, height = request.size or (2 ** math.ceil(math.log2(side) - 1e-6) for side in wanted)
    coarser = max(0, math.ceil(math.log2((cells / (width, height)).max()) - 1e-6))
    ground = TilesetGround(tileset, max(0, tileset.levels[-1] - coarser))
    columns, rows = np.maximum(np.rint(cells / 2**coarser), 1).astype(int) + 1
    xs, ys = np.meshgrid(
        np.linspace(rect.west, rect.east, columns), np.linspace(rect.north, rect.south, rows)
    )
    x, y = (nearest_turn(xs) if ground.frame.globe else xs).ravel(), ys.ravel()
    planes = (np.nan_to_num(ground.weights(layer, x, y)) for layer in range(len(ground.layers)))
    weights = np.array([np.rint(plane).astype(np.uint8).reshape(rows, columns) for plane in planes])
    weights[[layer for layer in paved if layer in range(len(weights))]] = 0
    metres = in_metres(rect, texture_scale(tileset.tiling, rect))
    return bake_colour(_appearance(request, source, tileset).shadings, weights, metres, (width, height))


def _appearance(request: Request, ground: Ground, tileset: Tileset) -> Appearance:
    """With the images of the source, or those that a 3D Tiles tileset holds."""
    layers, workspace = tileset.properties["layers"], request.workspace
    if isinstance(ground, AssetGround) and (paint := ground.terrain.asset.paint):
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


def _whole_level(tileset: Tileset, level: int | None, box: Rect | None) -> list[TileId]:
    """The tiles of a level. In a local tileset, coarser tiles fill in where that level has none."""
    level = len(tileset.levels) - 1 if level is None else level
    cells, size = [], 0
    for cell in tileset.tiles(level) if tileset.tiling.is_globe else leaves(tileset, level):
        if not _meets(tileset, cell, box):
            continue
        cells.append(cell)
        size += tileset.outline(cell).size if tileset.has(cell) else 0
        if size > _MAX_TILE_BYTES:
            raise InputError(
                f"{tileset.folder}: level {level} has over {_MAX_TILE_BYTES >> 20} MB of tiles, too much "
                "for one mesh; choose a coarser --level, a --bbox or a --camera"
            )
    return cells


def _meets(tileset: Tileset, cell: TileId, box: Rect | None) -> bool:
    if box is None:
        return True
    west, south, east, north = tileset.tiling.rect(cell)
    turn = 360 if tileset.tiling.is_globe and east <= box.west else 0  # The box may pass the antimeridian.
    return west + turn < box.east and box.west < east + turn and south < box.north and box.south < north
