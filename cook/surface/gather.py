"""Picking the samples of a window that lie in a rectangle."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import kernel
from cook.tiling import Rect


class CellMask(NamedTuple):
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


def gather(
    heights: Floats, x: Floats, y: Floats, rect: Rect, cell_mask: CellMask | None
) -> tuple[Floats, Ints]:
    """Rows of x, y and height, and where each sample is in the flattened window. `x` and `y` broadcast."""
    over, cells = cell_mask or (rect, _OPEN)
    scales = (cells.shape[1] / over.width, cells.shape[0] / over.height) if cell_mask else (0.0, 0.0)
    found, indices = np.empty((3, heights.size)), np.empty(heights.size, np.int32)
    xs, ys, zs = found
    limits = np.array([*rect, over.west, over.south, *scales])
    count = _gather(heights, np.atleast_2d(x), np.atleast_2d(y), limits, cells, xs, ys, zs, indices)
    return found[:, :count], indices[:count]


@kernel
def _gather(
    heights: Floats,
    x: Floats,
    y: Floats,
    limits: Floats,
    cells: Bools,
    xs: Floats,
    ys: Floats,
    zs: Floats,
    indices: Array,
) -> int:
    west, south, east, north = limits[0], limits[1], limits[2], limits[3]
    left, bottom, per_x, per_y = limits[4], limits[5], limits[6], limits[7]
    rows, columns = np.uint64(heights.shape[0]), np.uint64(heights.shape[1])  # Unsigned indices are quicker.
    x_by_row, y_by_column, count = np.uint64(len(x) > 1), np.uint64(y.shape[1] > 1), np.uint64(0)
    for i in range(rows):
        for j in range(columns):
            px, py, z = x[i * x_by_row, j], y[i, j * y_by_column], heights[i, j]
            xs[count], ys[count], zs[count], indices[count] = px, py, z, i * columns + j
            wanted = (west <= px) & (px <= east) & (south <= py) & (py <= north) & (z == z)
            if per_x and wanted:
                row = min(max(int((py - bottom) * per_y), 0), cells.shape[0] - 1)
                column = min(max(int((px - left) * per_x), 0), cells.shape[1] - 1)
                wanted = cells[np.uint64(row), np.uint64(column)]
            count += np.uint64(wanted)
    return int(count)
