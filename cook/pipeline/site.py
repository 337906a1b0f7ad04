"""The ground under one tile, in the tile's own terms."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.pipeline.demands import EXACT, Demands
from cook.pipeline.job import Job, Kitchen
from cook.surface.areas import meets
from cook.surface.gather import CellMask
from cook.tiling import QUANT_MAX, Rect

_METRES_A_DEGREE = 111_320
_SNAP = 1.5  # Lattice units.
_APRON_SHARE = 1 / 200  # Of a tile's width: how true the slope outside the data is kept...
_APRON_DROP_SHARE = 1 / 4  # ...and of how far it has come down, since it repeats every notch of the rim.


class Ground(NamedTuple):
    height: Floats
    in_bed: Bools
    outside: Bools  # Of the data.
    slack: Floats  # Outside the data: how far the mesh may stray, if that is more than the bound.

    def tolerance(self, bound: float) -> Floats:
        return np.where(self.in_bed, bound * EXACT, np.maximum(self.slack, bound))


class Site:
    """A tile's samples and surface. If there are few enough, it reads them all; else it has a summary."""

    def __init__(self, kitchen: Kitchen, job: Job) -> None:
        self.kitchen, self.job, self.terrain = kitchen, job, kitchen.terrain
        self.tile, self.tiling = job.tile, kitchen.terrain.tiling
        self.rect = self.tiling.rect(job.tile)
        self.is_finest = any(job.final)
        summaries = kitchen.summaries
        self.cells = summaries.cells
        self.patch = self.terrain.patch(summaries.reach(job.tile)) if summaries.is_leaf(job.tile) else None
        self.summary = None if self.patch else summaries.get(job.tile)

        # A tile that `bounds` clips is a share of a whole one. Units are those of a whole one.
        width, height = self.tiling.span(job.tile.level)
        self.shares = (_share(self.rect.width, width), _share(self.rect.height, height))
        self.unit = (width / QUANT_MAX, height / QUANT_MAX)
        self.unit_metres = self.unit[1] * _METRES_A_DEGREE if self.tiling.is_globe else max(self.unit)
        self.slack = self.unit_metres * QUANT_MAX * _APRON_SHARE
        self.around = self.rect.grown(2 * self.unit[0], 2 * self.unit[1])
        self.zones = [
            zone for zone in self.terrain.zones if self.is_finest and meets(zone.geometry, self.around)
        ]

    @cached_property
    def relief(self) -> Floats:
        """The data's heights at the level's scale: on the summary's nodes, and one more all round."""
        x, y = self.kitchen.summaries.node_places(self.tile, margin=1)
        if self.summary is None:
            return self.terrain.clipped(self.data_heights(x, y[:, None]), x, y[:, None])
        relief = np.pad(self.summary.nodes, 1)
        ring = np.pad(np.zeros(self.summary.nodes.shape, bool), 1, constant_values=True)
        x, y = (places[ring] for places in np.meshgrid(x, y))
        relief[ring] = self.terrain.clipped(self.data_heights(x, y), x, y)
        return relief

    def data_heights(self, x: Floats, y: Floats) -> Floats:
        """The bilinear surface, in holes too; NaN off the data."""
        return (self.patch or self.terrain).heights(x, y)

    def ground(self, u: Floats, v: Floats) -> Ground:
        """The surface everywhere: a corridor's bed, else the data, else the slope outside it."""
        x, y = self.rect.from_uv(u, v)
        heights, slack, in_bed = self.data_heights(x, y), np.zeros(u.size), np.zeros(u.size, bool)
        if self.tiling.is_globe:
            heights = self.terrain.clipped(heights, x, y)
        if self.job.beds:
            beds = self.bed_heights(u, v)
            np.copyto(heights, beds, where=(in_bed := ~np.isnan(beds)))
        if (outside := np.isnan(heights)).any():
            heights[outside], drop = self.kitchen.apron.heights(x[outside], y[outside])
            slack[outside] = self.slack + drop * _APRON_DROP_SHARE
        return Ground(heights, in_bed, outside, slack)

    def bed_heights(self, u: Floats, v: Floats) -> Floats:
        """A bed reaches as far as its outline may have been snapped. On a seam, both tiles must agree."""
        x, y = self.rect.from_uv(u, v)
        own = self.unit_metres if self.tiling.is_globe else max(np.multiply(self.unit, self.shares))
        heights = self.terrain.bed_heights(x, y, _SNAP * own)
        if own < self.unit_metres:
            sides = enumerate((u == 0, v == 0, u == QUANT_MAX, v == QUANT_MAX))
            seam = np.any(
                [on & (self.tiling.neighbour(self.tile, side) is not None) for side, on in sides], axis=0
            )
            heights[seam] = self.terrain.bed_heights(x[seam], y[seam], _SNAP * self.unit_metres)
        return heights

    def samples(self, rect: Rect, cell_mask: CellMask | None = None) -> Demands:
        """The samples in part of the tile. Their tolerances are limits besides the bound, mostly infinite."""
        keeps_level = (
            self.is_finest and self.terrain.asset.recipe.mesh.effort != "fast"
        )  # Thinning would tilt a lake.
        found = (self.patch or self.terrain.patch(rect)).samples(rect, cell_mask, find_level=keeps_level)
        final = (
            np.True_ if all(self.job.final) or not self.is_finest else np.array(self.job.final)[found.source]
        )
        wish = np.where(found.level & final, 0, np.inf) if keeps_level and found.level.any() else np.inf
        promise: Floats | float = np.inf
        for area, bound in self.zones:
            if meets(area, rect):
                inside = shapely.intersects_xy(area, found.x, found.y) & final
                promise = np.minimum(promise, np.where(inside, bound, np.inf))
        return Demands.of(*self.rect.to_uv(found.x, found.y), found.height, wish, promise)


def _share(part: float, whole: float) -> float:
    """Exactly 1 unless `part` is really smaller."""
    return 1.0 if part > whole * (1 - 1e-6) else part / whole
