"""Roads and tracks."""

import re
from functools import partial
from itertools import compress
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import shapely
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from cook.arrays import Floats
from cook.editing.outlines import Levels
from cook.editing.patch import HeightPatch
from cook.editing.roads.earthworks import EarlierBeds, Earthworks
from cook.editing.roads.pavement import Pavement
from cook.editing.roads.polylines import Lines, joined, parts_within, simplified, split_by_owner
from cook.editing.roads.profiles import Grading, Route
from cook.editing.roads.quads import pave
from cook.editing.shapes import Shapes, Zone, lines_of
from cook.editing.space import Box, Space
from cook.editing.step import Effect, Step
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.recipe.values import Distance, Finite, Flag, Length, Number, Table, WrongKey
from formats.geojson import Feature
from formats.text import is_number, show

_LIMITS = {"width": (0.001, 10_000.0), "cant": (-1.0, 1.0)}
_MEASURE = re.compile(r"\s*([-+]?\d{1,9}(?:\.\d+|,\d{1,2})?)\s*m?\s*")  # As OpenStreetMap has them: "7,5 m".
_KEPT = 2e-4  # Metres by which a line's own heights may change.
_SHOULDER = 1 / 80  # Of a cell: over three quantisation units of a finest tile.
_TWIST = 1e-3  # Metres by which a corner may tilt a bed. A draped one may tilt by a typical height step.


def _or_property(key: str) -> Any:
    """For a field that is a number within its limits, or the name of a feature's property."""
    low, high = _LIMITS[key]

    def check(value: object, _: ValidatorFunctionWrapHandler) -> object:
        if isinstance(value, str):
            return value
        if is_number(value) and low <= value <= high:
            return float(value)
        raise ValueError(
            f"expected a number from {low:g} to {high:g} or a property's name, found {show(value)}"
        )

    return WrapValidator(check)


class Strip(Table):
    """A strip along a corridor with a smaller bound of its own on the finest level."""

    width: Distance = Field(description="Metres beyond each edge of the bed.")
    max_error: Length = Field(description="The bound there, in metres.")


