"""Lakes: polygons that each have a level, as a surface with exact heights."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.datum import SeaLevel
from cook.editing.nearby import points_in
from cook.editing.patch import HeightPatch
from cook.editing.roads.bed import DEFAULT_TOLERANCE, SHOULDER, Bed
from cook.editing.segments import SegmentSet
from cook.editing.space import TOUCH, Space
from cook.editing.step import blend
from cook.editing.targets import smoothstep
from cook.geometry import ring_segments
from cook.tiling import Rect
from cook.workspace import digest


class Lakes(Bed):
    """With no `depth`, the whole of each lake is a bed. With one, only its shore has exact heights."""

    kind = "lake"
    tolerance = DEFAULT_TOLERANCE

    def __init__(
        self, polygons: Any, surfaces: Floats, features: list[tuple[str, dict[str, Any]]], space: Space,
        sea: SeaLevel | None, *, depth: float, shelf: float, levels: int, shoulder: float,
    ) -> None:  # fmt: skip
        """`surfaces` are the water levels, above `sea` if given.

        A bed reaches its `depth` `shelf` metres out.
        """
        self.polygons, self.surfaces, self.space, self.sea = polygons, surfaces, space, sea
        self.labels, self.properties = [label for label, _ in features], [own for _, own in features]
        self.depth, self._shelf, self.levels, self.shoulder = depth, shelf, levels, shoulder
        self.box, self._boxes = Rect(*shapely.total_bounds(polygons)), shapely.bounds(polygons)
        self.cliffs, self.filled = self._boxes, not depth
        self._hashes = np.array(
            [digest(*lake) for lake in zip(shapely.to_wkb(polygons), surfaces, strict=True)]
        )
        start, end, self._lake = ring_segments(polygons)
        self._shore = SegmentSet(start, end, space)

    def bounds(self) -> Rect:
        return self.space.grown(self.box, self.shoulder)

    def digest(self, box: Rect) -> str | None:
        return self.surface_digest(self.space.grown(box, self.shoulder)) or None

    def surface_digest(self, box: Rect) -> str:
        near = self._hashes[box.meets(self._boxes)]
        return digest(near, self.sea and self.sea.key) if near.size else ""

    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        inside, beside = self.containing(x, y), self._shores(x, y, slack + TOUCH)[0]
        exact = np.where(beside >= inside, beside, -1) if self.depth else np.maximum(inside, beside)
        return self.level(exact, x, y), np.where(np.maximum(inside, beside) >= 0, 0, np.inf)

    def apply(self, patch: HeightPatch, weight: Floats) -> Floats:
        x, y, old = (values.ravel() for values in (*patch.positions, patch.heights))
        new, distance = self.locate(x, y, SHOULDER * min(patch.view.spacing))
        if (dug := np.flatnonzero(np.isnan(new) & (distance == 0))).size:
            x, y = x[dug], y[dug]
            depth = self.depth * smoothstep(self._shores(x, y, self._shelf)[1] / self._shelf)
            new[dug] = np.minimum(old[dug], self.level(self.containing(x, y), x, y) - depth)
        return blend(old, np.where(np.isnan(new), old, new), weight.ravel()).reshape(weight.shape)

    def level(self, lake: Ints, x: Floats, y: Floats) -> Floats:
        """Return the height of the water at points in these lakes; NaN where `lake` is −1."""
        wet = lake >= 0
        heights = np.where(wet, self.surfaces[lake], np.nan)
        if self.sea:
            heights[wet] += self.sea.at(x[wet], y[wet])
        return heights

    def containing(self, x: Floats, y: Floats) -> Ints:
        """Return the last lake that contains each point, or −1."""
        lake = np.full(x.size, -1)
        np.maximum.at(lake, *points_in(self.polygons, self._boxes, x, y))
        return lake

    def _shores(self, x: Floats, y: Floats, limit: float) -> tuple[Ints, Floats]:
        """Return the last lake with a shore within `limit` metres, or −1, and the metres to the nearest."""
        lake, nearest = np.full(x.size, -1), np.full(x.size, np.inf)
        for i, segment, metres in self._shore.within(x, y, limit):
            np.minimum.at(nearest, i, metres)
            np.maximum.at(lake, i, self._lake[segment])
        return lake, nearest
