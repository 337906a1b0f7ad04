"""Vertex normals.

An inner vertex takes the mean of its triangles' normals, weighted by their areas in plan. So level ground is
lit as level, even beside a cliff. A vertex on a seam cannot see the neighbour's triangles. It takes the
mean of the ground's normals along its two edges of the border, which both tiles work out alike.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.attributes.attribute import TileData
from cook.jit import inline, kernel
from cook.lod.tile_input import TileInput
from cook.tiling import QUANT_MAX, Tiling
from formats.quantized_mesh import pack_normals

# The columns of a `_Frame`'s tables: the sine and cosine of a node's longitude or latitude, and in the second
# table the cells to a metre, eastward and northward.
_SINE, _COSINE, _EAST, _NORTH = range(4)

Vector = tuple[float, float, float]  # East, north and up.


class _Frame(NamedTuple):
    """A tile's overview grid."""

    columns: Floats
    rows: Floats
    per_u: float  # Cells to a unit.
    per_v: float


@dataclass(frozen=True)
class Normals:
    """`normals`: two octahedral bytes a vertex, in the tiling's space."""

    reads: ClassVar[tuple[str, ...]] = ("mesh",)

    def compute(self, tile: TileData) -> dict[str, Array]:
        ground, mesh = tile.input, tile.mesh
        tiling, cells, (level, x, y) = ground.tiling, ground.cells, ground.id
        tables = _column_table(tiling, level, x, cells), _row_table(tiling, level, y, cells)
        frame = _Frame(*tables, *(cells * fraction / QUANT_MAX for fraction in ground.fractions))
        u, v, z = (column.astype(np.int64) for column in mesh[:3])
        sums, normals = np.zeros((u.size, 3)), np.empty((3, u.size), np.float32)  # Ample for two bytes.
        _sum_triangles(frame, u, v, z, (mesh.high - mesh.low) / QUANT_MAX, mesh.triangles, sums)
        columns, rows = tiling.shape(level)
        has_neighbour = tiling.is_globe or x > 0, y > 0, tiling.is_globe or x < columns - 1, y < rows - 1
        seams = sum(has_neighbour[side] << side for side in range(4))
        _set_seams(frame, u, v, seams, mesh.border, _strips(ground), sums)
        _orient(frame, u, v, sums, normals)
        return {"normals": pack_normals(normals.T)}


