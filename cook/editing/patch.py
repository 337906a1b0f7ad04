"""The input of a height tool: points and their current heights."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cook.arrays import Bytes, Floats
from cook.editing.space import GridView, indices
from cook.sources.grid import Window


@dataclass(frozen=True)
class HeightPatch:
    """The samples of a window, or scattered points. All its arrays broadcast to the shape of `heights`."""

    view: GridView
    column: Floats
    row: Floats
    x: Floats
    y: Floats
    heights: Floats  # NaN where there is no ground.
    around: Floats  # `heights` with the margin that the step asked for. Scattered points have none.
    window: Window | None = None  # None for scattered points.
    weights: Bytes | None = None  # For a paint step: the paint so far, as [layers, rows, columns].

    @classmethod
    def of(cls, view: GridView, window: Window, held: Window, heights: Floats) -> "HeightPatch":
        """The samples of `window`, from the `heights` of `held`: the window and an even margin."""
        column, row = indices(window)
        x, y = view.position(column, row)
        return cls(view, column, row, x, y, heights[window.within(held)], heights, window)

    @cached_property
    def positions(self) -> tuple[Floats, Floats]:
        """x and y, both in the shape of `heights`."""
        return np.broadcast_to(self.x, self.heights.shape), np.broadcast_to(self.y, self.heights.shape)

    def with_margin(self, rows: int, columns: int) -> Floats:
        """`heights` with part of the margin."""
        height, width = self.heights.shape
        top, left = (self.around.shape[0] - height) // 2, (self.around.shape[1] - width) // 2
        return self.around[top - rows : top + height + rows, left - columns : left + width + columns]

    def slope(self) -> Floats:
        """In degrees: by central differences, and one-sided beside a hole. It needs a margin of 1."""
        h = self.with_margin(1, 1)
        across = _difference(h[1:-1, :-2], self.heights, h[1:-1, 2:]) / self._metres_to(1, 0)
        down = _difference(h[:-2, 1:-1], self.heights, h[2:, 1:-1]) / self._metres_to(0, 1)
        return np.degrees(np.arctan(np.sqrt(across * across + down * down)))

    def bend(self, rows: int, columns: int) -> Floats:
        """Degrees by which the ground bends down across each sample: the mean along four lines through it.

        The lines reach `rows` and `columns` to each side, which is the margin needed. One that leaves the
        ground does not count.
        """
        around, (height, width) = self.with_margin(rows, columns), self.heights.shape
        i, j = (math.ceil(0.7 * reach - 0.5) for reach in (rows, columns))
        total, count = np.zeros(self.heights.shape), np.zeros(self.heights.shape)
        for down, across in ((rows, 0), (0, columns), (i, j), (i, -j)):
            ends = (
                around[rows + side * down :, columns + side * across :][:height, :width] for side in (1, -1)
            )
            metres = self._metres_to(across, down)
            angle = sum(np.arctan((self.heights - end) / metres) for end in ends)
            total += np.nan_to_num(angle)
            count += ~np.isnan(angle)
        return np.degrees(total / np.maximum(count, 1))

    def _metres_to(self, columns: int, rows: int) -> Floats:
        x, y = self.view.position(self.column + columns, self.row + rows)
        kx, ky = self.view.space.scale(self.y)
        return np.sqrt(((x - self.x) * kx) ** 2 + ((y - self.y) * ky) ** 2)


def _difference(before: Floats, here: Floats, after: Floats) -> Floats:
    difference = (after - before) / 2
    if (beside := np.isnan(difference)).any():
        before, here, after = before[beside], here[beside], after[beside]
        difference[beside] = np.nan_to_num(np.where(np.isnan(before), after - here, here - before))
    return difference
