"""A prepared step: its settings, its located target and mask, and its effect on heights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from cook.arrays import Floats
from cook.editing.datum import SeaLevel
from cook.editing.masks import LocatedMask
from cook.editing.patch import HeightPatch
from cook.editing.targets import Region
from cook.recipe.values import Table
from cook.sources.limits import check_height_limit
from cook.tiling import Rect


class Effect(ABC):
    """What a height tool does. A sample's result may depend only on its position and on its `margin`."""

    @abstractmethod
    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        """Return the new heights. They are used only where there is ground and the weight is above 0."""

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        """How many rows and columns it reads on each side of a sample."""
        return 0, 0

    def bounds(self) -> Rect | None:
        """Return a box outside which it changes nothing; None if there is no such box."""
        return None

    def may_change(self, box: Rect) -> bool:
        """Return False only if it is known to leave this ground's samples in `box` as they are."""
        return True

    def digest(self, box: Rect) -> str | None:
        """Return a hash of its inputs in `box`, other than the tool's settings; None if it does nothing."""
        return ""


class _NoEffect(Effect):
    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights

    def digest(self, box: Rect) -> None:
        return None


NO_EFFECT = _NoEffect()  # Of a step whose shapes all miss the ground.


@dataclass(frozen=True)
class AboveSeaLevel(Effect):
    """An effect with no margin, applied to heights above sea level."""

    effect: Effect
    sea: SeaLevel

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        sea = self.sea.at(patch.x, patch.y)
        old = patch.heights - sea
        new = self.effect.apply(replace(patch, heights=old, around=old), weight)
        return np.where(new == old, patch.heights, new + sea)

    def bounds(self) -> Rect | None:
        return self.effect.bounds()

    def digest(self, box: Rect) -> str | None:
        key = self.effect.digest(box)
        return None if key is None else key + self.sea.key


def blend(old: Floats, new: Floats | float, weight: Floats) -> Floats:
    """Interpolate from `old` to `new` by `weight`, giving exactly `new` at 1."""
    return np.where(weight >= 1, new, old + (new - old) * weight)


@dataclass(frozen=True, eq=False)
class Step:
    index: int  # In the recipe's `steps`.
    tool: Table  # The `[[steps]]` entry.
    region: Region
    box: Rect  # The target's bounds; for `whole`, the terrain's.
    filter: LocatedMask | None
    key: str  # Of the tool's settings, the target and the mask.
    sampled: bool  # Whether it acts on samples alone, and so does nothing between them.
    effect: Effect | None = None  # None if it leaves the heights alone.

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        """The rows and columns that a patch needs on each side, for `weight` and `apply`."""
        rows, columns = self.effect.margin(spacing) if self.effect else (0, 0)
        least = self.filter.mask.margin(spacing) if self.filter else (0, 0)
        return max(rows, least[0]), max(columns, least[1])

    def weight(self, patch: HeightPatch) -> Floats:
        """The target's weight times the mask's."""
        weight = self.region.weight(*patch.positions)
        return weight * self.filter.weight(patch) if self.filter else weight

    def apply(self, patch: HeightPatch) -> Floats:
        """Return the patch's heights after this step. NaN stays NaN."""
        weight = self.weight(patch)
        if self.effect is None or not (acts := (weight > 0) & ~np.isnan(patch.heights)).any():
            return patch.heights
        heights = np.where(acts, self.effect.apply(patch, weight), patch.heights)
        check_height_limit(heights, f"step {self.index + 1}")
        return heights

    def digest(self, box: Rect) -> str | None:
        """A content hash of what it does within `box`; None if that is nothing."""
        if not self.region.meets(box):
            return None
        local = self.effect.digest(box) if self.effect else ""
        if local is not None and self.filter:
            local += self.filter.digest(box.clipped(self.region.box or box))
        return None if local is None else self.key + local