def _strips(tile: TileInput) -> Floats:
    """[side, 3, node]: the overview grid's line along each side, between the lines either side of it."""
    cells = tile.cells
    if tile.level_height is not None:
        return np.zeros((4, 3, cells + 3))
    lines = np.array([0, 1, 2, cells, cells + 1, cells + 2])
    x, y = tile.context.quadtree.node_positions(tile.id, margin=1)
    if tile.block:
        columns, rows = tile.overview[:, lines], tile.overview[lines]
    else:
        columns, rows = tile.kept_heights(x[lines], y[:, None]), tile.kept_heights(x, y[lines, None])
    strips = np.array([columns.T[:3], rows[:3], columns.T[3:], rows[3:]])
    if tile.terrain.has_falloff and (outside := np.isnan(strips)).any():
        side, line, node = np.nonzero(outside)
        across = lines[line + 3 * (side // 2)]
        column, row = np.where(side % 2, node, across), np.where(side % 2, across, node)
        # Numbered round the world, so that both sides of the antimeridian read the very same places.
        column = (tile.id.x * cells + column - 1) % (tile.tiling.shape(tile.id.level)[0] * cells)
        x = column * (tile.tiling.span(tile.id.level)[0] / cells) - 180
        strips[outside] = tile.context.falloff.heights(x, y[row].clip(-90, 90), tile.id.level)
    return strips


@lru_cache(256)
def _column_table(tiling: Tiling, level: int, column: int, cells: int) -> Floats:
    x = tiling.bounds.west + (column * cells + np.arange(cells + 2)) * (tiling.span(level)[0] / cells)
    return np.column_stack(tiling.longitude(x))


@lru_cache(256)
def _row_table(tiling: Tiling, level: int, row: int, cells: int) -> Floats:
    width, height = (size / cells for size in tiling.span(level))
    y = tiling.bounds.south + (row * cells + np.arange(cells + 2)) * height
    east, north = tiling.metres(y.clip(height - 90, 90 - height) if tiling.is_globe else y)
    return np.column_stack([*tiling.latitude(y), 1 / (width * east), 1 / (height * north)])


@kernel
def _sum_triangles(
    frame: _Frame, u: Ints, v: Ints, z: Ints, step: float, triangles: Array, sums: Floats
) -> None:
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        bu, bv, bz = u[b] - u[a], v[b] - v[a], z[b] - z[a]
        cu, cv, cz = u[c] - u[a], v[c] - v[a], z[c] - z[a]
        area = bu * cv - bv * cu
        row = int((v[a] + v[b] + v[c]) * (frame.per_v / 3))
        east = (cz * bv - bz * cv) * (step / frame.per_u) * frame.rows[row, _EAST]
        north = (bz * cu - cz * bu) * (step / frame.per_v) * frame.rows[row, _NORTH]
        weight = area / np.sqrt(east * east + north * north + float(area) * area)
        for corner in (a, b, c):
            sums[corner, 0] += weight * east
            sums[corner, 1] += weight * north
            sums[corner, 2] += weight * area


@kernel
def _set_seams(
    frame: _Frame, u: Ints, v: Ints, seams: int, border: Array, strips: Floats, sums: Floats
) -> None:
    """`seams` has a bit for each side that has a neighbour. A corner takes the ground's normal at itself."""
    for k in range(u.size):
        sides = (u[k] == 0) + 2 * (v[k] == 0) + 4 * (u[k] == QUANT_MAX) + 8 * (v[k] == QUANT_MAX)
        if not sides & seams:
            continue
        side = 0
        while not (sides & seams) >> side & 1:
            side += 1
        along, scale = (u[k], frame.per_u) if side & 1 else (v[k], frame.per_v)
        if along == 0 or along == QUANT_MAX:
            end = np.rint(along * scale * 2**20) / 2**20
            sums[k, 0], sums[k, 1], sums[k, 2] = _normal_along(frame, strips, side, end)
            continue
        rank = np.searchsorted(border, side << 15 | along)
        start, end = (border[rank - 1] & QUANT_MAX) * scale, (border[rank + 1] & QUANT_MAX) * scale
        sums[k, 0] = sums[k, 1] = sums[k, 2] = 0.0
        while start < end:
            stop = min(np.floor(start) + 1, end)
            east, north, up = _normal_along(frame, strips, side, (start + stop) / 2)
            sums[k, 0] += east * (stop - start)
            sums[k, 1] += north * (stop - start)
            sums[k, 2] += up * (stop - start)
            start = stop


@inline
def _normal_along(frame: _Frame, strips: Floats, side: int, at: float) -> Vector:
    """The ground's unit normal `at` cells along a side, from the nodes on either hand that have heights."""
    cells = strips.shape[2] - 3
    first = min(int(at), cells - 1)
    east = north = total = 0.0
    for node in (first, first + 1):
        here, weight = strips[side, 1, node + 1], 1 - abs(at - node)
        if not np.isnan(here):
            across = _difference(strips[side, 0, node + 1], here, strips[side, 2, node + 1])
            along = _difference(strips[side, 1, node], here, strips[side, 1, node + 2])
            row = cells * (side >> 1) if side & 1 else node
            east -= weight * (along if side & 1 else across) * frame.rows[row, _EAST]
            north -= weight * (across if side & 1 else along) * frame.rows[row, _NORTH]
            total += weight
    if total == 0:
        return 0.0, 0.0, 1.0
    scale = 1 / np.sqrt(east * east + north * north + total * total)
    return east * scale, north * scale, total * scale


@inline
def _difference(before: float, here: float, after: float) -> float:
    """The central difference, or a one-sided one beside a NaN."""
    if np.isnan(before):
        return 0.0 if np.isnan(after) else after - here
    return here - before if np.isnan(after) else (after - before) / 2


@kernel
def _orient(frame: _Frame, u: Ints, v: Ints, sums: Floats, normals: Array) -> None:
    """Turn each vertex's east, north and up into the x, y and z of space."""
    for k in range(u.size):
        column, row = np.rint(u[k] * frame.per_u * 2**20) / 2**20, np.rint(v[k] * frame.per_v * 2**20) / 2**20
        east, north, up = sums[k, 0], sums[k, 1], sums[k, 2]
        sine, cosine = _between(frame.rows, row, _SINE), _between(frame.rows, row, _COSINE)
        out, normals[2, k] = up * cosine - north * sine, up * sine + north * cosine
        sine, cosine = _between(frame.columns, column, _SINE), _between(frame.columns, column, _COSINE)
        normals[0, k], normals[1, k] = out * cosine - east * sine, out * sine + east * cosine


@inline
def _between(table: Floats, at: float, field: int) -> float:
    """Interpolate a column of a table, which has a row past the last that `at` can reach."""
    node = int(at)
    return table[node, field] + (table[node + 1, field] - table[node, field]) * (at - node)
