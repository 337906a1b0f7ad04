"""What a corridor does to the samples: the bed's height within it, and cuttings and embankments beside it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats
from cook.recipe.nearby import boxes_of, nearest_on, neighbourhoods, pairs
from cook.recipe.patch import Patch
from cook.recipe.roads.pavement import Pavement
from cook.recipe.roads.profiles import Route
from cook.recipe.space import TOUCH, Box
from cook.recipe.step import Effect, blend
from cook.recipe.targets import Region
from cook.workspace import digest


class Laid(NamedTuple):
    """The beds of an earlier step, which exist only in its target."""

    pavement: Pavement
    region: Region


@dataclass(frozen=True, eq=False)
class Earthworks(Effect):
    routes: list[Route]  # At the height of the line, which is above the bed by the depth.
    pavement: Pavement
    bank_slope: float
    bank_width: float
    levels: int
    earlier: list[Laid]  # Beds that the banks might reach, and must leave alone.

    def bounds(self) -> Box:
        return self.pavement.space.grown(self.pavement.box, self.bank_width)

    def digest(self, box: Box) -> str | None:
        if not (own := self.pavement.digest(box, self.bank_width)):
            return None
        beside = ((laid.pavement.digest(box, 0), laid.region.key) for laid in self.earlier)
        return digest(own, [keys for keys in beside if keys[0]])

    def apply(self, patch: Patch, weight: Floats) -> Floats:
        acts = (weight > 0) & ~np.isnan(patch.heights + patch.x)
        if not acts.any():
            return patch.heights
        x, y, old = (values[acts] for values in (*patch.places, patch.heights))
        new = self._banked(x, y, old)
        for pavement, region in self.earlier:
            moved = np.flatnonzero(new != old)
            moved = moved[~np.isnan(pavement.heights(x[moved], y[moved]))]
            moved = moved[region.weight(x[moved], y[moved]) > 0]
            new[moved] = old[moved]
        bed = self.pavement.heights(x, y)
        new = np.where(np.isnan(bed), new, bed)
        heights = patch.heights.copy()
        heights[acts] = np.where(new == old, old, blend(old, new, weight[acts]))
        return heights

    def _banked(self, x: Floats, y: Floats, ground: Floats) -> Floats:
        """The ground held between the slopes that rise and fall from the beds' edges. Cut beats fill."""
        space = self.pavement.space
        quads = self.pavement.near(Box.around(x, y), self.bank_width)
        start, end = self.pavement.edges(quads)
        boxes = boxes_of(start, end)
        reach = space.grow(boxes, self.bank_width)
        floor, ceiling = ground.copy(), np.full(ground.size, np.inf)
        for places, near in neighbourhoods(x, y, reach):
            near = near[
                self._may_bind(
                    Box.around(x[places], y[places]), ground[places], boxes[near], start[near], end[near]
                )
            ]
            if near.size:
                i, j = pairs(x[places], y[places], reach[near])
                i, a, b = places[i], start[near[j]], end[near[j]]
                distance, along = nearest_on(x[i], y[i], a, b, space)
                edge = a[:, 2] + along * (b[:, 2] - a[:, 2])
                rise = np.where(distance <= self.bank_width, distance * self.bank_slope, np.inf)
                np.maximum.at(floor, i, edge - rise)
                np.minimum.at(ceiling, i, edge + rise)
        return np.minimum(floor, ceiling)

    def _may_bind(self, box: Box, ground: Floats, boxes: Floats, start: Floats, end: Floats) -> Bools:
        """Which edges' slopes could touch any of the ground in `box`. Most pass far above and below it."""
        kx, ky = (0.99 * np.min(k) for k in self.pavement.space.scale(np.array([box.y0, box.y1])))
        dx = np.maximum(np.maximum(boxes[:, 0] - box.x1, box.x0 - boxes[:, 2]), 0) * kx
        dy = np.maximum(np.maximum(boxes[:, 1] - box.y1, box.y0 - boxes[:, 3]), 0) * ky
        rise = np.hypot(dx, dy) * self.bank_slope - TOUCH
        fill, cut = np.maximum(start[:, 2], end[:, 2]) - rise, np.minimum(start[:, 2], end[:, 2]) + rise
        return (fill > ground.min()) | (cut < max(ground.max(), fill.max()))
