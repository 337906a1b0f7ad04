"""A prepared paint step, which can be applied to any window, and the area that it covers along beds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Bytes, Floats
from cook.editing.edited import EditedGrid
from cook.editing.nearby import Area
from cook.editing.paint.weights import set_layer
from cook.editing.patch import HeightPatch
from cook.editing.segments import SegmentSet
from cook.editing.space import NOWHERE, Space
from cook.editing.step import Step
from cook.geometry import ring_segments
from cook.sources.grid import Window
from cook.tiling import Rect
from cook.workspace import digest


def fibonacci_lattice(count: int, previous: int) -> Floats:
    """Points in a unit square around 0. No two share a row or a column, so thin strips are found too."""
    return (np.arange(count) * np.array([[1], [previous]]) % count + 0.5) / count - 0.5


SUBSAMPLES = fibonacci_lattice(55, 34)


class BedArea:
    """The area that a paint step with `along` covers, which may be narrower than a cell."""

    def __init__(self, area: Any, space: Space) -> None:
        self.box, self._area = NOWHERE if area.is_empty else Rect(*area.bounds), Area(area)
        self._outline = SegmentSet(*ring_segments(shapely.get_parts(area))[:2], space)

    @property
    def area(self) -> Any:
        return self._area.geometry

    def holds(self, x: Floats, y: Floats) -> Bools:
        return self._area.holds(x, y)

    def near_outline(self, x: Floats, y: Floats, metres: float) -> Bools:
        """Return which points are within `metres` of its outline."""
        found = np.zeros(x.size, bool)
        for near, _, _ in self._outline.within(x, y, metres):
            found[near] = True
        return found

    def coverage(self, patch: HeightPatch) -> Floats:
        """Return the share, from 0 to 1, of the cell around each sample that it covers."""
        x, y, column, row = (
            each.ravel() for each in np.broadcast_arrays(patch.x, patch.y, patch.column, patch.row)
        )
        coverage = self.holds(x, y).astype(float)
        if (edge := np.flatnonzero(self.near_outline(x, y, max(patch.view.spacing)))).size:
            points = patch.view.position(column[edge, None] + SUBSAMPLES[0], row[edge, None] + SUBSAMPLES[1])
            coverage[edge] = self.holds(*points).mean(axis=1)
        return coverage.reshape(patch.heights.shape)

    def digest(self, box: Rect) -> str | None:
        """Return a content hash of its part in `box`; None if there is none."""
        if not self._area.meets(box):
            return None
        near = self._outline.boxes.meeting(box)
        segments = np.hstack([self._outline.start[near], self._outline.end[near]])
        return digest(segments[np.lexsort(segments.T[::-1])], self.holds(*map(np.array, box.centre)))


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
        if self.along.box == NOWHERE:
            return Window(0, 0, 0, 0)
        return window.clipped(grid.view.window(self.along.box).grown(1, 1))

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
