"""The falloff: on the globe, the ground outside the data slopes from its boundary to the base height."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Floats, Ints
from cook.sources.hashes import scramble
from cook.surface.terrain import Terrain
from cook.tiling import Rect, Tiling
from cook.tin.nearest import build_boxes, find_nearest
from cook.workspace import digest

SLOPE = 0.25


def trace_boundary(terrain: Terrain) -> Floats:
    """Rows of x, y and height along the outline of the ground, about a cell apart."""
    boundaries = [np.column_stack(view.rim()) for view in terrain.views]
    if terrain.kept is not None:
        boundaries = [boundary[shapely.intersects_xy(terrain.kept, *boundary.T)] for boundary in boundaries]
        for view, footprint in zip(terrain.views, terrain.footprints, strict=True):
            cut = shapely.intersection(terrain.kept.boundary, footprint)
            boundaries.append(shapely.get_coordinates(shapely.segmentize(cut, min(view.cell))))
    x, y = np.concatenate(boundaries).T
    if terrain.tiling.is_globe:
        x, y = x - 360 * np.round(x / 360), np.clip(y, -90, 90)
    heights = terrain.heights(x, y)
    return np.column_stack([x, y, heights])[~np.isnan(heights)]


class Falloff:
    """A function of place alone, so it is the same on both sides of a seam and on every level.

    A local tiling has no ground outside the data; there it only gives heights to the vertices of a moved rim.
    """

    def __init__(self, tiling: Tiling, base_height: float, boundary: Floats) -> None:
        self._tiling, self._base = tiling, base_height
        self._slope = SLOPE if tiling.is_globe else 0.0
        boundary = boundary if len(boundary) else np.array([[0.0, 0.0, base_height]])
        self._points = self._in_space(boundary[:, 0], boundary[:, 1])
        self._heights = boundary[:, 2].copy()
        # How far the longest slope runs, rounded up so that it seldom changes.
        self._run = (
            2 ** np.ceil(np.log2(np.abs(self._heights - base_height).max() + 1)) / SLOPE
            if self._slope
            else np.inf
        )
        self._boxes = build_boxes(self._points)

    def heights(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Heights at places, and how far each has come down the slope: 0 once it is at the base."""
        nearest, distance = self._nearest(x, y, self._run)
        above = self._heights[nearest] - self._base
        left = np.maximum(np.abs(above) - distance * self._slope, 0)
        return self._base + np.copysign(left, above), np.where(left > 0, np.abs(above) - left, 0)

    def rises(self, x: Floats, y: Floats, width: float, height: float) -> Floats:
        """The rise over one `width` eastward and over one `height` northward."""
        x = np.where(x == 180, -180.0, x)
        positions = (
            np.concatenate([x + width, x, x - width, x]),
            np.concatenate([y, y + height, y, y - height]),
        )
        ahead, behind = self.heights(*positions)[0].reshape(2, 2, -1)
        return (ahead - behind) / 2

    def key(self, rect: Rect, ground: Any) -> str:
        """A key for the part of the rim that can shape what `ground` leaves bare of `rect`."""
        steps = np.linspace(0, 1, 9)
        x, y = np.meshgrid(rect.west + rect.width * steps, rect.south + rect.height * steps)
        probes = self._in_space(x, y)
        gap = np.linalg.norm(probes[1:, 1:] - probes[:-1, :-1], axis=-1).max()
        # A bare place is within `gap` of a probe that is bare too, or near the rim.
        distance = self._nearest(x.ravel(), y.ravel(), self._run + 2 * gap)[1]
        telling = (distance <= gap) | ~shapely.intersects_xy(ground, x.ravel(), y.ravel())
        if not telling.any():
            return ""
        probes, reach = (
            probes.reshape(-1, 3)[telling],
            np.minimum(distance[telling, None] + 2 * gap, self._run + gap),
        )
        low, high = (probes - reach).min(axis=0), (probes + reach).max(axis=0)
        (x, y, z), hashes = self._by_x
        near = slice(x.searchsorted(low[0]), x.searchsorted(high[0], "right"))
        inside = (y[near] >= low[1]) & (y[near] <= high[1]) & (z[near] >= low[2]) & (z[near] <= high[2])
        return digest(self._base, hashes[near].sum(where=inside))

    @cached_property
    def _by_x(self) -> tuple[Floats, Array]:
        """The rim's x, y and z in order of x, and a hash of each point. Hashes add up in any order."""
        order = np.argsort(self._points[:, 0])
        hashes = np.zeros(order.size, np.uint64)
        for column in (*self._points[order].T, self._heights[order]):
            hashes = scramble(hashes ^ column.copy().view(np.uint64))
        return self._points[order].T.copy(), hashes

    def _nearest(self, x: Floats, y: Floats, reach: float) -> tuple[Ints, Floats]:
        return find_nearest(self._points, self._boxes, self._heights, self._in_space(x, y), reach)

    def _in_space(self, x: Floats, y: Floats) -> Floats:
        if self._tiling.is_globe:
            x = np.where(x == 180, -180.0, x)
        return self._tiling.to_space(x, y, np.zeros(x.shape))