class Corridor(Shapes, Tool):
    """Cut and fill a bed for a road, a railway track or a path, with banks beside it.

    A line's own heights are kept. A line without any follows the ground, smoothed and held to `max_grade`,
    and meets the other lines that it crosses or touches. Features tagged `bridge` or `tunnel` are skipped.
    Where beds overlap, the later wins; banks never alter a bed. The bed's edges become breaklines with
    exact heights, so it stays crisp even when it is narrower than a cell.
    """

    sampled: ClassVar[bool] = False
    example: ClassVar[str] = "points = [[0, 20, 5], [64, 30, 6]]\nwidth = 6\ndepth = 0.5"

    tool: Literal["corridor"] = "corridor"
    width: Annotated[float | str, _or_property("width")] = Field(
        description="Metres across the bed, or the name of the feature property that holds them."
    )
    default_width: Annotated[Finite, Field(ge=_LIMITS["width"][0], le=_LIMITS["width"][1])] | None = Field(
        None, description="The width of features that lack that property."
    )
    depth: Number = Field(0, description="Metres from the line down to the bed, for ballast and rails.")
    cant: Annotated[float | str, _or_property("cant")] = Field(
        0,
        description="The bed's rise for each metre to the left, going along the line; or a property.",
    )
    bank_slope: Annotated[Finite, Field(ge=1e-3, le=1e6)] = Field(
        1, description="Metres that cuttings rise and embankments fall for each metre from the bed; 1 is 45°."
    )
    bank_width: Distance = Field(
        100, description="The most metres from the bed that banks reach; 0 for none."
    )
    max_grade: Distance = Field(
        0.1, description="The steepest rise for each metre of a line without heights."
    )
    smoothing: Distance = Field(20, description="Metres of such a line over which the ground is averaged.")
    drape: Flag = Field(False, description="Ignore the lines' own heights.")
    levels: Levels = Field(2, description="How many of the finest levels keep the bed's edges.")
    refine: Strip | None = Field(None, description="A smaller bound for the bed and a strip beside it.")

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        if self.points and len(self.points) < 2:
            raise WrongKey("points", "a line needs at least 2 points, found 1")
        for key in _LIMITS:
            if self.points and isinstance(name := getattr(self, key), str):
                raise WrongKey(key, f"expected a number, found {show(name)}; only a `file` has properties")
        return self

    def prepare(self, step: Step, context: EditContext) -> Effect:
        routes, spans = self._read(context)
        if not routes:
            return _NoEffect()
        box = _box_of(routes)
        spacing = context.ground.spacing(box)
        draped = np.array([not route.has_heights for route in routes])
        routes = self._with_heights(routes, spans, step, context, spacing)
        grounded = [not np.isnan(route.line).any() for route in routes]
        if not (routes := list(compress(routes, grounded))):
            return _NoEffect()
        sunk = [route._replace(line=route.line - (0, 0, self.depth)) for route in routes]
        twist = np.where(draped[grounded], max(_TWIST, spacing / 1500), _TWIST)
        pavement = Pavement(pave(sunk, twist, context.space), context.space)
        if self.refine:
            context.zones.append(_strip(routes, self.refine, step, context))
        shoulder = spacing * _SHOULDER
        near = context.space.grown(pavement.box, self.bank_width + 2 * shoulder)
        earlier = [EarlierBeds(works.pavement, other.region) for other, works in _corridors(context, near)]
        return Earthworks(routes, pavement, self.bank_slope, self.bank_width, shoulder, self.levels, earlier)

    def _read(self, context: EditContext) -> tuple[list[Route], list[Floats]]:
        """The routes near the terrain, and the lines of bridges and tunnels."""
        routes, spans, errors = [], [], []
        features = self.features(context.space, context.workspace.inputs)
        for feature in filter(lines_of, features):
            if _is_off_the_ground(feature):
                spans += lines_of(feature)
                continue
            try:
                routes += self._routes(feature, context.space)
            except InputError as error:
                errors.append(f"{self.file}: {feature.label}: {error}")
        if errors:
            more = [f"and {len(errors) - 10:,} more such features"] if len(errors) > 10 else []
            raise InputError("\n    ".join(errors[:10] + more))
        routes = self._near_terrain(routes, context) if routes else []
        heights = [route.line[:, 2] for route in routes if route.has_heights]
        if self.file and context.space.crs and heights and not any(own.any() for own in heights):
            context.workspace.warn(
                f"{self.file}: all its heights are 0; if they mean nothing, add `drape = true`"
            )
        return routes, spans

    def _routes(self, feature: Feature, space: Space) -> list[Route]:
        width, cant = self._number("width", feature, self.default_width), self._number("cant", feature, 0)
        cant = cant if space.crs else -cant  # A game's z points south.
        label = f"{self.file.name}: {feature.label}" if self.file else "corridor"
        return [
            Route(line[:, :2] if self.drape else line, width / 2, cant, label) for line in lines_of(feature)
        ]

    def _near_terrain(self, routes: list[Route], context: EditContext) -> list[Route]:
        margins = np.array([4 * route.half_width + self.bank_width for route in routes])
        parts = parts_within(
            [route.line for route in routes],
            context.space.grow(np.array(context.box), margins),
            context.space,
        )
        return [route._replace(line=part) for route, own in zip(routes, parts, strict=True) for part in own]

    def _number(self, key: str, feature: Feature, default: float | None) -> float:
        if not isinstance(name := getattr(self, key), str):
            return name
        value, (low, high) = feature.properties.get(name), _LIMITS[key]
        if value is None or value == "":
            if default is None:
                raise InputError(f"has no property {show(name)}; give it one, or give `default_{key}`")
            return default
        if isinstance(value, str) and (match := _MEASURE.fullmatch(value)):
            value = float(match[1].replace(",", "."))
        if is_number(value) and low <= value <= high:
            return float(value)
        raise InputError(
            f"property {show(name)}: expected a number from {low:g} to {high:g}, found {show(value)}"
        )

    def _with_heights(
        self, routes: list[Route], spans: list[Floats], step: Step, context: EditContext, spacing: float
    ) -> list[Route]:
        own, bare = ([route for route in routes if route.has_heights == has] for has in (True, False))
        kept = iter(
            simplified(
                Lines.of([route.line for route in own], context.space),
                np.full(len(own), _KEPT),
                context.space,
            )
            if own
            else ()
        )
        grading = Grading(
            partial(context.ground.heights, step.index),
            context.space,
            spacing,
            self.max_grade,
            self.smoothing,
        )
        draped = iter(
            grading.drape(bare, own + _earlier_routes(context, _box_of(bare)), spans) if bare else ()
        )
        return [route._replace(line=next(kept if route.has_heights else draped)) for route in routes]


class _NoEffect(Effect):
    """Of a corridor whose lines all miss the ground."""

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights

    def digest(self, box: Box) -> None:
        return None


def _is_off_the_ground(feature: Feature) -> bool:
    tags = (value for key, value in feature.properties.items() if key.lower() in ("bridge", "tunnel"))
    return any(
        str(tag).strip().lower() not in ("", "none", "no", "n", "false", "f", "0", "0.0") for tag in tags
    )


def _box_of(routes: list[Route]) -> Box:
    return Box.around(*np.concatenate([route.line[:, :2] for route in routes]).T)


def _corridors(context: EditContext, box: Box) -> list[tuple[Step, Earthworks]]:
    """The earlier corridors that meet a box."""
    found = [(step, step.effect) for step in context.steps if isinstance(step.effect, Earthworks)]
    return [(step, works) for step, works in found if box.meets(works.pavement.box)]


def _earlier_routes(context: EditContext, box: Box) -> list[Route]:
    """The routes of earlier corridors that meet a box, at the heights that later steps took them to."""
    routes = []
    for corridor, works in _corridors(context, box):
        points, owner = joined([route.line for route in works.routes])
        for step in context.steps:
            moves = step.index > corridor.index and step.effect and not isinstance(step.effect, Earthworks)
            if moves and step.region.meets(works.pavement.box):
                points[:, 2] = context.ground.carry(step, *points.T.copy())
        routes += [
            route._replace(line=line)
            for route, line in zip(works.routes, split_by_owner(points, owner), strict=True)
        ]
    return routes


def _strip(routes: list[Route], strip: Strip, step: Step, context: EditContext) -> Zone:
    lines = np.array([shapely.linestrings(route.line[:, :2]) for route in routes])
    area = shapely.union_all(
        context.space.buffer(lines, [route.half_width + strip.width for route in routes])
    )
    return Zone(
        area if step.region.box is None else shapely.intersection(area, step.region.area()), strip.max_error
    )
