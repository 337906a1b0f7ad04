"""Which tiles a terrain has, and the error bound of each."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.errors import BoundError, InputError
from cook.lod.curvature import min_bound
from cook.surface.areas import meets, prepare, shape_in
from cook.surface.terrain import Terrain
from cook.surface.view import View
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tiling.ellipsoid import WGS84
from cook.tiling.globe import assumed_error
from cook.workspace import digest

MAX_TILES = 50_000_000
MAX_LEVELS = 31

# Coarse globe tiles this near the data, in tile widths, are written too: they carry the slope down from its
# rim, which would otherwise end in a wall wherever the data stops at a tile border.
_APRON_SHARE = 1 / 8
_APRON_DEGREES = 0.35  # As far as the slope from the highest mountain runs.


class SourceCoverage(NamedTuple):
    """Where one source wins, how deep it takes the pyramid, and its bound down there."""

    area: Any
    finest: int
    max_error: float
    explicit: bool  # Whether the user set that bound.


class Pyramid:
    def __init__(self, terrain: Terrain) -> None:
        self.terrain, self.tiling = terrain, terrain.tiling
        self.sources = source_coverages(terrain)
        self._present = [source for source in self.sources if not source.area.is_empty]
        self.finest = max(source.finest for source in self._present)
        max_level = terrain.asset.recipe.tiles.max_level
        self.deepest = self.finest if max_level is None else min(self.finest, max_level)
        if self.deepest >= MAX_LEVELS:
            raise InputError(f"{terrain.asset.name}: needs over {MAX_LEVELS} levels; set --max-level")
        for level in range(self.deepest + 1):
            if self.least_bound(level) < (least := min_bound(self.tiling, level)):
                raise BoundError(
                    f"{terrain.asset.name}: a tile of level {level} has too few vertices to follow the "
                    f"Earth's curve to {self.least_bound(level):.3g} m; a bound of {least * 1.01:.3g} m fits"
                )
        for source in self._present:
            prepare(source.area)

    def children(self, tile: TileId) -> list[TileId]:
        """Those of a tile's children that are written."""
        if (level := tile.level + 1) > self.deepest:
            return []
        children = [child for child in tile.children if self.tiling.holds(child)]
        rects = np.array([self.tiling.rect(child) for child in children])
        reached = [(source, self._reached(source, level, rects)) for source in self._present]
        if not any(mask.any() for source, mask in reached if source.finest >= level):
            return []
        masks = [mask for source, mask in reached if source.finest >= level or not self.tiling.is_globe]
        return list(itertools.compress(children, np.any(masks, axis=0)))

    def _reached(self, source: SourceCoverage, level: int, rects: Any) -> Any:
        if not self.tiling.is_globe:  # Ground under half a finest lattice unit wide would be snapped away.
            size = np.minimum(rects[:, 2:] - rects[:, :2], self.tiling.span(source.finest))
            return shapely.intersects(
                source.area, shapely.box(*(rects + np.hstack([size, -size]) / QUANT_MAX / 2).T)
            )
        span = self.tiling.span(level)[0]
        margin = -span * 1e-9 if level == source.finest else min(span * _APRON_SHARE, _APRON_DEGREES)
        west, south, east, north = (rects + np.array([-1, -1, 1, 1]) * margin).T
        turns = [0, *[360] * (source.area.bounds[2] > 179), *[-360] * (source.area.bounds[0] < -179)]
        boxes = (shapely.box(west + turn, south, east + turn, north) for turn in turns)
        return np.any([shapely.intersects(source.area, each) for each in boxes], axis=0)

    def sources_in(self, tile: TileId) -> list[SourceCoverage]:
        """The sources with ground in a tile; for one that has none, the coarsest."""
        if len(self._present) == 1:
            return self._present
        rect = self.tiling.rect(tile)
        inside = rect.grown(-rect.width * 1e-9, -rect.height * 1e-9)
        found = [source for source in self._present if meets(source.area, inside)]
        return found or [max(self._present, key=lambda source: source.max_error)]

    def bound(self, tile: TileId) -> float:
        return min(self.source_bound(source, tile.level) for source in self.sources_in(tile))

    def is_explicit(self, tile: TileId) -> bool:
        """Whether the user set the tile's bound."""
        finest = (
            source for source in self.sources_in(tile) if source.explicit and tile.level >= source.finest
        )
        return self.bound(tile) in (source.max_error for source in finest)

    def is_final(self, source: SourceCoverage, level: int) -> bool:
        """Whether a source has no finer level than `level`."""
        return level >= min(source.finest, self.deepest) and not source.area.is_empty

    def least_bound(self, level: int) -> float:
        return min(self.source_bound(source, level) for source in self._present)

    def digest(self, rect: Rect) -> str:
        """A key for all that decides which tiles there are in `rect`, and their bounds."""
        areas = [(shape_in(source.area, rect), *source[1:]) for source in self._present]
        return digest(areas, self.deepest, self.terrain.asset.recipe.mesh.detail)

    def source_bound(self, source: SourceCoverage, level: int) -> float:
        if level >= source.finest:
            return source.max_error
        if self.tiling.is_globe:
            return max(source.max_error, assumed_error(level) / self.terrain.asset.recipe.mesh.detail)
        return source.max_error * 2 ** (source.finest - level)


def source_coverages(terrain: Terrain) -> list[SourceCoverage]:
    """One for each of the terrain's views."""
    each = zip(terrain.views, terrain.asset.layers, _won_areas(terrain), strict=True)
    return [_coverage(terrain, view, layer.max_error, area) for view, layer, area in each]


def _won_areas(terrain: Terrain) -> list[Any]:
    """The ground, divided among the views. The last also takes the slivers that join them."""
    areas, left = [], terrain.ground
    for footprint in terrain.footprints[:-1]:
        areas.append(shapely.intersection(left, footprint))
        left = shapely.difference(left, footprint)
    return [area if area.area else shapely.Polygon() for area in (*areas, left)]


def _coverage(terrain: Terrain, view: View, own_error: float | None, area: Any) -> SourceCoverage:
    chosen = own_error or terrain.asset.recipe.mesh.max_error
    if (
        view.aligned and terrain.tiling.is_globe
    ):  # North to south, which does not depend on where the data is.
        default = float(f"{math.radians(view.cell[1]) * WGS84.equatorial_radius / 10:.3g}")
    else:
        default = float(f"{min(view.grid.spacing) / 10:.6g}")
    return SourceCoverage(area, terrain.finest_level(view), chosen or default, chosen is not None)
