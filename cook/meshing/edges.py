"""The vertices on a tile's border.

Two neighbouring tiles each compute their shared edge, from the same data and by the same arithmetic. So
everything here must depend only on the edge's settings and on what lies within one quantisation unit of it,
never on the side that asks.
"""

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints
from cook.geometry import clip_to_box
from cook.lazy import lazy
from cook.lines.crossings import shorten
from cook.lod.curvature import max_vertex_spacing
from cook.meshing.control_points import EXACT, NO_POINTS, ControlPoints
from cook.meshing.effort import EFFORTS
from cook.meshing.input import MeshInput
from cook.meshing.lines import profile
from cook.meshing.nodes import Nodes, fill_nodes
from cook.runtime.base_tileset import COARSE_SHARE
from cook.store import Arrays
from cook.surface.areas import shape_in
from cook.surface.ground import BED, FALLOFF, GroundPoints, TileGround
from cook.surface.paint_borders import border_points
from cook.surface.stored_reads import StoredReads
from cook.surface.terrain import PIECE
from cook.tiling import QUANT_MAX, Rect
from cook.tin.profile import simplify_profile
from cook.workspace import digest

# Fractions of the bound. The rest is for quantising heights, which each side does in its own way. Where it
# can, an edge leaves more, or it would show as a crease and cost its tiles more vertices than it saves.
_COARSE_FRACTION = 7 / 8
_FINEST_FRACTION = 0.7
_PROBE_FRACTION = 0.6
_TRANSITION_FRACTION = 0.3  # Where unlike levels meet, each stays this near one profile.
_CHORD = 0.05  # How far the ground may stray between two points of a profile.

_EDGE_ZONE = 1.0007  # Quantisation units. Not exactly 1, where rounding would decide for many grids.
_FEW_UNITS = 256  # So short a stretch is followed at every whole position.
_CORNERS = np.array([0, QUANT_MAX])


class Profile(NamedTuple):
    along: Floats
    height: Floats
    tolerance: Floats
    freedom: Floats  # How far a vertex there may leave the height, before the effort's share is taken.


_NO_PROFILE = Profile(*np.empty((4, 0)))


def even_steps(longest: float) -> Floats:
    """Whole positions from one end of a side to the other, about `longest` apart or less. Read only."""
    return _divide_side(math.ceil(QUANT_MAX / longest))


@lru_cache(64)
def _divide_side(parts: int) -> Floats:
    return np.rint(np.arange(parts + 1) * (QUANT_MAX / parts))


def simplify_edges(tile: MeshInput) -> tuple[list[Floats], ControlPoints]:
    """Each side's vertices as rows of u, v and height; and what they must hold at changes of depth."""
    samples = NO_POINTS if tile.is_flat else tile.samples_near_border()
    edges = [Edge(tile, side, samples) for side in range(4)]
    vertices = list(map(Edge.vertices, edges, _read_ground(tile, edges)))
    profiles = [edge.promise for edge in edges if edge.promise.u.size]
    return vertices, ControlPoints.joined(profiles) if profiles else NO_POINTS


def _read_ground(tile: MeshInput, edges: list["Edge"]) -> Iterable[GroundPoints]:
    """The ground at each edge's `probes`: in one read if the tile has its samples, or else cached by edge."""
    positions = [edge.positions(edge.probes) for edge in edges]
    if not tile.patch:
        stored = TileGround(tile.context, tile.id, tile.reads, beds=tile.job.beds)
        return (stored.at(u, v) for u, v in positions)
    u, v = np.concatenate(positions, axis=1)
    if tile.flat_height is None:
        ground = tile.ground.at(u, v)
    else:
        ground = GroundPoints(np.full(u.size, tile.flat_height), np.zeros(u.size, int), np.zeros(u.size))
    ends = pairwise(accumulate((edge.probes.size for edge in edges), initial=0))
    return (GroundPoints._make([column[start:end] for column in ground]) for start, end in ends)


