"""Joins tiles of any levels into one mesh without cracks.

Along each border line, the vertices of both sides are merged into one sorted row of points. Every
triangle with an edge on the line is split into a fan over the points on it, so both sides get the
same edges. The finer side keeps its shape, and the coarser side's vertices move onto it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cook.arrays import Array, Bytes, Floats, Ints
from cook.errors import InputError
from cook.runtime.buffers import on_edges
from cook.runtime.cut import load_tile
from cook.runtime.frame import to_drawing
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, TileId, Tiling
from formats.quantized_mesh import Tile, unpack_normals

_WELD_DISTANCE = 1e-3  # In quantisation units.


class Mesh(NamedTuple):
    """In drawing space: x east, y up and z south for a local tileset, and Earth-centred on the globe."""

    positions: Floats  # [n, 3], in metres.
    triangles: NDArray[np.uint32]  # [n, 3], counter-clockwise from above.
    normals: Floats | None  # If every tile has them.
    materials: Bytes | None


@dataclass
class _Vertices:
    """The vertices of all tiles, finest tile first, so that a lower index has the more accurate height."""

    points: Floats  # [2, n]: x and y in the frame.
    on_line: Array  # [2, n]: whether x, and whether y, is that of a border.
    unit: Floats  # [2, n]: the width and height of a quantisation unit.
    values: Floats  # [n, 4]: height and normal.
    materials: Bytes


class _BorderPoints(NamedTuple):
    """The distinct points on the border lines of one direction, sorted by line and then along it."""

    of_vertex: Ints  # Each vertex's border point, or −1.
    vertex: Ints  # Each border point's vertex from the finest tile.


def stitch(tileset: Tileset, tiles: Mapping[TileId, Tile] | Iterable[TileId]) -> Mesh:
    """One mesh whose only open edges are the boundary and holes. Takes cells, or a `Loader`'s tiles."""
    if not isinstance(tiles, Mapping):
        tiles = {TileId(*cell): load_tile(tileset, cell) for cell in tiles}
    _refuse_overlaps(set(tiles))
    cells = sorted(tiles, key=lambda cell: (-cell.level, not tileset.has(cell), cell))
    if not cells:
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.uint32), None, None)
    tiling, parts = tileset.tiling, [tiles[cell] for cell in cells]
    vertices = _gather(tiling, cells, parts)
    firsts = np.cumsum([0, *(len(tile.u) for tile in parts[:-1])])
    triangles = np.vstack([tile.triangles + first for tile, first in zip(parts, firsts, strict=True)])

    welded = np.arange(len(vertices.values))
    border = [_find_border_points(vertices, axis, tiling.is_globe) for axis in (0, 1)]
    for of_vertex, best in border:
        on = of_vertex >= 0
        welded[on] = np.minimum(welded[on], best[of_vertex[on]])
    welded = welded[welded]
    if tiling.is_globe:
        for pole in (-90, 90):
            at_pole = np.flatnonzero(vertices.points[1] == pole)
            welded[at_pole] = at_pole[:1]
    for axis in (0, 1):
        triangles = _fan_out(vertices, triangles, axis, border[axis], welded)

    triangles = welded[triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    used = np.zeros(len(welded), bool)
    used[triangles] = True
    x, y = vertices.points[:, used]
    heights, normals = vertices.values[used, 0], vertices.values[used, 1:]
    lit = all(tile.normals is not None for tile in parts)
    return Mesh(
        to_drawing(tiling, tiling.to_space(x, y, heights)),
        (np.cumsum(used) - 1).astype(np.uint32)[triangles],
        to_drawing(tiling, normals / np.linalg.norm(normals, axis=1, keepdims=True)) if lit else None,
        vertices.materials[used] if any(tile.materials is not None for tile in parts) else None,
    )


def _refuse_overlaps(cells: set[TileId]) -> None:
    for cell in sorted(cells):
        above = cell
        while above.level > 0:
            if (above := above.parent) in cells:
                raise InputError(f"tile {cell} lies within tile {above}; stitch one or the other")


def _gather(tiling: Tiling, cells: list[TileId], tiles: list[Tile]) -> _Vertices:
    points, on_line, unit, values, materials = [], [], [], [], []
    for cell, tile in zip(cells, tiles, strict=True):
        rect, count = tiling.rect(cell), len(tile.u)
        on = on_edges(tile)
        u, v = np.where(on[:2], 0, np.where(on[2:], QUANT_MAX, [tile.u, tile.v]))
        normals = np.zeros((count, 3)) if tile.normals is None else unpack_normals(tile.normals)
        points.append(rect.from_uv(u, v))
        on_line.append(on[:2] | on[2:])
        unit.append(np.broadcast_to([[rect.width / QUANT_MAX], [rect.height / QUANT_MAX]], (2, count)))
        values.append(np.column_stack([tile.heights(), normals]))
        materials.append(np.zeros(count, np.uint8) if tile.materials is None else tile.materials)
    return _Vertices(
        np.hstack(points), np.hstack(on_line), np.hstack(unit), np.vstack(values), np.concatenate(materials)
    )


def _find_border_points(vertices: _Vertices, axis: int, is_globe: bool) -> _BorderPoints:
    """Merge the vertices on borders where coordinate `axis` is constant; it is equal on every level."""
    on = np.flatnonzero(vertices.on_line[axis])
    line, along = vertices.points[axis, on], vertices.points[1 - axis, on]
    if is_globe and axis == 0:
        line[line == 180] = -180
    order = np.lexsort((along, line))
    on, line, along = on[order], line[order], along[order]
    unit = vertices.unit[1 - axis, on]
    new = np.ones(len(on), bool)
    new[1:] = (np.diff(line) != 0) | (np.diff(along) > _WELD_DISTANCE * np.minimum(unit[1:], unit[:-1]))
    of_vertex = np.full(len(vertices.values), -1)
    of_vertex[on] = np.cumsum(new) - 1
    return _BorderPoints(of_vertex, np.minimum.reduceat(on, np.flatnonzero(new)))


def _fan_out(vertices: _Vertices, triangles: Ints, axis: int, border: _BorderPoints, welded: Ints) -> Ints:
    """Split the triangles that have an edge on a border line at each border point within that edge."""
    on, line = vertices.on_line[axis][triangles], vertices.points[axis][triangles]
    on_border = on & np.roll(on, -1, axis=1) & (line == np.roll(line, -1, axis=1))
    edges = on_border.sum(axis=1)  # A triangle with three lies in the line, and is dropped.
    first = np.argmax(on_border[edges == 1], axis=1)
    a, b, apex = np.take_along_axis(triangles[edges == 1], (first[:, None] + np.arange(3)) % 3, axis=1).T

    start, end = border.of_vertex[a], border.of_vertex[b]
    pieces = np.abs(end - start)
    owner = np.repeat(np.arange(len(a)), pieces)
    step = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    direction = np.sign(end - start)[owner]
    position = start[owner] + direction * step
    a, b, inner = a[owner], b[owner], step > 0
    near = np.where(inner, border.vertex[position], a)
    far = np.where(step + 1 < pieces[owner], border.vertex[position + direction], b)

    coarser = inner & (welded[near] > a)
    _move_onto(vertices, 1 - axis, welded[near[coarser]], a[coarser], b[coarser])
    return np.vstack([triangles[edges == 0], np.column_stack([near, far, apex[owner]])])


def _move_onto(vertices: _Vertices, axis: int, moved: Ints, a: Ints, b: Ints) -> None:
    """Give vertices the height, normal and material that the edges from `a` to `b` have there."""
    along, values = vertices.points[axis], vertices.values
    share = (along[moved] - along[a]) / (along[b] - along[a])
    values[moved] = values[a] + share[:, None] * (values[b] - values[a])
    vertices.materials[moved] = vertices.materials[np.where(share < 0.5, a, b)]
