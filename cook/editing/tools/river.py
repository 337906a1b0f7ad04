"""Rivers and streams."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cook.arrays import Floats
from cook.editing.roads.banks import Banks
from cook.editing.roads.routes import Route
from cook.editing.roads.tool import LineTool, Slope, earlier_routes
from cook.editing.space import Space
from cook.editing.step import Effect, Step
from cook.editing.tool import EditContext
from cook.editing.water.rivers import water_levels
from cook.recipe.values import Distance, Flag
from formats.geojson import Feature


class River(LineTool):
    """Dig a river or a stream, whose bed never rises downstream, and add it to the water mask.

    Lines run downstream. The water follows the ground, or the lines' own heights, and cuts through whatever
    rises in its way. Tributaries meet at one level. A feature tagged `tunnel` is a culvert, and is not dug.
    """

    bed_kind: ClassVar[Literal["river"]] = "river"
    cliff_advice: ClassVar[str] = "put the rivers in one file, or the main river's step first"
    example: ClassVar[str] = "points = [[0, 8], [30, 20], [64, 16]]\nwidth = 5\ndepth = 1.5"

    tool: Literal["river"] = "river"
    depth: Distance = Field(1, description="Metres from the water down to the bed.")
    bank_slope: Slope = Field(0.7, description="The steepest rise of a bank for each metre from the bed.")
    reverse: Flag = Field(False, description="The lines run upstream.")

    def prepare(self, step: Step, context: EditContext) -> Effect:
        return self.build(step, context, self.depth, Banks(self.bank_slope, self.bank_width, self.depth))

    def joining_gap(self, deeper: float) -> float:
        return 0.01 + max(deeper, 0)  # Warping the bed upward would make it rise downstream.

    def route(self, line: Floats, feature: Feature, width: float, space: Space) -> Route:
        return super().route(line[::-1] if self.reverse else line, feature, width, space)

    def solve(
        self, routes: list[Route], spans: list[Route], step: Step, context: EditContext
    ) -> list[Floats]:
        lines = water_levels(
            routes, earlier_routes(routes, "river", context), spans, context.ground, step.index
        )
        self._warn_of_climbs(routes, lines, step, context)
        return lines

    def _warn_of_climbs(
        self, routes: list[Route], lines: list[Floats], step: Step, context: EditContext
    ) -> None:
        """Warn of a line that hardly descends while the ground climbs: it was probably drawn upstream."""
        x, y, levels = np.array([line[[0, -1]] for line in lines]).reshape(-1, 3).T
        ground = context.ground.heights(step.index, x, y).reshape(-1, 2)
        ends = np.array(
            [
                under if route.draped else route.line[[0, -1], 2]
                for route, under in zip(routes, ground, strict=True)
            ]
        )
        climb, fall = ends[:, 1] - ends[:, 0], levels[::2] - levels[1::2]
        noise = (
            1 + context.ground.spacing_at(x[::2], y[::2]) / 4
        )  # Metres by which a DEM may misplace a valley floor.
        if (wrong := np.flatnonzero(climb > noise + 2 * fall)).size:
            worst = wrong[climb[wrong].argmax()]
            others = f" (as do {wrong.size - 1:,} more lines)" if wrong.size > 1 else ""
            context.warn(
                step.index,
                f"{routes[worst].label} ends {climb[worst]:.3g} m higher than it starts{others}, "
                "so it digs a gorge; draw it downstream, or set `reverse`",
            )
