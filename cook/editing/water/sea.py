"""`[water] flatten`: the sea's surface in place of the sea floor."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.datum import SeaLevel
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay
from cook.editing.patch import HeightPatch
from cook.editing.roads.bed import SHOULDER, bed_of
from cook.editing.roads.earthworks import on_beds
from cook.editing.step import Effect, Step
from cook.sources.blend import Fade
from cook.tiling import Rect
from cook.workspace import digest


@dataclass(frozen=True, eq=False)
class Sea(Effect):
    """It is applied after all the steps, and leaves their beds alone."""

    level: float
    geoid: SeaLevel | None  # What `level` is measured from, if not the ellipsoid.
    area: Area | None  # The polygons of the sea. Without them, it is all ground below `level`...
    raster: Overlay | None  # ...that this raster, if there is one, marks as water.
    beds: list[Step]
    fade: Fade | None = None  # Of the grid that it is applied to, if that is blended...
    beneath: tuple[EditedGrid, ...] = ()  # ...into these, whose sea is flat already.
    index: int = 0  # Of its step.

    def surface(self, x: Floats, y: Floats) -> Floats:
        return self.level + (self.geoid.at(x, y) if self.geoid else np.zeros(x.size))

    def covers(self, x: Floats, y: Floats, is_low: Bools) -> Bools:
        """Which points are sea, given which of them have ground below its surface."""
        if self.area:
            return self.area.holds(x, y)
        wet = is_low.copy()
        if self.raster:
            wet[is_low] = self.raster.nearest(x[is_low], y[is_low]) > 0
        return wet

    def bounds(self) -> Rect | None:
        return Rect(*self.area.geometry.bounds) if self.area and not self.fade else None

    def digest(self, box: Rect) -> str | None:
        if self.area and not self.fade and not self.area.meets(box):
            return None
        shapes = self.area and self.area.digest(box), self.raster and self.raster.digest(box)
        under = [grid.digest(grid.view.window(box).grown(2, 2).clipped(grid.extent)) for grid in self.beneath]
        return digest(self.level, self.geoid and self.geoid.key, shapes, under)

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        x, y, heights = (values.ravel() for values in (*patch.positions, patch.heights))
        share, floor, flat = self._blended_in(patch, x, y)

        # A blended height is the grid's own part plus a share of the ground beneath. Each has its own sea.
        own, surface = heights - share * floor, (1 - share) * self.surface(x, y)
        wet = self.covers(x, y, own < surface)
        moved = np.flatnonzero(wet | (flat != floor))
        box = Rect.around_known(x, y)
        beds = [step for step in self.beds if box.meets(bed_of(step).bounds())]
        moved = moved[~on_beds(beds, x[moved], y[moved], SHOULDER * min(patch.view.spacing))]
        heights = heights.copy()
        heights[moved] = (np.where(wet, surface, own) + share * flat)[moved]
        return heights.reshape(weight.shape)

    def _blended_in(self, patch: HeightPatch, x: Floats, y: Floats) -> Floats:
        """Three rows: the share of the ground beneath, and its heights without and with a flat sea."""
        found = np.zeros((3, x.size))
        if self.fade and patch.window:
            share = self.fade.share(patch.window).ravel()
            at, beneath = np.flatnonzero(share), EditedSurface(list(self.beneath))
            floor, flat = (beneath.heights(index, x[at], y[at]) for index in (self.index, self.index + 1))
            found[:, at] = np.where(np.isnan(floor), 0, [share[at], floor, flat])
        return found
