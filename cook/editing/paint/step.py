"""A prepared paint step, which can be applied to any window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats
from cook.editing.edited import EditedGrid
from cook.editing.paint.along import BedArea
from cook.editing.paint.weights import set_layer
from cook.editing.patch import HeightPatch
from cook.editing.space import NOWHERE
from cook.editing.step import Step
from cook.sources.grid import Window
from cook.workspace import digest


class PaintSamples(NamedTuple):
    """The input of a paint function: the samples of a window."""

    x: Floats
    y: Floats
    layer: Floats  # The current weights of the step's layer, including the function's margin.
    ground: Bools  # Which of those samples have a height.


class PaintFunction(ABC):
    """What a paint tool does. A sample's result may depend only on its position and on its `margin`."""

    margin: ClassVar[int] = 0  # Samples that it reads on each side.

    @property
    def key(self) -> str:
        """A hash of its inputs, other than the tool's settings."""
        return ""

    @abstractmethod
    def change(self, samples: PaintSamples) -> Floats | float:
        """What to add to the layer where the step's weight is 1."""


@dataclass(frozen=True, eq=False)
class PaintStep:
    step: Step
    layer: int
    function: PaintFunction
    along: BedArea | None = None  # It then paints each sample by the share of its cell that this covers.

    def window_on(self, grid: EditedGrid) -> Window:
        """Return a window outside which it paints nothing."""
        window = grid.window_of(self.step)
        if self.along is None:
            return window
        return (
            Window(0, 0, 0, 0)
            if self.along.box == NOWHERE
            else window.clipped(grid.view.window(self.along.box).grown(1, 1))
        )

    def affects(self, grid: EditedGrid, part: Window) -> bool:
        """Return False only if it leaves `part` unchanged."""
        return self.step.digest(grid.box_of(part)) is not None and self._area_digest(grid, part) is not None

    def apply(
        self, grid: EditedGrid, part: Window, weights: Bytes, ground: Bools, base: Sequence[int]
    ) -> None:
        """Paint `part`. `weights` and `ground` hold it with the function's margin."""
        inner = part.within(part.grown(self.function.margin, self.function.margin))
        if self.step.filter is None:  # Only a mask needs the heights, which are slow to compute.
            patch = HeightPatch.of(grid.view, part, part, np.zeros(part.shape))
        else:
            around = part.grown(*self.step.margin(grid.spacing))
            patch = HeightPatch.of(grid.view, part, around, grid.before(self.step.index).read(around))
        weight = np.where(ground[inner], self.step.weight(replace(patch, weights=weights[:, *inner])), 0)
        if self.along:
            weight *= self.along.coverage(patch)
        if weight.any():
            layer = weights[self.layer].astype(float)
            change = self.function.change(PaintSamples(patch.x, patch.y, layer, ground)) * weight
            change = np.rint(np.round(change, 9))  # A half goes to even, whatever rounding error it carries.
            set_layer(weights[:, *inner], base, self.layer, layer[inner] + change)

    def digest(self, grid: EditedGrid, part: Window) -> str:
        """Return a hash of what it does to `part`, not counting the weights that it starts from."""
        rows, columns = self.step.margin(grid.spacing)
        around = part.grown(max(rows, 1), max(columns, 1))  # So masks by height and by slope share one hash.
        heights = self.step.filter and grid.before(self.step.index).digest(around)
        return digest(
            self.step.digest(grid.box_of(part)),
            self.layer,
            self.function.key,
            heights,
            self._area_digest(grid, part),
        )

    def _area_digest(self, grid: EditedGrid, part: Window) -> str | None:
        return self.along.digest(grid.box_of(part.grown(1, 1))) if self.along else ""
