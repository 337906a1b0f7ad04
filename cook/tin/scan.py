"""The mesh's error at the samples of a grid, by scan conversion: no sample is binned or located.

An affine map takes each triangle to the grid's columns and rows. A projected grid strays from that map, so
the triangle is scanned with a margin, and each sample is then tested at its true position.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, kernel, raw
from cook.tin.mesh import QUANT_MAX, Tin
from cook.tin.samples import RESOLUTION, contains, plane, triangle_of

ON_THE_BORDER = 1e-4  # Units. A sample this near a border belongs to both tiles.

_MAX_STRAY = 1.0  # Cells. A window that strays further from an affine map is scanned in parts...
_LEAST_PART = 256  # ...of at least this many samples.

# A `frame`: the column and the row as multiples of u, v and 1; the margin in cells; and the first and last
# row and column to scan.
_COLUMN, _ROW, _MARGIN, _TOP, _LEFT = 0, 3, 6, 7, 9

Point = tuple[float, float]  # A column and a row.
Side = tuple[float, float, float]  # The least and greatest column on row 0, and their change per row.


class SampleGrid(NamedTuple):
    """Samples in rows and columns, ready to scan."""

    u: Floats  # This and `v` are in fixed point, and broadcast to the shape of `heights`.
    v: Floats
    heights: Floats
    frames: list[tuple[Floats, tuple[float, ...]]]

    @classmethod
    def of(cls, u: Floats, v: Floats, heights: Floats) -> "SampleGrid":
        u, v = np.atleast_2d(u, v)
        frames = list(_frames(u, v, *map(range, heights.shape)))
        u, v = (np.rint(each.clip(0, QUANT_MAX) / RESOLUTION) * RESOLUTION for each in (u, v))
        return cls(u, v, heights, frames)


def _frames(u: Floats, v: Floats, rows: range, columns: range) -> Iterator[tuple[Floats, tuple[float, ...]]]:
    """The `frame`s that scan a window of a grid, each with the least u and v in it and the greatest."""
    down, across = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
    own_u = u[down if len(u) > 1 else slice(1), across]
    own_v = v[down, across if v.shape[1] > 1 else slice(1)]
    affine, stray = _fit_affine(own_u, own_v, rows, columns)
    if stray <= _MAX_STRAY or len(rows) * len(columns) <= _LEAST_PART:
        if not stray <= _MAX_STRAY:  # Around a pole, say. Try every sample in every triangle that is near.
            affine, stray = np.zeros(6), rows.stop + columns.stop
        low = np.fmin.reduce(own_u, None) - 1, np.fmin.reduce(own_v, None) - 1
        high = np.fmax.reduce(own_u, None) + 1, np.fmax.reduce(own_v, None) + 1
        yield np.array([*affine, stray, rows[0], rows[-1], columns[0], columns[-1]]), (*low, *high)
    elif len(rows) > len(columns):
        yield from _frames(u, v, rows[: len(rows) // 2], columns)
        yield from _frames(u, v, rows[len(rows) // 2 :], columns)
    else:
        yield from _frames(u, v, rows, columns[: len(columns) // 2])
        yield from _frames(u, v, rows, columns[len(columns) // 2 :])


def _fit_affine(u: Floats, v: Floats, rows: range, columns: range) -> tuple[Floats, float]:
    """The maps to columns and rows that are exact at three corners, and how far any sample strays."""
    (u0, v0), across, down = ((u.item(at), v.item(at)) for at in ((0, 0), (0, -1), (-1, 0)))
    a, b, c, d = across[0] - u0, down[0] - u0, across[1] - v0, down[1] - v0
    if not 0 < abs(area := a * d - b * c) < np.inf:
        return np.zeros(6), np.inf
    x, y = (len(columns) - 1) / area, (len(rows) - 1) / area
    to_column = d * x, -b * x, (b * v0 - d * u0) * x + columns.start
    to_row = -c * y, a * y, (c * u0 - a * v0) * y + rows.start
    strays = []
    for (by_u, by_v, start), index in ((to_column, np.array(columns)), (to_row, np.array(rows)[:, None])):
        with np.errstate(all="ignore"):  # A point that a CRS cannot map is infinite.
            mapped = (by_u and by_u * u) + (by_v and by_v * v) + start
            strays.append(np.abs(mapped - index).max() + 2 * ON_THE_BORDER * (abs(by_u) + abs(by_v)))
    return np.array([*to_column, *to_row]), np.max(strays) + 1e-6


@kernel
def scan_grid(
    mesh: Tin, triangles: Ints, frame: Array, grid: tuple[Floats, Floats, Floats], low: float, step: float,
    thresholds: tuple[float, float], grades: Array, worst: Floats,
) -> None:  # fmt: skip
    """Raise each triangle's `worst` error, and grade its samples by how many `thresholds` theirs exceed.

    Errors are in metres.
    """
    u, v, heights = grid
    m = raw(mesh)
    u_by_row, v_by_column = np.uint64(len(u) > 1), np.uint64(v.shape[1] > 1)
    for t in triangles:
        a, b, c = _corner(m, frame, 4 * t), _corner(m, frame, 4 * t + 1), _corner(m, frame, 4 * t + 2)
        ab, bc, ca = _side(frame, a, b), _side(frame, b, c), _side(frame, c, a)
        top, bottom = _extent(frame, _TOP, a[1], b[1], c[1])
        left, right = _extent(frame, _LEFT, a[0], b[0], c[0])
        triangle, (u0, v0, z0, du, dv), most = triangle_of(m, t), plane(m, t), worst[t]
        for row in range(math.ceil(top), math.floor(bottom) + 1):
            first = max(max(left, ab[0] + ab[2] * row), max(bc[0] + bc[2] * row, ca[0] + ca[2] * row))
            last = min(min(right, ab[1] + ab[2] * row), min(bc[1] + bc[2] * row, ca[1] + ca[2] * row))
            i = np.uint64(row)  # Unsigned indices are quicker.
            for j in range(np.uint64(math.ceil(first)), np.uint64(max(math.floor(last) + 1, 0))):
                pu, pv = u[i * u_by_row, j], v[i, j * v_by_column]
                if contains(triangle, pu, pv):
                    error = abs(low + (z0 + du * (pu - u0) + dv * (pv - v0)) * step - heights[i, j])
                    grades[i, j] = (error > thresholds[0]) + (error > thresholds[1])
                    most = error if error > most else most
        worst[t] = most


@kernel
def keep_meeting(mesh: Tin, triangles: Ints, west: float, south: float, east: float, north: float) -> int:
    """Move the triangles whose bounds meet a box to the front of the list, and count them."""
    m, count = raw(mesh), 0
    for t in triangles:
        a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
        across = (max(m.u[a], m.u[b], m.u[c]) >= west) & (min(m.u[a], m.u[b], m.u[c]) <= east)
        up = (max(m.v[a], m.v[b], m.v[c]) >= south) & (min(m.v[a], m.v[b], m.v[c]) <= north)
        triangles[count] = t
        count += across & up
    return count


@inline
def _corner(m: Tin, frame: Array, edge: int) -> Point:
    u, v = m.u[m.origin[edge]], m.v[m.origin[edge]]
    return (
        frame[_COLUMN] * u + frame[_COLUMN + 1] * v + frame[_COLUMN + 2],
        frame[_ROW] * u + frame[_ROW + 1] * v + frame[_ROW + 2],
    )


@inline
def _extent(frame: Array, limits: int, a: float, b: float, c: float) -> tuple[float, float]:
    """The range of three columns or rows, with the margin, within the part to scan."""
    return (
        max(min(a, b, c) - frame[_MARGIN], frame[limits]),
        min(max(a, b, c) + frame[_MARGIN], frame[limits + 1]),
    )


@inline
def _side(frame: Array, start: Point, end: Point) -> Side:
    """The columns that are inside one side of a triangle. A side along a row does not limit them."""
    handedness = frame[_COLUMN] * frame[_ROW + 1] - frame[_COLUMN + 1] * frame[_ROW]
    across, down = end[0] - start[0], end[1] - start[1]
    if abs(down) < 1e-3:
        return -np.inf, np.inf, 0.0
    slant = across / down
    column, margin = start[0] - slant * start[1], frame[_MARGIN] * (1 + abs(slant))
    return (-np.inf, column + margin, slant) if down * handedness > 0 else (column - margin, np.inf, slant)
