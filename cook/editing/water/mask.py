"""Where there is water, for the tiles' water mask."""

from dataclasses import dataclass

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.datum import SeaLevel
from cook.editing.ground import EditedSurface
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay
from cook.editing.roads.beds import Beds
from cook.editing.space import Box
from cook.workspace import digest

_SEA_SLACK = 0.05  # Metres by which a geoid may bend between the samples of a fine grid.
_COARSE_CELL = 500  # Metres. Across larger cells it bends by more.


@dataclass(frozen=True)
class Water:
    """A point is water if any of the fields says so."""

    ground: EditedSurface
    beds: Beds | None = None  # If any are rivers or lakes.
    area: Area | None = None
    raster: Overlay | None = None
    sea_level: float | None = None
    geoid: SeaLevel | None = None  # What `sea_level` is measured from, if not the ellipsoid.

    def mask(self, x: Floats, y: Floats, heights: Floats, cell: float = 0) -> Bools:
        """Return which points are water. The arrays broadcast.

        `heights` are the ground's, interpolated from samples `cell` metres apart if those are not the
        source's.
        """
        x, y, heights = np.broadcast_arrays(x, y, heights)
        shape, x, y, heights = x.shape, x.ravel(), y.ravel(), heights.ravel()
        wet = np.zeros(x.size, bool)
        if self.sea_level is not None:
            wet |= heights <= self.sea_level + self._highest_geoid(x, y, cell)
        if self.area:
            wet |= self.area.holds(x, y)
        if self.raster:
            wet |= self.raster.nearest(x, y) > 0
        if self.beds:
            wet |= self.beds.is_water(x, y)
        return wet.reshape(shape)

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """Return a content hash of all that shapes the mask within (x0, y0, x1, y1), except the heights."""
        box = Box(*box)
        shapes = [each and each.digest(box) for each in (self.area, self.raster, self.beds)]
        return digest(self.sea_level, self.geoid and self.geoid.key, shapes)

    def _highest_geoid(self, x: Floats, y: Floats, cell: float) -> Floats | float:
        """Return the most that a sea which follows the geoid at the samples can reach between them."""
        if not self.geoid:
            return 0
        highest, cells = self.geoid.at(x, y), np.maximum(self.ground.spacing_at(x, y), cell)
        if (coarse := np.flatnonzero(cells > _COARSE_CELL)).size:
            x, y, (kx, ky) = x[coarse], y[coarse], self.ground.space.scale(y[coarse])
            dx, dy = (np.array([-1, 0, 1])[:, None] * cells[coarse] / k for k in (kx, ky))
            highest[coarse] = self.geoid.at(x + dx, (y + dy)[:, None]).max(axis=(0, 1))
        return highest + _SEA_SLACK
