"""Measuring a mesh at all that it must hold: samples, fill nodes, a base, lines, vertices and beds.

A point that is not a sample may miss its bound by the ground's relief within one unit. With that allowance
any such point can be held, at worst by vertices at the four whole positions round it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.geometry import clip_to_box
from cook.meshing import lines
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting, rms
from cook.meshing.input import TILE, MeshInput, is_inner
from cook.runtime.base_tileset import COARSE_SHARE
from cook.surface.ground import BED, FALLOFF
from cook.tiling import QUANT_MAX, STEPS_THAT_FIT
from cook.tin.mesh import REMOVED
from cook.tin.samples import MARGIN

AIM = 0.85  # Of its bound: the tolerance of a control point that stands for the ground round it.

_LINE_MARGIN = 0.98  # Of the bound on a line, whose worst point is found only to within rounding.
_BED_MARGIN = 0.9  # The same on a bed, whose worst point may lie between the probes.
_STRIP = 256  # Units. Probes are sorted by strip, so that point location walks little.


class Misses(NamedTuple):
    kind: str
    points: ControlPoints  # Each one's `max_error` is what it is allowed.
    support: ControlPoints = NO_POINTS  # More points, to be fitted with them.


Measure = Callable[[], Misses | None]


class SampleErrors:
    """The errors at samples that are the first control points of a `fitting`."""

    def __init__(self, fitting: Fitting, samples: ControlPoints, known: Floats | None) -> None:
        """`known` is their `Fitting.misses`, if those have just been measured."""
        self._fitting, self._samples, self._known = fitting, samples, known
        self.error = self.rms = 0.0  # At the last measurement.

    def misses(self) -> Misses | None:
        """The kernel's errors are good to `MARGIN` steps, so the largest are worked out again."""
        fitting, samples = self._fitting, self._samples
        rough = fitting.misses()[: samples.u.size] if self._known is None else self._known
        self._known = None
        doubtful = np.minimum(samples.max_error, rough.max(initial=0)) - 2 * MARGIN * fitting.step
        worst = samples.where((rough > doubtful).nonzero()[0])
        errors = fitting.errors(worst)
        self.error = float(errors.max(initial=0))
        self.rms = min(rms(rough), self.error)
        missed = errors > worst.max_error
        return Misses("sample", worst.where(missed)) if missed.any() else None


