"""A mesh's height at many scattered points, by a uniform grid index and scan conversion.

The points are counting-sorted into cells once; each triangle then scans the cells under it. That needs no
adjacency, so it also works on meshes with holes, overlaps or either winding.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, kernel
from cook.tiling import QUANT_MAX, Rect
from formats.quantized_mesh import Tile

_EPSILON = 1e-6  # Units of u, v by which rounding may put a point outside the triangle or tile it is in.
_POINTS_PER_CELL = 2


class TileArrays(NamedTuple):
    """A tile as the kernels read it."""

    u: Floats
    v: Floats
    heights: Floats
    corners: Array
    step: float  # Metres between its quantised heights.

    @classmethod
    def of(cls, tile: Tile) -> "TileArrays":
        u, v = tile.u.astype(np.float64), tile.v.astype(np.float64)
        step = (tile.header.max_height - tile.header.min_height) / QUANT_MAX
        return cls(u, v, tile.heights(), tile.triangles.astype(np.uint32).ravel(), float(step))


class Comparison(NamedTuple):
    """How a surface compares with the points in its tile."""

    covered: int
    squares: float  # The sum of squared errors.
    error: float
    worst: int  # The index of the point with that error.
    uncovered: Array  # The indices of the points under no triangle.


class _Cells(NamedTuple):
    """Points by row of cells, then by column. Cell `i` holds `starts[i]` up to `starts[i + 1]`."""

    x: Floats
    y: Floats
    starts: Array
    side: int
    west: float
    south: float
    per_x: float
    per_y: float


class PointIndex:
    """An index of finite points. `x`, `y` and `compare` use sorted order: point `i` was `order[i]`."""

    def __init__(self, x: Floats, y: Floats) -> None:
        x, y = np.ascontiguousarray(x, np.float64), np.ascontiguousarray(y, np.float64)
        side = max(1, math.isqrt(len(x) // _POINTS_PER_CELL))
        west, south = float(x.min()), float(y.min())
        per_x, per_y = side / (float(x.max()) - west or 1), side / (float(y.max()) - south or 1)
        self.x, self.y, self.order = np.empty_like(x), np.empty_like(y), np.empty(len(x), np.int64)
        starts = np.zeros(side * side + 2, np.int64)
        self._cells = _Cells(self.x, self.y, starts, side, west, south, per_x, per_y)
        _sort(x, y, self._cells, self.order)
        self._found, self._uncovered = np.full(len(x), np.nan), np.empty(len(x), np.int64)

    def heights(self, surface: TileArrays, rect: Rect) -> Floats:
        """The heights of the tile over `rect`, in the order given; NaN where it has no triangle."""
        _rasterise(self._cells, surface, _floats(rect), self._found)
        heights = np.empty_like(self._found)
        heights[self.order] = self._found
        self._found[:] = np.nan
        return heights

    def compare(
        self, surface: TileArrays, rect: Rect, heights: Floats, ends: tuple[float, float] = (np.inf, np.inf)
    ) -> Comparison:
        """Measure the tile over `rect` against `heights`, at the points in `rect`.

        Only those below the x and the y of `ends` add to `covered` and `squares`.
        """
        rect = _floats(rect)
        _rasterise(self._cells, surface, rect, self._found)
        *figures, missed = _accumulate(self._cells, rect, ends, self._found, heights, self._uncovered)
        return Comparison._make([*figures, self._uncovered[:missed].copy()])


def _floats(rect: Rect) -> Rect:
    return Rect(*map(float, rect))  # One signature for the kernels.


@inline
def _column(cells: _Cells, x: float) -> int:
    return int(min(max((x - cells.west) * cells.per_x, 0.0), cells.side - 1.0))


@inline
def _row(cells: _Cells, y: float) -> int:
    return int(min(max((y - cells.south) * cells.per_y, 0.0), cells.side - 1.0))


@kernel
def _sort(x: Array, y: Array, cells: _Cells, order: Array) -> None:
    starts = cells.starts
    for i in range(len(x)):
        starts[_row(cells, y[i]) * cells.side + _column(cells, x[i]) + 2] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for i in range(len(x)):
        cell = _row(cells, y[i]) * cells.side + _column(cells, x[i]) + 1
        cells.x[starts[cell]], cells.y[starts[cell]], order[starts[cell]] = x[i], y[i], i
        starts[cell] += 1


@inline
def _half_plane(u0: float, v0: float, u1: float, v1: float) -> tuple[float, float, float]:
    """a, b, c such that a·u + b·v + c ≥ 0 on the left of an edge, and up to `_EPSILON` to its right."""
    a, b = v0 - v1, u1 - u0
    return a, b, _EPSILON * (abs(a) + abs(b)) - a * u0 - b * v0


@inline
def _narrow(
    plane: tuple[float, float, float], v0: float, v1: float, low: float, high: float
) -> tuple[float, float]:
    """Cut a range of u down to what a half-plane allows between `v0` and `v1`."""
    a, b, c = plane
    limit = -(c + max(b * v0, b * v1)) / a if a else 0.0
    return max(low, limit) if a > 0 else low, min(high, limit) if a < 0 else high


@kernel
def _rasterise(cells: _Cells, surface: TileArrays, rect: Rect, found: Array) -> None:
    """Write the surface's height into `found` at every point that a triangle covers."""
    u, v, heights, corners, _ = surface
    unit_x, unit_y = (rect.east - rect.west) / QUANT_MAX, (rect.north - rect.south) / QUANT_MAX
    per_x, per_y = 1 / unit_x, 1 / unit_y
    band = per_y / cells.per_y  # A row of cells, in v.
    u_min, v_min = (cells.west - rect.west) * per_x, (cells.south - rect.south) * per_y
    u_max, v_max = u_min + cells.side * per_x / cells.per_x, v_min + cells.side * band
    for t in range(0, len(corners), 3):
        a, b, c = corners[t], corners[t + 1], corners[t + 2]
        bottom, top = min(v[a], v[b], v[c]) - _EPSILON, max(v[a], v[b], v[c]) + _EPSILON
        left, right = min(u[a], u[b], u[c]) - _EPSILON, max(u[a], u[b], u[c]) + _EPSILON
        if (top < v_min) | (bottom > v_max) | (right < u_min) | (left > u_max):
            continue
        area = (u[b] - u[a]) * (v[c] - v[a]) - (v[b] - v[a]) * (u[c] - u[a])
        if area == 0:
            continue
        if area < 0:
            b, c, area = c, b, -area
        p = _half_plane(u[a], v[a], u[b], v[b])
        q = _half_plane(u[b], v[b], u[c], v[c])
        r = _half_plane(u[c], v[c], u[a], v[a])
        ua, va, ha, rise_b, rise_c = u[a], v[a], heights[a], heights[b] - heights[a], heights[c] - heights[a]
        slope_u, slope_v = (rise_b * r[0] + rise_c * p[0]) / area, (rise_b * r[1] + rise_c * p[1]) / area
        is_wide = (right - left) * unit_x * cells.per_x > 6
        for row in range(
            _row(cells, rect.south + bottom * unit_y), _row(cells, rect.south + top * unit_y) + 1
        ):
            low, high = left, right
            if is_wide:
                v0, v1 = v_min + row * band - _EPSILON, v_min + (row + 1) * band + _EPSILON
                low, high = _narrow(p, v0, v1, low, high)
                low, high = _narrow(q, v0, v1, low, high)
                low, high = _narrow(r, v0, v1, low, high)
            first = cells.starts[row * cells.side + _column(cells, rect.west + low * unit_x)]
            last = cells.starts[row * cells.side + _column(cells, rect.west + high * unit_x) + 1]
            for i in range(np.uint64(first), np.uint64(last)):  # Unsigned indices let the loop vectorise.
                s, w = (cells.x[i] - rect.west) * per_x, (cells.y[i] - rect.south) * per_y
                margin = min(
                    p[0] * s + p[1] * w + p[2], q[0] * s + q[1] * w + q[2], r[0] * s + r[1] * w + r[2]
                )
                height = ha + slope_u * (s - ua) + slope_v * (w - va)
                found[i] = height if margin >= 0 else found[i]


