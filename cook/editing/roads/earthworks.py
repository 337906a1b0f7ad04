"""What a corridor does to the samples: the bed's height within it, and cuttings and embankments beside it."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.editing.patch import HeightPatch
from cook.editing.roads.pavement import Pavement, is_paved
from cook.editing.roads.profiles import Route
from cook.editing.segments import Blocks
from cook.editing.space import Box
from cook.editing.step import Effect, blend
from cook.editing.targets import Region
from cook.workspace import digest

_MIRROR = np.array([1, 1, -1])  # A cutting is an embankment upside down.


class EarlierBeds(NamedTuple):
    """The beds of an earlier step, which exist only in its target."""

    pavement: Pavement
    region: Region


@dataclass(frozen=True, eq=False)
class Earthworks(Effect):
    routes: list[Route]  # At the height of the line, which is above the bed by the depth.
    pavement: Pavement
    bank_slope: float
    bank_width: float
    shoulder: float  # Metres. Tiles cannot hold a cliff this near an edge, so samples there count as bed.
    levels: int
    earlier: list[EarlierBeds]  # Beds that the banks might reach, and must leave alone.

    def bounds(self) -> Box:
        return self.pavement.space.grown(self.pavement.box, self.bank_width + self.shoulder)

    def digest(self, box: Box) -> str | None:
        space = self.pavement.space
        if not (own := self.pavement.digest(space.grown(box, self.bank_width + self.shoulder))):
            return None
        near = space.grown(box, self.shoulder)
        beside = ((earlier.pavement.digest(near), earlier.region.key) for earlier in self.earlier)
        return digest(own, self.shoulder, [keys for keys in beside if keys[0]])

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        old = np.where(weight > 0, patch.heights, np.nan)
        new = self._banked(*patch.positions, old).ravel()
        x, y, old = (values.ravel() for values in (*patch.positions, old))
        for _, group in groupby(self.earlier, lambda earlier: earlier.region.key):
            pavements, (region, *_) = zip(*group, strict=True)
            moved = np.flatnonzero(np.abs(new - old) > 0)
            moved = moved[is_paved(pavements, x[moved], y[moved], self.shoulder)]
            moved = moved[region.weight(x[moved], y[moved]) > 0]
            new[moved] = old[moved]
        bed = self.pavement.heights(x, y, self.shoulder)
        built = np.where(np.isnan(bed), new, bed).reshape(weight.shape)
        return np.where(built == patch.heights, patch.heights, blend(patch.heights, built, weight))

    def _banked(self, x: Floats, y: Floats, ground: Floats) -> Floats:
        """The ground held between the slopes that rise and fall from the beds' edges. Cut beats fill."""
        start, end = self.pavement.edges(self.pavement.near(Box.around_known(x, y), self.bank_width))
        blocks = Blocks(x, y, self.bank_width, self.pavement.space)
        filled = self._filled(blocks, blocks.split(ground), start, end)
        return blocks.join(-self._filled(blocks, -filled, start * _MIRROR, end * _MIRROR))

    def _filled(self, blocks: Blocks, ground: Floats, start: Floats, end: Floats) -> Floats:
        """The ground raised to the slopes that fall from edges. Most of those pass far below it."""
        ground, tops = ground.copy(), np.maximum(start[:, 2], end[:, 2])
        lowest = np.fmin.reduce(ground, axis=1)
        for i, j, least, _ in blocks.near(start, end):
            binds = (tops[j] - least * self.bank_slope > lowest[i]) & (least <= self.bank_width)
            a, b = start[j[binds]], end[j[binds]]
            for some, indices, metres, along in blocks.measure(i[binds], a, b):
                bank = a[some, 2:] + along * (b[some, 2:] - a[some, 2:]) - metres * self.bank_slope
                within = (metres <= self.bank_width) & (bank > ground.take(indices))
                np.maximum.at(ground.reshape(-1), indices[within], bank[within])
        return ground