class GroundErrors:
    """The errors between the samples. Vertices and beds are measured again only where they change."""

    def __init__(self, tile: MeshInput, fitting: Fitting, profiles: ControlPoints) -> None:
        """`profiles` are the points that the border must hold where the pyramid's depth changes."""
        self._tile, self._fitting, self._profiles = tile, fitting, profiles
        self._sound_heights = np.empty(0)  # Of the vertices, when none last missed.
        self._sound_beds: tuple[Array, Floats] | None = None  # The mesh, when no bed last missed.

    def measures(self) -> list[Measure]:
        return [self.profiles, self.nodes, self.base, self.lines, self.vertices, self.beds]

    def profiles(self) -> Misses | None:
        u, v, height, _, limit, _ = self._profiles
        if not u.size:
            return None
        least = np.full(u.size, STEPS_THAT_FIT * self._fitting.step / 2)
        return self._among("change of depth", u, v, height, np.maximum(limit, least))

    def nodes(self) -> Misses | None:
        if not self._tile.is_leaf:
            return None
        u, v, height, slack = self._tile.nodes
        return self._among("fill node", u, v, height, self._tile.node_bound(0, self._fitting.step) + slack)

    def base(self) -> Misses | None:
        """Two meshes differ most at a vertex of one, or where their edges cross."""
        tile, fitting = self._tile, self._fitting
        if not tile.base:
            return None
        vertices = np.column_stack(fitting.mesher.vertices[:2])[fitting.mesher.kinds != REMOVED]
        pieces = fitting.mesher.cut_at_edges(clip_to_box(tile.base_edges, TILE))
        u, v = tile.outside_data(np.append(pieces, vertices))
        height, surface, slack = tile.ground.at(u, v)
        bound = tile.job.ground_bound if tile.is_leaf else COARSE_SHARE * fitting.bound
        bounds = max(bound, STEPS_THAT_FIT * fitting.step) + np.where(surface == FALLOFF, slack, np.inf)
        return self._among("point of the base", u, v, height, bounds, margin=_LINE_MARGIN)

    def lines(self) -> Misses | None:
        """The worst points first. If the relief excuses them all, others on those pieces may still miss."""
        tile, fitting = self._tile, self._fitting
        for pieces, constrained in tile.lines:
            pieces, worst = lines.suspects(tile.ground, fitting, pieces, _LINE_MARGIN * fitting.bound)
            if misses := self._on_line(worst, constrained):
                return misses
            if misses := self._on_line(lines.lattice_points(pieces), constrained):
                return misses
        return None

    def vertices(self) -> Misses | None:
        tile, fitting = self._tile, self._fitting
        u, v, z = fitting.mesher.vertices
        due = fitting.mesher.kinds != REMOVED
        due[: self._sound_heights.size] &= z[: self._sound_heights.size] != self._sound_heights
        u, v, heights = u[due].astype(float), v[due].astype(float), fitting.low + z[due] * fitting.step
        if tile.block:
            due = ~self._needs_no_reading(u, v, heights)
            u, v, heights = u[due], v[due], heights[due]
        ground = tile.ground.at(u, v)
        tolerances = tile.tolerances(u, v, ground, fitting.bound, fitting.step)
        if not (misses := self._among("vertex", u, v, ground.height, tolerances, heights)):
            self._sound_heights = z.copy()
        return misses

    def beds(self) -> Misses | None:
        """At the centre of each triangle on a bed, and the middles of its sides, in a leaf."""
        tile, fitting, mesher = self._tile, self._fitting, self._fitting.mesher
        if not (tile.job.beds and tile.is_leaf):
            return None
        corners = mesher.corners[mesher.changed_since(self._sound_beds)]
        u, v = mesher.vertices[0][corners], mesher.vertices[1][corners]
        centres = u.mean(axis=1) + 1j * v.mean(axis=1)
        paved = tile.ground.at(centres.real, centres.imag).surface == BED
        ends = u[paved] + 1j * v[paved]
        probes = np.append(centres[paved], np.unique(ends + np.roll(ends, 1, axis=1)) / 2)
        probes = probes[np.argsort(probes.real // _STRIP * QUANT_MAX + probes.imag, kind="stable")]
        ground = tile.ground.at(probes.real, probes.imag)
        wanted = (ground.surface == BED) & is_inner(probes.real, probes.imag)
        u, v = probes.real[wanted], probes.imag[wanted]
        tolerances = tile.ground.bed_tolerances_between(u, v, fitting.step, fitting.bound)
        if not (misses := self._among("bed", u, v, ground.height[wanted], tolerances, margin=_BED_MARGIN)):
            self._sound_beds = mesher.snapshot()
        return misses

    def _on_line(self, points: Floats, constrained: bool) -> Misses | None:
        u, v = points
        if not u.size:
            return None
        ground = self._tile.ground.at(u, v)
        bounds = self._fitting.bound + ground.slack
        misses = self._among("line", u, v, ground.height, bounds, margin=_LINE_MARGIN)
        return misses and misses._replace(points=misses.points._replace(on_line=np.array([constrained])))

    def _among(
        self,
        kind: str,
        u: Floats,
        v: Floats,
        ground: Floats,
        bounds: Floats,
        mesh: Floats | None = None,
        margin: float = 1.0,
    ) -> Misses | None:
        """The points at which the `mesh` is further from the `ground` than their bounds and the relief."""
        if not u.size:
            return None
        errors = np.abs((self._fitting.heights(u, v) if mesh is None else mesh) - ground)
        if not (over := (errors > margin * bounds).nonzero()[0]).size:
            return None
        u, v, ground, bounds = u[over], v[over], ground[over], bounds[over]
        allowed = margin * bounds + self._tile.ground.relief(u, v)
        if not (missed := errors[over] > allowed).any():
            return None
        points = ControlPoints.of(u, v, ground, allowed - (1 - AIM) * bounds, allowed).where(missed)
        return Misses(kind, points, self._around(points))

    def _around(self, points: ControlPoints) -> ControlPoints:
        """The ground at the whole positions round some points. One vertex may not do, as beside a wall."""
        tile, fitting = self._tile, self._fitting
        west, south, east, north = *np.floor(points[:2]), *np.ceil(points[:2])
        corners = np.unique([west + 1j * south, east + 1j * south, west + 1j * north, east + 1j * north])
        corners = corners[is_inner(corners.real, corners.imag)]
        u, v = corners.real, corners.imag
        ground = tile.ground.at(u, v)
        return ControlPoints.of(
            u, v, ground.height, tile.tolerances(u, v, ground, fitting.bound, fitting.step)
        )

    def _needs_no_reading(self, u: Floats, v: Floats, heights: Floats) -> Bools:
        """In a tile too large to read: the vertices that are known to be near the ground within a unit.

        Those on the border are made so. Most others lie at a control point, which is on the ground.
        """
        fitting = self._fitting
        at_u, at_v, ground = fitting.mesher.samples
        places, own = np.rint(at_u) * (QUANT_MAX + 1) + np.rint(at_v), u * (QUANT_MAX + 1) + v
        is_vertex = np.flatnonzero(np.isin(places, own))
        order = own.argsort()
        vertex = order[own.searchsorted(places[is_vertex], sorter=order)]
        errors = np.abs(fitting.low + ground[is_vertex] * fitting.step - heights[vertex])
        known = ~is_inner(u, v)
        known[vertex[errors <= fitting.bound]] |= not self._tile.job.beds
        return known
