"""Which tiles a terrain has, and the error bound of each."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.errors import BoundError, InputError
from cook.pipeline.curvature import least_bound
from cook.surface.areas import meets, prepare
from cook.surface.terrain import Terrain
from cook.surface.view import View
from cook.tiling import QUANT_MAX, TileId
from cook.tiling.ellipsoid import WGS84
from cook.tiling.globe import assumed_error

MOST_TILES = 50_000_000
MOST_LEVELS = 31

# Coarse globe tiles this near the data, in tile widths, are written too: they carry the slope down from its
# rim, which would otherwise end in a wall wherever the data stops at a tile border.
_APRON_SHARE = 1 / 8
_APRON_DEGREES = 0.35  # As far as the slope from the highest mountain runs.


class Tier(NamedTuple):
    """Where one source wins, how deep it takes the pyramid, and its bound down there."""

    area: Any
    finest: int
    max_error: float
    explicit: bool  # Whether the user set that bound.


class Pyramid:
    def __init__(self, terrain: Terrain) -> None:
        self.terrain, self.tiling = terrain, terrain.tiling
        self.tiers = [
            _tier(terrain, view, layer.max_error, area)
            for view, layer, area in zip(
                terrain.views, terrain.asset.layers, _won_areas(terrain), strict=True
            )
        ]
        self._present = [tier for tier in self.tiers if not tier.area.is_empty]
        self.finest = max(tier.finest for tier in self._present)
        max_level = terrain.asset.recipe.tiles.max_level
        self.deepest = self.finest if max_level is None else min(self.finest, max_level)
        if self.deepest >= MOST_LEVELS:
            raise InputError(f"{terrain.asset.name}: needs over {MOST_LEVELS} levels; set --max-level")
        for level in range(self.deepest + 1):
            if self.least_bound(level) < (least := least_bound(self.tiling, level)):
                raise BoundError(
                    f"{terrain.asset.name}: a tile of level {level} has too few vertices to follow the "
                    f"Earth's curve to {self.least_bound(level):.3g} m; a bound of {least * 1.01:.3g} m fits"
                )
        for tier in self._present:
            prepare(tier.area)

    def list_tiles(self) -> list[list[TileId]]:
        """The tiles of each level. Every one has its parent, and the globe has both roots."""
        levels = [[TileId(0, x, 0) for x in range(self.tiling.shape(0)[0])]]
        for level in range(1, self.deepest + 1):
            children = [child for tile in levels[-1] for child in tile.children if self.tiling.holds(child)]
            if len(children) > MOST_TILES:
                raise InputError(
                    f"{self.terrain.asset.name}: needs over {MOST_TILES:,} tiles; set --max-level"
                )
            rects = np.array([self.tiling.rect(child) for child in children]).reshape(-1, 4)
            wanted = np.zeros(len(children), bool)
            for tier in self._present:
                if tier.finest >= level:
                    wanted |= self._reached(tier, level, rects)
            if not wanted.any():
                break
            if not self.tiling.is_globe and any(tier.finest < level for tier in self._present):
                # A local tile's listed children replace it, so coarser ground beside a deep tile comes along.
                split = {child.parent for child, keep in zip(children, wanted, strict=True) if keep}
                beside = np.array([child.parent in split for child in children])
                for tier in self._present:
                    wanted |= beside & self._reached(tier, level, rects)
            levels.append(sorted(child for child, keep in zip(children, wanted, strict=True) if keep))
        return levels

    def _reached(self, tier: Tier, level: int, rects: Any) -> Any:
        if not self.tiling.is_globe:  # Ground under half a finest lattice unit wide would be snapped away.
            size = np.minimum(rects[:, 2:] - rects[:, :2], self.tiling.span(tier.finest))
            return shapely.intersects(
                tier.area, shapely.box(*(rects + np.hstack([size, -size]) / QUANT_MAX / 2).T)
            )
        span = self.tiling.span(level)[0]
        margin = -span * 1e-9 if level == tier.finest else min(span * _APRON_SHARE, _APRON_DEGREES)
        west, south, east, north = (rects + np.array([-1, -1, 1, 1]) * margin).T
        turns = [0, *[360] * (tier.area.bounds[2] > 179), *[-360] * (tier.area.bounds[0] < -179)]
        boxes = (shapely.box(west + turn, south, east + turn, north) for turn in turns)
        return np.any([shapely.intersects(tier.area, each) for each in boxes], axis=0)

    def tiers_in(self, tile: TileId) -> list[Tier]:
        """The sources with ground in a tile; for one that has none, the coarsest."""
        if len(self._present) == 1:
            return self._present
        rect = self.tiling.rect(tile)
        inside = rect.grown(-rect.width * 1e-9, -rect.height * 1e-9)
        found = [tier for tier in self._present if meets(tier.area, inside)]
        return found or [max(self._present, key=lambda tier: tier.max_error)]

    def bound(self, tile: TileId) -> float:
        return min(self.tier_bound(tier, tile.level) for tier in self.tiers_in(tile))

    def is_explicit(self, tile: TileId) -> bool:
        """Whether the user set the tile's bound."""
        finest = (tier for tier in self.tiers_in(tile) if tier.explicit and tile.level >= tier.finest)
        return self.bound(tile) in (tier.max_error for tier in finest)

    def final(self, level: int) -> tuple[bool, ...]:
        """For each source: whether `level` is as fine as it gets."""
        return tuple(
            level >= min(tier.finest, self.deepest) and not tier.area.is_empty for tier in self.tiers
        )

    def least_bound(self, level: int) -> float:
        return min(self.tier_bound(tier, level) for tier in self._present)

    def edge_bounds(self, tile: TileId) -> tuple[float, ...]:
        """The bound of each edge: the smaller of its two tiles'."""
        own = self.bound(tile)
        neighbours = (self.tiling.neighbour(tile, side) for side in range(4))
        return tuple(own if other is None else min(own, self.bound(other)) for other in neighbours)

    def tier_bound(self, tier: Tier, level: int) -> float:
        if level >= tier.finest:
            return tier.max_error
        if self.tiling.is_globe:
            return max(tier.max_error, assumed_error(level) / self.terrain.asset.recipe.mesh.detail)
        return tier.max_error * 2 ** (tier.finest - level)


def _won_areas(terrain: Terrain) -> list[Any]:
    """The ground, divided among the views. The last also takes the slivers that join them."""
    areas, left = [], terrain.ground
    for footprint in terrain.footprints[:-1]:
        areas.append(shapely.intersection(left, footprint))
        left = shapely.difference(left, footprint)
    return [area if area.area else shapely.Polygon() for area in (*areas, left)]


def _tier(terrain: Terrain, view: View, own_error: float | None, area: Any) -> Tier:
    chosen = own_error or terrain.asset.recipe.mesh.max_error
    if (
        view.aligned and terrain.tiling.is_globe
    ):  # North to south, which does not depend on where the data is.
        default = float(f"{math.radians(view.cell[1]) * WGS84.equatorial_radius / 10:.3g}")
    else:
        default = float(f"{min(view.grid.spacing) / 10:.6g}")
    return Tier(area, terrain.finest_level(view), chosen or default, chosen is not None)
