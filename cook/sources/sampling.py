"""A grid's values between its samples: bilinear, or Catmull-Rom. NaN is no value."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from cook.arrays import Bools, Floats
from cook.geometry import nearest_turn
from cook.jit import inline, kernel
from cook.sources.crs import convert, middle_of, system_of
from cook.sources.grid import GeoTransform, Window
from cook.sources.pages import PAGE

_ON_A_SAMPLE = 1e-6  # In cells. A point this near a sample ignores its neighbours, which may have no height.
_MOST_READ = 1024**2  # Samples at once.

Read = Callable[[Window], Floats]


class Readable(Protocol):
    @property
    def transform(self) -> GeoTransform: ...

    @property
    def extent(self) -> Window: ...

    def read(self, window: Window) -> Floats: ...


def positions(transform: GeoTransform, window: Window, wanted: Bools) -> tuple[Floats, Floats]:
    """Where the `wanted` samples of a window lie."""
    row, column = np.nonzero(wanted)
    return transform.position((column + window.left).astype(float), (row + window.top).astype(float))


def indices(source: Readable, x: Floats, y: Floats, crs: str | None) -> tuple[Floats, Floats]:
    """The source's fractional columns and rows at points in `crs`."""
    own = source.transform
    x, y = convert(x, y, crs, own.crs)
    if own.crs and (turn := system_of(own.crs).turn):
        x = nearest_turn(x, middle_of(own, source.extent)[0], turn)
    column, row = own.index(x, y)
    return _snapped(column), _snapped(row)


def sample(source: Readable, column: Floats, row: Floats, read: Read | None = None) -> Floats:
    """Bilinear heights at fractional indices, which are broadcast together; NaN off the ground.

    `read` replaces `source.read`, to sample other values on the same grid. One page is read at a time.
    """
    top, bottom, left, right = source.extent
    shape = np.broadcast_shapes(np.shape(column), np.shape(row))
    column, row = (_snapped(np.broadcast_to(index, shape).ravel()) for index in (column, row))
    heights = np.full(column.shape, np.nan)
    inside = np.flatnonzero((column >= left) & (column <= right - 1) & (row >= top) & (row <= bottom - 1))
    pages = (row[inside] // PAGE).astype(np.int64) << 32 | (column[inside] - left).astype(np.int64) // PAGE
    order = np.argsort(pages, kind="stable")
    for some in np.split(inside[order], np.flatnonzero(np.diff(pages[order])) + 1):
        if len(some):
            heights[some] = _within(read or source.read, source.extent, column[some], row[some], cubic=False)
    return heights.reshape(shape)


def _snapped(index: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(abs(index - np.rint(index)) < _ON_A_SAMPLE, np.rint(index), index)


def interpolate(read: Read, extent: Window, column: Floats, row: Floats, *, cubic: bool = False) -> Floats:
    """Like `sample`, and quicker for points that lie close together, such as the samples of another grid."""
    column, row = np.broadcast_arrays(column, row)
    inside = (
        (column > extent.left - 1) & (column < extent.right) & (row > extent.top - 1) & (row < extent.bottom)
    )
    values = np.full(inside.shape, np.nan)
    if inside.any():
        values[inside] = _within(read, extent, column[inside], row[inside], cubic)
    return values


def _within(read: Read, extent: Window, column: Floats, row: Floats, cubic: bool) -> Floats:
    top, bottom = math.floor(row.min()), math.ceil(row.max()) + 1
    left, right = math.floor(column.min()), math.ceil(column.max()) + 1
    window = Window(top, bottom, left, right).grown(cubic, cubic).clipped(extent)
    values = np.empty(row.size)
    if math.prod(window.shape) <= _MOST_READ:
        kernel = catmull_rom if cubic else _bilinear
        kernel(np.ascontiguousarray(read(window), float), window.top, window.left, column, row, values)
        return values
    first = row < (top + bottom) / 2 if bottom - top > right - left else column < (left + right) / 2
    for half in (first, ~first):
        values[half] = _within(read, extent, column[half], row[half], cubic)
    return values


@inline
def _split(index: float) -> tuple[int, float]:
    """The sample at or before a fractional index, and the part of a cell beyond it."""
    nearest = np.rint(index)
    if abs(index - nearest) < _ON_A_SAMPLE:
        return int(nearest), 0.0
    return int(np.floor(index)), index - np.floor(index)


@inline
def _value(grid: Floats, row: int, column: int) -> float:
    return grid[row, column] if 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1] else math.nan


@inline
def _spline(a: float, b: float, c: float, d: float, t: float) -> float:
    """The curve from `b` to `c`. An outer value that is missing is taken in line with those two."""
    if t == 0:
        return b
    a = 2 * b - c if math.isnan(a) else a
    d = 2 * c - b if math.isnan(d) else d
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


@inline
def _along_row(grid: Floats, i: int, j: int, s: float) -> float:
    return _spline(
        _value(grid, i, j - 1), _value(grid, i, j), _value(grid, i, j + 1), _value(grid, i, j + 2), s
    )


@kernel
def _bilinear(grid: Floats, top: int, left: int, columns: Floats, rows: Floats, out: Floats) -> None:
    """Interpolate at finite indices. The grid's first sample has the indices `top` and `left`."""
    for k in range(len(out)):
        (i, t), (j, s) = _split(rows[k]), _split(columns[k])
        i, j = i - top, j - left
        a, b = _value(grid, i, j), _value(grid, i, j + (s > 0))
        c, d = _value(grid, i + (t > 0), j), _value(grid, i + (t > 0), j + (s > 0))
        upper, lower = a + (b - a) * s, c + (d - c) * s
        out[k] = upper + (lower - upper) * t


@kernel
def catmull_rom(grid: Floats, top: int, left: int, columns: Floats, rows: Floats, out: Floats) -> None:
    """Like `_bilinear`, and NaN at the same points, but with no crease at the edges of cells."""
    for k in range(len(out)):
        (i, t), (j, s) = _split(rows[k]), _split(columns[k])
        i, j = i - top, j - left
        a, b = _along_row(grid, i - 1, j, s), _along_row(grid, i, j, s)
        out[k] = _spline(a, b, _along_row(grid, i + 1, j, s), _along_row(grid, i + 2, j, s), t)
