"""Interpolates a grid at many points that lie close together, such as the samples of another grid."""

import math
from collections.abc import Callable

import numpy as np

from cook.arrays import Floats
from cook.editing.kernels import interpolation
from cook.sources.grid import Window

_MOST_READ = 1024**2  # Samples at once.


def interpolate(
    read: Callable[[Window], Floats], extent: Window, column: Floats, row: Floats, *, cubic: bool = False
) -> Floats:
    """Return the values at fractional indices, which are broadcast together; NaN off `extent`."""
    column, row = np.broadcast_arrays(column, row)
    inside = (
        (column > extent.left - 1) & (column < extent.right) & (row > extent.top - 1) & (row < extent.bottom)
    )
    values = np.full(inside.shape, np.nan)
    if inside.any():
        values[inside] = _within(read, extent, column[inside], row[inside], cubic)
    return values


def _within(
    read: Callable[[Window], Floats], extent: Window, column: Floats, row: Floats, cubic: bool
) -> Floats:
    top, bottom, left, right = (math.floor(end) for a in (row, column) for end in (a.min(), a.max() + 2))
    window, values = Window(top, bottom, left, right).grown(cubic, cubic).clipped(extent), np.empty(row.size)
    if math.prod(window.shape) <= _MOST_READ:
        kernel = interpolation.cubic if cubic else interpolation.bilinear
        kernel(np.ascontiguousarray(read(window), float), window.top, window.left, column, row, values)
        return values
    first = row < (top + bottom) / 2 if bottom - top > right - left else column < (left + right) / 2
    for half in (first, ~first):
        values[half] = _within(read, extent, column[half], row[half], cubic)
    return values
