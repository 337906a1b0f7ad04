"""Where there is water, for the tiles' water mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Bools, Floats
from cook.field.datum import Geoid
from cook.field.mosaic import open_mask
from cook.recipe.nearby import Area
from cook.recipe.overlay import Overlay, size_of
from cook.recipe.shapes import Shapes
from cook.recipe.space import Box
from cook.recipe.tool import Site
from cook.recipe.values import File, Number
from cook.workspace import digest

_SEA_SLACK = 0.05  # Metres by which a geoid may bend between the samples that it was added to.


class WaterSettings(Shapes):
    """The water mask. A place is water if any of the polygons, the raster or the sea level says so."""

    raster: File | None = Field(
        None, description="A raster that is 0 on land. One with no CRS is stretched over the terrain."
    )
    sea_level: Number | None = Field(None, description="Ground at or below this height is water.")

    @property
    def needs_shapes(self) -> bool:
        return False

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if not (self.points or self.file or self.raster) and self.sea_level is None:
            raise ValueError("`sea_level`, `raster`, `file` or `points` is missing")
        return self

    def locate(self, site: Site) -> "Water":
        area = Area(self.area(site.space, site.workspace.inputs)) if self.points or self.file else None
        raster = _open_raster(self.raster, site) if self.raster else None
        return Water(area, raster, self.sea_level, site.mosaic.geoid, site.space.crs)


def _open_raster(path: Path, site: Site) -> Overlay:
    grid = open_mask(path, site.workspace, site.space.crs)
    if grid.lattice.crs and site.space.crs:
        return Overlay.in_place(grid, site.space)
    return Overlay.fitted(grid, site.space, site.box.centre, size_of(site.box, site.space))


@dataclass(frozen=True)
class Water:
    area: Area | None
    raster: Overlay | None
    sea_level: float | None
    geoid: Geoid | None = None  # What `sea_level` is measured from, if not the ellipsoid.
    crs: str | None = None

    def mask(self, x: Floats, y: Floats, heights: Floats) -> Bools:
        """Which places are water. The arrays broadcast; `heights` are the ground's there."""
        x, y, heights = np.broadcast_arrays(x, y, heights)
        if self.geoid and self.sea_level is not None:
            sea = self.geoid.at(x.ravel(), y.ravel(), self.crs).reshape(x.shape)
            heights = heights - np.nan_to_num(sea) - _SEA_SLACK
        wet = np.zeros(x.shape, bool) if self.sea_level is None else heights <= self.sea_level
        if self.area:
            wet |= self.area.holds(x, y)
        if self.raster:
            wet |= self.raster.nearest(x, y) > 0
        return wet

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """A key of all that shapes the mask within (x0, y0, x1, y1), the heights apart."""
        box = Box(*box)
        near = b""
        if self.area and self.area.meets(box):
            parts = shapely.get_parts(self.area.geometry)
            near = shapely.multipolygons(parts[box.meets(shapely.bounds(parts))]).wkb
        return digest(
            self.sea_level, self.geoid and self.geoid.key, near, self.raster and self.raster.digest(box)
        )