@kernel
def _accumulate(
    cells: _Cells, rect: Rect, ends: tuple[float, float], found: Array, heights: Array, uncovered: Array
) -> tuple[int, float, float, int, int]:
    """Compare what `_rasterise` found with `heights`, and set it back to NaN."""
    reach_x = (rect.east - rect.west) * _EPSILON / QUANT_MAX
    reach_y = (rect.north - rect.south) * _EPSILON / QUANT_MAX
    left, right = _column(cells, rect.west - 2 * reach_x), _column(cells, rect.east + 2 * reach_x)
    covered, squares, largest, worst, missed = 0, 0.0, 0.0, 0, 0
    for row in range(_row(cells, rect.south - 2 * reach_y), _row(cells, rect.north + 2 * reach_y) + 1):
        for i in range(cells.starts[row * cells.side + left], cells.starts[row * cells.side + right + 1]):
            error = abs(found[i] - heights[i])
            found[i] = np.nan
            if error >= 0:
                if cells.x[i] < ends[0] and cells.y[i] < ends[1]:
                    covered += 1
                    squares += error * error
                if error > largest:
                    largest, worst = error, i
            elif rect.west <= cells.x[i] <= rect.east and rect.south <= cells.y[i] <= rect.north:
                uncovered[missed] = i
                missed += 1
    return covered, squares, largest, worst, missed
