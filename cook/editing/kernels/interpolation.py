"""Bilinear and Catmull-Rom interpolation of a grid in which NaN is no value."""

import math

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel

_ON_A_SAMPLE = 1e-6  # In cells. A point this near a sample ignores its neighbours, which may have no value.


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
def bilinear(grid: Floats, top: int, left: int, columns: Floats, rows: Floats, out: Floats) -> None:
    """Interpolate at finite indices. The grid's first sample has the indices `top` and `left`."""
    for k in range(len(out)):
        (i, t), (j, s) = _split(rows[k]), _split(columns[k])
        i, j = i - top, j - left
        a, b = _value(grid, i, j), _value(grid, i, j + (s > 0))
        c, d = _value(grid, i + (t > 0), j), _value(grid, i + (t > 0), j + (s > 0))
        upper, lower = a + (b - a) * s, c + (d - c) * s
        out[k] = upper + (lower - upper) * t


@kernel
def cubic(grid: Floats, top: int, left: int, columns: Floats, rows: Floats, out: Floats) -> None:
    """Like `bilinear`, and NaN at the same points, but with no crease at the edges of cells."""
    for k in range(len(out)):
        (i, t), (j, s) = _split(rows[k]), _split(columns[k])
        i, j = i - top, j - left
        a, b = _along_row(grid, i - 1, j, s), _along_row(grid, i, j, s)
        out[k] = _spline(a, b, _along_row(grid, i + 1, j, s), _along_row(grid, i + 2, j, s), t)
