"""The beds of all an asset's roads, rivers and lakes, as one surface."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.editing.datum import SeaLevel
from cook.editing.ground import EditedSurface
from cook.editing.nearby import in_boxes
from cook.editing.patch import HeightPatch
from cook.editing.placement import MemberPlacement
from cook.editing.roads.bed import SHOULDER, Bed, bed_of, within_target
from cook.editing.roads.outlines import Outliner, gap_in_cells
from cook.editing.shapes import Breakline
from cook.editing.space import EVERYWHERE, NOWHERE, TOUCH, GridView
from cook.editing.step import NO_EFFECT, Step, blend
from cook.geometry import multipolygon_of
from cook.tiling import Rect
from cook.workspace import digest

_BESIDE = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)]) * 0.7
_RIGID = 1e-6  # Metres. A smaller bend in a member's bed is rounding error.


class Beds:
    """Their exact heights, at and between samples, and the lines that a mesh needs in order to keep those."""

    def __init__(self, steps: list[Step], ground: EditedSurface, tile_cells: int | None) -> None:
        """`steps` begin with one that has a bed, and include every later step that moves the ground."""
        self._steps, self.ground, self._tile_cells = steps, ground, tile_cells
        self._boxes = np.array([_bounds_of(step, ground) for step in steps])
        placed = [step.effect.moved for step in steps if isinstance(step.effect, PlacedBeds)]
        self.moved: Floats = np.vstack([self._boxes[[_bends_beds(step) for step in steps]], *placed])
        self.steps: list[Step] = [step for step in steps if isinstance(step.effect, Bed)]
        self._lift: SeaLevel | None = None

    @classmethod
    def of(cls, steps: list[Step], ground: EditedSurface, tile_cells: int | None) -> "Beds | None":
        first = next((i for i, step in enumerate(steps) if isinstance(step.effect, Bed)), None)
        if first is None:
            return None
        return cls([step for step in steps[first:] if step.effect], ground, tile_cells)

    def lifted(self, sea: SeaLevel) -> "Beds":
        """Return the beds with a geoid added to their `heights`. Their outlines stay as they are."""
        beds = copy.copy(self)
        beds.outlines, beds._lift = self.outlines, sea
        return beds

    @property
    def has_water(self) -> bool:
        beds = map(bed_of, self.steps)
        return any(bed.beds.has_water if isinstance(bed, PlacedBeds) else bed.kind != "road" for bed in beds)

    @cached_property
    def area(self) -> Any:
        return shapely.union_all(
            np.concatenate([within_target(bed_of(step).polygons, step) for step in self.steps])
        )

    @cached_property
    def outlines(self) -> list[Breakline]:
        """The beds' visible edges and creases. Heights are linear between their vertices."""
        return Outliner(self.steps, self.ground, self._tile_cells, self.heights).outlines(self.moved)

    def until(self, index: int, *, lakes: bool = True) -> "Beds":
        """Return the beds as they are just after step `index`."""
        left_out = [] if lakes else [step for step in self.steps if bed_of(step).kind == "lake"]
        steps = [step for step in self._steps if step.index <= index and step not in left_out]
        return Beds(steps, self.ground, self._tile_cells)

    def carried_after(self, index: int, x: Floats, y: Floats, heights: Floats) -> Floats:
        """Return where the steps after `index` that move beds take points at these heights."""
        for step in self._steps:
            if step.index > index and not isinstance(step.effect, Bed):
                heights = self._carried(step, x, y, heights, 0)
        return heights

    def heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """Return the height of the nearest bed within `slack` metres of each point, extended to it; else NaN.

        At a cliff between two beds the later one counts as the nearest throughout the slack: a vertex of its
        edge, once rounded, is often just outside it. The earlier one's outlines keep further away than that.
        """
        x, y = np.broadcast_arrays(x, y)
        heights = self._surface(x.ravel(), y.ravel(), slack)[0].reshape(x.shape)
        if self._lift and (on := ~np.isnan(heights)).any():
            heights[on] += self._lift.at(x[on], y[on])
        return heights

    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        """As `Bed.locate`, for the finished beds."""
        heights, _, distance = self._surface(x, y, slack)
        return heights, distance

    def tolerances(self, x: Floats, y: Floats) -> Floats:
        """Return the metres by which a finest tile may depart from the bed at each point on one."""
        each = np.array(
            [step.effect.tolerance if isinstance(step.effect, Bed) else 0 for step in self._steps]
        )
        if np.ptp(each[each > 0]) == 0:
            return np.full(x.size, each[0])
        return np.append(each, each.max())[self._surface(x, y, self.ground.coarsest_spacing * SHOULDER)[1]]

    def is_water(self, x: Floats, y: Floats) -> Bools:
        """Return which points are on a river or a lake that no later road covers."""
        wet = np.zeros(x.size, bool)
        for position, here in self._near(x, y, 0):
            step = self._steps[position]
            if isinstance(bed := step.effect, PlacedBeds):
                wet[here] |= bed.is_water(x[here], y[here])
            elif isinstance(bed, Bed):
                here = here[wet[here] == (bed.kind == "road")]
                here = here[np.isfinite(bed.locate(x[here], y[here], 0)[1])]
                wet[here[self.ground.weight(step, x[here], y[here]) > 0]] = bed.kind != "road"
        return wet

    def may_be_moved(self, x: Floats, y: Floats, slack: float) -> Bools:
        """Return which points are within `slack` metres of the bounds of a later step, a target or a mask."""
        return in_boxes(x, y, self.ground.space.grow(self.moved, slack))

    def digest(self, box: tuple[float, float, float, float]) -> str:
        """Return a content hash of the beds in (x0, y0, x1, y1) and of the steps that move them."""
        box, keys = Rect(*box), list[object]()
        gap = gap_in_cells(self._tile_cells) * self.ground.coarsest_spacing
        around = self.ground.space.grown(box, 2 * gap)
        for step in (self._steps[position] for position in np.flatnonzero(around.meets(self._boxes))):
            if isinstance(bed := step.effect, Bed):
                if near := bed.surface_digest(around):
                    keys.append((step.key, near, gap))
            elif keys and (key := step.digest(box)):
                keys.append(key)
        return digest(keys)

    def _near(self, x: Floats, y: Floats, slack: float) -> Iterator[tuple[int, Ints]]:
        """Yield the position of each step whose bounds hold any of the points, and those points."""
        space = self.ground.space
        for position in np.flatnonzero(space.grown(Rect.around_known(x, y), slack).meets(self._boxes)):
            if (here := np.flatnonzero(space.grown(Rect(*self._boxes[position]), slack).holds(x, y))).size:
                yield int(position), here

    def _surface(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Ints, Floats]:
        """Return `heights`; the position of the step whose bed gives each, or −1; and the metres to it."""
        heights, nearest, owner = np.full(x.size, np.nan), np.full(x.size, np.inf), np.full(x.size, -1)
        for position, here in self._near(x, y, slack):
            step = self._steps[position]
            if not isinstance(bed := step.effect, Bed):
                if (here := here[~np.isnan(heights[here])]).size:
                    heights[here] = self._carried(step, x[here], y[here], heights[here], slack)
                continue
            own, distance = bed.locate(x[here], y[here], slack)
            takes = np.isfinite(distance) & (distance <= nearest[here])
            if step.region.box or step.filter:
                on = here[takes]
                own[takes], takes[takes] = self._blended(step, x[on], y[on], heights[on], own[takes], slack)
            on = here[takes]
            heights[on], nearest[on], owner[on] = own[takes], distance[takes], position
        return heights, owner, nearest

    def _carried(self, step: Step, x: Floats, y: Floats, heights: Floats, slack: float) -> Floats:
        if step.filter or step.margin(self.ground.grids[0].spacing) != (0, 0):
            x, y = self._nudged_onto_ground(step, x, y, slack)
        return self.ground.carry(step, x, y, heights)

    def _nudged_onto_ground(self, step: Step, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        """The points, with those that rounding took just off the ground put back on it."""
        x, y = x.copy(), y.copy()
        off = np.flatnonzero(np.isnan(self.ground.heights(step.index, x, y)))
        for dx, dy in slack * _BESIDE:
            if not (slack and off.size):
                break
            kx, ky = self.ground.space.scale(y[off])
            to_x, to_y = x[off] + dx / kx, y[off] + dy / ky
            lands = ~np.isnan(self.ground.heights(step.index, to_x, to_y))
            x[off[lands]], y[off[lands]], off = to_x[lands], to_y[lands], off[~lands]
        return x, y

    def _blended(
        self, step: Step, x: Floats, y: Floats, under: Floats, bed: Floats, slack: float
    ) -> tuple[Floats, Bools]:
        """Fade a bed that has a target or a mask into what lies under it. Also return where it exists."""
        x, y = self._nudged_onto_ground(step, x, y, slack)
        under = np.where(np.isnan(under), self.ground.heights(step.index, x, y), under)
        weight = self.ground.weight(step, x, y)
        exists = (weight > 0) | bool(step.filter)  # A mask cuts no outline.
        return blend(np.where(np.isnan(under), bed, under), bed, weight), exists


def _bends_beds(step: Step) -> bool:
    return not isinstance(step.effect, Bed) or bool(step.region.box or step.filter)


def _bounds_of(step: Step, ground: EditedSurface) -> Rect:
    """A box outside which a step lays or moves no bed."""
    if isinstance(step.effect, Bed):
        return step.effect.box
    if step.effect is NO_EFFECT:
        return NOWHERE
    box = step.region.box or (step.effect and step.effect.bounds()) or EVERYWHERE
    return ground.space.grown(box, max(max(grid.spacing) for grid in ground.grids))


def _cell_at(view: GridView, y: float) -> float:
    """The least width of a grid's cells at `y`, in the asset's units."""
    return min(view.spacing) / np.max(view.space.scale(y))


class PlacedBeds(Bed):
    """The beds of a world's member, as one bed that comes before all the world's steps.

    The member's samples have the beds in them already, so it changes none.
    """

    kind = "road"  # It may hold rivers and lakes too: see `is_water` and `areas_of`.

    def __init__(self, beds: Beds, placement: MemberPlacement, name: str) -> None:
        self.beds, self.placement, self.space = beds, placement, placement.world.space
        self.polygons, self.labels = self.areas_of("road", "river", "lake"), [name]
        own = [bed_of(step) for step in beds.steps]
        self.levels, self.shoulder = max(bed.levels for bed in own), max(bed.shoulder for bed in own)
        self.tolerance = min(bed.tolerance for bed in own)
        self.box = self.space.grown(Rect(*self.polygons[0].bounds), TOUCH)
        self.cliffs = self._world_boxes(np.vstack([bed.cliffs for bed in own]))
        self._bent = self._find_bent()
        self.moved = np.vstack([self._world_boxes(beds.moved), self._bent])

    def areas_of(self, *kinds: str) -> Any:
        """An array of one multipolygon: the visible beds of these kinds."""
        parts: list[Any] = []
        for step in self.beds.steps:
            if isinstance(bed := bed_of(step), PlacedBeds):
                parts.extend(bed.areas_of(*kinds))
            elif bed.kind in kinds:
                parts.extend(within_target(bed.polygons, step))
        return np.array([multipolygon_of(self.placement.move(shapely.union_all(parts)))], object)

    def outlines(self) -> list[Breakline]:
        """The member's own, and the ends of the roads and rivers that its border cuts."""
        cell = _cell_at(self.placement.world, self.box.south)
        border = shapely.buffer(shapely.boundary(self.placement.visible.geometry), 1e-6 * cell)
        ends = shapely.intersection(shapely.boundary(self.areas_of("road", "river")[0]), border)
        moved = (line._replace(geometry=self.placement.move(line.geometry)) for line in self.beds.outlines)
        return [
            line._replace(geometry=part)
            for line in (*moved, Breakline(shapely.line_merge(ends), self.levels, "its border"))
            for part in shapely.get_parts(line.geometry)
            if part.length
        ]

    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        heights, distance = self.beds.locate(*self.placement.to_own(x, y), slack)
        near = np.flatnonzero(np.isfinite(distance))
        x, y = x[near], y[near]
        inside_x, inside_y = self._into_view(x, y)
        kx, ky = self.space.scale(y)
        beyond = np.hypot((x - inside_x) * kx, (y - inside_y) * ky)
        heights[near] = self.placement.lifted(inside_x, inside_y, heights[near])
        distance[near] = np.maximum(distance[near], np.where(beyond > TOUCH, beyond, 0))
        hidden = near[beyond > slack + TOUCH]
        heights[hidden], distance[hidden] = np.nan, np.inf
        return heights, distance

    def lifted(self, x: Floats, y: Floats, heights: Floats) -> Floats:
        """`MemberPlacement.lifted`, for points that may be just out of view."""
        return self.placement.lifted(*self._into_view(x, y), heights)

    def move(self, geometry: Any) -> list[Any]:
        """The visible parts of a line or a polygon of the member's that has heights, in the world."""
        if len(self._bent):
            geometry = shapely.segmentize(geometry, _cell_at(self.placement.own, geometry.bounds[1]))

        def to_world(x: Floats, y: Floats, heights: Floats) -> tuple[Floats, ...]:
            x, y = self.placement.to_world(x, y)
            return x, y, self.lifted(x, y, heights)

        moved = shapely.transform(geometry, to_world, include_z=True, interleaved=False)
        if not shapely.covers(self.placement.visible.geometry, moved):
            moved = shapely.intersection(moved, self.placement.visible.geometry)
            moved = moved if geometry.area else shapely.line_merge(moved, directed=True)
        return [part for part in shapely.get_parts(moved) if part.geom_type == geometry.geom_type and part]

    def is_water(self, x: Floats, y: Floats) -> Bools:
        return self.beds.is_water(*self.placement.to_own(x, y)) & self.placement.visible.holds(x, y)

    def surface_digest(self, box: Rect) -> str:
        if not box.meets(self.box) or (own := self.beds.digest(self.placement.own_box(box))) == digest([]):
            return ""
        grids = self.placement.world_ground.grids if box.meets(self._bent).any() else []
        windows = (grid.view.window(box.clipped(self.box)).grown(2, 2).clipped(grid.extent) for grid in grids)
        samples = [grid.source.digest(window) for grid, window in zip(grids, windows, strict=True)]
        return digest(own, self.placement.key, samples)

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        return patch.heights

    def _into_view(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The nearest points at which the member is visible."""
        x, y, visible = x.copy(), y.copy(), self.placement.visible
        if (out := np.flatnonzero(~visible.holds(x, y))).size:
            lines = shapely.shortest_line(visible.geometry, shapely.points(x[out], y[out]))
            x[out], y[out] = shapely.get_coordinates(lines)[::2].T
        return x, y

    def _world_boxes(self, own: Floats) -> Floats:
        whole = self.placement.own_box(self.box)
        corners = (np.meshgrid(box[::2], box[1::2]) for box in map(whole.clipped, own[whole.meets(own)]))
        return np.reshape([Rect.around(*self.placement.to_world(x, y)) for x, y in corners], (-1, 4))

    def _find_bent(self) -> Floats:
        """Boxes around the beds that the world's sources do not simply lift."""
        cell = _cell_at(self.placement.world, self.box.south)
        loose = shapely.get_parts(shapely.difference(self.polygons[0], self.placement.rigid.geometry))
        points, part = shapely.get_coordinates(shapely.segmentize(loose, cell / 2), return_index=True)
        bent = np.unique(part[np.abs(self.placement.bend(*points.T)) > _RIGID])
        return self.space.grow(shapely.bounds(loose[bent]), 0)
