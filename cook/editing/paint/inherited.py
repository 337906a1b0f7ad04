"""The paint that a world starts with: that of the assets that are its sources."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cook.arrays import Bytes
from cook.editing.paint.weights import FULL
from cook.sources.grid import Window
from cook.sources.pages import moved
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

if TYPE_CHECKING:
    from cook.editing.paint.painted import Paint


class MemberPaint(NamedTuple):
    paint: "Paint | None"  # None for an asset of one material.
    layers: list[int]  # The world's index of each of its layers.


@dataclass(frozen=True)
class InheritedWeights:
    """Weights follow heights: each sample has the paint of the sheet that gives its height."""

    stacks: list[Stack | None]  # For each of the world's grids.
    members: dict[str, MemberPaint]  # By the name of their sheets.
    unpainted: MemberPaint  # For every other source.

    def write_into(self, weights: Bytes, source: int, window: Window) -> None:
        """Copy the members' weights in a window of one grid into its unpainted `weights`."""
        for sheet, part, own, (paint, layers) in self._overlaps(source, window):
            wins, target = ~np.isnan(sheet.read(part)), weights[:, *part.within(window)]
            target[:, wins] = 0
            for index, plane in zip(layers, paint.weights(0, own) if paint else [FULL], strict=True):
                np.copyto(target[index], plane, where=wins, casting="unsafe")

    def digest(self, source: int, window: Window) -> list[str]:
        return [
            digest(part, layers, paint and paint.digest(0, own))
            for _, part, own, (paint, layers) in self._overlaps(source, window)
        ]

    def _overlaps(self, source: int, window: Window) -> Iterator[tuple[Sheet, Window, Window, MemberPaint]]:
        """Yield each sheet in `window`, the winner last, with the overlap in both grids' indices."""
        if self.members and (stack := self.stacks[source]):
            for sheet, part in stack.meeting(window):
                own = moved(part, -sheet.shift[0], -sheet.shift[1])
                yield sheet, part, own, self.members.get(sheet.name, self.unpainted)
