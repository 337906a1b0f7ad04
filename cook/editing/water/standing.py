"""The standing water that a river meets: lakes, and the sea."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.roads.beds import Beds, PlacedBeds
from cook.editing.space import indices
from cook.editing.step import Step
from cook.editing.water.lakes import Lakes
from cook.editing.water.sea import Sea
from cook.sources.grid import Window
from cook.tiling import Rect
from cook.workspace import digest


@dataclass(frozen=True)
class StandingWater:
    """As it is before step `index`. Points are flat arrays."""

    ground: EditedSurface
    index: int
    beds: Beds | None
    coming_lakes: tuple[Step, ...]  # Of later steps.
    sea: Sea | None
    flat_sea: bool  # Whether the ground will become the sea's surface.

    @property
    def is_absent(self) -> bool:
        return not (self.sea or self._lake_steps)

    def digest(self, box: Rect) -> str:
        coming = [step.digest(box) for step in self.coming_lakes]
        return digest(self.beds and self.beds.digest(box), coming, self.sea and self.sea.digest(box))

    def is_lake(self, x: Floats, y: Floats) -> Bools:
        return ~np.isnan(self._lakes(x, y)[0])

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
        return [*_steps_with_lakes(self.beds), *self.coming_lakes]

    def _water(self, x: Floats, y: Floats, floor: Floats) -> tuple[Floats, Bools]:
        """The levels, and where the ground is the water's surface."""
        levels, flat = self._lakes(x, y)
        if self.sea:
            surface = self.sea.surface(x, y)
            wet = np.isnan(levels) & self.sea.covers(x, y, floor <= surface)
            levels[wet], flat[wet] = surface[wet], self.flat_sea
        return levels, flat

    def _lakes(self, x: Floats, y: Floats) -> tuple[Floats, Bools]:
        return _lake_levels(self._lake_steps, self.beds, self.ground, x, y)

    def _with_lakes_full(self, grid: EditedGrid, window: Window) -> Floats:
        x, y = np.broadcast_arrays(*grid.view.position(*indices(window)))
        levels = self._lakes(x.ravel(), y.ravel())[0].reshape(window.shape)
        heights = grid.before(self.index).read(window)
        return np.where(levels > heights, levels, heights)


def _steps_with_lakes(beds: Beds | None) -> list[Step]:
    def has_lakes(bed: object) -> bool:
        return bool(_steps_with_lakes(bed.beds)) if isinstance(bed, PlacedBeds) else isinstance(bed, Lakes)

    return [step for step in beds.steps if has_lakes(step.effect)] if beds else []


def _lake_levels(
    steps: list[Step], beds: Beds | None, ground: EditedSurface, x: Floats, y: Floats
) -> tuple[Floats, Bools]:
    """The level of the last lake at each point, or NaN; and where the ground is that lake's surface."""
    levels, flat = np.full(x.size, np.nan), np.zeros(x.size, bool)
    for step in steps:
        if isinstance(bed := step.effect, Lakes):
            own, filled = bed.level(bed.containing(x, y), x, y), np.full(x.size, bed.filled)
            wet = np.flatnonzero(~np.isnan(own))
            wet = wet[ground.weight(step, x[wet], y[wet]) > 0]
        elif isinstance(bed, PlacedBeds):
            member, placement = bed.beds, bed.placement
            lakes = _steps_with_lakes(member)
            own, filled = _lake_levels(lakes, member, member.ground, *placement.to_own(x, y))
            wet = np.flatnonzero(~np.isnan(own) & placement.visible.holds(x, y))
            own[wet] = placement.lifted(x[wet], y[wet], own[wet])
        else:
            continue
        if wet.size:
            levels[wet] = beds.carried_after(step.index, x[wet], y[wet], own[wet]) if beds else own[wet]
            flat[wet] = filled[wet]
    return levels, flat
