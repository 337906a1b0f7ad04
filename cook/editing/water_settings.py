"""The `[water]` table."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.editing.datum import SeaLevel
from cook.editing.nearby import Area
from cook.editing.overlay import Overlay, size_of
from cook.editing.roads.bed import Bed
from cook.editing.roads.beds import Beds
from cook.editing.shapes import Shapes
from cook.editing.step import Step
from cook.editing.targets import Region
from cook.editing.tool import EditContext
from cook.editing.water.flooding import shore
from cook.editing.water.mask import Coast, Water
from cook.editing.water.sea import Sea
from cook.recipe.values import File, Flag, Number
from cook.sources.mosaic import open_mask
from cook.store import Arrays
from cook.workspace import digest

_COAST_ERROR = 3.0  # Metres above sea level at which a DEM may show the sea.
_MOST_TRACED = 4097**2  # Samples.
_PROBES = 16  # Across a polygon, in the search for its lowest ground.


class WaterSettings(Shapes):
    """The water mask. A point is water if any of the polygons, the raster or the sea level says so."""

    raster: File | None = Field(
        None, description="A raster that is 0 on land. One with no CRS is stretched over the terrain."
    )
    sea_level: Number | None = Field(
        None,
        description="Ground at or below this height is water. `datum` does not apply to it.",
    )
    flatten: Flag = Field(
        False,
        description="Hold the sea's surface at `sea_level`, in place of the sea floor. "
        "If polygons or a raster give the sea, land below that level stays dry.",
    )

    @property
    def needs_shapes(self) -> bool:
        return False

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if not (self.points or self.file or self.raster or self.flatten) and self.sea_level is None:
            raise ValueError("`sea_level`, `raster`, `file` or `points` is missing")
        return self

    def sea(self, context: EditContext) -> Sea | None:
        """The sea after the context's steps; None if these settings give it no level."""
        level, geoid = self.sea_level or 0.0, _geoid(context)
        beds = [step for step in context.all_steps if isinstance(step.effect, Bed)]
        if not self.flatten:
            return None if self.sea_level is None else Sea(level, geoid, None, None, beds)
        area, raster = self._shapes(context)
        coast = _sea_among(area.geometry, level, geoid, context) if area else None
        return Sea(level, geoid, coast, raster, beds)

    def locate(self, context: EditContext, beds: Beds | None) -> Water:
        """The mask, with the rivers and lakes among `beds`. With `flatten`, also edit the context's grids."""
        level = self.sea_level
        if self.flatten and (sea := self.sea(context)):
            self._flatten(sea, context)
            level = None if sea.area or sea.raster else sea.level
        coast = None
        if self.flatten or self.sea_level is not None:
            coast = Coast(self.sea_level or 0.0, None if level is None else _trace_sea(level, context))
        return Water(context.ground, beds, *self._shapes(context), level, _geoid(context), coast)

    def _shapes(self, context: EditContext) -> tuple[Area | None, Overlay | None]:
        area = Area(self.area(context.space, context.workspace.inputs)) if self.points or self.file else None
        return area, _open_raster(self.raster, context) if self.raster else None

    def _flatten(self, sea: Sea, context: EditContext) -> None:
        index, grids = _after_all(context), context.ground.grids
        for number, layer in enumerate(context.mosaic.layers):
            beneath = tuple(grids[number + 1 :]) if layer.fade else ()
            effect = replace(sea, fade=layer.fade, beneath=beneath, index=index)
            grids[number].add_step(Step(index, self, Region(), context.box, None, "sea", True, effect))


def _geoid(context: EditContext) -> SeaLevel | None:
    geoid, is_ellipsoidal, _ = context.mosaic.vertical
    return SeaLevel(geoid, context.space.crs) if geoid and is_ellipsoidal else None


def _trace_sea(level: float, context: EditContext) -> Any:
    """The polygons of a game terrain's sea; None for a DEM, unlike grids, or too many samples to read."""
    grid, *others = context.ground.grids
    if context.space.crs or others or not 0 < math.prod(grid.extent.shape) <= _MOST_TRACED:
        return None

    def trace() -> Arrays:
        area = shore(grid, grid.extent, grid.read(grid.extent), level)
        return {"wkb": np.frombuffer(area.wkb, np.uint8)}

    key = digest("sea", level, grid.view.key, grid.extent, grid.digest(grid.extent))
    return shapely.from_wkb(context.workspace.store.fetch(key, trace)["wkb"].tobytes())


def _after_all(context: EditContext) -> int:
    return context.steps[-1].index + 1 if context.steps else 0


def _sea_among(area: Any, level: float, geoid: SeaLevel | None, context: EditContext) -> Area | None:
    """Return the polygons whose lowest ground is about at sea level or below. The others are lakes."""
    polygons = shapely.get_parts(area)
    bounds = shapely.bounds(shapely.intersection(polygons, shapely.box(*context.box)))
    x0, y0, x1, y1 = bounds.T[:, :, None, None]
    shares = np.linspace(0, 1, _PROBES)
    x, y = (
        each.reshape(len(polygons), -1)
        for each in np.broadcast_arrays(x0 + (x1 - x0) * shares, y0 + (y1 - y0) * shares[:, None])
    )
    shapely.prepare(polygons)
    inside = shapely.intersects_xy(polygons[:, None], x, y)
    corners, owner = shapely.get_coordinates(polygons, return_index=True)
    probes = np.append(x[inside], corners[:, 0]), np.append(y[inside], corners[:, 1])
    heights = context.ground.heights(_after_all(context), *probes) - (geoid.at(*probes) if geoid else 0)
    is_sea = np.unique(np.append(np.nonzero(inside)[0], owner)[heights <= level + _COAST_ERROR])
    return Area(shapely.multipolygons(polygons[is_sea])) if is_sea.size else None


def _open_raster(path: Path, context: EditContext) -> Overlay:
    grid = open_mask(path, context.workspace, context.space.crs)
    if grid.transform.crs and context.space.crs:
        return Overlay.in_place(grid, context.space)
    return Overlay.fitted(grid, context.space, context.box.centre, size_of(context.box, context.space))
