"""Erosion by rivers and by rockfall."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from cook.arrays import Floats
from cook.editing.noise import Seed
from cook.editing.patch import HeightPatch
from cook.editing.prepared import Domain, Prepared
from cook.editing.step import NO_EFFECT, Effect, Step
from cook.editing.tool import EditContext, Tool
from cook.recipe.values import Finite, Length, Number
from cook.tiling import Rect


class Erode(Tool):
    """Carve valleys and gullies as rivers do, and lay down scree and floodplains, for mountains that drain.

    It works on all the samples in the target's bounds at once, up to 8193², and water leaves at their edge.
    The result is cached until an earlier step or a source changes there. Later steps can be masked by the
    `sediment` that it leaves.
    """

    example: ClassVar[str] = "years = 200_000\ntalus = 33"

    tool: Literal["erode"] = "erode"
    years: Annotated[Finite, Field(ge=0, le=1e7)] = Field(
        150_000, description="How long rivers cut: 50,000 leaves young gullies, and 500,000 worn hills."
    )
    valley_width: Length | None = Field(
        None,
        description="Metres across the widest new valleys. Default: up to a quarter of the ground.",
    )
    talus: Annotated[Finite, Field(ge=1, le=89)] | None = Field(
        None,
        description="Degrees above which rock falls as scree. Default: 37, or more on steep ground.",
    )
    floodplain: Annotated[Finite, Field(ge=0.01, le=20)] | None = Field(
        None,
        description="Degrees of slope at which sediment fills valleys; more gives wider floors. "
        "Default: a twentieth of the mean slope.",
    )
    sea_level: Number | None = Field(
        None, description="Rivers end at this height, and ground at or below it is left alone."
    )
    seed: Seed = Field(0, description="Chooses where the gullies form.")

    def prepare(self, step: Step, context: EditContext) -> Effect:
        box = step.box.clipped(context.box)
        if not step.box.meets(context.box) or not (domain := Domain.covering(box, context.ground.grids)):
            return NO_EFFECT
        domain.check_size("erosion", "give a smaller `target`")
        if not domain.is_whole:
            context.warn(
                step.index,
                "its target lies on sources of unlike grids, and only the part on the largest is eroded; "
                "narrow the target, or make the sources one grid with `cook bake`",
            )
        sea_level = -math.inf if self.sea_level is None else self.sea_level
        if self.sea_level is not None and (sea := context.sea_level):
            sea_level += float(sea.at(*map(np.array, box.centre)))
        talus, floodplain = (
            angle and math.tan(math.radians(angle)) for angle in (self.talus, self.floodplain)
        )
        settings = self.years, self.valley_width, talus, floodplain, sea_level, self.seed
        compute, store = partial(_erode, settings), context.workspace.store
        return Erosion(Prepared.of(domain, step.index, compute, ("erode", settings), store))


def _erode(settings: tuple[Any, ...], heights: Floats, spacing: tuple[float, float]) -> tuple[Floats, Floats]:
    from cook.editing.erosion.simulation import Settings, erode

    eroded = erode(heights, spacing, Settings(*settings))
    return eroded.heights - heights, eroded.sediment


@dataclass(frozen=True)
class Erosion(Effect):
    result: Prepared

    def change(self, patch: HeightPatch) -> Floats:
        """Metres added to the heights, where the step's weight is 1."""
        return self.result.at(patch, 0)

    def sediment(self, patch: HeightPatch) -> Floats:
        """Metres of scree and alluvium left on the bedrock, where the step's weight is 1."""
        return self.result.at(patch, 1)

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights + self.change(patch) * weight

    def bounds(self) -> Rect:
        return self.result.box

    def digest(self, box: Rect) -> str:
        return self.result.key
