"""The boundaries of a terrain's sources and of its clip and holes, as short segments with heights."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Floats, Ints
from cook.geometry import BoxIndex, boxes_of, line_strings_of, nearest_turn, segments_of
from cook.sources.hashes import scramble
from cook.surface.nearest import SegmentTree
from cook.surface.terrain import Terrain
from cook.surface.view import View
from cook.tiling import Rect, Tiling

_LONGEST = 0.02  # Degrees. A longer segment would sink noticeably below the ellipsoid.
_BESIDE = 0.05  # Cells. The outline of a world grid is a boundary if it has no ground this far to one side.

# `Terrain.surface`, or a cache of it. The third argument is the size of the cells that the points follow.
Surface = Callable[[Floats, Floats, float], tuple[Floats, Ints]]


def trace_boundary(terrain: Terrain, surface: Surface) -> Floats:
    """Returns [segment, end, (x, y, height, depth)], where the depth is its source's `lattice_depth`.

    What a better source covers is left out. A sample that is in no cell is a segment of no length.
    """
    traced = [np.empty((0, 2, 4))]
    for index, (view, footprint) in enumerate(zip(terrain.views, terrain.footprints, strict=True)):
        ends = _outline(terrain, view)
        if terrain.kept is not None:
            ends = ends[shapely.intersects_xy(terrain.kept, *ends.mean(axis=1).T)]
            longest = min(*view.cell, 2 * _LONGEST if terrain.tiling.is_globe else math.inf) / 2
            cut = _segments(shapely.intersection(terrain.kept.boundary, footprint), longest)
            ends = np.concatenate([ends, cut])
        if not len(ends):
            continue
        heights, source = surface(ends[..., 0].ravel(), ends[..., 1].ravel(), min(view.cell))
        heights, source = heights.reshape(-1, 2), source.reshape(-1, 2)
        shown = (source == index).any(axis=1) & (source >= 0).all(axis=1)
        depths = np.full(heights.shape, terrain.lattice_depth(view))
        traced.append(np.dstack([ends, heights, depths])[shown])
    segments = np.concatenate(traced)
    # One direction, so that no result depends on where the tracing of a ring began.
    (x0, y0), (x1, y1) = segments[:, 0, :2].T, segments[:, 1, :2].T
    backward = (x0 > x1) | ((x0 == x1) & (y0 > y1))
    segments[backward] = segments[backward, ::-1]
    return segments


def _outline(terrain: Terrain, view: View) -> Floats:
    """The outer sides of a grid's cells, and its stray samples, as [segment, end, (x, y)]."""
    sides = _segments(view.cells().boundary, 1)
    sides = sides if view.survey else np.rint(sides)
    sides = np.concatenate([sides, np.stack([view.grid.strays] * 2, axis=1)])
    if view.period:
        across = np.where(sides[:, :1, 1:] == sides[:, 1:, 1:], (0, _BESIDE), (_BESIDE, 0))
        x, y = view.position(*np.hstack([sides + across, sides - across]).reshape(-1, 2).T)
        beside = terrain.heights(nearest_turn(x, 0.0), y.clip(-90, 90))
        sides = sides[np.isnan(beside).reshape(-1, 4).any(axis=1)]
    if terrain.tiling.is_globe and (parts := math.ceil(max(view.cell) / _LONGEST)) > 1:
        cuts = np.linspace(sides[:, 0], sides[:, 1], parts + 1, axis=1)
        sides = np.stack([cuts[:, :-1], cuts[:, 1:]], axis=2).reshape(-1, 2, 2)
    x, y = (each.reshape(-1, 2) for each in view.position(*sides.reshape(-1, 2).T))
    if terrain.tiling.is_globe:  # A segment starts on the map, and may end past the antimeridian.
        x -= 360 * np.round(x[:, :1] / 360)
        x -= 360 * np.round((x - x[:, :1]) / 360)
        y = y.clip(-90, 90)
    return np.dstack([x, y])


