"""Blurring."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cook.arrays import Floats
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step, blend
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.recipe.values import Fraction, Length

MAX_RADIUS = 1024  # Samples.
_ROUNDING = 1e-13  # A relative change this small is rounding error, and ignored so that lakes stay level.


def check_radius(key: str, radius: float | None, spacing: float) -> None:
    if radius and radius > MAX_RADIUS * spacing:
        raise InputError(f"`{key}` is over the limit of {MAX_RADIUS:,} samples, {MAX_RADIUS * spacing:g} m")


class Smooth(Tool, Effect):
    """Blur the ground, to soften it or take out noise.

    The blur is a bell curve along rows and columns. It reads the heights as they were before the step, and
    leaves out samples that have no height.
    """

    example: ClassVar[str] = "radius = 3"

    tool: Literal["smooth"] = "smooth"
    radius: Length | None = Field(None, description="Metres that the blur reaches. Default: two samples.")
    strength: Fraction = Field(1, description="How much of the way to go.")

    def prepare(self, step: Step, context: EditContext) -> Effect:
        check_radius("radius", self.radius, context.ground.spacing(step.box))
        return self

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        columns, rows = (max(1, int(self._samples(metres) + 1e-6)) for metres in spacing)
        return rows, columns

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        from scipy.ndimage import correlate1d  # No running sums, so results do not depend on the window.

        margins = self.margin(patch.view.spacing)
        around = patch.with_margin(*margins)
        known = ~np.isnan(around)
        sums = np.stack([np.where(known, around, 0), known])
        for axis, margin, spacing in zip((1, 2), margins, patch.view.spacing[::-1], strict=True):
            bell = np.exp(-2 * (np.arange(-margin, margin + 1) / self._samples(spacing)) ** 2)
            sums = correlate1d(sums, bell, axis).take(range(margin, sums.shape[axis] - margin), axis)
        mean = sums[0] / np.maximum(sums[1], 1)
        level = np.abs(mean - patch.heights) <= _ROUNDING * np.abs(mean)
        return blend(patch.heights, np.where(level, patch.heights, mean), weight * self.strength)

    def _samples(self, spacing: float) -> float:
        return self.radius / spacing if self.radius else 2
