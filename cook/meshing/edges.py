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

from cook.arrays import Array, Bools, Floats, Ints
from cook.lazy import lazy
from cook.lod.curvature import max_vertex_spacing
from cook.meshing.control_points import EXACT, ControlPoints
from cook.meshing.draping import probe_lines
from cook.meshing.effort import EFFORTS
from cook.meshing.input import GroundPoints, MeshInput
from cook.store import Arrays
from cook.surface.areas import shape_in
from cook.surface.paint_borders import border_points
from cook.surface.stored_reads import StoredReads
from cook.surface.terrain import BESIDE_A_BED, PIECE
from cook.tiling import QUANT_MAX, Rect
from cook.tin.profile import simplify_profile
from cook.workspace import digest

# Fractions of the bound. The rest is for quantising heights, which each side does in its own way. Where it
# can, an edge leaves more, or it would show as a crease and cost its tiles more vertices than it saves.
_COARSE_FRACTION = 7 / 8
_FINEST_FRACTION = 0.7
_PROBE_FRACTION = 0.6
_TRANSITION_FRACTION = 0.3  # Where unlike levels meet, so that each is near the other as well.

# Along an edge that must follow the ground: the first probes, and the parts that an interval between two is
# split into. Near the data that gives at least one probe to a cell. They are closer at the corners, where no
# bend can be seen.
_AT_A_CORNER = np.array([32, 128, 256])
_EVEN_PROBES = np.rint(np.linspace(0, QUANT_MAX, 65))
_FIRST_PROBES = np.union1d(_EVEN_PROBES, [_AT_A_CORNER, QUANT_MAX - _AT_A_CORNER])
_NEAR_PARTS, _BENT_PARTS = 32, 4

_EDGE_ZONE = 1.0007  # Quantisation units. Not exactly 1, where rounding would decide for many grids.
_EITHER_WAY = np.array([[-1.0], [1.0]])
_CORNERS = np.array([0, QUANT_MAX])


class Profile(NamedTuple):
    along: Floats
    height: Floats
    tolerance: Floats


_NO_PROFILE = Profile(np.empty(0), np.empty(0), np.empty(0))


def even_steps(longest: float) -> Floats:
    """Whole positions from one end of a side to the other, about `longest` apart or less. Read only."""
    return _divide_side(math.ceil(QUANT_MAX / longest))


@lru_cache(64)
def _divide_side(parts: int) -> Floats:
    return np.rint(np.arange(parts + 1) * (QUANT_MAX / parts))


def border_vertices(tile: MeshInput, samples: ControlPoints | None) -> Floats:
    """Rows of u, v and height. `samples` are those near the tile's border, if it has read them."""
    edges = [Edge(tile, side, samples) for side in range(4)]
    return np.concatenate([*map(Edge.vertices, edges, _read_ground(tile, edges))])


def _read_ground(tile: MeshInput, edges: list["Edge"]) -> Iterable[GroundPoints]:
    """The ground at each edge's `probes`: in one read if the tile has its samples, or else cached by edge."""
    positions = [edge.positions(edge.probes) for edge in edges]
    if not tile.patch:
        return (tile.ground(u, v, stored=True) for u, v in positions)
    ground = tile.ground(*np.concatenate(positions, axis=1))
    ends = pairwise(accumulate((edge.probes.size for edge in edges), initial=0))
    return (GroundPoints._make([column[start:end] for column in ground]) for start, end in ends)


def _merged(parts: list[Profile]) -> Profile:
    """The parts in rising order. The first is so already."""
    if not any(part.along.size for part in parts[1:]):
        return parts[0]
    columns = np.concatenate(parts, axis=1)
    return Profile(*columns.take(np.lexsort(columns[::-1]), axis=1))


def _subdivide(along: Floats, chosen: Bools, parts: int) -> Floats:
    """The new whole positions that divide the `chosen` intervals into about so many `parts`."""
    starts, ends = along[:-1][chosen, None], along[1:][chosen, None]
    cuts = np.rint(starts + (ends - starts) * np.arange(parts) / parts)
    return cuts[:, 1:][(cuts[:, 1:] > cuts[:, :-1]) & (cuts[:, 1:] < ends)]