def _merged(parts: list[Profile]) -> Profile:
    """The parts in rising order. The first is so already."""
    if not any(part.along.size for part in parts[1:]):
        return parts[0]
    columns = np.concatenate(parts, axis=1)
    return Profile(*columns.take(np.lexsort(columns[::-1]), axis=1))


def _is_within(along: Floats, stretches: Floats) -> Bools:
    """Which positions lie in any of some rows of start and end."""
    starts, ends = stretches[stretches[:, 0].argsort()].T
    last = starts.searchsorted(along, "right") - 1
    return (last >= 0) & (along <= np.maximum.accumulate(ends)[last])


class Edge:
    """One of `SIDES`. A position `along` it is a u or a v."""

    def __init__(self, tile: MeshInput, side: int, samples: ControlPoints | None) -> None:
        self._tile, self._side = tile, side
        settings = tile.job.edges[side]
        self._bound, self._finest, self._ground_bound, self._transition, self._joins_base = settings
        self._across, self._along = side % 2, 1 - side % 2  # Axes.
        self._at = 0 if side < 2 else QUANT_MAX
        self._longest = max_vertex_spacing(tile.tiling, tile.id.level, self._bound)
        self._fixed = self._fixed_positions()
        self._samples = self._near(samples) if samples else self._read()
        self.probes = np.concatenate([self._fixed, self._between(self._samples.along)], dtype=float)
        self.promise = NO_POINTS  # Set by `vertices`, at a change of depth.

    def vertices(self, ground: GroundPoints) -> Floats:
        """Rows of u, v and height, given the ground at the `probes`."""
        tile, count, first = self._tile, self._fixed.size, ground.height[0]
        if self._joins_base:
            return self._joining_base(ground.height[:count])
        if tile.is_flat:
            return self._rows(np.union1d(self._fixed, even_steps(self._longest)), first)
        along, height, tolerance, freedom = self._profile(ground)
        if (ground.height[:count] == first).all() and (height == first).all():
            return self._rows(np.union1d(self._fixed, even_steps(self._longest)), first)
        freedom = freedom * EFFORTS[tile.job.effort].freedom
        if tile.job.beds:
            freedom[tile.ground.at(*self.positions(np.rint(along))).surface == BED] = 0
        fixed = self._fixed, ground.height[:count]
        return self._rows(*simplify_profile(along, height, tolerance, *fixed, freedom, self._longest))

    def positions(self, along: Array) -> Floats:
        """A row of u and a row of v."""
        positions = np.empty((2, along.size))
        positions[self._across], positions[self._along] = self._at, along
        return positions

    @lazy
    def _rect(self) -> Rect:
        corners = list(self._tile.rect)
        corners[self._across] = corners[self._across + 2] = corners[self._side]
        return Rect(*corners)

    @lazy
    def _strip(self) -> Rect:
        return self._rect.grown(2 * self._tile.unit[0], 2 * self._tile.unit[1])

    @lazy
    def _has_data(self) -> bool:
        return not self._tile.job.near_boundary or bool(self._tile.terrain.parts(self._strip))

    def _rows(self, along: Floats, heights: Floats | float) -> Floats:
        rows = np.empty((along.size, 3))
        rows[:, self._across], rows[:, self._along], rows[:, 2] = self._at, along, heights
        return rows

    def _profile(self, ground: GroundPoints) -> Profile:
        """All the heights that the edge must pass near, in rising order."""
        if self._transition:
            return _merged([self._across_depths(), self._samples])
        count = self._fixed.size
        fraction = _COARSE_FRACTION if self._samples.along.size and not self._finest else _PROBE_FRACTION
        probed = self._on_ground(self.probes, ground, fraction * self._bound)
        probed.tolerance[ground.surface == FALLOFF] = np.inf  # There they only offer places for vertices.
        probed = Profile._make(column[count:] for column in probed)
        return _merged([probed, self._samples, self._at_nodes(), self._on_base(), self._under_lines()])

    def _on_ground(self, along: Floats, ground: GroundPoints, tolerance: float) -> Profile:
        """Only on the samples' own surface may a vertex leave the ground."""
        tolerances = tolerance + ground.slack
        tolerances[ground.surface == BED] = EXACT * _PROBE_FRACTION * self._bound
        return Profile(along, ground.height, tolerances, np.where(ground.surface >= 0, tolerance, 0.0))

    def _at_nodes(self) -> Profile:
        if not self._tile.nodes.u.size:
            return _NO_PROFILE
        nodes = self._own(self._tile.nodes)
        bound = self._bound if self._ground_bound == np.inf else self._ground_bound
        tolerance = _FINEST_FRACTION * (bound + nodes.slack)
        return Profile(nodes[self._along], nodes.height, tolerance, np.zeros(tolerance.size))

    def _joining_base(self, corners: Floats) -> Floats:
        """The vertices of the base's tile across the edge, and more on its profile if that would sag."""
        tile, base = self._tile, self._tile.context.base
        neighbour = tile.tiling.neighbour(tile.id, self._side)
        assert base and neighbour
        theirs, heights = base.profile(neighbour, self._side ^ 2)
        steps = even_steps(self._longest)[1:-1]
        in_long_stretch = np.diff(theirs)[theirs.searchsorted(steps) - 1] > self._longest
        along = np.union1d(np.rint(theirs), steps[in_long_stretch])
        rows = self._rows(along, np.interp(along, theirs, heights))
        rows[[0, -1], 2] = corners[[0, -1]]
        return rows

    @lazy
    def _base_bends(self) -> Floats:
        """Where a base tileset bends along the edge, which belongs to its tile to the east or north."""
        tile, base = self._tile, self._tile.base
        if not base:
            return np.empty(0)
        beyond = tile.tiling.neighbour(tile.id, self._side) if self._side >= 2 else None
        along, _ = base.profile(beyond, self._side ^ 2) if beyond else base.profile(tile.id, self._side)
        return along[~shapely.intersects_xy(tile.terrain.ground, *tile.rect.from_uv(*self.positions(along)))]

    def _on_base(self) -> Profile:
        if not (along := self._base_bends).size:
            return _NO_PROFILE
        ground = self._tile.ground.at(*self.positions(along))
        bound = COARSE_SHARE * self._bound if self._ground_bound == np.inf else self._ground_bound
        tolerance = _FINEST_FRACTION * (bound + ground.slack)
        on_base = Profile(along, ground.height, tolerance, np.zeros(along.size))
        return self._yield_to_samples(on_base)

    def _own(self, nodes: Nodes) -> Nodes:
        return nodes.where(nodes[self._across] == self._at)

    def _under_lines(self) -> Profile:
        """The ground on the edge, wherever a line that must hold runs within a unit of it."""
        if not len(stretches := self._stretches_beside_lines()):
            return _NO_PROFILE
        along = self._following(stretches, _CHORD * self._bound)
        ground = self._tile.ground.at(*self.positions(along))
        return self._yield_to_samples(self._on_ground(along, ground, _FINEST_FRACTION * self._bound))

    def _across_depths(self) -> Profile:
        """The profile that both sides of a change of depth follow, whatever their levels.

        On the data it is the ground. Off the data it runs straight between fill nodes and the base's bends.
        """
        tile, bound = self._tile, self._ground_bound
        nodes = tile.nodes if tile.is_leaf else fill_nodes(tile, tile.ground, dense=True, side=self._side)
        anchors = np.concatenate([self._own(nodes)[self._along], self._base_bends, _CORNERS])
        along = self._following(_CORNERS[None], _CHORD * min(bound, self._bound))
        against_sag = even_steps(self._longest / 2) if self._longest < QUANT_MAX else _CORNERS
        along = np.unique(np.concatenate([along, anchors, against_sag]))
        ground = tile.ground.at(*self.positions(along))
        known = (ground.surface != FALLOFF) | np.isin(along, anchors)
        heights = np.interp(along, along[known], ground.height[known])
        ground = GroundPoints(
            heights, ground.surface, np.zeros(along.size) if tile.terrain.has_falloff else ground.slack
        )
        followed = self._on_ground(
            along, ground, min(_TRANSITION_FRACTION * bound, _PROBE_FRACTION * self._bound)
        )
        wanted = known | np.isin(along, against_sag) | np.isin(along, self._samples.along)
        followed = self._yield_to_samples(Profile._make(column[wanted] for column in followed))
        held = np.flatnonzero(followed.tolerance < np.inf)
        u, v = self.positions(followed.along[held])
        self.promise = ControlPoints.of(u, v, followed.height[held], 0.0, np.full(held.size, bound / 2))
        return followed

    def _following(self, stretches: Array, chord: float) -> Floats:
        """Positions between which the ground is within `chord` of straight, and at and beside the samples."""
        tile = self._tile
        if (stretches[:, 1] - stretches[:, 0]).sum() <= _FEW_UNITS:
            along = np.concatenate([np.arange(start, end + 1.0) for start, end in stretches])
        elif self._has_data:
            ends = np.union1d(stretches, self._fixed)  # A narrow bed could hide between two probes.
            parts = np.column_stack([ends[:-1], ends[1:]])
            parts = parts[_is_within(parts.mean(axis=1), stretches)]
            lines = np.full((len(parts), 4), float(self._at))
            lines[:, self._along :: 2] = parts
            # In a projected source's rows and columns, only a short line is straight.
            pieces = tile.cut_at_cells(shorten(lines, QUANT_MAX / tile.cells), self._strip)
            along = profile(tile.ground, pieces, chord)[self._along]
        else:
            along = stretches.ravel()
        samples = self._samples.along[_is_within(self._samples.along, stretches)]
        beside = (samples + np.array([[-2], [0], [2]])).clip(0, QUANT_MAX).ravel()
        return np.unique(np.append(along, beside))

    def _yield_to_samples(self, followed: Profile) -> Profile:
        """Drop the ground beside a sample that is far from it, as one at the top of a wall is."""
        samples = self._samples
        apart = np.abs(np.interp(samples.along, followed.along, followed.height) - samples.height)
        if not (walls := samples.along[apart > samples.tolerance]).size:
            return followed
        clear = ~_is_within(followed.along, walls[:, None] + [-1.5, 1.5])
        return Profile._make(column[clear] for column in followed)

    def _stretches_beside_lines(self) -> Floats:
        """Rows of the whole positions from and to which a line runs within a unit of the edge."""
        tile, across = self._tile, slice(self._across, None, 2)
        traces = tile.job.lines.traces
        if not len(lines := np.concatenate([traces, tile.boundaries, tile.survey_lines])):
            return np.empty((0, 2))
        # Both sides have the same traces. The other lines are in this tile's units, which may be narrower.
        lines[:, across] -= self._at
        lines[len(traces) :, across] *= tile.fractions[self._across]
        box = [0.0, 0.0, QUANT_MAX, QUANT_MAX]
        box[across] = -_EDGE_ZONE, _EDGE_ZONE
        first, last = lines[:, across].T
        lines = lines[(np.minimum(first, last) <= _EDGE_ZONE) & (np.maximum(first, last) >= -_EDGE_ZONE)]
        if not len(lines):
            return np.empty((0, 2))
        ends = np.sort(clip_to_box(lines, box)[:, self._along :: 2], axis=1)
        # Whole positions, so that the two sides agree though their rounding differs.
        stretches = np.column_stack([np.floor(ends[:, 0] - 1e-3), np.ceil(ends[:, 1] + 1e-3)])
        return stretches.clip(0, QUANT_MAX)

    def _fixed_positions(self) -> Ints:
        """Where there must be a vertex: at corners, at the ends of constraints and at paint borders."""
        tile = self._tile
        ends = tile.job.lines.segments.reshape(-1, 2)
        painted = self._finest and tile.job.paint_borders
        if not (painted or ends.size):
            return _CORNERS
        fixed_at = [_CORNERS, ends[ends[:, self._across] == self._at, self._along]]
        if painted:
            positions = tile.rect.to_uv(*border_points(tile.terrain, self._rect))
            fixed_at.append(np.rint(positions[self._along]).astype(np.int64))
        return np.unique(np.clip(np.concatenate(fixed_at), 0, QUANT_MAX))

    def _read(self) -> Profile:
        """`_near`, for a tile with too many samples to read. It is cached, whole and in pieces."""
        tile = self._tile
        strip = self._strip
        if not tile.terrain.cost(strip):
            return _NO_PROFILE
        zones = [(shape_in(area, strip), bound) for area, bound in tile.zones]
        where = tile.rect, tile.fractions, self._across, self._at
        name = digest("edge", where, self._bound, self._finest, tile.job.final, tile.job.effort, zones)

        def read_piece(piece: Rect, _: StoredReads) -> Arrays:
            return {"profile": np.array(self._near(tile.samples_in(piece)))}

        def read_whole(parts: StoredReads) -> Arrays:
            if tile.terrain.cost(strip) <= PIECE:
                return read_piece(strip, parts)
            found = _NO_PROFILE
            for piece in tile.terrain.pieces(strip):
                more = parts.fetch(name, piece, partial(read_piece, piece))["profile"]
                found = self._reduced(Profile(*np.hstack([found, more])))
            return {"profile": np.array(found)}

        return Profile(*tile.reads.fetch(name, strip, read_whole)["profile"])

    def _near(self, samples: ControlPoints) -> Profile:
        """The samples within a unit of the edge. No inner vertex can lie between them and it."""
        if not samples.u.size:
            return _NO_PROFILE
        zone = _EDGE_ZONE / self._tile.fractions[self._across]
        near = (np.abs(samples[self._across] - self._at) <= zone).nonzero()[0]
        along = samples[self._along][near]
        if not (near := near[(along >= 0) & (along <= QUANT_MAX)]).size:
            return _NO_PROFILE
        return self._reduced(self._heights(samples.where(near).under(self._bound)))

    def _heights(self, points: ControlPoints) -> Profile:
        fraction = _FINEST_FRACTION if self._finest else _COARSE_FRACTION
        tolerance = np.full(points.u.size, points.target * fraction)
        return Profile(
            points[self._along], points.height, tolerance, tolerance * (tolerance > EXACT * self._bound)
        )

    def _reduced(self, heights: Profile) -> Profile:
        """On a coarse level, only the highest and lowest sample in each unit, as there may be millions."""
        if self._finest or not heights.along.size:
            return heights
        units = np.floor(heights.along)
        order = np.lexsort((heights.along, heights.height, units))
        change = np.diff(units[order]) != 0
        order = order[np.append(True, change) | np.append(change, True)]
        return Profile(*(column[order] for column in heights))

    def _between(self, samples: Floats) -> Floats:
        """Positions at which to keep the edge on the ground, in the gaps between samples.

        A sample just off the edge lies in a thin triangle that runs far along it. So on a coarse level too,
        an edge that has samples must follow the ground in every cell.
        """
        tile = self._tile
        count = math.ceil(tile.cells * tile.fractions[self._along] - 1e-6) if self._has_data else 1
        count = max(count, math.ceil(4 * QUANT_MAX / self._longest) if self._longest < QUANT_MAX else 1)
        if not samples.size:
            return _divide_side(count)
        depth = max(tile.terrain.lattice_depth(view) for view, _ in tile.terrain.parts(self._strip))
        if (cells := 2 ** (depth - tile.id.level)) > tile.cells:
            count = max(count, min(4 * cells, QUANT_MAX))
        return np.delete(_divide_side(count), np.rint(samples * (count / QUANT_MAX)).astype(np.int64))
