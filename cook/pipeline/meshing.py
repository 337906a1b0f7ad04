"""From a site to a mesh that keeps its bound."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.effort import EFFORTS
from cook.pipeline.fitting import Fitting, rms
from cook.pipeline.probes import drape, probe_gaps, probe_lines, probe_rims, sketch
from cook.pipeline.proof import Proof
from cook.pipeline.site import Site
from cook.pipeline.skeleton import Skeleton, build_skeleton, within_tile
from cook.pipeline.summary import height_range
from cook.surface.terrain import BESIDE_A_BED
from cook.tiling import LATTICE
from cook.tin.mesh import FREE, NONE, PINNED
from cook.tin.samples import MARGIN

_DENSE = 16  # Samples a vertex. With more, thinning works on a sketch: it scans them all at every trial.
_ON_THE_BORDER = 1e-4  # Lattice units: a sample this near belongs to both tiles.
_SPIKE = 2.5  # Bounds.
_MOST_LINE_ROUNDS = 12
_MISREAD_COUNT = 65536  # Of vertices: CesiumJS takes the wrong index width.


class Mesh(NamedTuple):
    """A finished tile's geometry, in the order to write it."""

    u: Ints
    v: Ints
    z: Ints
    triangles: Ints
    low: float
    high: float
    bound: float
    error: float  # At most, over the samples.
    rms: float
    excess: float  # The largest error as a share of its promise: over 1 if the tile cannot hold its bound.


