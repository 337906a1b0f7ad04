"""All that the mesher can read of a tile: its settings, and its ground, samples, fill nodes and lines."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints
from cook.geometry import clip_to_box
from cook.jit import kernel
from cook.lazy import lazy
from cook.lines.crossings import find_crossings, split
from cook.lod.context import BuildContext
from cook.lod.job import MeshJob
from cook.lod.tile_input import TileInput
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.nodes import NO_NODES, Nodes, fill_nodes
from cook.runtime.base_tileset import BaseTileset
from cook.surface.areas import meets
from cook.surface.ground import BED, FALLOFF, GroundPoints, TileGround
from cook.surface.patch import Samples
from cook.tiling import QUANT_MAX, STEPS_THAT_FIT, Rect
from cook.tin.scan import ON_THE_BORDER

TILE = Rect(0, 0, QUANT_MAX, QUANT_MAX)
_NO_LINES = np.empty((0, 4))


class Lines(NamedTuple):
    """Lines along which the bound must hold."""

    pieces: Floats  # Rows of u0, v0, u1, v1, each within one cell of every source.
    constrained: bool  # Whether the mesh has constraints along them.


class TileSamples(NamedTuple):
    inside: ControlPoints  # In the tile, or on its border.
    near_border: ControlPoints  # Within two units of the border, on either side.


class Edges(NamedTuple):
    """The `EdgeSettings` of the four sides, as arrays."""

    bound: Floats
    finest: Bools
    ground_bound: Floats
    transition: Bools
    joins_base: Bools


class MeshInput(TileInput):
    def __init__(self, context: BuildContext, job: MeshJob) -> None:
        super().__init__(context, job.tile)
        self.job, self.is_finest, self.is_leaf = job, bool(job.final), job.ground_bound < np.inf
        self.keeps_level = self.is_finest and job.effort != "fast"  # Decimation would tilt a lake.
        width, height = self.tiling.span(job.tile.level)
        self.unit = (width / QUANT_MAX, height / QUANT_MAX)  # A quantisation unit of an unclipped tile.
        self.region = context.quadtree.with_halo(job.tile)
        self.around = self.rect.grown(2 * self.unit[0], 2 * self.unit[1])
        self.zones = [
            zone for zone in self.terrain.zones if self.is_finest and meets(zone.geometry, self.around)
        ]

    @lazy
    def edges(self) -> Edges:
        return Edges._make(map(np.array, zip(*self.job.edges, strict=True)))

    @lazy
    def is_coarser_than_data(self) -> bool:
        """False only if no source has more cells across the tile than its overview grid has."""
        return 2 ** (int(self.terrain.lattice_depths.max()) - self.id.level) > self.cells

    @lazy
    def ground(self) -> TileGround:
        return TileGround(self.context, self.id, self.patch, beds=self.job.beds)

    @lazy
    def flat_height(self) -> float | None:
        """The height of a tile that has nothing to fit: one on level data, or beyond the falloff."""
        job = self.job
        if job.lines.segments.size or not self.patch:
            return None
        if not self.patch.is_empty:
            is_plain = not (job.beds or job.paint_borders or job.lines.traces.size)
            return self.level_height if is_plain and job.lines.ground is None else None
        falloff = self.context.falloff
        return falloff.base.flat_height if falloff.is_level_in(self.region) else None

    @property
    def is_flat(self) -> bool:
        return self.flat_height is not None

    def tolerances(self, u: Floats, v: Floats, ground: GroundPoints, bound: float, step: float) -> Floats:
        """How far a vertex may be from the `ground` at these points, in a mesh with that height `step`."""
        tolerances = np.where(ground.surface == FALLOFF, self.node_bound(bound, step) + ground.slack, bound)
        if self.job.beds and (paved := np.flatnonzero(ground.surface == BED)).size:
            tolerances[paved] = np.minimum(self.ground.bed_tolerances(u[paved], v[paved], step), bound)
        return tolerances

    def node_bound(self, bound: float, step: float) -> float:
        """The bound at fill nodes, besides their slack."""
        return max(self.job.ground_bound, STEPS_THAT_FIT * step) if self.is_leaf else bound

    @lazy
    def nodes(self) -> Nodes:
        if not self.job.near_boundary:
            return NO_NODES
        return fill_nodes(self, self.ground, dense=self.is_leaf)

    @lazy
    def base(self) -> BaseTileset | None:
        """The base tileset, if the tile may have ground that is outside the data."""
        return self.context.base if self.job.near_boundary else None

    @lazy
    def base_edges(self) -> Floats:
        """Its edges on this level whose bounds meet the tile, as rows of u0, v0, u1, v1."""
        return self.base.edges(self.id)[..., :2].reshape(-1, 4) if self.base else _NO_LINES

    def outside_data(self, points: Floats) -> Floats:
        """Those pairs of u and v that are off the data and off the border, as a row of each."""
        places = np.unique(points.reshape(-1, 2) @ (1, 1j))
        u, v = uv = np.array([places.real, places.imag])[:, is_inner(places.real, places.imag)]
        return uv[:, ~shapely.intersects_xy(self.terrain.ground, *self.rect.from_uv(u, v))]

    @lazy
    def boundaries(self) -> Floats:
        """Those of sources, holes and the clip in and just around a leaf, as rows of u0, v0, u1, v1."""
        if not (self.is_leaf and self.job.near_boundary):
            return _NO_LINES
        x0, y0, x1, y1 = self.context.boundary.lines(self.around).T
        return np.column_stack([*self.rect.to_uv(x0, y0), *self.rect.to_uv(x1, y1)])

    @lazy
    def survey_lines(self) -> Floats:
        """The given lines and sides of faces in and just around a leaf, likewise."""
        if not (self.is_leaf and any(view.survey for view, _ in self.terrain.parts(self.region))):
            return _NO_LINES
        x0, y0, x1, y1 = self.terrain.survey_lines(self.around).T
        return np.column_stack([*self.rect.to_uv(x0, y0), *self.rect.to_uv(x1, y1)])

    @lazy
    def lines(self) -> list[Lines]:
        has_holes = self.job.lines.ground is not None
        groups = (self.job.lines.traces, True), (self.boundaries, has_holes), (self.survey_lines, False)
        inside = [(clip_to_box(rows, TILE), constrained) for rows, constrained in groups if len(rows)]
        return [
            Lines(self.cut_at_cells(rows, self.region), constrained)
            for rows, constrained in inside
            if len(rows)
        ]

    def cut_at_cells(self, lines: Floats, rect: Rect) -> Floats:
        """Rows of u0, v0, u1, v1 within `rect`, cut at every source's rows, columns and triangles."""
        x, y = self.rect.from_uv(lines[:, ::2].T, lines[:, 1::2].T)
        crossings: list[tuple[Array, ...]] = []
        for view, (window, turn) in self.terrain.parts(rect):
            columns, rows = view.index(x, y, turn)
            crossings.append(find_crossings(columns[0], columns[1], window.left - 1, window.right + 1))
            crossings.append(find_crossings(rows[0], rows[1], window.top - 1, window.bottom + 1))
            if view.survey:
                crossings.append(view.survey.crossings(columns, rows, window))
        return split(lines, crossings)

    @lazy
    def has_lines_near(self) -> list[bool]:
        """For each side: False only if no line that must hold comes within two units of it."""
        groups = [rows for rows in (self.job.lines.traces, self.boundaries, self.survey_lines) if len(rows)]
        if not groups:
            return [False] * 4
        u, v = np.concatenate(groups).reshape(-1, 2).T
        gaps = u.min(), v.min(), QUANT_MAX - u.max(), QUANT_MAX - v.max()
        return [gap <= 2 / min(self.fractions) for gap in gaps]

    @lazy
    def samples(self) -> TileSamples:
        """All its samples, if it has a `patch`. Their tolerances are yet to be put `under` a bound."""
        around = self.samples_in(self.around)
        indices = np.empty(around.u.size, np.int64)
        count = _find_near_border(around.u, around.v, 2 / min(self.fractions), indices)
        if not count:
            return TileSamples(around, NO_POINTS)
        near = around.where(indices[:count])
        if _clearance(near.u, near.v).min() >= -ON_THE_BORDER:
            return TileSamples(around, near)
        return TileSamples(around.where(_clearance(around.u, around.v) >= -ON_THE_BORDER), near)

    def samples_in(self, rect: Rect) -> ControlPoints:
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


def is_inner(u: Array, v: Array) -> Bools:
    """Which points are at least a unit from the border, whose vertices are shared and cannot change."""
    return _clearance(u, v) >= 1


def _clearance(u: Array, v: Array) -> Array:
    """How far points are inside the border."""
    return np.minimum(np.minimum(u, v), QUANT_MAX - np.maximum(u, v))


@kernel
def _find_near_border(u: Floats, v: Floats, reach: float, indices: Ints) -> int:
    count = 0
    for k in range(u.size):
        if min(u[k], v[k]) <= reach or max(u[k], v[k]) >= QUANT_MAX - reach:
            indices[count] = k
            count += 1
    return count
