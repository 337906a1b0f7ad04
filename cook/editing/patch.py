"""The input of a height tool: points and their current heights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cook.arrays import Floats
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

    @classmethod
    def of(cls, view: GridView, window: Window, held: Window, heights: Floats) -> "HeightPatch":
        """The samples of `window`, from the `heights` of `held`: the window and an even margin."""
        column, row = indices(window)
        return cls(view, column, row, *view.position(column, row), heights[window.within(held)], heights)

    @cached_property
    def positions(self) -> tuple[Floats, Floats]:
        """x and y, both in the shape of `heights`."""
        return np.broadcast_to(self.x, self.heights.shape), np.broadcast_to(self.y, self.heights.shape)

    def with_margin(self, rows: int, columns: int) -> Floats:
        """`heights` with part of the margin."""
        top, left = ((a - b) // 2 for a, b in zip(self.around.shape, self.heights.shape, strict=True))
        return self.around[top - rows : len(self.around) - top + rows][
            :, left - columns : self.around.shape[1] - left + columns
        ]

    def slope(self) -> Floats:
        """In degrees: by central differences, and one-sided beside a hole. It needs a margin of 1."""
        h = self.with_margin(1, 1)
        across = _difference(h[1:-1, :-2], self.heights, h[1:-1, 2:]) / self._metres_to(1, 0)
        down = _difference(h[:-2, 1:-1], self.heights, h[2:, 1:-1]) / self._metres_to(0, 1)
        return np.degrees(np.arctan(np.sqrt(across * across + down * down)))

    def _metres_to(self, columns: int, rows: int) -> Floats:
        (x, y), (kx, ky) = (
            self.view.position(self.column + columns, self.row + rows),
            self.view.space.scale(self.y),
        )
        return np.sqrt(((x - self.x) * kx) ** 2 + ((y - self.y) * ky) ** 2)


def _difference(before: Floats, here: Floats, after: Floats) -> Floats:
    one_sided = np.nan_to_num(np.where(np.isnan(before), after - here, here - before))
    return np.where(np.isnan(before + after), one_sided, (after - before) / 2)
