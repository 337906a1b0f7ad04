"""The vertices and edges that a tile has before any sample is looked at."""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.pipeline.curvature import longest_step
from cook.pipeline.demands import Demands
from cook.pipeline.edges import Edge
from cook.pipeline.materials import border_points
from cook.pipeline.site import Site
from cook.tiling import QUANT_MAX
from cook.tin.mesh import LOCKED, PINNED


class Skeleton(NamedTuple):
    points: Floats  # Rows of u, v, height and kind. Of several at one place, the first counts.
    segments: Ints  # Pairs of points.

    def border(self) -> "Skeleton":
        return Skeleton(self.points[(self.points[:, :2] % QUANT_MAX == 0).any(axis=1)], self.segments[:0])

    def wishes(self, site: Site, bound: float) -> Demands:
        """What keeps the pinned vertices near the ground when their heights move."""
        u, v, heights, _ = self.points[self.points[:, 3] == PINNED].T
        return Demands.of(u, v, heights, site.ground(u, v).tolerance(bound) if u.size else bound)

    def with_points(self, site: Site, places: Floats | Ints, kind: int) -> "Skeleton":
        """With more vertices, on the ground."""
        if not len(places):
            return self
        u, v = places.T.astype(float)
        more = np.column_stack([u, v, site.ground(u, v).height, np.full(u.size, kind)])
        return self._replace(points=np.vstack([self.points, more]))

    def with_lines(self, site: Site, segments: Ints) -> "Skeleton":
        """With more edges, given as rows of u0, v0, u1, v1."""
        if not len(segments):
            return self
        keys, ends = np.unique(segments[:, ::2] << 16 | segments[:, 1::2], return_inverse=True)
        pairs = np.vstack([self.segments, len(self.points) + ends.reshape(-1, 2)])
        return Skeleton(
            self.with_points(site, np.column_stack([keys >> 16, keys & 0xFFFF]), LOCKED).points, pairs
        )


def build_skeleton(site: Site, samples: Demands | None) -> Skeleton:
    """`samples` are those near the tile's border, if it has read them."""
    border = np.vstack([Edge(site, side).vertices(samples) for side in range(4)])
    skeleton = Skeleton(np.column_stack([border, np.full(len(border), LOCKED)]), np.empty((0, 2), np.int64))
    skeleton = skeleton.with_lines(site, within_tile(site.job.lines.segments))
    return skeleton.with_points(site, np.vstack([_along_materials(site), _against_sag(site)]), PINNED)


def within_tile(segments: Array) -> Array:
    return segments[((segments >= 0) & (segments <= QUANT_MAX)).all(axis=1)]


def _along_materials(site: Site) -> Floats:
    if not (site.is_finest and site.kitchen.has_materials):
        return np.empty((0, 2))
    places = np.rint(np.column_stack(site.rect.to_uv(*border_points(site.terrain, site.rect))))
    return places[((places > 0) & (places < QUANT_MAX)).all(axis=1)]


def _against_sag(site: Site) -> Floats:
    count = math.ceil(QUANT_MAX / longest_step(site.tiling, site.tile.level, site.job.bound))
    if count == 1:
        return np.empty((0, 2))
    steps = np.rint(np.arange(1, count) * (QUANT_MAX / count))
    u = np.tile([steps, steps[::-1]], (count, 1))[: count - 1]  # To and fro, so that each is near the last.
    return np.column_stack([u.ravel(), np.repeat(steps, count - 1)])
