"""`[water] flatten`: the sea's surface in place of the sea floor."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay
from cook.editing.patch import HeightPatch
from cook.editing.roads.bed import SHOULDER, bed_of
from cook.editing.roads.earthworks import on_beds
from cook.editing.space import Box
from cook.editing.step import Effect, Step
from cook.workspace import digest


@dataclass(frozen=True, eq=False)
class Sea(Effect):
    """It is applied after all the steps, and leaves their beds alone."""

    level: float
    geoid: SeaLevel | None  # What `level` is measured from, if not the ellipsoid.
    area: Area | None  # The polygons of the sea. Without them, it is all ground below `level`...
    raster: Overlay | None  # ...that this raster, if there is one, marks as water.
    beds: list[Step]

    def bounds(self) -> Box | None:
        return Box(*self.area.geometry.bounds) if self.area else None

    def digest(self, box: Box) -> str | None:
        if self.area and not self.area.meets(box):
            return None
        shapes = self.area and self.area.digest(box), self.raster and self.raster.digest(box)
        return digest(self.level, self.geoid and self.geoid.key, shapes)

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        x, y, heights = (values.ravel() for values in (*patch.positions, patch.heights))
        surface = self.level + (self.geoid.at(x, y) if self.geoid else np.zeros(x.size))
        wet = np.flatnonzero(self.area.holds(x, y) if self.area else heights < surface)
        if self.raster and not self.area:
            wet = wet[self.raster.nearest(x[wet], y[wet]) > 0]
        box = Box.around_known(x, y)
        beds = [step for step in self.beds if box.meets(bed_of(step).bounds())]
        wet = wet[~on_beds(beds, x[wet], y[wet], SHOULDER * min(patch.view.spacing))]
        heights = heights.copy()
        heights[wet] = surface[wet]
        return heights.reshape(weight.shape)
