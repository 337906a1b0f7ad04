"""The vertices on a tile's border.

Two neighbouring tiles each compute their shared edge, from the same data and by the same arithmetic. So
everything here must depend only on the edge's settings and on what lies within one quantisation unit of it,
never on the side that asks.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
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
# split into. Near the data that gives at least one probe to a cell.
_FIRST_PROBES = np.rint(np.linspace(0, QUANT_MAX, 65))
_NEAR_PARTS, _BENT_PARTS = 32, 4

_EDGE_ZONE = 1.0007  # Quantisation units. Not exactly 1, where rounding would decide for many grids.
_CORNERS = np.array([0, QUANT_MAX])


class Profile(NamedTuple):
    along: Floats
    height: Floats
    tolerance: Floats


_NO_PROFILE = Profile(np.empty(0), np.empty(0), np.empty(0))


def even_steps(longest: float) -> Floats:
    """Whole positions from one end of a side to the other, about `longest` apart or less."""
    count = math.ceil(QUANT_MAX / longest)
    return np.rint(np.arange(count + 1) * (QUANT_MAX / count))


class Edge:
    """One of `SIDES`. A position `along` it is a u or a v."""

    def __init__(self, tile: MeshInput, side: int) -> None:
        self._tile = tile
        self._bound, self._finest, self._ground_bound, self._transition = tile.job.edges[side]
        self._across, self._along = side % 2, 1 - side % 2  # Axes.
        self._at = 0 if side < 2 else QUANT_MAX
        self._longest = max_vertex_spacing(tile.tiling, tile.id.level, self._bound)
        corners = list(tile.rect)
        corners[self._across] = corners[self._across + 2] = tile.rect[side]
        self._rect = Rect(*corners)

    def vertices(self, samples: ControlPoints | None) -> Floats:
        """Rows of u, v and height. `samples` are those near the tile's border, if it has read them."""
        tile, fixed_at = self._tile, self._fixed_positions()
        if tile.flat_height is not None and fixed_at.size == 2:
            return self._level(tile.flat_height)
        near = self._near(samples) if samples else self._read()
        probes = np.concatenate([fixed_at, self._probes(near.along)], dtype=float)
        ground, count = tile.ground(*self._positions(probes), stored=True), fixed_at.size
        tolerance = ground.tolerance(_PROBE_FRACTION * self._bound)
        if (outside := ground.source < 0).any():
            tolerance[outside] += tile.gap_tolerance(ground, np.inf, 1)[outside]
        parts = [near, Profile(probes[count:], ground.height[count:], tolerance[count:]), self._under_lines()]
        if self._must_follow_ground(ground.source):
            parts.append(self._along_ground(beside_samples=near.along.size > 0))
        along, height, tolerance = map(np.concatenate, zip(*parts, strict=True))
        if count == 2 and (height == ground.height[0]).all() and ground.height[0] == ground.height[1]:
            return self._level(ground.height[0])
        freedom = EFFORTS[tile.job.effort].freedom * tolerance * (tolerance > EXACT * self._bound)
        freedom = np.minimum(freedom, self._bound)  # Beside a coarser source the tolerance can be more.
        fixed = fixed_at, ground.height[:count]
        positions, height = simplify_profile(along, height, tolerance, *fixed, freedom, self._longest)
        return np.column_stack([*self._positions(positions), height])

    def _level(self, height: float) -> Floats:
        """The vertices of a level edge, evenly spaced."""
        along = even_steps(self._longest)
        return np.column_stack([*self._positions(along), np.full(along.size, height, float)])

    def _must_follow_ground(self, sources: Ints) -> bool:
        """Whether the samples are not enough: the edge joins unlike levels, or leaves a source."""
        if self._ground_bound == np.inf:
            return False
        if self._tile.tiling.is_globe:
            return self._transition or sources.min() < max(sources.max(), 0)
        return self._transition or np.unique(sources[sources >= 0]).size > 1

    def _along_ground(self, beside_samples: bool) -> Profile:
        """The ground along the edge, at `_probe_densely`."""
        tile, bound = self._tile, self._ground_bound
        along, ground = self._probe_densely()
        if self._transition:
            tolerance = np.full(along.size, _TRANSITION_FRACTION * bound)
        else:
            tolerance = ground.tolerance(_PROBE_FRACTION * bound)
        tolerance[ground.in_bed] = _PROBE_FRACTION * self._bound * EXACT
        wanted = (ground.source >= 0) | tile.tiling.is_globe
        if beside_samples:  # They may be those of the source at the top of the step, and they come first.
            wanted &= ~tile.in_step(*self._positions(along))
        if not self._transition:
            x, y = tile.rect.from_uv(*self._positions(along))
            wanted &= ground.in_bed | ~tile.terrain.near_bed(x, y, BESIDE_A_BED / 2)
        return Profile(along[wanted], ground.height[wanted], tolerance[wanted])

    def _probe_densely(self) -> tuple[Floats, GroundPoints]:
        """Positions along the edge, and the ground there. They are closest near the data and at bends."""
        along = _FIRST_PROBES
        ground = self._tile.ground(*self._positions(along))
        near = ground.distance < 2 * self._tile.unit_metres * along[1]
        split, parts = near[1:] | near[:-1], _NEAR_PARTS
        while True:
            lengths = np.diff(along)
            slope, longer = np.diff(ground.height) / lengths, np.maximum(lengths[1:], lengths[:-1])
            bent = np.abs(np.diff(slope)) * longer > 0.2 * self._ground_bound + ground.slack[1:-1] * (
                not self._transition
            )
            split = (split | np.append(bent, False) | np.append(False, bent)) & (lengths > 1)
            if not split.any():
                return along, ground
            more = np.rint(along[:-1, None][split] + lengths[split, None] * np.arange(1, parts) / parts)
            more = np.setdiff1d(more, along)
            order = np.argsort(along := np.append(along, more))
            both = zip(ground, self._tile.ground(*self._positions(more)), strict=True)
            along, ground = along[order], GroundPoints._make(np.append(*pair)[order] for pair in both)
            split, parts = np.zeros(along.size - 1, bool), _BENT_PARTS

    def _positions(self, along: Array) -> tuple[Floats, Floats]:
        at, positions = np.full(along.size, float(self._at)), along.astype(float)
        return (positions, at) if self._across else (at, positions)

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

    def _probes(self, samples: Floats) -> Floats:
        """Positions at which to keep the edge on the ground, in the gaps between samples."""
        tile = self._tile
        count = math.ceil(tile.cells * tile.fractions[self._along] - 1e-6)
        count = max(count, math.ceil(4 * QUANT_MAX / self._longest) if self._longest < QUANT_MAX else 1)
        free = np.ones(count + 1, bool)
        free[np.rint(samples * (count / QUANT_MAX)).astype(np.int64)] = False
        return np.rint(np.flatnonzero(free) * (QUANT_MAX / count))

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