class TileMesher:
    """Meshes one tile, again and again if its bound must be raised. Its border stays the same."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._effort = EFFORTS[site.terrain.asset.recipe.mesh.effort]
        self._samples, border = _read(site) if site.patch else (NO_DEMANDS, None)
        self._skeleton = build_skeleton(site, border)
        self._traces = within_tile(site.job.lines.traces)
        self._ground = site.job.lines.ground

    def mesh(self, bound: float) -> Mesh:
        fitting, error, mean, excess = self._fit(bound)
        mesher = fitting.mesher
        wanted = self._on_ground(fitting)
        if not wanted.any():
            self._leave_a_speck()
            return self.mesh(bound)
        vertices, triangles = mesher.write_out(wanted)
        u, v, z = (column[vertices].astype(np.int64) for column in mesher.vertices)
        if vertices.size == _MISREAD_COUNT:
            centre = _centres(u, v, triangles)[np.argmax(_areas(u, v, triangles))]
            self._skeleton = self._skeleton.with_points(self._site, np.rint([centre]), PINNED)
            return self.mesh(bound)
        return Mesh(u, v, z, triangles, fitting.low, fitting.high, bound, error, min(mean, error), excess)

    def _fit(self, bound: float) -> tuple[Fitting, float, float, float]:
        """The fitted mesh; its samples' largest and RMS error; and its `excess`."""
        site, samples = self._site, self._samples.under(bound)
        coarse = site.summary is not None or samples.u.size > 2 * site.cells**2
        first = sketch(site, bound, 1 if site.summary or self._effort.passes else 2) if coarse else samples
        others = [
            probe_lines(site, self._traces, bound),
            probe_rims(site, bound),
            probe_gaps(site, first, bound),
        ]
        others.append(self._skeleton.wishes(site, bound))
        heights = [
            self._skeleton.points[:, 2],
            *(each.height for each in (samples, *[first] * coarse, *others)),
        ]
        heights = [
            each for each in (*heights, *([height_range(site.summary)] if site.summary else [])) if each.size
        ]
        fitting = Fitting(
            self._skeleton, min(each.min() for each in heights), max(each.max() for each in heights), bound
        )

        fitting.aim_at(first, *others)
        if site.summary:
            fitting.simplify(self._effort.on_a_sketch)
            return self._prove(fitting, first)
        if coarse:
            self._fit_by_sketch(fitting, samples, others)
        elif fitting.simplify(self._effort):
            self._blunt_spikes(fitting)
        if self._effort.passes:
            fitting.smooth(samples.u.size)
        excess = self._follow_lines(fitting)
        misses = fitting.misses()[: samples.u.size]
        limits = np.minimum(samples.promise, misses.max(initial=0)) - 2 * MARGIN * fitting.step
        doubtful = samples.where(np.flatnonzero(misses > limits))
        errors = fitting.errors(doubtful)
        excess = max(excess, (errors / doubtful.promise).max(initial=0))
        return fitting, float(errors.max(initial=0)), rms(misses), excess

    def _fit_by_sketch(self, fitting: Fitting, samples: Demands, others: list[Demands]) -> None:
        fitting.refine()
        dense = samples.u.size < _DENSE * fitting.mesher.vertices[0].size
        if self._effort.passes and not dense:
            fitting.simplify(self._effort.on_a_sketch)
        fitting.aim_at(samples, *others)
        if dense:
            fitting.simplify(self._effort)
        else:
            fitting.refine()

    def _blunt_spikes(self, fitting: Fitting) -> None:
        """A vertex that has slid between the samples can stand far off the ground, unseen by any of them."""
        site, free = self._site, fitting.mesher.kinds == FREE
        u, v, z = (column[free].astype(float) for column in fitting.mesher.vertices)
        x, y = site.rect.from_lattice(u, v)
        ground = site.data_heights(x, y)
        spikes = np.flatnonzero(np.abs(fitting.low + z * fitting.step - ground) > _SPIKE * fitting.bound)
        spikes = spikes[~site.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED)]
        if spikes.size:
            wishes = Demands.of(u[spikes], v[spikes], ground[spikes], _SPIKE * fitting.bound)
            fitting.add(wishes)

    def _prove(self, fitting: Fitting, nodes: Demands) -> tuple[Fitting, float, float, float]:
        """Each mends what it checks, and may undo the other; neither is done until both leave the mesh be."""
        for _ in range(_MOST_LINE_ROUNDS):
            proof = Proof(self._site, fitting)
            proof.run()
            before = fitting.mesher.snapshot()
            excess = max(proof.excess, self._follow_lines(fitting))
            if not fitting.mesher.changed_since(before).any():
                return fitting, proof.ceiling, rms(fitting.errors(nodes)), excess
        return fitting, proof.ceiling, 0.0, 2.0

    def _follow_lines(self, fitting: Fitting) -> float:
        """Probe breaklines wherever the mesh bends under them, until they hold. Returns their `excess`."""
        if not len(self._traces):
            return 0.0
        site = self._site
        for rounds_left in reversed(range(_MOST_LINE_ROUNDS)):
            u, v = fitting.mesher.cross_edges(self._traces)
            bends = drape(site, u, v, site.data_heights(*site.rect.from_lattice(u, v)), fitting.bound)
            excess = fitting.errors(bends) / bends.promise
            if excess.max(initial=0) <= 1 or not rounds_left:
                break
            fitting.add(bends.where(excess > 1))
        probes = [each for each in (bends, *fitting.demands) if each.on_line.all()]
        return max((fitting.errors(each) / each.promise).max(initial=0) for each in probes)

    def _on_ground(self, fitting: Fitting) -> Bools:
        """Which triangles to write. A region is judged by its largest, since rims have moved a little."""
        corners = fitting.mesher.corners
        live = corners[:, 0] != NONE
        if self._ground is None:
            return live
        (u, v, _), corners, regions = fitting.mesher.vertices, corners[live], fitting.mesher.regions()[live]
        order = np.argsort(-_widths(u, v, corners), kind="stable")
        _, first, region = np.unique(regions[order], return_index=True, return_inverse=True)
        grounded = shapely.intersects_xy(self._ground, *_centres(u, v, corners[order[first]]).T)
        live[np.flatnonzero(live)[order]] = grounded[region]
        return live

    def _leave_a_speck(self) -> None:
        """The ground is narrower than the lattice. Finer tiles need this one, so it gets one triangle."""
        site, ground = self._site, self._ground
        place = (
            np.full(2, LATTICE / 2) if ground.is_empty else np.array(ground.representative_point().coords[0])
        )
        corners = np.clip(np.floor(place).astype(np.int64), 1, LATTICE - 2) + np.array(
            [[0, 0], [1, 0], [0, 1]]
        )
        points = self._skeleton.points
        border = Skeleton(points[(points[:, :2] % LATTICE == 0).any(axis=1)], np.empty((0, 2), np.int64))
        self._skeleton = border.with_lines(site, np.hstack([corners, np.roll(corners, 1, axis=0)]))
        self._traces, self._ground = self._traces[:0], shapely.Polygon(corners)


def _read(site: Site) -> tuple[Demands, Demands]:
    """The samples in the tile, and those near its border on either side."""
    samples = site.samples(site.around)
    u, v, reach = samples.u, samples.v, 2 / min(site.shares)
    near = np.flatnonzero((u < reach) | (v < reach) | (u > LATTICE - reach) | (v > LATTICE - reach))
    border = samples.where(near)
    outside = (
        np.maximum(np.abs(border.u - LATTICE / 2), np.abs(border.v - LATTICE / 2))
        > LATTICE / 2 + _ON_THE_BORDER
    )
    return samples.where(np.delete(np.arange(u.size), near[outside])) if outside.any() else samples, border


def _centres(u: Ints, v: Ints, triangles: Ints) -> Floats:
    return np.column_stack([u[triangles].mean(axis=1), v[triangles].mean(axis=1)])


def _areas(u: Ints, v: Ints, triangles: Ints) -> Ints:
    a, b, c = triangles.T
    return (u[b] - u[a]) * (v[c] - v[a]) - (v[b] - v[a]) * (u[c] - u[a])


def _widths(u: Ints, v: Ints, triangles: Ints) -> Floats:
    """In proportion to how far each centre lies from the nearest side."""
    others = np.roll(triangles, 1, axis=1)
    return _areas(u, v, triangles) / np.hypot(u[triangles] - u[others], v[triangles] - v[others]).max(axis=1)