class Edge:
    """One of `SIDES`. A position `along` it is a u or a v."""

    def __init__(self, tile: MeshInput, side: int, samples: ControlPoints | None) -> None:
        self._tile, self._side = tile, side
        self._bound, self._finest, self._ground_bound, self._transition = tile.job.edges[side]
        self._across, self._along = side % 2, 1 - side % 2  # Axes.
        self._at = 0 if side < 2 else QUANT_MAX
        self._longest = max_vertex_spacing(tile.tiling, tile.id.level, self._bound)
        self._fixed = self._fixed_positions()
        self._is_level = tile.is_flat and self._fixed.size == 2
        self._samples = _NO_PROFILE if self._is_level else self._near(samples) if samples else self._read()
        self.probes = np.concatenate([self._fixed, self._between(self._samples.along)], dtype=float)

    def vertices(self, ground: GroundPoints) -> Floats:
        """Rows of u, v and height, given the ground at the `probes`."""
        count, first = self._fixed.size, ground.height[0]
        if self._is_level:
            return self._level(first)
        along, height, tolerance = self._profile(ground)
        if count == 2 and first == ground.height[1] and (height == first).all():
            return self._level(first)
        fixed, freedom = (self._fixed, ground.height[:count]), self._freedom(tolerance)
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

    def _rows(self, along: Floats, heights: Floats | float) -> Floats:
        rows = np.empty((along.size, 3))
        rows[:, self._across], rows[:, self._along], rows[:, 2] = self._at, along, heights
        return rows

    def _level(self, height: float) -> Floats:
        """The vertices of a level edge, evenly spaced."""
        return self._rows(even_steps(self._longest), height)

    def _profile(self, ground: GroundPoints) -> Profile:
        """All the heights that the edge must pass near."""
        count, sources = self._fixed.size, set(ground.source.tolist())
        tolerance = ground.tolerance(_PROBE_FRACTION * self._bound)
        if -1 in sources:
            np.add(tolerance, self._tile.gap_tolerance(ground, np.inf, 1), tolerance, where=ground.source < 0)
        probed = Profile(self.probes[count:], ground.height[count:], tolerance[count:])
        along_ground = self._along_ground() if self._must_follow_ground(sources) else _NO_PROFILE
        return _merged([probed, self._samples, self._under_lines(), along_ground])

    def _freedom(self, tolerance: Floats) -> Floats:
        """How far a vertex may leave each height. Beside a coarser source the tolerance exceeds the bound."""
        if not (fraction := EFFORTS[self._tile.job.effort].freedom):
            return np.zeros(tolerance.size)
        return np.minimum(fraction * tolerance * (tolerance > EXACT * self._bound), self._bound)

    def _must_follow_ground(self, sources: set[int]) -> bool:
        """Whether the samples are not enough: the edge joins unlike levels, or leaves a source."""
        if self._ground_bound == np.inf:
            return False
        if self._tile.tiling.is_globe:
            return self._transition or -1 in sources or len(sources) > 1
        return self._transition or len(sources - {-1}) > 1

    def _along_ground(self) -> Profile:
        """The ground along the edge, at `_probe_densely`."""
        tile, bound = self._tile, self._ground_bound
        along, ground = self._probe_densely()
        if self._transition:
            tolerance = np.full(along.size, _TRANSITION_FRACTION * bound)
        else:
            tolerance = ground.tolerance(_PROBE_FRACTION * bound)
        tolerance[ground.in_bed] = _PROBE_FRACTION * self._bound * EXACT
        wanted = (ground.source >= 0) | tile.tiling.is_globe
        if self._samples.along.size:  # They may be of the source at the top of the step, and they come first.
            # Unlike levels would each make a ramp of their own, so there the step is kept as a wall.
            may_yield = self._beside_samples(along) if self._transition else True
            wanted &= ~(may_yield & tile.in_step(*self.positions(along)))
        if not self._transition:
            x, y = tile.rect.from_uv(*self.positions(along))
            wanted &= ground.in_bed | ~tile.terrain.near_bed(x, y, BESIDE_A_BED / 2)
        return Profile(along[wanted], ground.height[wanted], tolerance[wanted])

    def _beside_samples(self, along: Floats) -> Bools:
        """Which whole positions are the nearest on either side of a sample."""
        samples = self._samples.along
        return np.isin(along, [np.floor(samples), np.ceil(samples)])

    def _probe_densely(self) -> tuple[Floats, GroundPoints]:
        """Positions along the edge, and the ground there. They are closest near the data and at bends."""
        along = _FIRST_PROBES
        ground = self._tile.ground(*self.positions(along))
        near = ground.distance < 2 * self._tile.unit_metres * _EVEN_PROBES[1]
        split, parts = near[1:] | near[:-1], _NEAR_PARTS
        while (more := _subdivide(along, split | self._is_bent(along, ground), parts)).size:
            order = (along := np.concatenate([along, more])).argsort(kind="stable")
            both = zip(ground, self._tile.ground(*self.positions(more)), strict=True)
            along, ground = along[order], GroundPoints._make([np.concatenate(pair)[order] for pair in both])
            split, parts = np.zeros(along.size - 1, bool), _BENT_PARTS
        return along, ground

    def _is_bent(self, along: Floats, ground: GroundPoints) -> Bools:
        """Which intervals between probes have a bend at either end: in the ground, or in a limit of its band.

        A limit may bend by its margin, which is the slack but for near the base height. The end of a source
        counts as a bend.
        """
        slack = 0.0 if self._transition else ground.slack
        limits = ground.height + slack * _EITHER_WAY
        margins = np.minimum(slack, np.abs(limits - self._tile.terrain.base_height))
        lengths, bent = along[1:] - along[:-1], np.zeros(along.size, bool)
        slopes = (limits[:, 1:] - limits[:, :-1]) / lengths
        bends = np.abs(slopes[:, 1:] - slopes[:, :-1]) * np.maximum(lengths[1:], lengths[:-1])
        bent[1:-1] = (bends > 0.2 * self._ground_bound + margins[:, 1:-1]).any(axis=0)
        return bent[1:] | bent[:-1] | (np.diff(ground.source) != 0)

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
        strip = self._rect.grown(2 * tile.unit[0], 2 * tile.unit[1])
        if not tile.terrain.cost(strip):
            return _NO_PROFILE
        zones = [(shape_in(area, strip), bound) for area, bound in tile.zones]
        where = tile.rect, tile.fractions, self._across, self._at
        name = digest("edge", where, self._bound, self._finest, tile.job.final, tile.job.effort, zones)

        def read_piece(piece: Rect, _: StoredReads) -> Arrays:
            return {"profile": np.array(self._near(tile.samples(piece)))}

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
        return Profile(points[self._along], points.height, np.full(points.u.size, points.target * fraction))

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
        """Positions at which to keep the edge on the ground, in the gaps between samples."""
        tile = self._tile
        count = math.ceil(tile.cells * tile.fractions[self._along] - 1e-6)
        count = max(count, math.ceil(4 * QUANT_MAX / self._longest) if self._longest < QUANT_MAX else 1)
        if not samples.size:
            return _divide_side(count)
        return np.delete(_divide_side(count), np.rint(samples * (count / QUANT_MAX)).astype(np.int64))

    def _under_lines(self) -> Profile:
        """The ground on the edge, wherever a breakline runs within a unit of it."""
        if not len(traces := self._tile.job.lines.traces):
            return _NO_PROFILE
        across, along = traces[:, self._across :: 2] - self._at, traces[:, self._along :: 2]
        near = (np.abs(across).min(axis=1) < 1) & (along.max(axis=1) > 0) & (along.min(axis=1) < QUANT_MAX)
        across, along = across[near], along[near]
        with np.errstate(divide="ignore", invalid="ignore"):
            slant = np.diff(along) / np.diff(across)
            cut = np.where(np.abs(across) > 1, along + (np.clip(across, -1, 1) - across) * slant, along)
        traces = np.full((len(cut), 4), float(self._at))
        traces[:, self._along :: 2] = np.clip(cut, 0, QUANT_MAX)
        return self._heights(probe_lines(self._tile, traces[np.abs(cut[:, 1] - cut[:, 0]) > 2], self._bound))
