"""What only some sides of a tile have to follow: a line, a base tileset, or a change of depth."""

import math
from functools import partial

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.geometry import clip_to_box
from cook.lazy import lazy
from cook.lines.crossings import shorten
from cook.lod.curvature import divisions, even_steps, max_vertex_spacing
from cook.meshing import lines, profile
from cook.meshing.control_points import ControlPoints
from cook.meshing.input import MeshInput
from cook.meshing.nodes import lattice_on_side
from cook.meshing.profile import EDGE_ZONE, FINEST_FRACTION, NO_PROFILE, Profile, side_of, to_places, to_uv
from cook.runtime.base_tileset import COARSE_SHARE
from cook.store import Arrays
from cook.surface.areas import shape_in
from cook.surface.ground import FALLOFF, GroundPoints
from cook.surface.stored_reads import StoredReads
from cook.surface.terrain import PIECE
from cook.tiling import QUANT_MAX, Rect
from cook.tin.polylines import STRIDE
from cook.workspace import digest

# Fractions of the bound.
_TRANSITION_FRACTION = 0.3  # Where unlike levels meet, each stays this near one profile.
_CHORD = 0.05  # How far the ground may stray between two points of a profile.

_FEW_UNITS = 256  # So short a stretch is followed at every whole place.


class Edge:
    """One of `SIDES`. Its methods take the profile of the samples on the whole border."""

    def __init__(self, tile: MeshInput, side: int) -> None:
        self._tile, self.side = tile, side
        self._bound, self.finest, self._ground_bound, self.transition, self.joins_base = tile.job.edges[side]
        self._across, self.along = side % 2, 1 - side % 2  # Axes.
        self._at = 0 if side < 2 else QUANT_MAX
        self._start, self._end = side * STRIDE, side * STRIDE + QUANT_MAX  # Places.
        self.longest = max_vertex_spacing(tile.tiling, tile.id.level, self._bound)

    @lazy
    def rect(self) -> Rect:
        corners = list(self._tile.rect)
        corners[self._across] = corners[self._across + 2] = corners[self.side]
        return Rect(*corners)

    @lazy
    def _has_data(self) -> bool:
        tile = self._tile
        if tile.patch and tile.patch.is_empty:
            return False
        return not tile.job.near_boundary or bool(tile.terrain.parts(self._strip))

    @lazy
    def _strip(self) -> Rect:
        return self.rect.grown(2 * self._tile.unit[0], 2 * self._tile.unit[1])

    def probe_count(self, has_samples: bool) -> int:
        """A step for each cell of the overview grid, and four for the longest segment.

        A sample just off the edge lies in a thin triangle that runs far along it. So on a coarse level too,
        an edge that has samples must follow the ground in each of the source's cells.
        """
        tile, terrain = self._tile, self._tile.terrain
        has_data = has_samples or self._has_data
        count = math.ceil(tile.cells * tile.fractions[self.along] - 1e-6) if has_data else 1
        if self.longest < QUANT_MAX:
            count = max(count, math.ceil(4 * QUANT_MAX / self.longest))
        if has_samples and tile.is_coarser_than_data:
            depth = max(terrain.lattice_depth(view) for view, _ in terrain.parts(self._strip))
            if (cells := 2 ** (depth - tile.id.level)) > tile.cells:
                count = max(count, min(4 * cells, QUANT_MAX))
        return count

    def read_samples(self) -> Profile:
        """Its samples, in a tile with too many to read. They are cached, whole and in pieces."""
        tile, strip = self._tile, self._strip
        if not tile.terrain.cost(strip):
            return NO_PROFILE
        zones = [(shape_in(area, strip), bound) for area, bound in tile.zones]
        where = tile.rect, tile.fractions, self.side
        name = digest("edge", where, self._bound, self.finest, tile.job.final, tile.job.effort, zones)

        def read_piece(piece: Rect, _: StoredReads) -> Arrays:
            return {"profile": np.array(self._own(profile.of_samples(tile, tile.samples_in(piece))))}

        def read_whole(parts: StoredReads) -> Arrays:
            if tile.terrain.cost(strip) <= PIECE:
                return read_piece(strip, parts)
            found = NO_PROFILE
            for piece in tile.terrain.pieces(strip):
                more = parts.fetch(name, piece, partial(read_piece, piece))["profile"]
                found = profile.thinned(tile, Profile.joined([found, Profile(*more)]))
            return {"profile": np.array(found)}

        return Profile(*tile.reads.fetch(name, strip, read_whole)["profile"])

    def join_base(self, places: Floats, heights: Floats) -> tuple[Floats, Floats]:
        """The border's fixed vertices, with this edge's inner ones on the base's tile across it."""
        tile, base = self._tile, self._tile.context.base
        neighbour = tile.tiling.neighbour(tile.id, self.side)
        assert base and neighbour
        along, theirs = base.profile(neighbour, self.side ^ 2)
        steps = even_steps(divisions(self.longest))[1:-1]
        against_sag = steps[np.diff(along)[along.searchsorted(steps) - 1] > self.longest]
        inner = np.setdiff1d(np.append(np.rint(along), against_sag), (0, QUANT_MAX))
        before, after = places <= self._start, places >= self._end
        return (
            np.concatenate([places[before], self._start + inner, places[after]]),
            np.concatenate([heights[before], np.interp(inner, along, theirs), heights[after]]),
        )

    def on_base(self, samples: Profile) -> Profile:
        """The ground where a base tileset bends."""
        if not self._tile.base or not (places := self._base_bends()).size:
            return NO_PROFILE
        ground = self._tile.ground.at(*to_uv(places))
        bound = COARSE_SHARE * self._bound if self._ground_bound == np.inf else self._ground_bound
        tolerance = FINEST_FRACTION * (bound + ground.slack)
        on_base = Profile(places, ground.height, tolerance, np.zeros(places.size))
        return _yield_to_samples(on_base, self._own(samples))

    def under_lines(self, samples: Profile) -> Profile:
        """The ground on the edge, wherever a line that must hold runs within a unit of it."""
        if not self._tile.has_lines_near[self.side] or not len(stretches := self._stretches_beside_lines()):
            return NO_PROFILE
        samples = self._own(samples)
        places = self._following(stretches, samples, _CHORD * self._bound)
        ground = self._tile.ground.at(*to_uv(places))
        followed = profile.of_ground(places, ground, FINEST_FRACTION * self._bound, self._bound)
        return _yield_to_samples(followed, samples)

    def across_depths(self, samples: Profile) -> Profile:
        """The profile that both sides of a change of depth follow, whatever their levels.

        On the data it is the ground. Off the data it runs straight between fill nodes and the base's bends.
        """
        tile, samples, ends = self._tile, self._own(samples), np.array([self._start, self._end], float)
        nodes = to_places(self.side, lattice_on_side(tile, self.side))
        anchors = np.concatenate([nodes if tile.terrain.has_falloff else [], self._base_bends(), ends])
        followed = self._following(ends[None], samples, _CHORD * min(self._ground_bound, self._bound))
        steps = divisions(self.longest / 2) if self.longest < QUANT_MAX else 1
        against_sag = self._start + even_steps(steps)
        places = np.unique(np.concatenate([followed, nodes, anchors, against_sag]))

        height, surface, slack = tile.ground.at(*to_uv(places))
        known = surface != FALLOFF
        known[places.searchsorted(anchors)] = True
        height = np.interp(places, places[known], height[known])
        ground = GroundPoints(height, surface, np.zeros(places.size) if tile.terrain.has_falloff else slack)
        tolerance = min(_TRANSITION_FRACTION * self._ground_bound, profile.PROBE_FRACTION * self._bound)
        known[places.searchsorted(np.append(against_sag, samples.place))] = True
        wanted = profile.of_ground(places, ground, tolerance, self._bound).where(known)
        return _yield_to_samples(wanted, samples)

    def promise(self, across_depths: Profile) -> ControlPoints:
        """What the mesh is to be measured at."""
        held = across_depths.where(across_depths.tolerance < np.inf)
        return ControlPoints.of(*to_uv(held.place), held.height, 0.0, self._ground_bound / 2)

    def _own(self, samples: Profile) -> Profile:
        return samples.where(side_of(samples.place) == self.side) if samples.place.size else samples

    def _base_bends(self) -> Floats:
        """Where a base tileset bends along the edge, which belongs to its tile to the east or north."""
        tile, base = self._tile, self._tile.base
        if not base:
            return np.empty(0)
        beyond = tile.tiling.neighbour(tile.id, self.side) if self.side >= 2 else None
        along, _ = base.profile(beyond, self.side ^ 2) if beyond else base.profile(tile.id, self.side)
        places = to_places(self.side, along)
        return places[~shapely.intersects_xy(tile.terrain.ground, *tile.rect.from_uv(*to_uv(places)))]

    def _following(self, stretches: Floats, samples: Profile, chord: float) -> Floats:
        """Places between which the ground is within `chord` of straight, and at and beside the samples."""
        if (stretches[:, 1] - stretches[:, 0]).sum() <= _FEW_UNITS:
            places = np.concatenate([np.arange(start, end + 1) for start, end in stretches])
        elif self._has_data:
            along = lines.profile(self._tile.ground, self._pieces(stretches), chord)[self.along]
            places = to_places(self.side, along)
        else:
            places = stretches.ravel()
        if samples.place.size:
            beside = samples.place[_is_within(samples.place, stretches)] + np.array([[-2], [0], [2]])
            places = np.append(places, beside.clip(self._start, self._end))
        return np.unique(places)

    def _pieces(self, stretches: Floats) -> Floats:
        """Rows of u0, v0, u1, v1, cut at cells and at constraints, or a narrow bed could hide in one."""
        tile = self._tile
        ends = tile.job.lines.segments.reshape(-1, 2)
        cuts = np.union1d(stretches, self._start + ends[ends[:, self._across] == self._at, self.along])
        parts = np.column_stack([cuts[:-1], cuts[1:]])
        parts = parts[_is_within(parts.mean(axis=1), stretches)]
        rows = np.full((len(parts), 4), float(self._at))
        rows[:, self.along :: 2] = parts - self._start
        # In a projected source's rows and columns, only a short line is straight.
        return tile.cut_at_cells(shorten(rows, QUANT_MAX / tile.cells), self._strip)

    def _stretches_beside_lines(self) -> Floats:
        """Rows of the whole places from and to which a line runs within a unit of the edge."""
        tile, across = self._tile, slice(self._across, None, 2)
        traces = tile.job.lines.traces
        rows = np.concatenate([traces, tile.boundaries, tile.survey_lines])
        # Both sides have the same traces. The other lines are in this tile's units, which may be narrower.
        rows[:, across] -= self._at
        rows[len(traces) :, across] *= tile.fractions[self._across]
        box = [0.0, 0.0, QUANT_MAX, QUANT_MAX]
        box[across] = -EDGE_ZONE, EDGE_ZONE
        first, last = rows[:, across].T
        rows = rows[(np.minimum(first, last) <= EDGE_ZONE) & (np.maximum(first, last) >= -EDGE_ZONE)]
        if not len(rows):
            return np.empty((0, 2))
        ends = np.sort(clip_to_box(rows, box)[:, self.along :: 2], axis=1)
        # Whole places, so that the two sides agree though their rounding differs.
        stretches = np.column_stack([np.floor(ends[:, 0] - 1e-3), np.ceil(ends[:, 1] + 1e-3)])
        return self._start + stretches.clip(0, QUANT_MAX)


def _yield_to_samples(followed: Profile, samples: Profile) -> Profile:
    """Drop the ground beside a sample that is far from it, as one at the top of a wall is."""
    if not samples.place.size:
        return followed
    apart = np.abs(np.interp(samples.place, followed.place, followed.height) - samples.height)
    if not (walls := samples.place[apart > samples.tolerance]).size:
        return followed
    return followed.where(~_is_within(followed.place, walls[:, None] + [-1.5, 1.5]))


def _is_within(places: Floats, stretches: Floats) -> Bools:
    """Which places lie in any of some rows of start and end."""
    starts, ends = stretches[stretches[:, 0].argsort()].T
    last = starts.searchsorted(places, "right") - 1
    return (last >= 0) & (places <= np.maximum.accumulate(ends)[last])
