"""Masks: they multiply a step's weight by a function of height, of slope or of an image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.image import GreyImage
from cook.editing.patch import HeightPatch
from cook.editing.space import Box, Space
from cook.editing.targets import smoothstep
from cook.recipe.values import Distance, File, Flag, Range, Table, WrongKey
from cook.workspace import Inputs, digest

_ROUNDING = 1e-9  # A slope of 45° must pass a range that ends there.


class Mask(Table):
    """Multiplies the target's weight. With several keys, their weights are multiplied."""

    height: Range | None = Field(None, description="[lowest, highest] height in metres, both included.")
    height_feather: Distance = Field(
        0, description="Metres outside `height` over which the weight falls to 0."
    )
    slope: Range | None = Field(None, description="[least, greatest] slope in degrees, both included.")
    slope_feather: Distance = Field(
        0, description="Degrees outside `slope` over which the weight falls to 0."
    )
    image: File | None = Field(
        None, description="A grey image, stretched over the target's bounds; white is 1."
    )
    invert: Flag = Field(False, description="Use 1 less the mask.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.height or self.slope or self.image):
            raise ValueError("`height`, `slope` or `image` is missing")
        if self.slope and not (self.slope[0] >= 0 and self.slope[1] <= 90):
            raise WrongKey("slope", f"expected degrees from 0 to 90, found {list(self.slope)}")
        return self

    def locate(self, box: Box, space: Space, inputs: Inputs, sea: SeaLevel | None) -> "LocatedMask":
        return LocatedMask(self, GreyImage.open(self.image, box, space, inputs) if self.image else None, sea)


@dataclass(frozen=True)
class LocatedMask:
    """A mask with its image loaded and positioned on a terrain."""

    mask: Mask
    image: GreyImage | None
    sea: SeaLevel | None  # What `mask.height` is measured from, if not the terrain's own zero.

    @property
    def key(self) -> str:
        return digest(self.mask.settings(), self.image and self.image.key, self.sea and self.sea.key)

    def weight(self, patch: HeightPatch) -> Floats:
        mask, weight = self.mask, np.ones(patch.heights.shape)
        if mask.height:
            heights = patch.heights - self.sea.at(patch.x, patch.y) if self.sea else patch.heights
            weight *= _within(heights, mask.height, mask.height_feather)
        if mask.slope:
            weight *= _within(patch.slope(), mask.slope, mask.slope_feather)
        if self.image:
            weight *= self.image.at(patch.x, patch.y)
        return 1 - weight if mask.invert else weight


def _within(values: Floats, ends: tuple[float, float], feather: float) -> Floats:
    beyond = np.maximum(ends[0] - values, values - ends[1])
    return np.nan_to_num(smoothstep(1 - beyond / feather)) if feather else (beyond <= _ROUNDING).astype(float)
