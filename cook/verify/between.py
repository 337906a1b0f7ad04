"""Checks of one tile between and beyond the samples: at fill nodes, at vertices, along lines and on beds.

Each point may miss its bound by the ground's relief within one unit of it, and has no other allowance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints, runs
from cook.geometry import points_along
from cook.runtime.base_tileset import COARSE_SHARE, BaseTileset
from cook.surface.falloff import NODE_LEVELS, NODE_REACH
from cook.surface.ground import BED, FALLOFF, TileGround
from cook.tiling import QUANT_MAX, STEPS_THAT_FIT, Rect, TileId
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex
from cook.verify.segments import clip_to_tile
from cook.verify.source import Reference
from cook.verify.structure import UV_RECT

_THIRDS = np.array([[0.0], [0.5], [1.0]])


class _Excesses(NamedTuple):
    """Points at which a tile is further from the ground than it may be."""

    u: Floats
    v: Floats
    error: Floats
    bound: Floats


_NONE = _Excesses(*np.empty((4, 0)))


class Between:
    """Measures a tile of ours against the ground."""

    def __init__(self, source: Reference, listing: Listing, tile: TileId) -> None:
        self._source, self._terrain, self._tile = source, source.terrain, tile
        self._rect, self._surface = listing.tileset.tiling.rect(tile), listing.surface(tile)
        self._below, self._bound = listing.below[tile], listing.bound(tile) or 0.0
        self._node_bound = self._bound if self._below else listing.ground_bound(tile)
        self._ground = TileGround(source, tile, beds=True)
        # A tile with children may have been made with no regard to beds.
        self._may_ignore_beds = bool(self._below and self._ground.has_beds)

    def check(self) -> Violations:
        """All but the vertices on the data, which are measured with the samples, a piece at a time."""
        terrain, surface = self._terrain, self._surface
        outside = ~shapely.intersects_xy(terrain.ground, *self._rect.from_uv(surface.u, surface.v))
        yield from self.report("falloff", "vertex", self.vertices(outside))
        segments, owners = self._source.clipped_lines.clipped(self._rect)
        draped = ~self._source.is_bed[owners] & (self._source.levels[owners] > self._below)
        yield from self.report("breaklines", "point", self._along(segments[draped]))
        if self._source.base:
            yield from self.report("joins", "point", self._on_base(self._source.base))
        if self._below:
            return
        boundary = self._source.falloff.boundary.lines(self._rect)
        yield from self.report("boundary", "point", self._along(clip_to_tile(boundary, self._rect)[0]))
        given = terrain.survey_lines(self._rect)
        yield from self.report("survey-lines", "point", self._along(clip_to_tile(given, self._rect)[0]))
        if terrain.has_falloff or len(terrain.views) > 1:
            yield from self.report("falloff", "fill node", self._at_fill_nodes())
        if terrain.beds:
            yield from self.check_on_beds(np.arange(surface.u.size))
            yield from self.report("beds", "point", self._between_on_beds())

    def vertices(self, chosen: Bools) -> _Excesses:
        surface = self._surface
        return self._misses(surface.u[chosen], surface.v[chosen], surface.heights[chosen], self._node_bound)

    def check_on_beds(self, vertices: Ints) -> Violations:
        """Those of some vertices that are on a bed must have its height."""
        u, v, heights = (column[vertices] for column in self._surface[:3])
        found = self._ground.at(u, v)
        paved = found.surface == BED
        u, v, errors = u[paved], v[paved], np.abs(heights - found.height)[paved]
        bounds = self._ground.bed_tolerances(u, v, self._surface.step)
        yield from self.report("beds", "vertex", _unexcused(self._ground, _Excesses(u, v, errors, bounds)))

    def report(self, check: str, what: str, misses: _Excesses) -> Violations:
        if not misses.u.size:
            return
        k = (misses.error - misses.bound).argmax()
        where = self._terrain.describe(*map(float, self._rect.from_uv(misses.u[k], misses.v[k])))
        several = count(misses.u.size, what, "vertices" if what == "vertex" else what + "s")
        found = f"{several} off the ground, by {misses.error[k]:.6g} m at {where}"
        yield Violation(check, f"{found}; the bound is {misses.bound[k]:.6g} m", misses.error[k])

    def _misses(self, u: Floats, v: Floats, heights: Floats, off_data: float) -> _Excesses:
        """Where `heights` miss the tile's bound on the data, or the bound `off_data` and the slack."""
        if not u.size:
            return _NONE
        misses = self._beyond(self._ground, u, v, heights, off_data)
        if self._may_ignore_beds and misses.u.size:
            plain = TileGround(self._source, self._tile, beds=False)
            misses = self._beyond(plain, misses.u, misses.v, self._heights(misses.u, misses.v), off_data)
        return misses

    def _beyond(
        self, ground: TileGround, u: Floats, v: Floats, heights: Floats, off_data: float
    ) -> _Excesses:
        found = ground.at(u, v)
        bounds = np.where(found.surface == FALLOFF, off_data + found.slack, self._bound)
        return _unexcused(ground, _Excesses(u, v, np.abs(heights - found.height), bounds))

    def _heights(self, u: Floats, v: Floats) -> Floats:
        """The tile's; NaN where it has no triangle."""
        return PointIndex(u, v).heights(self._surface, UV_RECT) if u.size else np.empty(0)

    def _at_fill_nodes(self) -> _Excesses:
        u, v, depth, pitches = np.hstack([np.empty((4, 0)), *self._lattices()])
        if not u.size:
            return _NONE
        found = self._ground.at(u, v)
        on_coarser = (found.surface >= 0) & (depth > self._terrain.lattice_depths[found.surface.clip(0)])
        is_node = on_coarser & (pitches > NODE_REACH / 16)
        is_node |= (found.surface == FALLOFF) & self._terrain.has_falloff
        u, v = u[is_node], v[is_node]
        errors = np.abs(self._heights(u, v) - found.height[is_node])
        return _unexcused(self._ground, _Excesses(u, v, errors, self._node_bound + found.slack[is_node]))

    def _on_base(self, base: BaseTileset) -> _Excesses:
        """Two meshes differ most at a vertex of one, or where their edges cross. These lie off the border."""
        surface = self._surface
        lines, _ = clip_to_tile(base.edges(self._tile)[..., :2].reshape(-1, 4), UV_RECT)
        pieces = _cut(lines, [self._edge_crossings(lines)])
        u, v = np.vstack([pieces[:, :2], pieces[:, 2:], np.column_stack([surface.u, surface.v])]).T
        wanted = (np.minimum(u, v) >= 1) & (np.maximum(u, v) <= QUANT_MAX - 1)
        wanted &= ~shapely.intersects_xy(self._terrain.ground, *self._rect.from_uv(u, v))
        u, v = u[wanted], v[wanted]
        coarse = max(COARSE_SHARE * self._bound, STEPS_THAT_FIT * surface.step)
        bound = coarse if self._below else self._node_bound
        found = self._ground.at(u, v)
        errors = np.abs(self._heights(u, v) - found.height) * (found.surface == FALLOFF)
        return _unexcused(self._ground, _Excesses(u, v, errors, bound + found.slack))

    def _lattices(self) -> Iterator[Floats]:
        """For each finer lattice: its new points near a boundary, as u, v, depth and distance in pitches."""
        tiling, rect, boundary = self._terrain.tiling, self._rect, self._source.falloff.boundary
        points = np.array([0, 1, 1j, 1 + 1j])  # Columns and rows from the tile's corner.
        for depth in range(self._tile.level + 1, self._tile.level + NODE_LEVELS + 1):
            points = (2 * points[:, None] + [0, 1, 1j, 1 + 1j]).ravel()
            width, height = tiling.span(depth)
            u = points.real * (width / rect.width * QUANT_MAX)
            v = points.imag * (height / rect.height * QUANT_MAX)
            inside = np.maximum(u, v) < QUANT_MAX + 1e-3
            points, u, v = points[inside], u[inside].clip(0, QUANT_MAX), v[inside].clip(0, QUANT_MAX)
            distance = boundary.nearest(*rect.from_uv(u, v), depth)[0]
            pitches = distance / tiling.size(Rect(0, 0, width, height))
            is_near = pitches < NODE_REACH
            is_new = (points.real % 2 == 1) | (points.imag % 2 == 1)
            yield np.array([u, v, np.full(u.size, depth), pitches])[:, is_near & is_new]
            if not (points := points[is_near]).size:
                return

    def _along(self, lines: Floats) -> _Excesses:
        """Cut at cells and triangles, a line's error is quadratic: largest at an end, or where it turns.

        A piece that may be out of bound, or that changes surface, is also probed at every whole u and v.
        """
        if not len(lines):
            return _NONE
        pieces = _cut(lines, [*self._cell_crossings(lines), self._edge_crossings(lines)])
        u, v = (each.ravel() for each in points_along(pieces, _THIRDS))
        found = self._ground.at(u, v)
        start, middle, end = errors = (self._heights(u, v) - found.height).reshape(3, -1)
        a = 2 * (start - 2 * middle + end)
        b = end - start - a
        with np.errstate(divide="ignore", invalid="ignore"):
            turn = np.nan_to_num(-b / (2 * a)).clip(0, 1)
        largest = np.fmax(np.fmax.reduce(np.abs(errors)), np.abs(start + turn * (b + turn * a)))
        suspect = (largest > self._bound) | (np.ptp(found.surface.reshape(3, -1), axis=0) > 0)
        pieces = pieces[suspect]
        probes = [points_along(pieces, share) for share in (0.0, 0.5, 1.0, turn[suspect])]
        for axis in range(2):
            piece, share = _whole_numbers(pieces[:, axis], pieces[:, axis + 2])
            probes.append(points_along(pieces[piece], share))
        u, v = np.hstack(probes)
        return self._misses(u, v, self._heights(u, v), self._bound)

    def _cell_crossings(self, lines: Floats) -> Iterator[tuple[Ints, Floats]]:
        x, y = self._rect.from_uv(lines[:, ::2].T, lines[:, 1::2].T)
        for view, (window, turn) in self._terrain.parts(Rect(x.min(), y.min(), x.max(), y.max())):
            columns, rows = view.index(x, y, turn)
            yield _whole_numbers(columns[0], columns[1], window.left - 1, window.right)
            yield _whole_numbers(rows[0], rows[1], window.top - 1, window.bottom)
            if view.survey:
                yield view.survey.crossings(columns, rows, window)

    def _edge_crossings(self, lines: Floats) -> tuple[Ints, Floats]:
        surface = self._surface
        corners = surface.corners.reshape(-1, 3)
        # Most triangles lie beyond one side of the lines' box.
        for along, reach in (surface.u, lines[:, ::2]), (surface.v, lines[:, 1::2]):
            for is_beyond in along < reach.min(initial=np.inf), along > reach.max(initial=-np.inf):
                a, b, c = is_beyond[corners.T]
                corners = corners[~(a & b & c)]
        ends = np.stack([corners, np.roll(corners, 1, axis=1)], axis=-1).reshape(-1, 2)
        edges = np.stack([surface.u[ends], surface.v[ends]], axis=-1)
        edge, line = shapely.STRtree(shapely.linestrings(lines.reshape(-1, 2, 2))).query(
            shapely.linestrings(edges)
        )
        (a, b), (c, d) = (lines[line].reshape(-1, 2, 2) @ (1, 1j)).T, (edges[edge] @ (1, 1j)).T
        with np.errstate(divide="ignore", invalid="ignore"):
            share = _cross(c - a, d - c) / _cross(b - a, d - c)
            on_edge = _cross(c - a, b - a) / _cross(b - a, d - c)
        crosses = (share > 0) & (share < 1) & (on_edge >= 0) & (on_edge <= 1)
        return line[crosses], share[crosses]

    def _between_on_beds(self) -> _Excesses:
        """At the centre of each triangle on a bed, and its sides' middles, from a unit inside the border."""
        surface = self._surface
        corners = (surface.u + 1j * surface.v)[surface.corners.reshape(-1, 3)]
        centres = corners.real.mean(axis=1) + 1j * corners.imag.mean(axis=1)
        paved = self._ground.at(centres.real, centres.imag).surface == BED
        probes = np.append(centres[paved], np.unique(corners[paved] + np.roll(corners[paved], 1, axis=1)) / 2)
        u, v = probes.real, probes.imag
        found = self._ground.at(u, v)
        wanted = (found.surface == BED) & (np.minimum(u, v) >= 1) & (np.maximum(u, v) <= QUANT_MAX - 1)
        u, v = u[wanted], v[wanted]
        errors = np.abs(self._heights(u, v) - found.height[wanted])
        bounds = self._ground.bed_tolerances_between(u, v, surface.step, self._bound)
        return _unexcused(self._ground, _Excesses(u, v, errors, bounds))


