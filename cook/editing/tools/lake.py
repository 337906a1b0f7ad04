"""Lakes and reservoirs."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.line_tool import Slope
from cook.editing.outlines import Levels
from cook.editing.properties import map_features, number_for, number_or_property
from cook.editing.roads.bed import SHOULDER
from cook.editing.roads.earthworks import Earthworks
from cook.editing.shapes import NoArea, SurveyedShapes, polygon_of
from cook.editing.step import NO_EFFECT, Effect, Step
from cook.editing.tool import EditContext, Tool
from cook.editing.unknown_heights import forget_zeros
from cook.editing.water.flooding import flood
from cook.editing.water.lakes import Lakes
from cook.errors import InputError
from cook.recipe.values import LARGEST, Distance, Flag, Pair, WrongKey
from cook.sources.limits import check_height_limit
from formats.geojson import Feature
from formats.text import show

_LOW_OUTLET = 0.5  # Metres.


class _Basin(NamedTuple):
    polygon: Any
    level: float  # NaN for that of its lowest shore.
    feature: Feature


class Lake(SurveyedShapes, Tool):
    """Make each polygon a lake with a level of its own, and add it to the water mask.

    The level is `level`, or else the polygon's own heights, or else its lowest shore. With no `depth` the
    ground becomes the water's surface, which is hydro-flattening. Shores become breaklines at exactly that
    level, and the holes in a polygon stay as islands. With `at`, the polygon is all that `level` floods.
    """

    sampled: ClassVar[bool] = False
    example: ClassVar[str] = "points = [[10, 10], [40, 8], [44, 30], [14, 26]]\ndepth = 2"

    tool: Literal["lake"] = "lake"
    at: Pair | None = Field(None, description="In place of polygons: a point to flood from, up to `level`.")
    level: Annotated[float | str, number_or_property(-LARGEST, LARGEST)] | None = Field(
        None, description="The height of the water, or the name of the feature property that holds it."
    )
    depth: Distance = Field(0, description="Metres from the water down to a bed that is dug under it.")
    bank_slope: Slope = Field(0.25, description="The bed's mean fall for each metre from the shore.")
    drape: Flag = Field(False, description="Ignore the polygons' own heights.")
    levels: Levels = Field(2, description="How many of the finest levels keep the shores.")

    @property
    def needs_shapes(self) -> bool:
        return self.at is None

    @model_validator(mode="after")
    def _check_level(self) -> Self:
        if self.at and (self.points or self.file):
            raise WrongKey("at", "give `at`, `points` or `file`, not two of them")
        if self.at and self.level is None:
            raise WrongKey("at", "it needs a `level` to flood up to")
        if not self.file and isinstance(self.level, str):
            raise WrongKey(
                "level", f"expected a number, found {show(self.level)}; only a `file` has properties"
            )
        return self

    def prepare(self, step: Step, context: EditContext) -> Effect:
        basins = self._flood(step, context) if self.at else self._read(step, context)
        polygons = np.array([basin.polygon for basin in basins])
        surfaces = np.array([basin.level for basin in basins])
        terrain = shapely.box(*context.space.grown(context.box, 0))
        near = shapely.intersects(polygons, terrain)
        given = ~np.isnan(surfaces)
        sea = context.sea_level
        surfaces[near & ~given] = _lowest_shores(polygons[near & ~given], terrain, sea, step, context)
        if not (kept := np.flatnonzero(near & ~np.isnan(surfaces))).size:
            return NO_EFFECT
        check_height_limit(surfaces[kept] - [[0], [self.depth]], "its level or depth")
        features = [basins[index].feature for index in kept]
        named = [
            (f"{self.file.name}: {each.label}" if self.file else "lake", each.properties) for each in features
        ]
        lakes = Lakes(
            polygons[kept], surfaces[kept], named, context.space, sea, depth=self.depth, levels=self.levels,
            shelf=self.depth / self.bank_slope, shoulder=SHOULDER * context.ground.coarsest_spacing,
        )  # fmt: skip
        _warn_of_low_outlets(lakes, step, context)
        return lakes

    def _flood(self, step: Step, context: EditContext) -> list[_Basin]:
        assert self.at and isinstance(self.level, float | int)
        point = self.model_copy(update={"points": [self.at]})
        (feature,) = point.features(context.space, context.workspace.inputs)
        area, spills = flood(context.ground, step.index, feature.lines[0][0], self.level, context.sea_level)
        if spills:
            where = context.where(("steps", step.index))
            context.workspace.note(
                f"{where}: no rim holds a level of {self.level:g} m, so it runs to the edge"
            )
        if area.is_empty:
            raise NoArea(f"a level of {self.level:g} m floods next to nothing; raise it")
        return [_Basin(part, self.level, feature) for part in shapely.get_parts(area)]

    def _read(self, step: Step, context: EditContext) -> list[_Basin]:
        features = self.features(context.space, context.workspace.inputs)
        levels = map_features(
            lambda feature: number_for(feature, self.level, -LARGEST, LARGEST), features, self.file
        )
        if isinstance(self.level, str) and not any(self.level in feature.properties for feature in features):
            raise InputError(f"{self.file}: no feature has the property {show(self.level)}")
        if self.file and not self.drape:
            surveyed = [feature for feature, level in zip(features, levels, strict=True) if level is None]
            forget_zeros(surveyed, self.file, step, context)
        basins, heights = [], []
        for feature, level in zip(features, levels, strict=True):
            for rings in self.polygons_of(feature):
                shore = rings[0][:, 2:]
                if level is None and not np.isnan(shore).all() and not self.drape:
                    own = float(np.nanmedian(shore))
                    heights.append(own)
                else:
                    own = np.nan if level is None else level
                basins += [
                    _Basin(part, own, feature) for part in shapely.get_parts(polygon_of(rings)) if part.area
                ]
        if not basins:
            raise NoArea(f"{self.file or 'points'}: expected a polygon that has an area, found none")
        if self.file and context.space.crs and heights and not any(heights):
            context.workspace.warn(
                f"{self.file}: all its heights are 0; if they mean nothing, add `drape = true`"
            )
        return basins


def _warn_of_low_outlets(lakes: Lakes, step: Step, context: EditContext) -> None:
    """Warn of a river of an earlier step that starts in a lake, on what is now its bed, and leaves it."""
    for earlier in context.steps:
        if not (isinstance(river := earlier.effect, Earthworks) and river.kind == "river"):
            continue
        (x, y, water), mouths = np.array([route.line[[0, -1]] for route in river.routes]).transpose(1, 2, 0)
        lake = lakes.containing(x, y)
        below = lakes.level(lake, x, y) - water
        low = (below > _LOW_OUTLET) & (lakes.containing(*mouths[:2]) != lake)
        if low.any():
            context.warn(
                step.index,
                f"the river of step {earlier.index + 1} leaves it {below[low].max():.3g} m below its level; "
                "put the lake's step first",
            )


def _lowest_shores(
    polygons: Any, terrain: Any, sea: SeaLevel | None, step: Step, context: EditContext
) -> Floats:
    """Return the lowest ground on each polygon's outer ring, sampled every half cell; else NaN."""
    lowest, ground = np.full(len(polygons), np.nan), context.ground
    shores = shapely.intersection(shapely.get_exterior_ring(polygons), terrain)
    x, y = np.nan_to_num(shapely.bounds(shores)[:, :2].T)
    half_cells = ground.spacing_at(x, y) / 2 / np.maximum(*context.space.scale(y))
    points, lake = shapely.get_coordinates(shapely.segmentize(shores, half_cells), return_index=True)
    x, y = points.T
    np.fmin.at(lowest, lake, ground.heights(step.index, x, y) - (sea.at(x, y) if sea else 0))
    return lowest
