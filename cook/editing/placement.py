"""Where an asset that is a source lies in the world."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats
from cook.editing.ground import EditedSurface
from cook.editing.nearby import Area
from cook.editing.space import GridView
from cook.tiling import Rect
from cook.workspace import digest


@dataclass(frozen=True, eq=False)
class MemberPlacement:
    own: GridView
    world: GridView
    shift: tuple[int, int]  # The world's row and column of the member's sample (0, 0).
    visible: Area  # Where it wins.
    scale: float  # A height of the member's is multiplied by this, and then `lift` is added...
    lift: float
    rigid: Area  # ...in this area. Elsewhere a blend, a neighbour's samples or a geoid may move it further.
    own_ground: EditedSurface
    own_steps: int
    world_ground: EditedSurface

    @cached_property
    def key(self) -> str:
        return digest(
            self.own.key, self.world.key, self.shift, self.scale, self.lift, self.visible.geometry.wkb
        )

    @cached_property
    def box(self) -> Rect:
        return Rect(*self.visible.geometry.bounds)

    def to_world(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        column, row = self.own.index(x, y)
        return self.world.position(column + self.shift[1], row + self.shift[0])

    def to_own(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        column, row = self.world.index(x, y)
        return self.own.position(column - self.shift[1], row - self.shift[0])

    def own_box(self, box: Rect) -> Rect:
        """A box in the member's coordinates that holds its part of one of the world's."""
        around = self.world.space.grown(self.box, max(self.world.spacing))
        return Rect.around(*self.to_own(*np.broadcast_arrays(*box.clipped(around).probes())))

    def move(self, geometry: Any) -> Any:
        """The visible part of a geometry of the member's, in the world's coordinates."""
        moved = shapely.transform(geometry, self.to_world, interleaved=False)
        return shapely.intersection(moved, self.visible.geometry)

    def lifted(self, x: Floats, y: Floats, heights: Floats) -> Floats:
        """The member's `heights` at points of the world, moved as its ground there is."""
        return heights * self.scale + self.lift + self.bend(x, y)

    def bend(self, x: Floats, y: Floats) -> Floats:
        """The metres by which the world's sources lie above the member's ground, once scaled and lifted."""
        bend = np.zeros(x.size)
        if (loose := np.flatnonzero(~self.rigid.holds(x, y))).size:
            x, y = x[loose], y[loose]
            own = self.own_ground.heights(self.own_steps, *self.to_own(x, y))
            bend[loose] = self.world_ground.heights(0, x, y) - (own * self.scale + self.lift)
        return np.nan_to_num(bend)
