"""What `corridor` and `river` share: reading lines, paving them, and reporting what went wrong."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from cook.arrays import Floats
from cook.editing.outlines import Levels
from cook.editing.properties import map_features, number_for, number_or_property
from cook.editing.roads.banks import Banks, Wall, bank_footprint
from cook.editing.roads.bed import DEFAULT_TOLERANCE, SHOULDER, Bed, bed_of, within_target
from cook.editing.roads.beds import Beds, PlacedBeds
from cook.editing.roads.centre_lines import placed_lines
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.junctions import AT_GRADE
from cook.editing.roads.pavement import Pavement
from cook.editing.roads.polylines import Polylines, joined, parts_within, split_by_owner
from cook.editing.roads.quads import pave
from cook.editing.roads.ranking import ranking
from cook.editing.roads.routes import Route, is_tagged
from cook.editing.roads.seams import EarlierBed, join
from cook.editing.shapes import SurveyedShapes, lines_of
from cook.editing.space import Space
from cook.editing.step import NO_EFFECT, Effect, Step
from cook.editing.tool import EditContext, Tool
from cook.editing.unknown_heights import forget_zeros, known_and_unknown
from cook.errors import InputError
from cook.recipe.values import Distance, Finite, Flag, Length, WrongKey
from cook.sources.limits import check_height_limit
from cook.tiling import Rect
from formats.geojson import Feature
from formats.text import abridged, show

BANK_WIDTH = 100  # Metres, by default.
_STRAIGHT_BANK = 20.0  # Metres from the bed at which default banks steepen, if they would end in a wall.
WIDTHS = 0.001, 10_000.0
Slope = Annotated[Finite, Field(ge=1e-3, le=1e6)]

_TWIST = 1e-3  # Metres by which a corner may tilt a bed...
_DRAPED_TWIST = 1500  # ...or a draped bed, by a cell over this. That is about a finest tile's height step.
_GEOID_SPACING = 500.0  # Metres over which a geoid is straight to a few millimetres.
_MOST_WARNINGS = 5  # Of one kind, for one step.


class LineTool(SurveyedShapes, Tool):
    """A step that lays a bed along lines."""

    sampled: ClassVar[bool] = False
    bed_kind: ClassVar[Literal["road", "river"]]
    cliff_advice: ClassVar[str]  # What to do about two beds that overlap at different heights.

    width: Annotated[float | str, number_or_property(*WIDTHS)] = Field(
        description="Metres across the bed, or the name of the feature property that holds them."
    )
    default_width: Annotated[Finite, Field(ge=WIDTHS[0], le=WIDTHS[1])] | None = Field(
        None, description="The width of features that lack that property."
    )
    bank_width: Distance | None = None  # Each tool has its own default.
    drape: Flag = Field(False, description="Ignore the lines' own heights.")
    levels: Levels = Field(2, description="How many of the finest levels keep the bed's edges.")
    tolerance: Length = Field(
        DEFAULT_TOLERANCE, description="Metres by which the finest level may depart from the bed."
    )

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        if self.points and len(self.points) < 2:
            raise WrongKey("points", "a line needs at least 2 points, found 1")
        for key in ("width", "cant"):
            if self.points and isinstance(name := getattr(self, key, 0), str):
                raise WrongKey(key, f"expected a number, found {show(name)}; only a `file` has properties")
        return self

    @abstractmethod
    def solve(
        self, routes: list[Route], spans: list[Route], step: Step, context: EditContext
    ) -> list[Floats]:
        """Return each route's line with its final heights; NaN for one that has no ground to follow."""

    def paved(self, routes: list[Route], step: Step, context: EditContext) -> list[Route]:
        """Return the parts of the solved routes that have a bed."""
        return routes

    def joining_gap(self, deeper: float) -> float:
        """The largest step in height, in metres, at which it joins an earlier bed that is dug `deeper`."""
        return AT_GRADE + abs(deeper)

    def route(self, line: Floats, feature: Feature, width: float, space: Space) -> Route:
        label = f"{self.file.name}: {feature.label}" if self.file else self.tool
        line = line[:, :2] if self.drape else line
        return Route(line, width / 2, 0, label, line.shape[1] == 2, feature.properties)

    def build(self, step: Step, context: EditContext, depth: float, banks: Banks) -> Effect:
        """Return the step's `Earthworks`, with the beds `depth` metres under the lines."""
        routes, spans = self._read(step, banks, context)
        space = context.space
        lines = self.solve(routes, spans, step, context) if routes else []
        routes = [
            route._replace(line=line)
            for route, line in zip(routes, lines, strict=True)
            if not np.isnan(line).any()
        ]
        if not routes:
            if spans and not lines:
                context.warn(
                    step.index,
                    "has only bridges and tunnels; put them in the file of the lines that they join",
                )
            return NO_EFFECT
        routes = [routes[index] for index in ranking(routes, space)]
        if not (paved := self.paved(routes, step, context)):
            return NO_EFFECT
        sunk = [route._replace(line=route.line - (0, 0, depth)) for route in paved]
        check_height_limit(np.concatenate([route.line[:, 2] for route in sunk]), "its bed")
        starts = np.array([route.line[0] for route in paved])
        spacings = context.ground.spacing_at(starts[:, 0], starts[:, 1])
        is_draped = [route.draped for route in paved]
        twist = np.where(is_draped, np.maximum(_TWIST, spacings / _DRAPED_TWIST), _TWIST)
        pavement = Pavement(pave(sunk, twist, space), paved, space)

        shoulder = SHOULDER * context.ground.coarsest_spacing
        around = space.grown(pavement.box, banks.width + 2 * shoulder)
        earlier = [
            other
            for other in (*context.member_beds, *context.beds_near(around))
            if isinstance(other.effect, Bed) and around.meets(other.effect.box)
        ]
        pavement = self._joined(pavement, earlier, depth, step, context)
        walls = _walls(pavement, banks, step, context)
        if walls and self.bank_width is None:
            banks = replace(banks, straight=min(banks.straight, _STRAIGHT_BANK))
            walls = _walls(pavement, banks, step, context)
        _warn_of_walls(walls, step, context)
        return Earthworks(
            self.bed_kind,
            routes,
            spans,
            depth,
            pavement,
            banks,
            shoulder,
            self.levels,
            self.tolerance,
            earlier,
            bank_footprint(banks, pavement, context.ground, step.index, context.workspace.store),
        )

    def _read(self, step: Step, banks: Banks, context: EditContext) -> tuple[list[Route], list[Route]]:
        """Return the routes near the terrain, and the bridges and tunnels."""

        def read(feature: Feature) -> list[Route]:
            width = number_for(feature, self.width, *WIDTHS) or self.default_width
            if width is None and not _is_span(feature):
                raise InputError(f"has no property {show(self.width)}; give it one, or give `default_width`")
            parts = [part for line in lines_of(feature) for part in known_and_unknown(line)]
            return [self.route(part, feature, width or 0, context.space) for part in parts]

        features = list(filter(lines_of, self.features(context.space, context.workspace.inputs)))
        if self.file and not self.drape:
            forget_zeros(features, self.file, step, context)
        routes, spans = list[Route](), list[Route]()
        for feature, own in zip(features, map_features(read, features, self.file), strict=True):
            (spans if _is_span(feature) else routes).extend(own)
        routes = self._near_terrain(routes, banks, context) if routes else []
        heights = [route.line[:, 2] for route in routes if not route.draped]
        if self.file and context.space.crs and heights and not any(own.any() for own in heights):
            context.workspace.warn(
                f"{self.file}: all its heights are 0; if they mean nothing, add `drape = true`"
            )
        return _from_datum(routes, context), _from_datum(spans, context)

    def _near_terrain(self, routes: list[Route], banks: Banks, context: EditContext) -> list[Route]:
        margins = np.array([4 * route.half_width + banks.width for route in routes])
        boxes = context.space.grow(np.array(context.box), margins)
        parts = parts_within([route.line for route in routes], boxes, context.space)
        return [route._replace(line=part) for route, own in zip(routes, parts, strict=True) for part in own]

    def _joined(
        self, pavement: Pavement, earlier: list[Step], depth: float, step: Step, context: EditContext
    ) -> Pavement:
        """Join the pavement to the beds of the `earlier` steps, and warn where it crosses one apart."""
        tree = shapely.STRtree(pavement.polygons)
        beds: list[EarlierBed] = []
        covers: list[Any] = []  # The polygons of later steps that may hide an earlier bed.
        mouths = set[str]()  # A river's bed lies below the surface of a lake that it enters.
        for other in reversed(earlier):
            bed = bed_of(other)
            areas = bed.areas_of(self.bed_kind) if isinstance(bed, PlacedBeds) else bed.polygons
            if not (near := np.unique(tree.query(areas)[0])).size:
                continue
            movers = [mover for mover in context.movers if mover.index > other.index]
            surface = Beds([other, *movers], context.ground, None)
            alike = isinstance(bed, Earthworks) and bed.kind == self.bed_kind
            at_grade = self.joining_gap(bed.depth - depth) if isinstance(bed, Earthworks) and alike else -1
            labels = [f"step {other.index + 1} ({bed.labels[index]})" for index in near]
            if (self.bed_kind, bed.kind) == ("river", "lake"):
                mouths.update(labels)
            if isinstance(bed, PlacedBeds):
                at_grade, labels = self.joining_gap(0), bed.labels
            polygons = within_target(areas[near], other)
            beds.insert(0, EarlierBed(_uncovered(polygons, covers), labels, surface.heights, at_grade))
            covers += list(polygons) if len(bed.cliffs) else []
        joins, crossings = join(pavement, beds)
        messages = {}  # One for each pair of features.
        for piece, label, x, y, gap in sorted(crossings, key=lambda crossing: -crossing.gap):
            is_in_target = step.region.weight(np.array([x]), np.array([y]))[0] > 0
            if gap > AT_GRADE and label not in mouths and is_in_target:
                own = pavement.labels[piece]
                messages[own, label] = (
                    f"{own} and {label} cross {gap:.3g} m apart in height at ({x:.9g}, {y:.9g}), "
                    f"which leaves a cliff; {self.cliff_advice}"
                )
        _warn(list(messages.values()), "crossings", step, context)
        return pavement.joined(joins)


