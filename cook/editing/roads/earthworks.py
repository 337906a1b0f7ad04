"""What a corridor or a river does to the samples: the bed's height within it, and banks beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from cook.arrays import Bools, Floats
from cook.editing.patch import HeightPatch
from cook.editing.roads.banks import Banks
from cook.editing.roads.bed import SHOULDER, Bed, bed_of
from cook.editing.roads.pavement import Pavement, is_paved
from cook.editing.roads.routes import Route
from cook.editing.step import Step, blend
from cook.tiling import Rect


@dataclass(eq=False)
class Earthworks(Bed):
    kind: Literal["road", "river"]
    routes: list[Route]  # The centre lines, which lie `depth` above the bed.
    spans: list[Route]  # Bridges and tunnels, which have no bed.
    depth: float
    pavement: Pavement
    banks: Banks
    shoulder: float
    levels: int
    tolerance: float
    earlier: list[Step]  # Those whose beds the banks might reach, and must leave alone.
    footprint: Floats | None  # See `bank_footprint`.

    def __post_init__(self) -> None:
        pavement = self.pavement
        self.space, self.box = pavement.space, pavement.box
        self.polygons, self.labels = pavement.polygons, pavement.labels
        self.cliffs = pavement.joins.overpasses.boxes
        boxes = np.array([Rect.around(*route.line[:, :2].T) for route in self.routes])
        self.route_boxes = self.space.grow(boxes, np.array([route.half_width for route in self.routes]))

    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        return self.pavement.locate(x, y, slack)

    def surface_digest(self, box: Rect) -> str:
        return self.pavement.digest(box)

    def bounds(self) -> Rect:
        return self.space.grown(self.box, self.banks.width + self.shoulder)

    def may_change(self, box: Rect) -> bool:
        if self.footprint is None or box.meets(self.footprint).any():
            return True
        return bool(self.pavement.near(box, self.shoulder).size)

    def digest(self, box: Rect) -> str | None:
        """Earlier beds are left out: a window's digest has those of the steps that made them."""
        beds = self.pavement.digest(self.space.grown(box, self.banks.width + self.shoulder))
        return f"{beds} {self.banks.straight}" if beds else None

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        old, shoulder = np.where(weight > 0, patch.heights, np.nan), SHOULDER * min(patch.view.spacing)
        new = self.banks.shape(self.pavement, *patch.positions, old).ravel()
        x, y, old = (values.ravel() for values in (*patch.positions, old))
        moved = np.flatnonzero(np.abs(new - old) > 0)
        spared = moved[on_beds(self.earlier, x[moved], y[moved], shoulder)]
        new[spared] = old[spared]
        bed, distance = self.locate(x, y, shoulder)
        for slack in (0, shoulder / 2):  # A sample just beside the bed may be nearer to an earlier one.
            beside = np.flatnonzero((distance > slack) & np.isfinite(distance))
            bed[beside[on_beds(self.earlier, x[beside], y[beside], slack)]] = np.nan
        built = np.where(np.isnan(bed), new, bed).reshape(weight.shape)
        return np.where(built == patch.heights, patch.heights, blend(patch.heights, built, weight))


def on_beds(steps: Sequence[Step], x: Floats, y: Floats, slack: float) -> Bools:
    """Which points are within `slack` metres of a bed of any of the steps, and in that step's target."""
    found = np.zeros(x.size, bool)
    if not x.size:
        return found
    for _, group in groupby(steps, lambda step: step.region.key):
        with_one_target = list(group)
        beds = [bed_of(step) for step in with_one_target]
        pavements = [bed.pavement for bed in beds if isinstance(bed, Earthworks)]
        near = is_paved(pavements, x, y, slack) if pavements else np.zeros(x.size, bool)
        for bed in beds:
            if not isinstance(bed, Earthworks):
                near |= ~np.isnan(bed.locate(x, y, slack)[0])
        found[near] |= with_one_target[0].region.weight(x[near], y[near]) > 0
    return found
