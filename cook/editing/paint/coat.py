"""One paint step, laid on a terrain and ready to apply to any window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats
from cook.editing.edited import EditedGrid
from cook.editing.paint.weights import set_layer
from cook.editing.patch import HeightPatch
from cook.editing.step import Step
from cook.sources.grid import Window
from cook.workspace import digest


class Spot(NamedTuple):
    """What a paint tool is shown: the samples of a window."""

    x: Floats
    y: Floats
    layer: Floats  # The weights of the step's layer as they stand, with the pigment's margin round them...
    ground: Bools  # ...and which of those samples have a height.


class Pigment(ABC):
    """What a paint tool does. A sample's result may depend only on its place and on the margin round it."""

    margin: ClassVar[int] = 0  # Samples that it reads on each side.

    @property
    def key(self) -> str:
        """Of all that it depends on, the tool's settings apart."""
        return ""

    @abstractmethod
    def change(self, spot: Spot) -> Floats | float:
        """What to add to the layer where the step's weight is 1."""


@dataclass(frozen=True, eq=False)
class Coat:
    step: Step
    layer: int
    pigment: Pigment

    def apply(
        self, grid: EditedGrid, part: Window, weights: Bytes, ground: Bools, base: Sequence[int]
    ) -> None:
        """Paint `part`. `weights` and `ground` hold it with the pigment's margin."""
        inner = part.within(part.grown(self.pigment.margin, self.pigment.margin))
        if self.step.filter is None:  # Only a mask looks at heights, and they may be dear to make.
            patch = HeightPatch.of(grid.view, part, part, np.zeros(part.shape))
        else:
            around = part.grown(*self.step.margin(grid.spacing))
            patch = HeightPatch.of(grid.view, part, around, grid.before(self.step.index).read(around))
        weight = np.where(ground[inner], self.step.weight(patch), 0)
        if weight.any():
            layer = weights[self.layer].astype(float)
            change = self.pigment.change(Spot(patch.x, patch.y, layer, ground)) * weight
            change = np.rint(np.round(change, 9))  # A half goes to even, whatever rounding error it carries.
            set_layer(weights[:, *inner], base, self.layer, layer[inner] + change)

    def digest(self, grid: EditedGrid, part: Window) -> str:
        """A key of what it does to `part`, given the weights and the ground that it finds."""
        around = part.grown(*self.step.margin(grid.spacing))
        heights = self.step.filter and grid.before(self.step.index).digest(around)
        return digest(self.step.digest(grid.box_of(part)), self.layer, self.pigment.key, heights)
