"""Paving: paint that covers a road from edge to edge. Tiles draw it as geometry, so its edge is sharp."""

from typing import Any, NamedTuple

from cook.editing.paint.painted import Paint
from cook.editing.paint.step import PaintStep
from cook.editing.paint.weights import FULL


class Paving(NamedTuple):
    layer: int
    area: Any  # Polygons, in the asset's coordinates.
    step: PaintStep | None  # None if it comes from an asset that is a source.


class Pavings(NamedTuple):
    areas: tuple[Paving, ...] = ()  # The later lie on top.
    elsewhere: frozenset[int] = frozenset()  # The layers that may also lie off these areas.

    @property
    def only_paved(self) -> tuple[int, ...]:
        """The layers that the ground beside the paving can do without."""
        return tuple(sorted({paving.layer for paving in self.areas} - self.elsewhere))


def find_pavings(paint: Paint | None, inherited: Pavings) -> Pavings:
    """`inherited` are those of the assets that are sources."""
    if paint is None:
        return Pavings()
    solid = [step for step in paint.sharp_steps if _covers_a_road(step) and step.layer in paint.base]
    elsewhere = {paint.base[0], *paint.stored_layers, *inherited.elsewhere}
    elsewhere |= {step.layer for step in paint.steps if step not in solid}
    own = [
        Paving(step.layer, step.along.area, step)
        for step in solid
        if step.along
        and not (getattr(step.step.tool, "beside", 0) and step.layer in elsewhere)  # Not a verge.
    ]
    return Pavings((*inherited.areas, *own), frozenset(elsewhere))


def _covers_a_road(paint_step: PaintStep) -> bool:
    keys = dict(paint_step.step.tool)
    return (
        keys["tool"] == "paint" and keys["amount"] == FULL and keys["along"] != "water" and not keys["mask"]
    )
