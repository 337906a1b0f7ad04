"""Rivers and streams."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, create_model, model_validator

from cook.arrays import Floats
from cook.editing.line_tool import BANK_WIDTH, LineTool, Slope, earlier_routes
from cook.editing.roads.banks import Banks
from cook.editing.roads.beds import Beds
from cook.editing.roads.routes import Route
from cook.editing.space import Space
from cook.editing.step import Effect, Step
from cook.editing.tool import EditContext
from cook.editing.water.downhill import run_downhill
from cook.editing.water.rivers import channels, water_levels
from cook.editing.water.standing import StandingWater
from cook.recipe.values import Distance, Flag, Pair, WrongKey
from formats.geojson import Feature

_FREEBOARD = 6.0  # Metres above the water up to which a bank keeps its slope.


# `from` is a keyword of Python, so no class body can declare it.
_SOURCE = Field(None, description="In place of lines: a point to run downhill from, to water or to the edge.")
_FIELDS: dict[str, Any] = {"from": (Pair | None, _SOURCE)}
if TYPE_CHECKING:
    _FromPoint = LineTool
else:
    _FromPoint = create_model("_FromPoint", __base__=LineTool, **_FIELDS)


class River(_FromPoint):
    """Dig a river or a stream, whose bed never rises downstream, and add it to the water mask.

    Lines run downstream. The water follows the ground, or the lines' own heights, and cuts through whatever
    rises in its way. Tributaries meet at one level, and it meets lakes and the sea at theirs.
    A feature tagged `tunnel` is a culvert, and is not dug. With `from`, it finds its own way down.
    """

    bed_kind: ClassVar[Literal["river"]] = "river"
    cliff_advice: ClassVar[str] = "put the rivers in one file, or the main river's step first"
    example: ClassVar[str] = "points = [[0, 8], [30, 20], [64, 16]]\nwidth = 5\ndepth = 1.5"

    tool: Literal["river"] = "river"
    depth: Distance = Field(1, description="Metres from the water down to the bed.")
    bank_slope: Slope = Field(0.7, description="The rise of a bank for each metre from the bed.")
    bank_width: Distance | None = Field(
        None,
        description="The most metres from the bed that banks of that slope reach; 0 for none. "
        "Default: they steepen from 6 m above the water, until they meet the ground.",
    )
    reverse: Flag = Field(False, description="The lines run upstream.")

    @property
    def source(self) -> tuple[float, float] | None:
        return getattr(self, "from")

    @property
    def needs_shapes(self) -> bool:
        return self.source is None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source and (self.points or self.file or self.reverse):
            raise WrongKey("from", "it finds its own line, so it takes no `points`, `file` or `reverse`")
        if self.source and isinstance(self.width, str):
            raise WrongKey("width", "expected a number; only a `file` has properties")
        return self

    def prepare(self, step: Step, context: EditContext) -> Effect:
        if self.source:
            return self._with_course(step, context).prepare(step, context)
        if self.bank_width is None:
            straight = min((self.depth + _FREEBOARD) / self.bank_slope, BANK_WIDTH / 2)
            banks = Banks(self.bank_slope, BANK_WIDTH, self.depth, straight)
        else:
            banks = Banks(self.bank_slope, self.bank_width, self.depth)
        return self.build(step, context, self.depth, banks)

    def _with_course(self, step: Step, context: EditContext) -> "River":
        """The same river, with the `points` that it runs through from its source."""
        point, workspace = self.model_copy(update={"points": [self.source]}), context.workspace
        source = point.features(context.space, workspace.inputs)[0].lines[0][0]
        standing = _standing_water(step, context)
        line = run_downhill(source, float(self.width), standing, context.box, workspace.store)
        return self.model_copy(update={"from": None, "crs": None, "points": line.tolist()})

    def paved(self, routes: list[Route], step: Step, context: EditContext) -> list[Route]:
        standing = _standing_water(step, context)
        if standing.is_absent:
            return routes
        parts = (channels(route, self.depth, standing) if route.draped else [route] for route in routes)
        return [part for some in parts for part in some]

    def joining_gap(self, deeper: float) -> float:
        return 0.01 + max(deeper, 0)  # Warping the bed upward would make it rise downstream.

    def route(self, line: Floats, feature: Feature, width: float, space: Space) -> Route:
        return super().route(line[::-1] if self.reverse else line, feature, width, space)

    def solve(
        self, routes: list[Route], spans: list[Route], step: Step, context: EditContext
    ) -> list[Floats]:
        standing = _standing_water(step, context)
        lines = water_levels(routes, earlier_routes(routes, "river", context), spans, standing)
        self._warn_of_climbs(routes, lines, standing, context)
        return lines

    def _warn_of_climbs(
        self, routes: list[Route], lines: list[Floats], standing: StandingWater, context: EditContext
    ) -> None:
        """Warn of a line that hardly descends while the ground climbs: it was probably drawn upstream."""
        x, y, levels = np.array([line[[0, -1]] for line in lines]).reshape(-1, 3).T
        ground = standing.surface(x, y).reshape(-1, 2)
        ends = np.array(
            [
                under if route.draped else route.line[[0, -1], 2]
                for route, under in zip(routes, ground, strict=True)
            ]
        )
        climb, fall = ends[:, 1] - ends[:, 0], levels[::2] - levels[1::2]
        # The metres by which a DEM may misplace a valley floor.
        noise = 1 + context.ground.spacing_at(x[::2], y[::2]) / 4
        if (wrong := np.flatnonzero(climb > noise + 2 * fall)).size:
            worst = wrong[climb[wrong].argmax()]
            others = f" (as do {wrong.size - 1:,} more lines)" if wrong.size > 1 else ""
            context.warn(
                standing.index,
                f"{routes[worst].label} ends {climb[worst]:.3g} m higher than it starts{others}, "
                "so it digs a gorge; draw it downstream, or set `reverse`, or put its lake first",
            )


def _standing_water(step: Step, context: EditContext) -> StandingWater:
    beds = Beds.of(context.all_steps, context.ground, None)
    sea = context.find_sea(context) if context.find_sea else None
    coming = tuple(context.coming_lakes.values())
    return StandingWater(context.ground, step.index, beds, coming, sea, context.flattens_sea)
