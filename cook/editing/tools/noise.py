"""Fractal noise added to the heights."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import Field

from cook.arrays import Floats
from cook.editing.noise import Fractal, noise_scale
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step
from cook.editing.tool import EditContext, Tool
from cook.recipe.values import Number
from cook.tiling import Rect


class Noise(Fractal, Tool):
    """Add fractal noise, for hills, mountains or roughness.

    The pattern is fixed to the terrain's coordinates, not to the target, and does not repeat.
    """

    example: ClassVar[str] = "seed = 7\namplitude = 20\nwavelength = 120\nridge = 0.5"

    tool: Literal["noise"] = "noise"
    amplitude: Number = Field(1, description="The most metres added or taken away.")

    def prepare(self, step: Step, context: EditContext) -> Effect:
        return _AddedNoise(self, noise_scale(context.space, step.box))


@dataclass(frozen=True)
class _AddedNoise(Effect):
    tool: Noise
    scale: tuple[float, float]

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        noise = self.tool.fractal(patch.x * self.scale[0], patch.y * self.scale[1])
        return patch.heights + noise * self.tool.amplitude * weight

    def digest(self, box: Rect) -> str:
        return repr(self.scale)
