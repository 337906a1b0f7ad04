"""The beds of all an asset's corridors, as the mesher needs them."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.ground import EditedSurface
from cook.editing.nearby import pairs
from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.outlines import Footprint, Outliner
from cook.editing.shapes import Breakline
from cook.editing.space import EVERYWHERE, Box
from cook.editing.step import Step, blend
from cook.workspace import digest

_BESIDE = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)]) * 0.7


class Beds:
    """Their exact heights, at and between samples, and the lines that a mesh needs to keep those."""

    def __init__(self, steps: list[Step], ground: EditedSurface, tile_cells: int | None) -> None:
        """`steps` begin with a corridor, and hold every later step that moves the ground."""
        self._steps, self._ground, self._tile_cells = steps, ground, tile_cells
        self._boxes = np.array([_bounds_of(step, ground) for step in steps])
        self._moved = self._boxes[[_bends_beds(step) for step in steps]]
        self._corridors = [
            Footprint.of(step, step.effect, ground, tile_cells)
            for step in steps
            if isinstance(step.effect, Earthworks)
        ]
        self.gap = max(corridor.gap for corridor in self._corridors)

    @classmethod
    def of(cls, steps: list[Step], ground: EditedSurface, tile_cells: int | None) -> "Beds | None":
        first = next((i for i, step in enumerate(steps) if isinstance(step.effect, Earthworks)), None)
        return (
            None
            if first is None
            else cls([step for step in steps[first:] if step.effect], ground, tile_cells)
        )

    @cached_property
    def area(self) -> Any:
        return shapely.union_all(np.concatenate([corridor.polygons for corridor in self._corridors]))

    @cached_property
    def outlines(self) -> list[Breakline]:
        """The beds' visible edges and creases. Heights are linear between their vertices."""
        outliner = Outliner(self._corridors, self._ground, self._tile_cells, self.heights)
        return outliner.outlines(self._moved)

    def heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """The height of the latest bed within `slack` metres of each point, its plane extended; else NaN.

        A later bed wins even over one that holds the point: a vertex of its edge, once rounded, is often just
        outside it. Earlier outlines keep further away than that.
        """
        shape, x, y = np.broadcast(x, y).shape, *(values.ravel() for values in np.broadcast_arrays(x, y))
        heights = np.full(x.size, np.nan)
        for step, box in self._near(Box.around_known(x, y), slack):
            here = np.flatnonzero(self._ground.space.grown(box, slack).holds(x, y))
            heights[here] = self._after(step, x[here], y[here], heights[here], slack)
        return heights.reshape(shape)

    def may_be_moved(self, x: Floats, y: Floats, slack: float) -> Bools:
        """Return which points are within `slack` metres of the bounds of a later step, a target or a mask."""
        moved = np.zeros(x.size, bool)
        for xy, _ in pairs(x, y, self._ground.space.grow(self._moved, slack)):
            moved[xy] = True
        return moved

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """Mask of the points within `slack` metres of the bounds of a later step, target or mask."""
        box, gap, keys = Box(*box), self.gap, list[object]()
        around = self._ground.space.grown(box, 2 * gap)
        for step, _ in self._near(box, 2 * gap):
            if isinstance(works := step.effect, Earthworks):
                keys += [(step.key, near, gap)] if (near := works.pavement.digest(around)) else []
            elif keys and (key := step.digest(box)):
                keys.append(key)
        return digest(keys)

    def _near(self, box: Box, metres: float) -> list[tuple[Step, Box]]:
        meets = self._ground.space.grown(box, metres).meets(self._boxes)
        return [(self._steps[i], Box(*self._boxes[i])) for i in np.flatnonzero(meets)]

    def _after(self, step: Step, x: Floats, y: Floats, heights: Floats, slack: float) -> Floats:
        """The beds' heights after one more step."""
        if not isinstance(step.effect, Earthworks):
            if (on := ~np.isnan(heights)).any():
                reads_ground = step.filter or step.margin(self._ground.grids[0].spacing) != (0, 0)
                xy = self._nudged_onto_ground(step, x[on], y[on], slack) if reads_ground else (x[on], y[on])
                heights[on] = self._ground.carry(step, *xy, heights[on])
            return heights
        bed = step.effect.pavement.heights(x, y, slack)
        on = ~np.isnan(bed)
        if step.region.box or step.filter:
            bed[on] = self._blended(
                step, *self._nudged_onto_ground(step, x[on], y[on], slack), heights[on], bed[on]
            )
        return np.where(np.isnan(bed), heights, bed)

    def _nudged_onto_ground(self, step: Step, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        """The points, with those that rounding took just off the ground put back on it."""
        x, y = x.copy(), y.copy()
        off = np.flatnonzero(np.isnan(self._ground.heights(step.index, x, y)))
        for dx, dy in slack * _BESIDE:
            if not (slack and off.size):
                break
            kx, ky = self._ground.space.scale(y[off])
            to_x, to_y = x[off] + dx / kx, y[off] + dy / ky
            lands = ~np.isnan(self._ground.heights(step.index, to_x, to_y))
            x[off[lands]], y[off[lands]], off = to_x[lands], to_y[lands], off[~lands]
        return x, y

    def _blended(self, step: Step, x: Floats, y: Floats, under: Floats, bed: Floats) -> Floats:
        """A corridor with a target or a mask fades into what lies under it."""
        under = np.where(np.isnan(under), self._ground.heights(step.index, x, y), under)
        weight = self._ground.weight(step, x, y)
        heights = blend(np.where(np.isnan(under), bed, under), bed, weight)
        return heights if step.filter else np.where(weight > 0, heights, np.nan)  # A mask cuts no outline.


def _bends_beds(step: Step) -> bool:
    return not isinstance(step.effect, Earthworks) or bool(step.region.box or step.filter)


def _bounds_of(step: Step, ground: EditedSurface) -> Box:
    """A box outside which a step lays or moves no bed."""
    if isinstance(step.effect, Earthworks):
        return step.effect.pavement.box
    box = step.region.box or (step.effect and step.effect.bounds()) or EVERYWHERE
    return ground.space.grown(box, max(max(grid.spacing) for grid in ground.grids))