def _segments(lines: Any, longest: float) -> Floats:
    """The lines of a geometry as [segment, end, (x, y)], with none longer than `longest`."""
    parts = shapely.segmentize(line_strings_of(lines), longest)
    return segments_of(parts)[0].reshape(-1, 2, 2)


class Boundary:
    """The `segments` of `trace_boundary`, indexed. Distances are metres, in a straight line."""

    def __init__(self, tiling: Tiling, segments: Floats) -> None:
        self.segments, self._tiling = segments, tiling
        self.depths: list[int] = np.unique(segments[:, 0, 3]).astype(int).tolist()
        self._boxes = BoxIndex(boxes_of(segments[:, 0], segments[:, 1]))

    @cached_property
    def tree(self) -> SegmentTree:
        return SegmentTree.of(self.segments, self._tiling.ellipsoid)

    def nearest(self, x: Floats, y: Floats, depth: int = 0, reach: float = math.inf) -> tuple[Floats, Floats]:
        """Distances and heights: see `find_nearest`."""
        return self.tree.nearest(x, y, depth, reach)

    def lines(self, rect: Rect) -> Floats:
        """The segments whose bounds meet `rect`, as sorted rows of x0, y0, x1, y1 on its side of 180°."""
        rows = np.vstack(
            [
                self.segments[near, :, :2].reshape(-1, 4) - (turn, 0, turn, 0)
                for near, turn in self._near(rect)
            ]
        )
        rows = rows[(rows[:, :2] != rows[:, 2:]).any(axis=1)]
        return rows[np.lexsort(rows.T)]

    def key(self, rect: Rect, reach: float, *, heights: bool) -> int:
        """A hash of the segments within `reach` metres of `rect`, with or without their `heights`."""
        hashes = self._hashes[heights]
        return (
            sum(int(hashes[near].sum()) for near, _ in self._near(self._tiling.around(rect, reach))) % 2**64
        )

    def above(self, base: Callable[[Floats, Floats], Floats | float]) -> "Boundary":
        """With its heights measured from a `base`."""
        x, y, heights, depths = self.segments.reshape(-1, 4).T
        if not np.any(below := base(x, y)):
            return self
        return Boundary(self._tiling, np.column_stack([x, y, heights - below, depths]).reshape(-1, 2, 4))

    def steeper_than(self, slope: float) -> "Boundary":
        return Boundary(self._tiling, self.segments[self._slopes > slope])

    def steepest(self, rect: Rect) -> float:
        """The greatest slope along the segments whose bounds meet `rect`; 0 if there are none."""
        return max(float(self._slopes[near].max(initial=0)) for near, _ in self._near(rect))

    @cached_property
    def _slopes(self) -> Floats:
        x, y, heights = (self.segments[:, 1, :3] - self.segments[:, 0, :3]).T
        east, north = self._tiling.metres(self.segments[:, 0, 1])
        return np.abs(heights) / np.maximum(np.hypot(x * east, y * north), 1e-3)

    def _near(self, rect: Rect) -> list[tuple[Ints, float]]:
        """The segments whose bounds meet `rect` once it is moved by a turn of the globe, with each turn."""
        found = []
        for turn in (-360.0, 0.0, 360.0) if self._tiling.is_globe else (0.0,):
            moved = Rect(rect.west + turn, rect.south, rect.east + turn, rect.north)
            if not turn or (moved.west <= 181 and moved.east >= -181):
                found.append((self._boxes.meeting(moved), turn))
        return found

    @cached_property
    def _hashes(self) -> tuple[Array, Array]:
        """Of each segment, without its heights and with them. They add up in any order."""
        words = self.segments.view(np.uint64)
        shapes = np.zeros(len(words), np.uint64)
        for column in (words[:, 0, 0], words[:, 0, 1], words[:, 1, 0], words[:, 1, 1], words[:, 0, 3]):
            shapes = scramble(shapes ^ column)
        return shapes, scramble(scramble(shapes ^ words[:, 0, 2]) ^ words[:, 1, 2])
