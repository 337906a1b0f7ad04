"""The ground under one tile, in the tile's u and v, with the settings to mesh it by."""

import itertools
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints
from cook.lazy import lazy
from cook.lod.context import BuildContext, TileInput
from cook.lod.job import MeshJob
from cook.meshing.control_points import EXACT, ControlPoints
from cook.surface.areas import meets
from cook.surface.falloff import boundary_margin
from cook.surface.patch import Samples
from cook.tiling import QUANT_MAX, Rect

_METRES_A_DEGREE = 111_320
_SNAP = 1.5  # Quantisation units by which snap rounding may move a line.
_STEP = 0.8  # The width in cells of the ramp between two sources. The documented limit is 1.
_ROUGH = 1 / 200  # Of a tile's width: the tolerance between samples, in a tile that has children.


class GroundPoints(NamedTuple):
    height: Floats
    in_bed: Bools
    source: Ints  # The index of the source there; -1 outside the data.
    slack: Floats  # On the falloff: how far the mesh may lie from `height`, besides its bound.
    distance: Floats  # Metres to the data, or less if that is beyond the widest slope.

    def tolerance(self, bound: float) -> Floats:
        return np.where(self.in_bed, bound * EXACT, self.slack + bound)


class MeshInput(TileInput):
    """All that the mesher can read."""

    def __init__(self, context: BuildContext, job: MeshJob) -> None:
        super().__init__(context, job.tile)
        self.job, self.is_finest = job, bool(job.final)
        self.keeps_level = self.is_finest and job.effort != "fast"  # Decimation would tilt a lake.
        width, height = self.tiling.span(job.tile.level)
        self.unit = (width / QUANT_MAX, height / QUANT_MAX)  # A quantisation unit of an unclipped tile.
        self.unit_metres = self.unit[1] * _METRES_A_DEGREE if self.tiling.is_globe else max(self.unit)
        self.around = self.rect.grown(2 * self.unit[0], 2 * self.unit[1])
        self.zones = [
            zone for zone in self.terrain.zones if self.is_finest and meets(zone.geometry, self.around)
        ]

    @lazy
    def is_sparse(self) -> Bools:
        """For each source: whether its samples are further apart than the tile's overview grid is."""
        return self.terrain.views.among(self.job.sparse)

    @lazy
    def flat_height(self) -> float | None:
        """The height of a tile that has nothing to fit: one on level data, or beyond the falloff."""
        job = self.job
        if job.lines.segments.size or not self.patch:
            return None
        if not self.patch.is_empty:
            is_plain = not (job.beds or job.paint_borders or job.lines.traces.size)
            return self.level_height if is_plain and job.lines.ground is None else None
        if not self.tiling.is_globe or self.context.falloff.reaches(self.context.quadtree.with_halo(self.id)):
            return None
        return float(self.terrain.base_height)

    @property
    def is_flat(self) -> bool:
        return self.flat_height is not None

    @lazy
    def leaves_data(self) -> bool:
        """Whether a node of the overview grid has no data."""
        return bool(np.isnan(self.overview).any())

    @lazy
    def margin(self) -> float:
        """See `boundary_margin`."""
        return boundary_margin(self.terrain, self.rect)

    def clipped_heights(self, x: Floats, y: Floats) -> Floats:
        """`data_heights`, but NaN where the globe has a falloff in place of the data."""
        heights = self.data_heights(x, y)
        return self.terrain.clipped(heights, x, y) if self.tiling.is_globe else heights

    def ground(self, u: Floats, v: Floats, *, stored: bool = False) -> GroundPoints:
        """The surface at any points: a corridor's bed, else the data, else the falloff outside it.

        With `stored`, a tile that has no `patch` keeps what it reads in the store.
        """
        if self.is_flat:
            height, far = np.full(u.size, self.flat_height), np.full(u.size, np.inf)
            return GroundPoints(height, np.zeros(u.size, bool), np.full(u.size, -1), np.zeros(u.size), far)
        x, y = self.rect.from_uv(u, v)
        heights, source = (self.patch or (self.reads if stored else self.terrain)).surface(x, y)
        (slack, distance), in_bed = np.zeros((2, u.size)), np.zeros(u.size, bool)
        if self.tiling.is_globe:
            heights = self.terrain.clipped(heights, x, y)
        if self.job.beds:
            beds = self.bed_heights(u, v)
            np.copyto(heights, beds, where=(in_bed := ~np.isnan(beds)))
        if (outside := np.isnan(heights)).any():
            falloff = self.context.falloff.heights(x[outside], y[outside])
            heights[outside], slack[outside], distance[outside] = falloff
        return GroundPoints(heights, in_bed, np.where(outside, -1, source), slack, distance)

    def _beside_data(self, u: Floats, v: Floats) -> Bools:
        """Which points would be on the data but for snapping. A bed goes no further than that."""
        moved = (self.rect.from_uv(u + du, v + dv) for du, dv in itertools.product((-_SNAP, _SNAP), repeat=2))
        return np.logical_or.reduce([~np.isnan(self.clipped_heights(x, y)) for x, y in moved])

    def gap_tolerance(self, ground: GroundPoints, ground_bound: float, fraction: float) -> Floats:
        """The tolerance at points far from any sample: a `fraction` of `ground_bound`, if that is finite."""
        rough = self.unit_metres * QUANT_MAX * _ROUGH
        return ground.tolerance(fraction * ground_bound if ground_bound < np.inf else rough)

    def in_step(self, u: Array, v: Array) -> Bools:
        return self.terrain.in_step(*self.rect.from_uv(u, v), _STEP)

    @staticmethod
    def is_inner(u: Array, v: Array) -> Bools:
        """Which points are off the border, whose vertices are shared and cannot change."""
        return (np.minimum(u, v) > 0) & (np.maximum(u, v) < QUANT_MAX)

    def bed_heights(self, u: Floats, v: Floats) -> Floats:
        """The heights of beds, extended as far as snapping may have moved their outlines; NaN elsewhere."""
        x, y = self.rect.from_uv(u, v)
        own = self.unit_metres if self.tiling.is_globe else max(np.multiply(self.unit, self.fractions))
        heights = self.terrain.bed_heights(x, y, _SNAP * own)
        if own < self.unit_metres:  # A clipped tile has smaller units, but must agree with its neighbours.
            sides = enumerate((u == 0, v == 0, u == QUANT_MAX, v == QUANT_MAX))
            seam = np.any(
                [on & (self.tiling.neighbour(self.id, side) is not None) for side, on in sides], axis=0
            )
            heights[seam] = self.terrain.bed_heights(x[seam], y[seam], _SNAP * self.unit_metres)
        if self.tiling.is_globe and (paved := np.flatnonzero(~np.isnan(heights))).size:
            off = paved[np.isnan(self.clipped_heights(x[paved], y[paved]))]
            heights[off[~self._beside_data(u[off], v[off])]] = np.nan
        return heights

    def is_final_at(self, u: Floats, v: Floats) -> Bools:
        """Which points lie on a source that has no finer level than this one."""
        final = np.ones(u.size, bool)
        if u.size and len(self.terrain.views) > 1:
            x, y = self.rect.from_uv(u, v)
            is_final, areas = self.terrain.views.among(self.job.final), self.terrain.footprints
            for index, _ in reversed(self.terrain.views.near(self.around)):
                final[shapely.intersects_xy(shapely.clip_by_rect(areas[index], *self.around), x, y)] = (
                    is_final[index]
                )
        return final

    def samples(self, rect: Rect) -> ControlPoints:
        """The source samples in part of the tile."""
        patch = self.patch or self.terrain.patch(rect)
        return self.controls(patch.samples(rect, find_level=self.keeps_level), rect)

    def controls(self, found: Samples, rect: Rect) -> ControlPoints:
        """Samples from `rect`, with the tolerances of zones and level ground, if any."""
        target: Floats | float = np.inf
        max_error: Floats | float = np.inf
        if self.zones or found.level.any():
            final = self.terrain.views.among(self.job.final)[found.source]
            target = np.where(found.level & final, 0, np.inf)
            for area, bound in self.zones:
                if meets(area, rect):
                    inside = shapely.intersects_xy(area, found.x, found.y) & final
                    max_error = np.minimum(max_error, np.where(inside, bound, np.inf))
        return ControlPoints.of(*self.rect.to_uv(found.x, found.y), found.height, target, max_error)
