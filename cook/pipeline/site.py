"""The ground under one tile, in the tile's own terms."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.pipeline.job import Job, Kitchen
from cook.surface.areas import meets
from cook.surface.patch import Samples
from cook.tiling import LATTICE, Rect

_LEVEL_SHARE = 1 / 256  # Of the bound: how true level ground and beds are kept.
_APRON_SHARE = 1 / 200  # Of a tile's width: how true the slope outside the data is kept...
_APRON_DROP_SHARE = 1 / 4  # ...and of how far it has come down, since it repeats every notch of the rim.


class Demands(NamedTuple):
    """Heights that the mesh should pass near."""

    u: Floats
    v: Floats
    height: Floats
    wish: Floats  # The tolerance that the mesher aims for.
    promise: Floats  # The tolerance that the tile must meet; infinite if it is only a wish.
    on_line: Bools

    def where(self, keep: Bools) -> "Demands":
        return Demands(*(column[keep] for column in self))

    @staticmethod
    def join(*parts: "Demands") -> "Demands":
        filled = [part for part in parts if part.u.size] or list(parts[:1])
        return filled[0] if len(filled) == 1 else Demands(*map(np.concatenate, zip(*filled, strict=True)))

    @staticmethod
    def wishes(u: Floats, v: Floats, height: Floats, wish: Floats) -> "Demands":
        return Demands(u, v, height, wish, np.full(u.size, np.inf), np.zeros(u.size, bool))


class Ground(NamedTuple):
    height: Floats
    in_bed: Bools
    outside: Bools  # Of the data.
    slack: Floats  # Outside the data: how far the mesh may stray, if that is more than the bound.


class Site:
    """A tile's samples and surface. If there are few enough, it reads them all; else it has a summary."""

    def __init__(self, kitchen: Kitchen, job: Job) -> None:
        self.kitchen, self.job, self.terrain = kitchen, job, kitchen.terrain
        self.tile, self.tiling = job.tile, kitchen.terrain.tiling
        self.rect = self.tiling.rect(job.tile)
        self.unit = tuple(size / LATTICE for size in self.tiling.span(job.tile.level))  # Unclipped, in the frame.
        self.unit_metres = self.unit[1] * float(self.tiling.metres(45.0)[1]) if self.tiling.wraps else max(self.unit)
        summaries = kitchen.summaries
        self.patch = self.terrain.patch(summaries.reach(job.tile)) if summaries.is_leaf(job.tile) else None
        self.summary = None if self.patch else summaries.get(job.tile)
        self.is_finest = any(job.final)

    @cached_property
    def relief(self) -> Floats:
        """The data's heights at the level's scale: on the summary's nodes, and one more all round."""
        x, y = self.kitchen.summaries.node_places(self.tile, margin=1)
        if self.summary is None:
            return self.data_heights(x, y[:, None])
        relief = np.pad(self.summary.nodes, 1)
        ring = np.pad(np.zeros(self.summary.nodes.shape, bool), 1, constant_values=True)
        relief[ring] = self.data_heights(*(a[ring] for a in np.meshgrid(x, y)))
        return relief

    def data_heights(self, x: Floats, y: Floats) -> Floats:
        """The bilinear surface; NaN outside the data."""
        return self.terrain.clipped((self.patch or self.terrain).heights(x, y), x, y)

    def ground(self, u: Floats, v: Floats) -> Ground:
        """The surface everywhere: a corridor's bed, else the data, else the slope outside it."""
        x, y = self.rect.from_lattice(u, v)
        heights, slack = self.data_heights(x, y), np.zeros(u.size)
        beds = self.bed_heights(x, y, 1.5 * self.unit_metres)
        in_bed = ~np.isnan(beds)
        heights[in_bed] = beds[in_bed]
        if (outside := np.isnan(heights)).any():
            heights[outside], drop = self.kitchen.apron.heights(x[outside], y[outside])
            slack[outside] = self.unit_metres * LATTICE * _APRON_SHARE + drop * _APRON_DROP_SHARE
        return Ground(heights, in_bed, outside, slack)

    def bed_heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """Beds count on the levels that keep their outlines."""
        if self.tile.level < self.job.first_bed_level:
            return np.full(x.shape, np.nan)
        return self.terrain.bed_heights(x, y, slack)

    def samples(self, rect: Rect) -> Demands:
        """The samples in part of the tile. Their tolerances are limits besides the bound, mostly infinite."""
        found = self.patch.samples(rect) if self.patch else self.terrain.samples(rect)
        u, v = self.rect.to_lattice(found.x, found.y)
        promise = self._zone_bounds(found)
        return Demands(u, v, found.height, np.where(self._exact(found), 0, promise), promise, np.zeros(u.size, bool))

    def _exact(self, samples: Samples) -> Bools:
        """The samples to keep far truer than the bound: in beds, and in level ground that thinning would tilt."""
        if not self.is_finest:
            return np.zeros(samples.x.size, bool)
        exact = samples.level & (self.terrain.asset.recipe.mesh.effort != "fast")
        if self.terrain.asset.beds:
            exact |= ~np.isnan(self.bed_heights(samples.x, samples.y, 0))
        return exact & np.array(self.job.final)[samples.source]

    def _zone_bounds(self, samples: Samples) -> Floats:
        bounds = np.full(samples.x.size, np.inf)
        for area, bound in self.terrain.zones if self.is_finest else ():
            if meets(area, self.rect.grown(*self.unit)):
                inside = shapely.intersects_xy(area, samples.x, samples.y) & np.array(self.job.final)[samples.source]
                bounds[inside] = np.minimum(bounds[inside], bound)
        return bounds


def under(demands: Demands, bound: float) -> Demands:
    """Demands whose tolerances take in a bound. A wish of 0 stands for "far truer than the bound"."""
    wish = np.where(demands.wish > 0, np.minimum(demands.wish, bound), np.minimum(demands.promise, bound) * _LEVEL_SHARE)
    return demands._replace(wish=wish, promise=np.minimum(demands.promise, bound))
