"""The lines that each tile must contain: breaklines, bed outlines, and the boundaries of holes."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.shapes import Breakline
from cook.geometry import line_strings_of, multipolygon_of, polygons_of
from cook.lines.crossings import shorten, split_at_grid
from cook.lines.noding import bin_by_tile, coarsen, cut_at_borders
from cook.lines.snapping import snap_round
from cook.lod.curvature import max_vertex_spacing
from cook.lod.job import TileLines
from cook.lod.pyramid import MAX_LEVELS, Pyramid
from cook.sources.cache import Recent
from cook.tiling import QUANT_MAX, Rect, TileId, Tiling
from cook.workspace import digest

_NO_LINES = TileLines()
_BLOCK = 3  # Lines are cut for the descendants of one tile this many levels up, all at once.
_PRECISION = 2.0**-16  # Coordinates are rounded to this, so that their last bits never recook a tile.


class _TileBlock(NamedTuple):
    """The lines of a block of tiles, by the x and y of the tile that they are in."""

    segments: dict[tuple[int, int], Ints]
    traces: dict[tuple[int, int], Floats]
    ground: Any


class _Rules(NamedTuple):
    """How a level treats its lines. Any source or bed may decide these, however far away it is."""

    keeps_beds: bool
    longest: float  # Units. A longer segment would sag by more than the least bound.
    is_finest: bool  # For some source, so that the ground's boundary is not coarsened.


class LevelLines:
    """A terrain's lines, clipped to its ground, then snapped and cut into tiles a block at a time."""

    def __init__(self, pyramid: Pyramid) -> None:
        terrain = pyramid.terrain
        self._pyramid, self._tiling = pyramid, pyramid.tiling
        self._draped = self._on_ground(terrain.breaklines)
        self._exact = self._on_ground(terrain.bed_outlines)
        bounds = self._tiling.bounds
        inside = shapely.box(*bounds.grown(-bounds.width * 1e-12, -bounds.height * 1e-12))
        self._blocks: Recent[_TileBlock] = Recent(256)
        self._grounds: dict[int, tuple[Any, Floats]] = {}
        self._trees = [shapely.STRtree(lines) for lines, _ in (self._draped, self._exact)]
        self._ground = None if terrain.has_falloff or terrain.ground.covers(inside) else terrain.ground
        self._ground_key = self._ground and digest(self._ground.wkb)
        self._rules = [self._find_rules(level) for level in range(MAX_LEVELS)] if self.any else []
        self._rules_key = digest(self._rules)

    @property
    def any(self) -> bool:
        return bool(len(self._draped[0]) or len(self._exact[0]) or self._ground)

    def keeps_beds(self, level: int) -> bool:
        return self.any and self._rules[level].keeps_beds

    def in_tile(self, tile: TileId) -> TileLines:
        if not self.any:
            return _NO_LINES
        block = tile.level, tile.x >> _BLOCK, tile.y >> _BLOCK
        segments, traces, ground = self._blocks.get(block) or self._blocks.put(block, self._cut(*block))
        at = tile.x, tile.y
        return TileLines(
            segments.get(at, _NO_LINES.segments), traces.get(at, _NO_LINES.traces), _ground_in(ground, tile)
        )

    def digest(self, rect: Rect) -> str:
        """A key for the lines of all the tiles in `rect`."""
        if not self.any:
            return ""
        parts: list[object] = [self._ground_key, self._rules_key]
        for (lines, first), tree in zip((self._draped, self._exact), self._trees, strict=True):
            near = np.sort(tree.query(shapely.box(*rect), "intersects"))
            parts += [first[near], *shapely.to_wkb(lines[near])]
        return digest(*parts)

    def _find_rules(self, level: int) -> _Rules:
        pyramid = self._pyramid
        longest = max_vertex_spacing(self._tiling, level, pyramid.least_bound(level))
        return _Rules(
            keeps_beds=bool((self._exact[1] <= level).any()),
            longest=longest if longest < QUANT_MAX else np.inf,
            is_finest=any(pyramid.is_final(source, level) for source in pyramid.sources),
        )

    def _cut(self, level: int, column: int, row: int) -> _TileBlock:
        block = (np.array([[column, row], [column + 1, row + 1]]) << _BLOCK) + np.array([[-0.01], [0.01]])
        area = shapely.box(*(self._tiling.bounds[:2] + block * self._tiling.span(level)).ravel())
        draped, exact = (
            lines[near[first[near] <= level]]
            for (lines, first), tree in zip((self._draped, self._exact), self._trees, strict=True)
            for near in [np.sort(tree.query(area))]
        )
        longest = self._rules[level].longest
        draped, exact = (
            _within(
                shorten(cut_at_borders(_to_level(self._tiling, level, lines)), longest), block * QUANT_MAX
            )
            for lines in (draped, exact)
        )
        if level not in self._grounds:
            self._grounds[level] = (
                (None, np.empty((0, 4))) if self._ground is None else self._boundaries(level)
            )
        ground, boundaries = self._grounds[level]
        every = np.vstack([draped, exact, shorten(_within(boundaries, block * QUANT_MAX), longest)])
        segments = bin_by_tile(snap_round(every), 0) if len(every) else {}
        return _TileBlock(
            segments, bin_by_tile(np.unique(np.round(draped / _PRECISION), axis=0) * _PRECISION, 2), ground
        )

    def _on_ground(self, lines: list[Breakline]) -> tuple[Any, Ints]:
        """The parts of lines that have ground under them, and the coarsest level that keeps each."""
        ground = self._pyramid.terrain.ground
        geometries = np.array([line.geometry for line in lines], object)
        leaving = ~shapely.covers(ground, geometries)
        geometries[leaving] = shapely.intersection(geometries[leaving], ground)
        levels = np.array([line.levels for line in lines], int)
        finest = np.full(len(lines), self._pyramid.deepest)
        for source in self._pyramid.sources:
            finest[shapely.intersects(source.area, geometries) & (source.finest < finest)] = source.finest
        for source in self._pyramid.sources:  # The part on a finer source waits for that source's levels.
            own = min(source.finest, self._pyramid.deepest)
            cut = np.flatnonzero((finest < own) & shapely.intersects(source.area, geometries))
            parts = shapely.intersection(geometries[cut], source.area)
            geometries[cut] = shapely.difference(geometries[cut], source.area)
            geometries, levels = np.append(geometries, parts), np.append(levels, levels[cut])
            finest = np.append(finest, np.full(cut.size, own))
        return geometries, finest + 1 - levels

    def _boundaries(self, level: int) -> tuple[Any, Floats]:
        """The ground in a level's quantisation units, and the segments of its boundary."""
        rings, owner = shapely.get_rings(polygons_of(self._ground), return_index=True)
        points, ring = shapely.get_coordinates(_to_level(self._tiling, level, rings), return_index=True)
        rings = shapely.linearrings(points, indices=ring)
        ground = multipolygon_of(shapely.make_valid(shapely.polygons(rings, indices=owner)))
        finest, on_globe = self._rules[level].is_finest, self._tiling.is_globe
        ground = shapely.simplify(ground, _PRECISION) if finest else coarsen(ground, on_globe=on_globe)
        shapely.prepare(ground)
        return ground, cut_at_borders(shapely.get_rings(polygons_of(ground)))


