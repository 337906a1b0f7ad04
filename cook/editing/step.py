"""One step of a recipe, laid on a terrain and ready to apply to any window."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cook.arrays import Floats
from cook.editing.masks import Filter
from cook.editing.patch import HeightPatch
from cook.editing.space import Box
from cook.editing.targets import Region

if TYPE_CHECKING:
    from cook.editing.tool import Tool


class Effect(ABC):
    """What a height tool does. A sample's result may depend only on its place and on the margin round it."""

    @abstractmethod
    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        """The new heights. They are taken only where there is ground and the weight is above 0."""

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        """How many rows and columns it reads on each side of a sample."""
        return 0, 0

    def bounds(self) -> Box | None:
        """Where it acts, if not everywhere."""
        return None

    def digest(self, box: Box) -> str | None:
        """A key of all it depends on within `box`, the tool's settings apart; None if it is idle there."""
        return ""


def blend(old: Floats, new: Floats | float, weight: Floats) -> Floats:
    """Part of the way from `old` to `new`; exactly `new` at weight 1."""
    return np.where(weight >= 1, new, old + (new - old) * weight)


@dataclass(frozen=True, eq=False)
class Step:
    index: int  # In the recipe's `steps`.
    tool: "Tool"
    region: Region
    box: Box  # The target's bounds; for `whole`, the terrain's.
    filter: Filter | None
    key: str  # Of the tool's settings, the target and the mask.
    effect: Effect | None = None  # None if it leaves the heights alone.

    def margin(self, spacing: tuple[float, float]) -> tuple[int, int]:
        """The rows and columns that a patch needs on each side, for `weight` and `apply`."""
        rows, columns = self.effect.margin(spacing) if self.effect else (0, 0)
        least = int(bool(self.filter and self.filter.mask.slope))
        return max(rows, least), max(columns, least)

    def weight(self, patch: HeightPatch) -> Floats:
        """The target's weight times the mask's."""
        weight = self.region.weight(*patch.positions)
        return weight * self.filter.weight(patch) if self.filter else weight

    def apply(self, patch: HeightPatch) -> Floats:
        """The patch's heights after this step. No ground stays no ground."""
        weight = self.weight(patch)
        if self.effect is None or not (acts := (weight > 0) & ~np.isnan(patch.heights)).any():
            return patch.heights
        return np.where(acts, self.effect.apply(patch, weight), patch.heights)

    def digest(self, box: Box) -> str | None:
        """A key of what it does within `box`; None if that is nothing."""
        if not self.region.meets(box):
            return None
        local = self.effect.digest(box) if self.effect else ""
        return None if local is None else self.key + local
