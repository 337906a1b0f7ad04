"""Picking the samples of a window that lie in a rectangle."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import kernel
from cook.tiling import Rect


class Sieve(NamedTuple):
    """A grid of cells over a rectangle, south row first. Samples pass where it is `open`."""

    rect: Rect
    open: Bools

    def around(self, x: Floats, y: Floats) -> Bools:
        """The cells that hold some places, or would but for rounding."""
        cells, (rows, columns) = np.zeros_like(self.open), self.open.shape
        row, column = (
            (y - self.rect.south) / self.rect.height * rows,
            (x - self.rect.west) / self.rect.width * columns,
        )
        nudges = np.array([[-1e-3], [1e-3]])
        cells[
            np.clip(row + nudges, 0, rows - 1).astype(int)[:, None],
            np.clip(column + nudges, 0, columns - 1).astype(int),
        ] = True
        return cells


_OPEN = np.ones((1, 1), bool)


def gather(heights: Floats, x: Floats, y: Floats, rect: Rect, sieve: Sieve | None) -> tuple[Floats, Ints]:
    """Rows of x, y and height, and where each sample is in the flattened window. `x` and `y` broadcast."""
    over, cells = sieve or (rect, _OPEN)
    scales = (cells.shape[1] / over.width, cells.shape[0] / over.height) if sieve else (0.0, 0.0)
    found, indices = np.empty((3, heights.size)), np.empty(heights.size, np.int64)
    limits = np.array([*rect, over.west, over.south, *scales])
    count = _gather(heights, np.atleast_2d(x), np.atleast_2d(y), limits, cells, found, indices)
    return found[:, :count], indices[:count]


@kernel
def _gather(
    heights: Floats, x: Floats, y: Floats, limits: Floats, cells: Bools, found: Floats, indices: Array
) -> int:
    west, south, east, north = limits[0], limits[1], limits[2], limits[3]
    left, bottom, per_x, per_y = limits[4], limits[5], limits[6], limits[7]
    rows, columns = heights.shape
    zero, count = np.uint64(0), np.uint64(0)  # Unsigned, to spare the test for negative indices.
    for i in range(np.uint64(rows)):
        for j in range(np.uint64(columns)):
            px, py = x[i if len(x) > 1 else zero, j], y[i, j if y.shape[1] > 1 else zero]
            if not (west <= px <= east and south <= py <= north) or np.isnan(heights[i, j]):
                continue
            row = min(max(int((py - bottom) * per_y), 0), cells.shape[0] - 1)
            column = min(max(int((px - left) * per_x), 0), cells.shape[1] - 1)
            if cells[np.uint64(row), np.uint64(column)]:
                found[0, count], found[1, count], found[2, count] = px, py, heights[i, j]
                indices[count] = i * np.uint64(columns) + j
                count += np.uint64(1)
    return int(count)
