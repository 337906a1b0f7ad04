"""The standing water that a river meets: the lakes of earlier steps, and the sea."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.roads.beds import Beds
from cook.editing.space import indices
from cook.editing.step import Step
from cook.editing.water.lakes import Lakes
from cook.editing.water.sea import Sea
from cook.sources.grid import Window


@dataclass(frozen=True)
class StandingWater:
    """As it is before step `index`. Points are flat arrays."""

    ground: EditedSurface
    index: int
    beds: Beds | None
    sea: Sea | None
    flat_sea: bool  # Whether the ground will become the sea's surface.

    @property
    def is_absent(self) -> bool:
        return not (self.sea or self._lake_steps)

    def levels(self, x: Floats, y: Floats) -> Floats:
        """The height of the water; NaN on land."""
        return self._water(x, y, self.ground.heights(self.index, x, y))[0]

    def surface(self, x: Floats, y: Floats) -> Floats:
        """The height of the water, or else of the land, which does not dip toward a lake's bed."""
        floor = self.ground.heights(self.index, x, y)
        land = self.ground.sample(self._with_lakes_full, x, y) if self._lake_steps else floor
        levels = self._water(x, y, floor)[0]
        return np.where(np.isnan(levels), land, levels)

    def needs_no_channel(self, x: Floats, y: Floats, depth: float) -> Bools:
        """Which points are in water that is `depth` deep already, or whose surface is the ground."""
        floor = self.ground.heights(self.index, x, y)
        levels, flat = self._water(x, y, floor)
        return flat | (floor == levels) | (floor <= levels - depth)

    @property
    def _lake_steps(self) -> list[Step]:
        return [step for step in self.beds.steps if isinstance(step.effect, Lakes)] if self.beds else []

    def _water(self, x: Floats, y: Floats, floor: Floats) -> tuple[Floats, Bools]:
        """The levels, and where the ground is the water's surface."""
        levels, flat = self._lakes(x, y)
        if self.sea:
            surface = self.sea.surface(x, y)
            wet = np.isnan(levels) & self.sea.covers(x, y, floor <= surface)
            levels[wet], flat[wet] = surface[wet], self.flat_sea
        return levels, flat

    def _lakes(self, x: Floats, y: Floats) -> tuple[Floats, Bools]:
        levels, flat = np.full(x.size, np.nan), np.zeros(x.size, bool)
        for step in self._lake_steps:
            assert self.beds and isinstance(step.effect, Lakes)
            own = step.effect.level(step.effect.containing(x, y), x, y)
            wet = np.flatnonzero(~np.isnan(own))
            wet = wet[self.ground.weight(step, x[wet], y[wet]) > 0]
            if wet.size:
                levels[wet] = self.beds.carried_after(step.index, x[wet], y[wet], own[wet])
                flat[wet] = step.effect.filled
        return levels, flat

    def _with_lakes_full(self, grid: EditedGrid, window: Window) -> Floats:
        x, y = np.broadcast_arrays(*grid.view.position(*indices(window)))
        levels = self._lakes(x.ravel(), y.ravel())[0].reshape(window.shape)
        heights = grid.before(self.index).read(window)
        return np.where(levels > heights, levels, heights)
