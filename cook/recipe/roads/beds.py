"""The beds of all an asset's corridors, as the mesher needs them."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.recipe.ground import Ground
from cook.recipe.roads.earthworks import Earthworks
from cook.recipe.roads.polylines import at_chainage, chainage, joined, parted, subdivided, thinned
from cook.recipe.roads.visible import visible_edges
from cook.recipe.shapes import Breakline
from cook.recipe.space import EVERYWHERE, Box
from cook.recipe.step import Step, blend
from cook.tiling import LATTICE
from cook.workspace import digest

_GAP = 4  # Lattice units of a finest tile between a step's foot and its top: two on the level above.
_USUAL_TILE_CELLS = 128


def fineness(spacing: float) -> float:
    """Metres of height that no tile can show: about a height step, on ground sampled at this spacing."""
    return max(1e-3, spacing / 1500)


class Beds:
    """`outlines` are the beds' visible edges. Heights are linear between their vertices."""

    def __init__(self, steps: list[Step], ground: Ground, tile_cells: int | None) -> None:
        """`steps` begin with a corridor, and hold every later step that moves the ground."""
        self._steps, self._ground = steps, ground
        self._works = [(step, step.effect) for step in steps if isinstance(step.effect, Earthworks)]
        self._boxes = np.array([_reach(step, ground) for step in steps])
        self._spacings = [ground.spacing(works.pavement.box) for _, works in self._works]
        self._gap = _GAP * max(tile_cells or 0, _USUAL_TILE_CELLS) / LATTICE  # In samples.
        self._polygons = [_paved(step, works) for step, works in self._works]
        self.outlines = self._find_outlines()

    @classmethod
    def of(cls, steps: list[Step], ground: Ground, tile_cells: int | None) -> "Beds | None":
        first = next((i for i, step in enumerate(steps) if isinstance(step.effect, Earthworks)), None)
        return (
            None
            if first is None
            else cls([step for step in steps[first:] if step.effect], ground, tile_cells)
        )

    @cached_property
    def area(self) -> Any:
        return shapely.union_all(np.concatenate(self._polygons))

    def heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """The height of the latest bed within `slack` metres of each place, its plane extended; else NaN.

        A later bed wins even over one that holds the place: a vertex of its edge, once rounded, is often just
        outside it. Earlier outlines keep further away than that.
        """
        shape, x, y = np.broadcast(x, y).shape, *(values.ravel() for values in np.broadcast_arrays(x, y))
        heights = np.full(x.size, np.nan)
        if (known := np.isfinite(x + y)).any():
            for step, box in self._near(Box.around(x[known], y[known]), slack):
                here = np.flatnonzero(self._ground.space.grown(box, slack).holds(x, y))
                heights[here] = self._after(step, x[here], y[here], heights[here], slack)
        return heights.reshape(shape)

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """A key of the beds that meet (x0, y0, x1, y1), and of the steps that move them, samples apart."""
        box, gap, keys = Box(*box), self._gap * max(self._spacings), list[object]()
        for step, _ in self._near(box, 2 * gap):
            if isinstance(works := step.effect, Earthworks):
                keys += [(step.key, near, gap)] if (near := works.pavement.digest(box, 2 * gap)) else []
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
                heights[on] = self._ground.carry(step, x[on], y[on], heights[on])
            return heights
        bed = step.effect.pavement.heights(x, y, slack)
        on = ~np.isnan(bed)
        if step.region.box or step.filter:
            bed[on] = self._blended(step, x[on], y[on], heights[on], bed[on], slack)
        return np.where(on, bed, heights)

    def _blended(self, step: Step, x: Floats, y: Floats, under: Floats, bed: Floats, slack: float) -> Floats:
        """A corridor with a target or a mask fades into what lies under it."""
        under = np.where(np.isnan(under), self._ground.heights(step.index, x, y), under)
        weight = self._ground.weight(step, x, y)
        outside = np.flatnonzero(weight == 0)
        kx, ky = self._ground.space.scale(y[outside])
        for dx, dy in ((-slack, -slack), (-slack, slack), (slack, -slack), (slack, slack)) if slack else ():
            beside = self._ground.weight(step, x[outside] + dx / kx, y[outside] + dy / ky)
            weight[outside] = np.maximum(weight[outside], beside)
        return blend(np.where(np.isnan(under), bed, under), bed, weight)

    def _find_outlines(self) -> list[Breakline]:
        polygons = np.concatenate(self._polygons)
        pieces = [
            (works.routes[route].label, works.levels, spacing)
            for (_, works), spacing in zip(self._works, self._spacings, strict=True)
            for route in works.pavement.routes
        ]
        spacings = np.array([spacing for _, _, spacing in pieces])
        scales = self._ground.space.scale(np.nan_to_num(shapely.bounds(polygons)[:, 1]))

        def steps(places: Floats, over: Ints) -> Bools:
            found = np.zeros(len(places), bool)
            for spacing in np.unique(spacings):
                x, y = places[some := spacings[over] == spacing].T
                beyond = 2 * self._gap * spacing * np.max(np.maximum(*scales) / np.minimum(*scales))
                found[some] = np.abs(self.heights(x, y, beyond) - self.heights(x, y, 0)) > fineness(spacing)
            return found

        lines, owner = visible_edges(polygons, self._gap * spacings / np.minimum(*scales), steps)
        lines = self._with_moves(lines, spacings[owner])
        return [Breakline(line, pieces[i][1], pieces[i][0]) for line, i in zip(lines, owner, strict=True)]

    def _with_moves(self, lines: Any, spacings: Floats) -> Any:
        """The lines, with vertices added where other steps, targets or masks have bent them up or down."""
        moving = [
            not isinstance(step.effect, Earthworks) or bool(step.region.box or step.filter)
            for step in self._steps
        ]
        bent = np.unique(shapely.STRtree(lines).query(shapely.box(*self._boxes[moving].T))[1])
        if not bent.size:
            return lines
        space, dense, corners = self._ground.space, [], []
        for index in bent:
            along = chainage(line := shapely.get_coordinates(lines[index]), space)
            wanted = subdivided(along, float(spacings[index]) / 2)
            dense.append(at_chainage(line, along, wanted))
            corners.append(np.isin(wanted, along))
        points, owner = joined(dense)
        points = np.column_stack([points, np.nan_to_num(self.heights(points[:, 0], points[:, 1], 0))])
        tolerance = np.array([fineness(spacing) for spacing in spacings[bent]])
        kept = thinned(parted(points, owner), tolerance, space, np.concatenate(corners))
        lines[bent] = [shapely.linestrings(line[:, :2]) for line in kept]
        return lines


def _reach(step: Step, ground: Ground) -> Box:
    """A box outside which a step lays or moves no bed."""
    if isinstance(step.effect, Earthworks):
        return step.effect.pavement.box
    box = step.region.box or (step.effect and step.effect.bounds()) or EVERYWHERE
    return ground.space.grown(box, max(max(grid.spacing) for grid in ground.grids))


def _paved(step: Step, works: Earthworks) -> Any:
    """The polygons of a corridor's pieces, within its target."""
    if (area := step.region.area()) is None:
        return works.pavement.polygons
    parts = shapely.intersection(works.pavement.polygons, area)
    return np.array(
        [shapely.MultiPolygon([part for part in shapely.get_parts(each) if part.area]) for each in parts]
    )
