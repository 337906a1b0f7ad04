"""Where there is water, for the tiles' water mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Bools, Floats
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay, size_of
from cook.editing.shapes import Shapes
from cook.editing.space import Box
from cook.editing.tool import EditContext
from cook.recipe.values import File, Number
from cook.sources.datum import Geoid
from cook.sources.mosaic import open_mask
from cook.workspace import digest

_SEA_SLACK = 0.05  # Metres by which a geoid may bend between the samples that it was added to.


class WaterSettings(Shapes):
    """The water mask. A point is water if any of the polygons, the raster or the sea level says so."""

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

    def locate(self, context: EditContext) -> "Water":
        area = Area(self.area(context.space, context.workspace.inputs)) if self.points or self.file else None
        raster = _open_raster(self.raster, context) if self.raster else None
        return Water(area, raster, self.sea_level, context.mosaic.geoid, context.space.crs)


def _open_raster(path: Path, context: EditContext) -> Overlay:
    grid = open_mask(path, context.workspace, context.space.crs)
    if grid.transform.crs and context.space.crs:
        return Overlay.in_place(grid, context.space)
    return Overlay.fitted(grid, context.space, context.box.centre, size_of(context.box, context.space))


@dataclass(frozen=True)
class Water:
    area: Area | None
    raster: Overlay | None
    sea_level: float | None
    geoid: Geoid | None = None  # What `sea_level` is measured from, if not the ellipsoid.
    crs: str | None = None

    def mask(self, x: Floats, y: Floats, heights: Floats) -> Bools:
        """Which points are water. The arrays broadcast; `heights` are the ground's there."""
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
        """A content hash of all that shapes the mask within (x0, y0, x1, y1), the heights apart."""
        box = Box(*box)
        near = b""
        if self.area and self.area.meets(box):
            parts = shapely.get_parts(self.area.geometry)
            near = shapely.multipolygons(parts[box.meets(shapely.bounds(parts))]).wkb
        return digest(
            self.sea_level, self.geoid and self.geoid.key, near, self.raster and self.raster.digest(box)
        )
