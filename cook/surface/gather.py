"""Picking the samples of a window that lie in a rectangle."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import kernel
from cook.tiling import Rect


def gather(heights: Floats, x: Floats, y: Floats, rect: Rect) -> tuple[Floats, Ints]:
    """Rows of x, y and height, and where each sample is in the flattened window. `x` and `y` broadcast."""
    found, indices = np.empty((3, heights.size)), np.empty(heights.size, np.int64)
    (heights, x, y), (xs, ys, zs) = np.atleast_2d(heights, x, y), found
    count = _gather(heights, x, y, np.array(rect, float), xs, ys, zs, indices)
    return found[:, :count], indices[:count]


@kernel
def _gather(
    heights: Floats, x: Floats, y: Floats, rect: Floats, xs: Floats, ys: Floats, zs: Floats, indices: Ints
) -> int:
    west, south, east, north = rect[0], rect[1], rect[2], rect[3]
    rows, columns = np.uint64(heights.shape[0]), np.uint64(heights.shape[1])  # Unsigned indices are quicker.
    x_by_row, y_by_column, count = np.uint64(len(x) > 1), np.uint64(y.shape[1] != 1), np.uint64(0)
    for i in range(rows):
        if not (y_by_column or south <= y[i, 0] <= north):
            continue
        for j in range(columns):
            px, py, z = x[i * x_by_row, j], y[i, j * y_by_column], heights[i, j]
            xs[count], ys[count], zs[count], indices[count] = px, py, z, i * columns + j
            count += np.uint64((west <= px) & (px <= east) & (south <= py) & (py <= north) & (z == z))
    return int(count)
