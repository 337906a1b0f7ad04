"""Heights between samples."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel

# Ground reaches this fraction of a cell past its last sample, so that rounding cannot put a boundary outside.
OVERHANG = 0.02


def bilinear(heights: Floats, top: int, left: int, column: Floats, row: Floats) -> Floats:
    """Interpolate a window whose first sample is (`left`, `top`). NaN where there is no ground."""
    if column.shape != row.shape:
        column, row = np.broadcast_arrays(column, row)
    out = np.empty(column.shape)
    _interpolate(np.ascontiguousarray(heights), top, left, column.flatten(), row.flatten(), out.reshape(-1))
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


@kernel
def _interpolate(heights: Floats, top: int, left: int, column: Floats, row: Floats, out: Floats) -> None:
    for k in range(out.size):
        # The fractions come from the grid's own indices, so that they do not depend on the window.
        c, r = np.floor(column[k]), np.floor(row[k])
        if not (abs(c) < 1e15 and abs(r) < 1e15):
            out[k] = np.nan
            continue
        i, j, s = int(r) - top, int(c) - left, column[k] - c
        upper = _mix(_sample(heights, i, j), _sample(heights, i, j + 1), s)
        lower = _mix(_sample(heights, i + 1, j), _sample(heights, i + 1, j + 1), s)
        out[k] = _mix(upper, lower, row[k] - r)