def _within(segments: Floats, corners: Floats) -> Floats:
    """The segments whose bounds meet the box between two corners."""
    low, high = np.minimum(segments[:, :2], segments[:, 2:]), np.maximum(segments[:, :2], segments[:, 2:])
    return segments[((low <= corners[1]) & (high >= corners[0])).all(axis=1)]


def _ground_in(ground: Any, tile: TileId) -> Any:
    """The part of the ground in a tile, in its u and v; None if that is all of it."""
    corner = np.array([tile.x, tile.y]) * QUANT_MAX
    if ground is None or ground.covers(shapely.box(*(corner + 0.25), *(corner + QUANT_MAX - 0.25))):
        return None
    part = multipolygon_of(shapely.intersection(ground, shapely.box(*corner, *(corner + QUANT_MAX))))
    return shapely.normalize(
        shapely.transform(part, lambda p: np.round((p - corner) / _PRECISION) * _PRECISION)
    )


def _to_level(tiling: Tiling, level: int, lines: Any) -> Any:
    """Lines of the frame in a level's quantisation units, which are smaller in tiles that `bounds` clips."""
    points, owner = shapely.get_coordinates(line_strings_of(lines), return_index=True)
    if not len(points):
        return np.empty(0, object)
    corner, span = np.array(tiling.bounds[:2]), np.array(tiling.span(level))
    end = (np.array(tiling.bounds[2:]) - corner) / span * QUANT_MAX
    last = (np.array(tiling.shape(level)) - 1) * QUANT_MAX
    points, owner = split_at_grid((points - corner) / span * QUANT_MAX, owner, QUANT_MAX)
    points = np.where(points > last, last + (points - last) * (QUANT_MAX / (end - last)), points)
    return shapely.linestrings(np.clip(points, 0, last + QUANT_MAX), indices=owner)
