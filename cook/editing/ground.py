"""The edited layers of an asset as one surface, for places between samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cook.arrays import Floats
from cook.editing.bilinear import sample
from cook.editing.edited import EditedGrid
from cook.editing.patch import HeightPatch
from cook.editing.space import Box, Space, indices
from cook.editing.step import Step
from cook.sources.grid import Window

_SMALL_TARGET = 64**2  # Samples. A target up to this size may well lie between them.


@dataclass(frozen=True)
class EditedSurface:
    """Places are flat arrays in the asset's own coordinates. The first grid with ground at a place wins."""

    grids: list[EditedGrid]

    @property
    def space(self) -> Space:
        return self.grids[0].view.space

    def spacing(self, box: Box) -> float:
        """Metres between the samples of the finest grid that reaches into `box`."""
        near = [grid for grid in self.grids if box.meets(grid.view.box(grid.extent.grown(1, 1)))]
        return min(min(grid.spacing) for grid in near or self.grids)

    def is_reached(self, step: Step) -> bool:
        """False if the step certainly does nothing. Its mask is not looked at."""
        return any(
            step.digest(grid.box_of(patch)) is not None and _has_weight(step, grid, patch)
            for grid in self.grids
            for patch in grid.patches(grid.window_of(step).grown(1, 1))
        )

    def heights(self, index: int, x: Floats, y: Floats) -> Floats:
        """Bilinear heights as the step of this index finds them; NaN where there is no ground."""
        return self._sample(lambda grid, window: grid.before(index).read(window), x, y)

    def weight(self, step: Step, x: Floats, y: Floats) -> Floats:
        """A step's weight. Where it has a mask, that is known only at the samples."""
        if step.filter is None:
            return step.region.weight(x, y)
        return np.nan_to_num(self._sample(lambda grid, window: grid.weight(step, window), x, y))

    def carry(self, step: Step, x: Floats, y: Floats, heights: Floats) -> Floats:
        """Where a step takes things that stand at `heights`.

        A step that looks at neighbours cannot be applied to them, so they move as the ground under them does.
        """
        if step.margin(self.grids[0].spacing) != (0, 0):
            moved = self.heights(step.index + 1, x, y) - self.heights(step.index, x, y)
            return heights + np.nan_to_num(moved)
        carried = heights
        for grid in reversed(self.grids):
            (column, row), (top, bottom, left, right) = grid.view.index(x, y), grid.extent
            inside = Box(left - 1, top - 1, right, bottom).holds(column, row)
            if inside.any():
                moved = step.apply(HeightPatch(grid.view, column, row, x, y, heights, heights))
                carried = np.where(inside, moved, carried)
        return carried

    def _sample(self, read: Callable[[EditedGrid, Window], Floats], x: Floats, y: Floats) -> Floats:
        found = np.full(x.size, np.nan)
        for grid in self.grids:
            if (missing := np.flatnonzero(np.isnan(found))).size:
                found[missing] = sample(grid, *grid.view.index(x[missing], y[missing]), partial(read, grid))
        return found


def _has_weight(step: Step, grid: EditedGrid, window: Window) -> bool:
    if not step.tool.sampled or math.prod(window.shape) > _SMALL_TARGET or step.region.box is None:
        return True
    return bool(step.region.weight(*np.broadcast_arrays(*grid.view.position(*indices(window)))).any())
