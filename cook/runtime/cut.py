"""The tile of any cell: read if it exists, and otherwise cut from an ancestor."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.runtime.quadtree import source
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, Rect, TileId
from formats.quantized_mesh import Tile, pack_normals, unpack_normals

# The columns of a vertex while it is being cut. The normal takes the last three.
_U, _V, _HEIGHT, _MATERIAL, _NORMAL = range(5)

_NOISE = 1.5e-8  # Of a rectangle's size. A vertex this near its border is on it, so that no sliver is cut.


def load_tile(tileset: Tileset, cell: TileId) -> Tile:
    """The mesh of one of the cells that `choose_tiles` gives. Its u and v span that cell."""
    origin = source(tileset, cell := TileId(*cell))
    tile = tileset.read(origin)
    if origin == cell:
        return tile
    tiling = tileset.tiling
    rect = tiling.rect(cell)
    vertices = np.zeros((len(tile.u), _NORMAL + 3))
    points = tiling.rect(origin).from_uv(tile.u.astype(float), tile.v.astype(float))
    vertices[:, _U], vertices[:, _V] = rect.to_uv(*points)
    vertices[:, _HEIGHT] = tile.height
    vertices[:, _MATERIAL] = 0 if tile.materials is None else tile.materials
    vertices[:, _NORMAL:] = 0 if tile.normals is None else unpack_normals(tile.normals)
    vertices, triangles = clip_mesh(vertices, tile.triangles, Rect(0, 0, QUANT_MAX, QUANT_MAX), _MATERIAL)
    centre = tiling.to_space(*rect.from_uv(*np.full((2, 1), QUANT_MAX / 2)), tile.heights()[:1])[0]
    return _quantise(tile, vertices, triangles, centre)


def clip_mesh(vertices: Floats, triangles: Ints, rect: Rect, label: int | None = None) -> tuple[Floats, Ints]:
    """The part of a mesh in `rect`. Rows of `vertices` start with x and y, and unused ones are kept.

    A new vertex interpolates the other columns, but takes the column `label` from the nearer end of its edge.
    """
    triangles = triangles.astype(np.int64)
    for side, (border, inward) in enumerate(zip(rect, (1, 1, -1, -1), strict=True)):
        depth = inward * (vertices[:, side % 2] - border) / (rect.width, rect.height)[side % 2]
        depth[np.abs(depth) < _NOISE] = 0
        vertices, triangles = _clip(vertices, triangles, depth, label)
    return vertices, triangles


def _clip(vertices: Floats, triangles: Ints, depth: Floats, label: int | None) -> tuple[Floats, Ints]:
    """Keep the part of a mesh where `depth`, given at its vertices, is positive."""
    inside = depth[triangles] > 0
    outside = (depth[triangles] < 0).any(axis=1)
    count = inside.sum(axis=1)
    crossing = outside & (count > 0)
    # Turn each crossing triangle so that `a` is alone on its side.
    one = count[crossing] == 1
    first = np.argmax(inside[crossing] == one[:, None], axis=1)
    a, b, c = np.take_along_axis(triangles[crossing], (first[:, None] + np.arange(3)) % 3, axis=1).T
    pairs = np.sort(np.column_stack([np.tile(a, 2), np.concatenate([b, c])]), axis=1)
    pairs, which = np.unique(pairs, axis=0, return_inverse=True)
    ab, ac = len(vertices) + which.reshape(2, -1)

    start, end = pairs.T
    share = (depth[start] / (depth[start] - depth[end]))[:, None]
    added = vertices[start] + share * (vertices[end] - vertices[start])
    if label is not None:
        added[:, label] = vertices[np.where(share[:, 0] < 0.5, start, end), label]
    kept = [
        triangles[~outside & (count > 0)],
        np.column_stack([a, ab, ac])[one],
        np.column_stack([ab, b, c])[~one],
        np.column_stack([ab, c, ac])[~one],
    ]
    return np.vstack([vertices, added]), np.vstack(kept)


def _quantise(parent: Tile, vertices: Floats, triangles: Ints, centre: Floats) -> Tile:
    """Round vertices to whole u, v and height, and merge those that then coincide."""
    vertices = vertices[triangles.ravel()]
    u, v, height = np.round(vertices[:, :_MATERIAL].T).clip(0, QUANT_MAX).astype(np.uint16)
    _, kept, corners = np.unique(u.astype(np.int64) << 16 | v, return_index=True, return_inverse=True)
    corners = corners.reshape(-1, 3).astype(np.uint32)
    u, v, height, vertices = u[kept], v[kept], height[kept], vertices[kept]
    return Tile(
        parent.header._replace(centre=tuple(centre.tolist())),
        u,
        v,
        height,
        corners[(corners != np.roll(corners, 1, axis=1)).all(axis=1)],
        tuple(
            np.flatnonzero(on).astype(np.uint32) for on in (u == 0, v == 0, u == QUANT_MAX, v == QUANT_MAX)
        ),
        normals=None if parent.normals is None else pack_normals(vertices[:, _NORMAL:] + 1e-12),
        materials=None if parent.materials is None else vertices[:, _MATERIAL].astype(np.uint8),
    )
