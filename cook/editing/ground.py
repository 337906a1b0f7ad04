"""Samples an asset's edited grids as one surface, at arbitrary points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cook.arrays import Floats
from cook.editing.edited import EditedGrid
from cook.editing.nearby import in_boxes
from cook.editing.patch import HeightPatch
from cook.editing.space import Space, indices
from cook.editing.step import Step
from cook.sources.grid import Window
from cook.sources.sampling import sample
from cook.tiling import Rect

_SMALL_TARGET = 64**2  # Samples. A target up to this size may well lie between them.


@dataclass(frozen=True)
class EditedSurface:
    """Points are flat arrays in the asset's coordinates. The first grid with a height at a point is used."""

    grids: list[EditedGrid]

    @property
    def space(self) -> Space:
        return self.grids[0].view.space

    def spacing(self, box: Rect) -> float:
        """Metres between the samples of the finest grid that reaches into `box`."""
        near = [grid for grid in self.grids if box.meets(grid.view.box(grid.extent.grown(1, 1)))]
        return min(min(grid.spacing) for grid in near or self.grids)

    @property
    def coarsest_spacing(self) -> float:
        return max(min(grid.spacing) for grid in self.grids)

    def spacing_at(self, x: Floats, y: Floats) -> Floats:
        """Return the metres between the samples of the finest grid at or just beside each point."""
        coarsest = self.coarsest_spacing
        spacings = np.full(x.size, coarsest, float)
        if not x.size:
            return spacings
        for spacing, boxes in self._finer_areas:
            beside = min(coarsest / 4, 32 * spacing)
            spacings[in_boxes(x, y, self.space.grow(boxes, beside))] = spacing
        return spacings

    @cached_property
    def _finer_areas(self) -> list[tuple[float, Floats]]:
        """The spacing and the boxes of each grid but the coarsest, the finest last."""
        finer = [grid for grid in self.grids if min(grid.spacing) < self.coarsest_spacing]
        areas = []
        for grid in sorted(finer, key=lambda grid: -min(grid.spacing)):
            boxes = [grid.view.box(patch) for patch in grid.patches(grid.extent)]
            areas.append((min(grid.spacing), np.reshape(boxes, (-1, 4))))
        return areas

    def is_reached(self, step: Step) -> bool:
        """Return False if the step certainly changes nothing. Its mask is ignored."""
        return any(
            step.digest(grid.box_of(patch)) is not None and _has_weight(step, grid, patch)
            for grid in self.grids
            for patch in grid.patches(grid.window_of(step).grown(1, 1))
        )

    def heights(self, index: int, x: Floats, y: Floats) -> Floats:
        """Return the bilinear heights before step `index`; NaN where there is no ground."""
        return self.sample(lambda grid, window: grid.before(index).read(window), x, y)

    def weight(self, step: Step, x: Floats, y: Floats) -> Floats:
        """Return a step's weights. With a mask they are interpolated from the samples."""
        if step.filter is None:
            return step.region.weight(x, y)
        return np.nan_to_num(self.sample(lambda grid, window: grid.weight(step, window), x, y))

    def carry(self, step: Step, x: Floats, y: Floats, heights: Floats) -> Floats:
        """Return the new `heights` of points, such as those of a road bed, after a step.

        A step that reads neighbouring samples cannot be applied to points, so they move as the ground under
        them does.
        """
        if step.margin(self.grids[0].spacing) != (0, 0):
            moved = self.heights(step.index + 1, x, y) - self.heights(step.index, x, y)
            return heights + np.nan_to_num(moved)
        carried = heights
        for grid in reversed(self.grids):
            (column, row), (top, bottom, left, right) = grid.view.index(x, y), grid.extent
            inside = Rect(left - 1, top - 1, right, bottom).holds(column, row)
            if inside.any():
                moved = step.apply(HeightPatch(grid.view, column, row, x, y, heights, heights))
                carried = np.where(inside, moved, carried)
        return carried

    def sample(self, read: Callable[[EditedGrid, Window], Floats], x: Floats, y: Floats) -> Floats:
        """Interpolate the values that `read` gives for the samples of a grid."""
        found = np.full(x.size, np.nan)
        for grid in self.grids:
            if (missing := np.flatnonzero(np.isnan(found))).size:
                found[missing] = sample(grid, *grid.view.index(x[missing], y[missing]), partial(read, grid))
        return found


def _has_weight(step: Step, grid: EditedGrid, window: Window) -> bool:
    if not step.sampled or math.prod(window.shape) > _SMALL_TARGET or step.region.box is None:
        return True
    return bool(step.region.weight(*np.broadcast_arrays(*grid.view.position(*indices(window)))).any())
