"""Tools that set, shift or step the heights."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import shapely
from pydantic import Field

from cook.arrays import Floats
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step, blend
from cook.editing.targets import PolygonTarget, smoothstep
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.recipe.values import Fraction, Length, Number
from cook.tiling import Rect


class Flat(Tool, Effect):
    """Set the ground to one height."""

    example: ClassVar[str] = "height = 12.5"

    tool: Literal["flat"] = "flat"
    height: Number = Field(0, description="The height, in metres.")

    @property
    def states_heights(self) -> bool:
        return True

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return blend(patch.heights, self.height, weight)


class Raise(Tool, Effect):
    """Lift the ground, for a hill or a mound."""

    example: ClassVar[str] = 'target = { mode = "brush", points = [[40, 24]], radius = 12 }\namount = 3'

    tool: Literal["raise"] = "raise"
    amount: Number = Field(description="Metres to add.")

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights + self.amount * weight


class Lower(Tool, Effect):
    """Sink the ground, for a pit or a ditch."""

    example: ClassVar[str] = (
        'target = { mode = "brush", points = [[0, 8], [30, 20], [64, 16]], radius = 4 }\namount = 2'
    )

    tool: Literal["lower"] = "lower"
    amount: Number = Field(description="Metres to take away.")

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights - self.amount * weight


class Flatten(Tool):
    """Pull the ground toward one level, for a pad or a plateau."""

    example: ClassVar[str] = 'target = { mode = "rect", x0 = 10, z0 = 10, x1 = 40, z1 = 30, feather = 5 }'

    tool: Literal["flatten"] = "flatten"
    height: Number | None = Field(
        None, description="The level. Default: the height at the centre of the target's bounds."
    )
    strength: Fraction = Field(1, description="How much of the way to go.")

    @property
    def states_heights(self) -> bool:
        return self.height is not None

    def prepare(self, step: Step, context: EditContext) -> Effect:
        if self.height is not None:
            return _Flattening(self.height, self.strength)
        if isinstance(self.target, PolygonTarget):
            _warn_of_lakes(self.target, step, context)
        x, y = step.box.centre
        height = float(context.ground.heights(step.index, np.array([x]), np.array([y]))[0])
        if np.isnan(height) and context.ground.is_reached(step):
            raise InputError(f"there is no ground at the target's centre ({x:.10g}, {y:.10g}); give `height`")
        return _Flattening(height, 0 if np.isnan(height) else self.strength)


def _warn_of_lakes(target: PolygonTarget, step: Step, context: EditContext) -> None:
    """Warn if the polygons have their own heights, or lie apart: one level for all is probably a mistake."""
    features = target.features(context.space, context.workspace.inputs)
    has_heights = any(rings[0][:, 2:].any() for feature in features for rings in target.polygons_of(feature))
    if has_heights or shapely.get_num_geometries(step.region.area()) > 1:
        context.warn(
            step.index,
            f"it takes one level from the centre of the target{', and ignores its heights' * has_heights}; "
            'give `height`, or use tool = "lake", which gives each polygon its own level',
        )


@dataclass(frozen=True)
class _Flattening(Effect):
    height: float
    strength: float

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return blend(patch.heights, self.height, weight * self.strength) if self.strength else patch.heights

    def digest(self, box: Rect) -> str:
        return repr(self.height)


class Terrace(Tool, Effect):
    """Cut the ground into level steps: each height goes to the nearest one."""

    example: ClassVar[str] = "interval = 4\nramp = 0.3"

    tool: Literal["terrace"] = "terrace"
    interval: Length = Field(description="Metres from one step to the next.")
    offset: Number = Field(0, description="The height of one of the steps.")
    ramp: Fraction = Field(
        0, description="The part of each interval that becomes a smooth rise; 0 leaves cliffs."
    )

    @property
    def states_heights(self) -> bool:
        return True

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        steps = (patch.heights - self.offset) / self.interval
        below = np.floor(steps)
        past_half = steps - below - 0.5
        rise = smoothstep(past_half / self.ramp + 0.5) if self.ramp else past_half >= 0
        return blend(patch.heights, (below + rise) * self.interval + self.offset, weight)
