"""The ground under one tile, in its u and v. The mesher fits it, and `verify` measures against it."""

from typing import NamedTuple, Protocol

import numpy as np

from cook.arrays import Floats, Ints, runs
from cook.jit import kernel
from cook.lazy import lazy
from cook.surface.bilinear import OVERHANG
from cook.surface.falloff import Falloff, FalloffPoints
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, TileId

FALLOFF, BED = -1, -2  # Surfaces that are no source's.
SNAP = 1.5  # Units by which rounding to whole u and v may move a line.

_PROBES = 13  # Of the relief at a point.
_DENSE = 4  # Units. Between samples closer than this, the probes can miss a peak.


class Surroundings(Protocol):
    @property
    def terrain(self) -> Terrain: ...

    @property
    def falloff(self) -> Falloff: ...


class Data(Protocol):
    def surface(self, x: Floats, y: Floats) -> tuple[Floats, Ints]: ...


class GroundPoints(NamedTuple):
    height: Floats
    surface: Ints  # The index of the source that gives the height, or `FALLOFF` or `BED`.
    slack: Floats  # On the falloff: how far the mesh may be from that height, besides its bound.


class TileGround:
    """At each point: the bed, else the bilinear surface of the source that wins, else the falloff.

    A bed is extended as far as snapping may move its outline. Where two beds both reach a point so, it
    belongs to the nearer, or at an overlap to the later.
    """

    def __init__(self, world: Surroundings, tile: TileId, data: Data | None = None, *, beds: bool) -> None:
        """`data` may hold the samples of the tile and two units round it. Without `beds` they are ignored."""
        self._world, self._terrain, self._data = world, world.terrain, data or world.terrain
        tiling = self._terrain.tiling
        self.rect, self.has_beds = tiling.rect(tile), beds and self._terrain.beds is not None
        self._level, self._has_falloff = tile.level, self._terrain.has_falloff
        self._snap = SNAP * tiling.unit_metres(tile.level)
        self._unit = self.rect.width / QUANT_MAX, self.rect.height / QUANT_MAX

    def at(self, u: Floats, v: Floats) -> GroundPoints:
        x, y = self.rect.from_uv(u, v)
        heights, surface = self._data.surface(x, y)
        slack, near_data = np.zeros(x.size), np.ones(x.size, bool)
        kept = self._terrain.clipped(heights, x, y) if self._has_falloff else heights
        if (outside := np.isnan(kept).nonzero()[0]).size:
            falloff = self._world.falloff.at(x[outside], y[outside], self._level)
            if self._has_falloff:
                near_data[outside] = falloff.distance <= self._snap
            if kept is not heights:  # The data overhangs a clip as it does its last samples.
                overhang = OVERHANG * self._terrain.views.spacings[surface[outside]]
                beyond = np.isnan(heights[outside]) | (falloff.distance > overhang)
                outside, falloff = outside[beyond], FalloffPoints._make(column[beyond] for column in falloff)
            heights[outside], slack[outside], surface[outside] = falloff.height, falloff.slack, FALLOFF
        if self.has_beds:
            beds = self._terrain.bed_heights(x, y, self._snap)
            paved = ~np.isnan(beds) & (near_data | (surface != FALLOFF))
            heights[paved], slack[paved], surface[paved] = beds[paved], 0, BED
        return GroundPoints(heights, surface, slack)

    def bed_tolerances(self, u: Floats, v: Floats, step: float) -> Floats:
        """At points on beds: their tolerance, or a height `step` if that is more."""
        assert self._terrain.beds is not None
        return np.maximum(
            self._terrain.beds.tolerances(*self._terrain.to_own(*self.rect.from_uv(u, v))), step
        )

    def bed_tolerances_between(self, u: Floats, v: Floats, step: float, bound: float) -> Floats:
        """Between vertices, a bed that a later step, a target or a mask may bend is held only to `bound`."""
        assert self._terrain.beds is not None
        is_bent = self._terrain.beds.may_be_moved(*self._terrain.to_own(*self.rect.from_uv(u, v)), self._snap)
        return np.maximum(self.bed_tolerances(u, v, step), bound * is_bent)

    def relief(self, u: Floats, v: Floats) -> Floats:
        """The range of the ground's heights within one unit of each point, along u and along v.

        No vertex can be placed more exactly, so this is the one allowance on a bound between samples.
        """
        all_u, all_v = np.empty((2, _PROBES, u.size))
        _place_probes(np.ascontiguousarray(u), np.ascontiguousarray(v), all_u, all_v)
        around = self.at(all_u.ravel(), all_v.ravel()).height.reshape(-1, u.size)
        low, high = around.min(axis=0), around.max(axis=0)
        if self.has_beds or self._has_dense_samples:
            self._widen_to_samples(*self.rect.from_uv(u, v), low, high)
        return high - low

    @lazy
    def _has_dense_samples(self) -> bool:
        width, height = self._unit
        around = self.rect.grown(2 * width, 2 * height)
        return any(
            (view.cell[0] < _DENSE * width or view.cell[1] < _DENSE * height) and view.parts(around)
            for _, view in self._terrain.views.near(around)
        )

    def _widen_to_samples(self, x: Floats, y: Floats, low: Floats, high: Floats) -> None:
        """Widen each point's range to the samples near it, which a bed or the probes may hide.

        A sample sets the heights of the vertices within a unit of it, which reach a unit further.
        """
        width, height = 2 * self._unit[0], 2 * self._unit[1]
        for rect, chosen in self._terrain.clusters(x, y):
            for piece in self._terrain.pieces(rect.grown(width, height)):
                samples = self._terrain.samples(piece)
                order = samples.x.argsort()
                first = samples.x.searchsorted(x[chosen] - width, sorter=order)
                last = samples.x.searchsorted(x[chosen] + width, "right", order)
                point, nth = runs(last - first)
                sample, point = order[first[point] + nth], chosen[point]
                near = np.abs(samples.y[sample] - y[point]) <= height
                np.minimum.at(low, point[near], samples.height[sample[near]])
                np.maximum.at(high, point[near], samples.height[sample[near]])


@kernel
def _place_probes(u: Floats, v: Floats, all_u: Floats, all_v: Floats) -> None:
    """Round each point: nine a unit apart, and the four nearest whole positions."""
    for k in range(u.size):
        for probe in range(9):
            all_u[probe, k], all_v[probe, k] = u[k] + (probe // 3 - 1), v[k] + (probe % 3 - 1)
        for corner in range(4):
            all_u[9 + corner, k] = np.ceil(u[k]) if corner & 1 else np.floor(u[k])
            all_v[9 + corner, k] = np.ceil(v[k]) if corner >> 1 else np.floor(v[k])
