"""Blurring."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cook.arrays import Array, Floats
from cook.editing.patch import HeightPatch
from cook.editing.step import Effect, Step, blend
from cook.editing.tool import EditContext, Tool
from cook.errors import InputError
from cook.jit import kernel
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
        margins, bells = self.margin(patch.view.spacing), []
        for margin, spacing in zip(margins, patch.view.spacing[::-1], strict=True):
            bells.append(np.exp(-2 * (np.arange(-margin, margin + 1) / self._samples(spacing)) ** 2))
        around = patch.with_margin(*margins)
        if (known := ~np.isnan(around)).all():  # Every sample then has the same sum of weights.
            known = known[: len(bells[0]), : len(bells[1])]
        else:
            around = np.where(known, around, 0)
        mean = _blurred(around, *bells) / np.maximum(_blurred(known, *bells), 1)
        level = np.abs(mean - patch.heights) <= _ROUNDING * np.abs(mean)
        return blend(patch.heights, np.where(level, patch.heights, mean), weight * self.strength)

    def _samples(self, spacing: float) -> float:
        return self.radius / spacing if self.radius else 2


def _blurred(values: Array, down: Floats, across: Floats) -> Floats:
    """Filter along columns and then along rows. The result lacks the margin that the filters read."""
    rows, width = len(values) - len(down) + 1, values.shape[1]
    half, whole = np.empty(rows * width), np.empty(rows * width)
    _correlate(np.ascontiguousarray(values, float).ravel(), down, width, half)
    _correlate(half, across, 1, whole[: whole.size - len(across) + 1])
    return whole.reshape(rows, width)[:, : width - len(across) + 1]


@kernel
def _correlate(values: Floats, taps: Floats, stride: int, out: Floats) -> None:
    """Filter flat `values` with `taps` that lie `stride` apart. `out` is shorter by the taps' span.

    It keeps no running sums, so no result depends on the window.
    """
    middle, count = len(taps) // 2, len(out)
    centre = values[middle * stride :]
    for i in range(count):
        out[i] = centre[i] * taps[middle]
    for k in range(middle):
        before, after, tap = values[k * stride :], values[(2 * middle - k) * stride :], taps[k]
        for i in range(count):
            out[i] += (before[i] + after[i]) * tap
