"""A level, or a camera's view, as one glTF mesh."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cook.api.exports import Exported, Request
from cook.arrays import Array
from cook.errors import InputError, reading
from cook.runtime.frame import ground_axes, to_geodetic
from cook.runtime.lod import ByDistance, ByScreenError, choose_tiles
from cook.runtime.quadtree import leaves
from cook.runtime.stitching import Mesh, stitch
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from formats import gltf

OPTIONS = ("level", "camera", "detail")

_PRECISE = 16_384.0  # Metres. Within this of zero, float32 holds a position to a millimetre.
_MAX_TILE_BYTES = 300 << 20  # About 30 million triangles, which take gigabytes to stitch.


def write(request: Request) -> Exported:
    if request.camera is None and request.detail is not None:
        raise InputError(f"{request.output}: --range and --pixels need a --camera")
    if request.camera is not None and request.level is not None:
        raise InputError(f"{request.output}: --level does not apply to a camera's view")
    with request.tileset() as tileset:
        data, facts = _encode(tileset, request.level, request.camera, request.detail or ByScreenError())
    summary = "{triangles:,} triangles and {vertices:,} vertices, from {tiles:,} tiles".format_map(facts)
    return Exported({request.output: data}, facts, summary)


def _encode(
    tileset: Tileset, level: int | None, camera: Sequence[float] | None, detail: ByDistance | ByScreenError
) -> tuple[bytes, dict[str, Any]]:
    """x is east, y up and z south. On the globe, the origin is at the camera or the mesh's middle."""
    cells = _whole_level(tileset, level) if camera is None else choose_tiles(tileset, camera, detail)
    mesh = stitch(tileset, cells)
    if not len(mesh.triangles):
        raise InputError(f"{tileset.folder}: the tiles hold no triangle")
    middle = (mesh.positions.min(axis=0) + mesh.positions.max(axis=0)) / 2
    translation, extras = np.zeros(3), {}
    if tileset.tiling.is_globe:
        point = to_geodetic(middle)[:2].tolist() if camera is None else [camera[0], camera[2]]
        mesh, extras["origin"] = _to_local_axes(tileset, mesh, *point), point
    elif np.abs(mesh.positions).max() > _PRECISE:
        translation = np.round(middle) * [1, 0, 1]
    attributes: dict[str, Array] = {"POSITION": mesh.positions - translation}
    if mesh.normals is not None:
        attributes["NORMAL"] = mesh.normals
    if mesh.materials is not None:
        attributes["_MATERIAL"] = mesh.materials
        extras["layers"] = [layer["name"] for layer in tileset.properties.get("layers") or ()]
    name = tileset.layer.name or tileset.folder.name
    with reading(tileset.folder):
        data = gltf.encode(
            attributes, mesh.triangles, name=name, translation=tuple(translation.tolist()), extras=extras
        )
    return data, {"tiles": len(cells), "vertices": len(mesh.positions), "triangles": len(mesh.triangles)}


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
