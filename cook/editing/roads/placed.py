"""The beds of an asset that is a source, as one bed of the world's that comes before all its steps."""

from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.patch import HeightPatch
from cook.editing.placement import MemberPlacement
from cook.editing.roads.bed import Bed, bed_of, within_target
from cook.editing.shapes import Breakline
from cook.editing.space import TOUCH, Box
from cook.workspace import digest

if TYPE_CHECKING:
    from cook.editing.roads.beds import Beds

_RIGID = 1e-6  # Metres. A bed that is bent by less is not bent.


class PlacedBeds(Bed):
    """The member's samples have the beds in them already, so it changes none."""

    kind = "road"  # It may hold rivers and lakes too: see `is_water` and `areas_of`.

    def __init__(self, beds: "Beds", placement: MemberPlacement, name: str) -> None:
        self.beds, self.placement, self.space = beds, placement, placement.world.space
        self.polygons, self.labels = self.areas_of("road", "river", "lake"), [name]
        own = [bed_of(step) for step in beds.steps]
        self.levels, self.shoulder = max(bed.levels for bed in own), max(bed.shoulder for bed in own)
        self.tolerance = min(bed.tolerance for bed in own)
        self.box = self.space.grown(Box(*self.polygons[0].bounds), TOUCH)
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
        moved = shapely.get_parts(self.placement.move(shapely.union_all(parts)))
        return np.array([shapely.MultiPolygon([part for part in moved if part.area])], object)

    def outlines(self) -> list[Breakline]:
        """The member's own, and the ends of the roads and rivers that its border cuts."""
        cell = min(self.placement.world.spacing) / np.max(self.space.scale(self.box.y0))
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
            cell = min(self.placement.own.spacing) / np.max(
                self.placement.own.space.scale(geometry.bounds[1])
            )
            geometry = shapely.segmentize(geometry, cell)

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

    def surface_digest(self, box: Box) -> str:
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
        return np.reshape([Box.around(*self.placement.to_world(x, y)) for x, y in corners], (-1, 4))

    def _find_bent(self) -> Floats:
        """Boxes around the beds that the world's sources do not simply lift."""
        cell = min(self.placement.world.spacing) / np.max(self.space.scale(self.box.y0))
        loose = shapely.get_parts(shapely.difference(self.polygons[0], self.placement.rigid.geometry))
        points, part = shapely.get_coordinates(shapely.segmentize(loose, cell / 2), return_index=True)
        bent = np.unique(part[np.abs(self.placement.bend(*points.T)) > _RIGID])
        return self.space.grow(shapely.bounds(loose[bent]), 0)
