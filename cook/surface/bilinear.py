"""Heights between samples."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import inline, kernel

# Ground reaches this fraction of a cell past its last sample, so that rounding cannot put a boundary outside.
OVERHANG = 0.02


def bilinear(heights: Floats, top: int, left: int, column: Floats, row: Floats) -> Floats:
    """Interpolate a window whose first sample is (`left`, `top`). NaN where there is no ground."""
    heights = np.ascontiguousarray(heights)
    if column.ndim == 1 and row.shape[1:] == (1,):
        out: Floats = np.empty((row.size, column.size))
        _on_grid(heights, top, left, column.flatten(), row.flatten(), np.empty(column.size, np.int64), out)
        return out
    if column.shape != row.shape:
        column, row = np.broadcast_arrays(column, row)
    out = np.empty(column.shape)
    _at_points(heights, top, left, column.flatten(), row.flatten(), out.reshape(-1))
    return out


@inline
def _sample(heights: Floats, row: int, column: int) -> float:
    inside = 0 <= row < heights.shape[0] and 0 <= column < heights.shape[1]
    return heights[row, column] if inside else np.nan


@inline
def _mix(a: float, b: float, t: float) -> float:
    if np.isnan(b) and t <= OVERHANG:
        return a
    if np.isnan(a) and t >= 1 - OVERHANG:
        return b
    return a + (b - a) * t


@inline
def _cell(at: float, first: int) -> int:
    """The index in a window of the sample before `at`; one that is outside it if `at` is not finite."""
    return int(np.floor(at)) - first if abs(at) < 1e15 else -2


@inline
def _interpolate(heights: Floats, i: int, j: int, s: float, t: float) -> float:
    """The fractions come from the grid's own indices, so that they do not depend on the window."""
    if 0 <= i < heights.shape[0] - 1 and 0 <= j < heights.shape[1] - 1:
        row, column, one = np.uint64(i), np.uint64(j), np.uint64(1)  # Unsigned indices are quicker.
        upper = heights[row, column] + (heights[row, column + one] - heights[row, column]) * s
        lower = (
            heights[row + one, column] + (heights[row + one, column + one] - heights[row + one, column]) * s
        )
        height = upper + (lower - upper) * t
        if not np.isnan(height):
            return height
    upper = _mix(_sample(heights, i, j), _sample(heights, i, j + 1), s)
    return _mix(upper, _mix(_sample(heights, i + 1, j), _sample(heights, i + 1, j + 1), s), t)


@kernel
def _at_points(heights: Floats, top: int, left: int, column: Floats, row: Floats, out: Floats) -> None:
    for k in range(out.size):
        i, j = _cell(row[k], top), _cell(column[k], left)
        out[k] = _interpolate(heights, i, j, column[k] - (j + left), row[k] - (i + top))


@kernel
def _on_grid(
    heights: Floats, top: int, left: int, column: Floats, row: Floats, cells: Ints, out: Floats
) -> None:
    """At every `column` of every `row`. The first is overwritten, and `cells` is scratch."""
    for k in range(column.size):
        cells[k] = _cell(column[k], left)
        column[k] -= cells[k] + left
    for n in range(row.size):
        i = _cell(row[n], top)
        t = row[n] - (i + top)
        for k in range(column.size):
            out[n, k] = _interpolate(heights, i, cells[k], column[k], t)
