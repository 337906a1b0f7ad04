"""Where there is water, and how high the sea is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.datum import SeaLevel
from cook.editing.ground import EditedSurface
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay
from cook.editing.placement import MemberPlacement
from cook.editing.roads.beds import Beds
from cook.editing.shapes import Breakline
from cook.tiling import Rect
from cook.workspace import digest

SHORE = "the sea's shore"  # The label of its breaklines.
_SHORE_LEVELS = 2  # How many of the finest levels keep the coast, as they do a lake's shore.
_SEA_SLACK = 0.05  # Metres by which a geoid may bend between two samples...
_COARSE_CELL = 500  # ...that are at most this many metres apart.


class Coast(NamedTuple):
    """One sea: the terrain's own, or that of an asset that is its source."""

    level: float
    area: Any  # Its polygons, if they are traced; else None.


@dataclass(frozen=True)
class Water:
    """A point is water if any of the fields says so."""

    ground: EditedSurface
    beds: Beds | None = None  # If any are rivers or lakes.
    area: Area | None = None
    raster: Overlay | None = None
    sea_level: float | None = None
    geoid: SeaLevel | None = None  # What `sea_level` is measured from, if not the ellipsoid.
    coast: Coast | None = None
    members: "tuple[tuple[MemberPlacement, Water], ...]" = ()  # The water of assets that are sources.
    lift: SeaLevel | None = None  # What has been added to the heights that `mask` is given.

    def mask(self, x: Floats, y: Floats, heights: Floats, cell: float = 0, traced: bool = True) -> Bools:
        """Return which points are water. The arrays broadcast.

        `heights` are the ground's, interpolated from samples `cell` metres apart if those are not the
        source's. Unless `traced`, lakes, rivers and a sea that has a traced coast are left out.
        """
        x, y, heights = np.broadcast_arrays(x, y, heights)
        shape, x, y, heights = x.shape, x.ravel(), y.ravel(), heights.ravel()
        wet = np.zeros(x.size, bool)
        if self.lift and (self.sea_level is not None or self.members):
            heights = heights - self._highest(self.lift, x, y, cell)
        if self.sea_level is not None and (traced or not self._is_traced):
            wet |= heights <= self.sea_level + (self._highest(self.geoid, x, y, cell) if self.geoid else 0)
        if self.area:
            wet |= self.area.holds(x, y)
        if self.raster:
            wet |= self.raster.nearest(x, y) > 0
        for placed, water in self.members:
            at = np.flatnonzero(placed.visible.holds(x, y) & ~wet)
            own = (heights[at] - placed.lift) / placed.scale
            wet[at] = replace(water, beds=None).mask(*placed.to_own(x[at], y[at]), own, cell, traced)
        if self.beds and traced:
            wet |= self.beds.is_water(x, y)
        return wet.reshape(shape)

    @cached_property
    def coasts(self) -> list[Coast]:
        coasts = [self.coast] if self.coast else []
        for placed, water in self.members:
            coasts += [
                Coast(level * placed.scale + placed.lift, area and placed.move(area))
                for level, area in water.coasts
            ]
        return coasts

    @property
    def common_level(self) -> float | None:
        """The sea's level, if all the seas have one."""
        levels = {coast.level for coast in self.coasts}
        return levels.pop() if len(levels) == 1 else None

    @property
    def shores(self) -> list[Breakline]:
        """Its own traced coast, for the mesh to follow."""
        if not (self.coast and self.coast.area):
            return []
        rings = shapely.get_rings(shapely.get_parts(self.coast.area))
        return [Breakline(shapely.LineString(ring), _SHORE_LEVELS, SHORE) for ring in rings]

    @property
    def has_untraced(self) -> bool:
        """Whether `mask` finds any water that it does not count as `traced`."""
        own = self.area or self.raster or (self.sea_level is not None and not self._is_traced)
        return bool(own) or any(water.has_untraced for _, water in self.members)

    def sea_surface(self, x: Floats, y: Floats) -> Floats:
        """The height of the sea, whether or not it reaches these points; NaN if there is none."""
        heights = np.full(x.size, self.coast.level if self.coast else np.nan)
        if self.geoid:
            heights += self.geoid.at(x, y)
        for placed, water in self.members:
            at = np.flatnonzero(water.ground.space.grown(placed.box, max(placed.world.spacing)).holds(x, y))
            own = water.sea_surface(*placed.to_own(x[at], y[at])) * placed.scale + placed.lift
            heights[at] = np.fmax(heights[at], own)
        return heights

    @property
    def _is_traced(self) -> bool:
        return self.coast is not None and self.coast.area is not None

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """Return a content hash of all that shapes the mask within (x0, y0, x1, y1), except the heights."""
        box = Rect(*box)
        shapes = [each and each.digest(box) for each in (self.area, self.raster, self.beds)]
        members = [
            (one.key, water.digest(one.own_box(box))) for one, water in self.members if box.meets(one.box)
        ]
        sea = self.coast and self.coast.level, self._is_traced
        return digest(members, sea, self.sea_level, self.geoid and self.geoid.key, shapes)

    def _highest(self, geoid: SeaLevel, x: Floats, y: Floats, cell: float) -> Floats:
        """Return the most that a sea which follows the geoid at the samples can reach between them."""
        highest, cells = geoid.at(x, y), np.maximum(self.ground.spacing_at(x, y), cell)
        if (coarse := np.flatnonzero(cells > _COARSE_CELL)).size:
            x, y, (kx, ky) = x[coarse], y[coarse], self.ground.space.scale(y[coarse])
            dx, dy = (np.array([-1, 0, 1])[:, None] * cells[coarse] / k for k in (kx, ky))
            highest[coarse] = geoid.at(x + dx, (y + dy)[:, None]).max(axis=(0, 1))
        return highest + _SEA_SLACK
