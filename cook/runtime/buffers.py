"""A tile's vertex and index buffers, ready for a GPU."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cook.arrays import Array, Bools, Floats
from cook.runtime.cut import load_tile
from cook.runtime.frame import to_drawing
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, TileId
from formats.quantized_mesh import Tile, unpack_normals

VERTEX = np.dtype([("position", "<f4", 3), ("uv", "<f4", 2), ("material", "u1"), ("padding", "u1", 3)])

_EDGE_TOLERANCE = 20  # Quantisation units. CesiumJS treats a vertex this near an edge as on it.


class Buffers(NamedTuple):
    """In drawing space: x east, y up and z south for a local tileset, and Earth-centred on the globe."""

    centre: Floats  # Positions are relative to this.
    vertices: Array  # 24 bytes each: position, uv (0 to 1 from the south-west), material, padding.
    indices: NDArray[np.uint32]  # [n, 3], counter-clockwise from above.
    normals: NDArray[np.float32] | None  # A second stream, if the tile has normals.


def make_buffers(tileset: Tileset, cell: TileId, tile: Tile | None = None, *, skirt: float = 0.0) -> Buffers:
    """The buffers of a cell, whose `tile` is read unless it is given.

    With `skirt`, a wall that many metres deep hangs from the tile's border, and hides any crack less deep.
    """
    tile = tile or load_tile(tileset, cell)
    tiling, count = tileset.tiling, len(tile.u)
    which, indices = _add_skirts(tile) if skirt > 0 else (np.arange(count), tile.triangles)
    u, v, heights = tile.u[which].astype(float), tile.v[which].astype(float), tile.heights()[which]
    heights[count:] -= skirt
    centre = to_drawing(tiling, np.array(tile.header.centre))
    points = tiling.to_space(*tiling.rect(TileId(*cell)).from_uv(u, v), heights)

    vertices = np.zeros(len(which), VERTEX)
    vertices["position"] = to_drawing(tiling, points) - centre
    vertices["uv"] = np.column_stack([u, v]) / QUANT_MAX
    if tile.materials is not None:
        vertices["material"] = tile.materials[which]
    if tile.normals is None:
        return Buffers(centre, vertices, indices, None)
    normals = to_drawing(tiling, unpack_normals(tile.normals[which]))
    return Buffers(centre, vertices, indices, normals.astype(np.float32))


def on_edges(tile: Tile) -> Bools:
    """[4, vertices]: which are on the west, south, east and north edges.

    A vertex counts if it lies exactly on the edge, or is listed and near it: other tools write both.
    """
    gaps = np.array([tile.u, tile.v, QUANT_MAX - tile.u, QUANT_MAX - tile.v])
    on = gaps == 0
    for side, listed in enumerate(tile.edges):
        on[side, listed] = gaps[side, listed] <= _EDGE_TOLERANCE
    return on


def skirt_triangles(a: Array, b: Array, below_a: Array, below_b: Array) -> Array:
    """Two triangles that face outward under each edge a, b of a mesh's counter-clockwise border."""
    return np.column_stack([b, a, below_a, b, below_a, below_b]).reshape(-1, 3)


def _add_skirts(tile: Tile) -> tuple[Array, NDArray[np.uint32]]:
    """Return the skirted mesh: the tile vertex that each of its vertices copies, and its triangles."""
    start, end = tile.triangles.ravel(), np.roll(tile.triangles, -1, axis=1).ravel()
    on = on_edges(tile)
    border = (on[:, start] & on[:, end]).any(axis=0)
    a, b = start[border], end[border]
    hung, which = np.unique(np.concatenate([a, b]), return_inverse=True)
    below_a, below_b = len(tile.u) + which.reshape(2, -1)
    indices = np.vstack([tile.triangles, skirt_triangles(a, b, below_a, below_b)]).astype(np.uint32)
    return np.concatenate([np.arange(len(tile.u)), hung]), indices