def _unexcused(ground: TileGround, points: _Excesses) -> _Excesses:
    over = np.flatnonzero(points.error > points.bound + ROUNDING)
    if over.size:
        relief = ground.relief(points.u[over], points.v[over])
        over = over[points.error[over] > points.bound[over] + relief + ROUNDING]
    return _Excesses._make(column[over] for column in points)


def _whole_numbers(
    start: Floats, end: Floats, low: float = 0, high: float = QUANT_MAX
) -> tuple[Ints, Floats]:
    """Where each range passes a whole number from `low` to `high`: its index, and how far along it."""
    first = np.maximum(np.floor(np.minimum(start, end)) + 1, low)
    last = np.minimum(np.ceil(np.maximum(start, end)) - 1, high)
    index, nth = runs(np.fmax(last - first + 1, 0).astype(np.int64))
    return index, (first[index] + nth - start[index]) / (end - start)[index]


def _cut(lines: Floats, crossings: list[tuple[Ints, Floats]]) -> Floats:
    every = np.arange(len(lines))
    line = np.concatenate([every, every, *(index for index, _ in crossings)])
    share = np.concatenate([np.zeros(every.size), np.ones(every.size), *(share for _, share in crossings)])
    order = np.lexsort((share, line))
    line, share = line[order], share[order]
    points = np.column_stack(points_along(lines[line], share))
    return np.hstack([points[:-1], points[1:]])[(np.diff(line) == 0) & (np.diff(share) > 0)]


def _cross(a: np.ndarray, b: np.ndarray) -> Floats:
    return (a.conj() * b).imag