def _walls(pavement: Pavement, banks: Banks, step: Step, context: EditContext) -> list[Wall]:
    def ground(x: Floats, y: Floats) -> Floats:
        heights = context.ground.heights(step.index, x, y)
        return np.where(context.ground.weight(step, x, y) > 0, heights, np.nan)

    return banks.walls(pavement, ground, max(context.ground.spacing(pavement.box), banks.width / 10))


def _warn_of_walls(walls: list[Wall], step: Step, context: EditContext) -> None:
    messages = [
        f"a bank of {label} ends in a wall {height:.3g} m high at ({x:.9g}, {y:.9g}); "
        "raise `bank_width` or `bank_slope`, or keep the line nearer the ground"
        for x, y, height, label in walls
    ]
    _warn(messages, "features with walls", step, context)


def earlier_routes(routes: list[Route], kind: str, context: EditContext) -> list[Route]:
    """The routes of earlier steps of one kind near `routes`, at the heights that later steps took them to."""
    box = Rect.around(*np.concatenate([route.line[:, :2] for route in routes]).T)
    box = context.space.grown(box, max(route.half_width for route in routes))
    movers, found = context.movers, []
    for step in context.beds_near(box):
        if not (isinstance(bed := step.effect, Earthworks) and bed.kind == kind):
            continue
        near = [bed.routes[index] for index in np.flatnonzero(box.meets(bed.route_boxes))]
        later = [mover for mover in movers if mover.index > step.index and mover.region.meets(bed.box)]
        if near and later:
            points, owner = joined([route.line for route in near])
            for mover in later:
                points[:, 2] = context.ground.carry(mover, *points.T.copy())
            near = [
                route._replace(line=line)
                for route, line in zip(near, split_by_owner(points, owner), strict=True)
            ]
        found += near
    for step in context.member_beds:
        if isinstance(placed := step.effect, PlacedBeds) and box.meets(placed.box):
            lines = placed_lines(placed, Beds([step, *movers], context.ground, None))
            found += [route for own, route, is_span in lines if bed_of(own).kind == kind and not is_span]
    return found


def _uncovered(polygons: Any, covers: list[Any]) -> Any:
    """Return an array of polygons, less the parts under any of the `covers`."""
    visible = polygons.copy()
    for index, cover in shapely.STRtree(covers).query(polygons, "intersects").T:
        visible[index] = shapely.difference(visible[index], covers[cover])
    return visible


def _warn(messages: list[str], what: str, step: Step, context: EditContext) -> None:
    for message in abridged(messages, _MOST_WARNINGS, what):
        context.warn(step.index, message)


def _is_span(feature: Feature) -> bool:
    return is_tagged(feature.properties, "bridge", "tunnel")


def _from_datum(routes: list[Route], context: EditContext) -> list[Route]:
    """Return the routes with their own heights converted from the recipe's datum."""
    surveyed = [route.line for route in routes if not route.draped]
    if not surveyed or not (sea := context.sea_level):
        return routes
    points, owner, _ = Polylines.of(surveyed, context.space).subdivided(_GEOID_SPACING)
    points[:, 2] += sea.at(points[:, 0], points[:, 1])
    lines = iter(split_by_owner(points, owner))
    return [route if route.draped else route._replace(line=next(lines)) for route in routes]
