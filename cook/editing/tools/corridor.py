"""Roads and tracks."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import shapely
from pydantic import Field

from cook.arrays import Floats
from cook.editing.line_tool import BANK_WIDTH, LineTool, Slope, earlier_routes
from cook.editing.properties import number_for, number_or_property
from cook.editing.roads.banks import Banks
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.polylines import Polylines, simplified
from cook.editing.roads.profiles import Grading
from cook.editing.roads.routes import Route, is_tagged
from cook.editing.shapes import Zone
from cook.editing.space import Space
from cook.editing.step import Effect, Step
from cook.editing.tool import EditContext
from cook.recipe.values import Distance, Length, Number, Table
from formats.geojson import Feature

_ABUTMENT = 0.05  # Metres.
_KEPT = 2e-4  # Metres by which simplifying may change a line's own heights.


class Strip(Table):
    """A strip along a corridor with a smaller bound of its own on the finest level."""

    width: Distance = Field(description="Metres beyond each edge of the bed.")
    max_error: Length = Field(description="The bound there, in metres.")


class Corridor(LineTool):
    """Cut and fill a bed for a road, a railway track or a path, with banks beside it.

    A line's own heights are kept. A line without any follows the ground, smoothed and held to `max_grade`,
    and meets the other lines that it crosses or touches. A feature tagged `bridge` gets a deck in place of a
    bed, and one tagged `tunnel` is skipped. At a junction the side road is warped to meet the main one; banks
    never alter a bed. The bed's edges become breaklines with exact heights, so it stays crisp even when it is
    narrower than a cell.
    """

    bed_kind: ClassVar[Literal["road"]] = "road"
    cliff_advice: ClassVar[str] = "give both one height there, or tag one `bridge` or `tunnel`"
    example: ClassVar[str] = "points = [[0, 20, 5], [64, 30, 6]]\nwidth = 6\ndepth = 0.5"

    tool: Literal["corridor"] = "corridor"
    depth: Number = Field(0, description="Metres from the line down to the bed, for ballast and rails.")
    cant: Annotated[float | str, number_or_property(-1, 1)] = Field(
        0, description="The bed's rise for each metre to the left, going along the line; or a property."
    )
    bank_width: Distance | None = Field(
        None,
        description="The most metres from the bed that banks reach; 0 for none. "
        "Default: 100, and if any would end there in a wall, all steepen from 20 m out.",
    )
    bank_slope: Slope = Field(
        1, description="Metres that cuttings rise and embankments fall for each metre from the bed; 1 is 45°."
    )
    max_grade: Distance = Field(
        0.1, description="The steepest rise for each metre of a line without heights."
    )
    smoothing: Distance = Field(20, description="Metres of such a line over which the ground is averaged.")
    refine: Strip | None = Field(None, description="A smaller bound for the bed and a strip beside it.")

    def prepare(self, step: Step, context: EditContext) -> Effect:
        banks = Banks(self.bank_slope, BANK_WIDTH if self.bank_width is None else self.bank_width)
        effect = self.build(step, context, self.depth, banks)
        if self.refine and isinstance(effect, Earthworks):
            context.zones.append(_strip(effect.routes, self.refine, step, context))
        return effect

    def route(self, line: Floats, feature: Feature, width: float, space: Space) -> Route:
        cant = number_for(feature, self.cant, -1, 1) or 0
        route = super().route(line, feature, width, space)
        return route._replace(cant=cant if space.crs else -cant)  # A game terrain's z runs south.

    def solve(
        self, routes: list[Route], spans: list[Route], step: Step, context: EditContext
    ) -> list[Floats]:
        own, draped = ([route for route in routes if route.draped == flag] for flag in (False, True))
        kept = iter(
            simplified(Polylines.of([route.line for route in own], context.space), _KEPT, context.space)
            if own
            else ()
        )
        grading = Grading(context.ground, step.index, self.max_grade, self.smoothing)
        graded = iter(
            grading.drape(
                draped,
                own + _abutments(spans, context.space) + earlier_routes(draped, "road", context),
                spans,
            )
            if draped
            else ()
        )
        return [next(graded if route.draped else kept) for route in routes]


def _abutments(spans: list[Route], space: Space) -> list[Route]:
    """The very ends of the bridges that have heights, for the roads that lead to them to meet."""
    ends = []
    for span in spans:
        if not span.draped and is_tagged(span.properties, "bridge"):
            for end, onward in (span.line[:2], span.line[:-3:-1]):
                share = _ABUTMENT / np.hypot(*(onward - end)[:2] * space.scale(end[1]))
                line = np.array([end, end + (onward - end) * min(share, 1)])
                ends.append(span._replace(line=line, half_width=_ABUTMENT))
    return ends


def _strip(routes: list[Route], strip: Strip, step: Step, context: EditContext) -> Zone:
    lines = np.array([shapely.linestrings(route.line[:, :2]) for route in routes])
    area = shapely.union_all(
        context.space.buffer(lines, [route.half_width + strip.width for route in routes])
    )
    return Zone(
        area if step.region.box is None else shapely.intersection(area, step.region.area()), strip.max_error
    )
