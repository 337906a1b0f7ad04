"""Masks: they multiply a step's weight by a function of the ground, its paint, noise or an image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Protocol, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.image import GreyImage
from cook.editing.noise import Fractal
from cook.editing.patch import HeightPatch
from cook.editing.targets import smoothstep
from cook.recipe.values import Distance, File, Finite, Flag, Length, Range, Table, WrongKey, ordered
from cook.tiling import Rect
from cook.workspace import digest

_ROUNDING = 1e-9  # A slope of 45° must pass a range that ends there.
_KINDS = ("height", "slope", "curvature", "flow", "sediment", "noise", "layer", "image")

_Area = Annotated[Finite, Field(ge=0, le=1e15)]


class NoiseMask(Fractal):
    """Patches: the places where fractal noise, which runs from −1 to 1, lies in a range."""

    range: Range = Field((0, 1), description="[least, greatest] value. About half the ground is above 0.")
    feather: Distance = Field(0.1, description="How far outside `range` the weight falls to 0.")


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
    curvature: Range | None = Field(
        None,
        description="[least, greatest] bend in degrees: above 0 on ridges, below 0 in gullies.",
    )
    curvature_feather: Distance = Field(
        0, description="Degrees outside `curvature` over which the weight falls to 0."
    )
    curvature_radius: Length | None = Field(
        None, description="Metres to each side over which the bend is measured. Default: two samples."
    )
    flow: Annotated[tuple[_Area, _Area], AfterValidator(ordered)] | None = Field(
        None, description="[least, greatest] square metres of ground that drain through the sample."
    )
    flow_feather: _Area = Field(
        0, description="Square metres outside `flow` over which the weight falls to 0."
    )
    sediment: Range | None = Field(
        None, description="[least, greatest] metres of scree and alluvium that earlier `erode` steps left."
    )
    sediment_feather: Distance = Field(
        0, description="Metres outside `sediment` over which the weight falls to 0."
    )
    noise: NoiseMask | None = Field(None, description="Patches of noise, such as { wavelength = 80 }.")
    layer: str | None = Field(None, description="The name of a layer, as painted so far; full weight is 1.")
    image: File | None = Field(
        None, description="A grey image, stretched over the target's bounds; white is 1."
    )
    invert: Flag = Field(False, description="Use 1 less the mask.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if all(getattr(self, kind) is None for kind in _KINDS):
            raise ValueError(f"expected one or more of {', '.join(f'`{kind}`' for kind in _KINDS)}")
        if self.slope and not (self.slope[0] >= 0 and self.slope[1] <= 90):
            raise WrongKey("slope", f"expected degrees from 0 to 90, found {list(self.slope)}")
        for key in ("curvature_feather", "curvature_radius", "flow_feather", "sediment_feather"):
            if getattr(self, key) and getattr(self, kind := key.partition("_")[0]) is None:
                raise WrongKey(key, f"it belongs with `{kind}`, which is missing")
        return self

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        """The rows and columns that it reads on each side of a sample; at least 1 if it needs samples."""
        if self.curvature:
            radius = self.curvature_radius
            columns, rows = (max(1, round(radius / metres)) if radius else 2 for metres in spacing)
            return rows, columns
        return (1, 1) if self.slope or self.sediment or self.layer is not None else (0, 0)


class Measure(Protocol):
    """A quantity that a mask needs and that a patch's heights do not give. See `measures`."""

    def at(self, patch: HeightPatch) -> Floats: ...

    def digest(self, box: Rect) -> str:
        """Return a hash of its values in `box`."""


@dataclass(frozen=True)
class LocatedMask:
    """A mask with all that it needs of a terrain."""

    mask: Mask
    image: GreyImage | None
    sea: SeaLevel | None  # What `mask.height` is measured from, if not the terrain's own zero.
    measures: Mapping[str, Measure]  # By the mask's key.

    @property
    def key(self) -> str:
        return digest(self.mask.settings(), self.image and self.image.key, self.sea and self.sea.key)

    def digest(self, box: Rect) -> str:
        """Return a hash of its inputs in `box`, other than `key` and the heights."""
        return "".join(measure.digest(box) for measure in self.measures.values())

    def weight(self, patch: HeightPatch) -> Floats:
        mask, weight = self.mask, np.ones(patch.heights.shape)
        if mask.height:
            heights = patch.heights - self.sea.at(patch.x, patch.y) if self.sea else patch.heights
            weight *= _within(heights, mask.height, mask.height_feather)
        if mask.slope:
            weight *= _within(patch.slope(), mask.slope, mask.slope_feather)
        if mask.curvature:
            bend = patch.bend(*mask.margin(patch.view.spacing))
            weight *= _within(bend, mask.curvature, mask.curvature_feather)
        if mask.flow:
            weight *= _within(self.measures["flow"].at(patch), mask.flow, mask.flow_feather)
        if mask.sediment:
            weight *= _within(self.measures["sediment"].at(patch), mask.sediment, mask.sediment_feather)
        if mask.noise:
            weight *= _within(self.measures["noise"].at(patch), mask.noise.range, mask.noise.feather)
        if mask.layer is not None:
            weight *= self.measures["layer"].at(patch)
        if self.image:
            weight *= self.image.at(patch.x, patch.y)
        return 1 - weight if mask.invert else weight


def _within(values: Floats, ends: tuple[float, float], feather: float) -> Floats:
    beyond = np.maximum(ends[0] - values, values - ends[1])
    return np.fmax(smoothstep(1 - beyond / feather), 0) if feather else (beyond <= _ROUNDING).astype(float)
