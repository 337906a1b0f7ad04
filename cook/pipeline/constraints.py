"""The lines that each tile of a level must contain: breaklines, bed outlines, and the rims of holes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.asset import Breakline
from cook.lines.crossings import shorten, split_at_grid
from cook.lines.noding import deal, lines_of, segments_of
from cook.lines.rims import coarsen
from cook.lines.snapping import snap_round
from cook.pipeline.curvature import longest_step
from cook.pipeline.pyramid import Pyramid
from cook.surface.projection import polygons_of
from cook.tiling import QUANT_MAX, TileId, Tiling
from cook.workspace import digest

_NO_SEGMENTS = np.empty((0, 4), np.int64)
_SHAPE_GRAIN = 2.0**-16  # Coordinates are rounded to this, so that last bits do not recook a tile.


class TileLines(NamedTuple):
    """A tile's constraints, in its own u and v. Rows are u0, v0, u1, v1."""

    segments: Ints = _NO_SEGMENTS  # Noded. Those of neighbours that touch the border are here too.
    traces: Floats = np.empty((0, 4))  # Where the draped lines truly run, in and just around the tile.
    ground: Any = None  # Polygons, if a hole takes part of the tile.

    def key(self) -> str:
        return digest(self.segments, self.traces, self.ground and self.ground.wkb)


class LineWork:
    """A terrain's lines, cut to its ground."""

    def __init__(self, pyramid: Pyramid) -> None:
        terrain = pyramid.terrain
        self._pyramid, self._tiling = pyramid, pyramid.tiling
        self._draped = self._on_ground(terrain.breaklines)
        self._exact = self._on_ground(terrain.bed_outlines)
        bounds = self._tiling.bounds
        inside = shapely.box(*bounds.grown(-bounds.width * 1e-12, -bounds.height * 1e-12))
        self._ground = None if self._tiling.is_globe or terrain.ground.covers(inside) else terrain.ground

    @property
    def any(self) -> bool:
        return bool(len(self._draped[0]) or len(self._exact[0]) or self._ground)

    def keeps_beds(self, level: int) -> bool:
        return bool((self._exact[1] <= level).any())

    def cut(self, tiles: Sequence[TileId]) -> dict[TileId, TileLines]:
        """The lines of those tiles of one level that have any."""
        level = tiles[0].level
        longest = longest_step(self._tiling, level, self._pyramid.least_bound(level))
        longest = longest if longest < QUANT_MAX else np.inf
        draped, exact = (
            shorten(segments_of(_to_lattice(self._tiling, level, lines[first <= level])), longest)
            for lines, first in (self._draped, self._exact)
        )
        ground, rims = None, np.empty((0, 4))
        if self._ground is not None:
            ground, rims = self._rims(level)
        every = np.vstack([draped, exact, rims])
        places = {(tile.x, tile.y) for tile in tiles}
        segments = deal(snap_round(every), 0, places) if len(every) else {}
        traces = deal(np.unique(np.round(draped / _SHAPE_GRAIN), axis=0) * _SHAPE_GRAIN, 1, places)
        found = {}
        for tile in tiles:
            if (place := (tile.x, tile.y)) in segments or place in traces or ground is not None:
                own = traces.get(place, TileLines().traces)
                found[tile] = TileLines(segments.get(place, _NO_SEGMENTS), own, _ground_in(ground, tile))
        return found

    def _on_ground(self, lines: list[Breakline]) -> tuple[Any, Ints]:
        """The parts of lines that have ground under them, and the coarsest level that keeps each."""
        ground = self._pyramid.terrain.ground
        geometries = np.array([line.geometry for line in lines], object)
        leaving = ~shapely.covers(ground, geometries)
        geometries[leaving] = shapely.intersection(geometries[leaving], ground)
        finest = np.full(len(lines), self._pyramid.deepest)
        for tier in self._pyramid.tiers:
            finest[shapely.intersects(tier.area, geometries) & (tier.finest < finest)] = tier.finest
        return geometries, finest + 1 - np.array([line.levels for line in lines], int)

    def _rims(self, level: int) -> tuple[Any, Floats]:
        """The ground on a level's lattice, and its outline."""
        rings, owner = shapely.get_rings(polygons_of(self._ground), return_index=True)
        points, ring = shapely.get_coordinates(_to_lattice(self._tiling, level, rings), return_index=True)
        rings = shapely.linearrings(points, indices=ring)
        ground = shapely.multipolygons(
            polygons_of(shapely.make_valid(shapely.polygons(rings, indices=owner)))
        )
        finest = any(self._pyramid.final(level))
        ground = shapely.simplify(ground, _SHAPE_GRAIN) if finest else coarsen(ground)
        shapely.prepare(ground)
        return ground, segments_of(shapely.get_rings(polygons_of(ground)))


def _ground_in(ground: Any, tile: TileId) -> Any:
    """The part of the ground in a tile, in its u and v; None if that is all of it."""
    corner = np.array([tile.x, tile.y]) * QUANT_MAX
    if ground is None or ground.covers(shapely.box(*(corner + 0.25), *(corner + QUANT_MAX - 0.25))):
        return None
    part = shapely.multipolygons(
        polygons_of(shapely.intersection(ground, shapely.box(*corner, *(corner + QUANT_MAX))))
    )
    return shapely.normalize(
        shapely.transform(part, lambda p: np.round((p - corner) / _SHAPE_GRAIN) * _SHAPE_GRAIN)
    )


def _to_lattice(tiling: Tiling, level: int, lines: Any) -> Any:
    """Lines of the frame on a level's lattice, which stretches in the tiles that `bounds` clips."""
    points, owner = shapely.get_coordinates(lines_of(lines), return_index=True)
    if not len(points):
        return np.empty(0, object)
    corner, span = np.array(tiling.bounds[:2]), np.array(tiling.span(level))
    end = (np.array(tiling.bounds[2:]) - corner) / span * QUANT_MAX
    last = (np.array(tiling.shape(level)) - 1) * QUANT_MAX
    points, owner = split_at_grid((points - corner) / span * QUANT_MAX, owner, QUANT_MAX)
    points = np.where(points > last, last + (points - last) * (QUANT_MAX / (end - last)), points)
    return shapely.linestrings(np.clip(points, 0, last + QUANT_MAX), indices=owner)
