"""Which tiles a terrain has, and the error bound of each.

A tile has all its children or none, less those that have no ground. So the tiles without
children, the leaves, are what a client shows once it has refined all it can. A tile has children while a
source in it has a finer level. So does a tile beside a finer source, or on its falloff, until its
quantisation is fine enough to follow them.

In a base tileset, a tile that the site changes also has children where the base does. The other tiles that
the base has stay the base's.
"""

import functools
import math

import numpy as np
import shapely

from cook.errors import BoundError, InputError
from cook.lod.context import BuildContext
from cook.lod.coverage import SourceCoverage, source_coverages
from cook.lod.curvature import min_bound
from cook.runtime.base_tileset import changes
from cook.surface.areas import AreaKeys, covers, prepare
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tiling.globe import assumed_error
from cook.workspace import digest

MAX_LEVELS = 31
MAX_VERTICES = 65_000  # More need 32-bit indices, and are slow to load.

# Of a side, in the grid that follows the Earth's curve. With more, a view of the globe would load leaves.
_SAG_DIVISIONS = 40
_WALL = 2.0  # A slope. The falloff beside a steeper boundary needs a smaller unit, in proportion.
_TOUCHING = 2 / QUANT_MAX  # Of a tile's size.


class Pyramid:
    def __init__(self, context: BuildContext) -> None:
        terrain = self.terrain = context.terrain
        self.tiling, recipe = terrain.tiling, terrain.asset.recipe
        self.sources = [
            source if layer.tile_cells or recipe.tiles.tile_cells else self._deepened(source)
            for source, layer in zip(source_coverages(terrain), terrain.asset.layers, strict=True)
        ]
        self._present = [source for source in self.sources if not source.area.is_empty]
        self._coarsest = max(self._present, key=lambda source: source.max_error)
        self._detail = recipe.mesh.detail
        finest = self._finest = max(source.finest for source in self._present)
        self.deepest = finest if recipe.tiles.max_level is None else min(finest, recipe.tiles.max_level)
        self._check_limits()
        for source in self._present:
            prepare(source.area)
        self._index = shapely.STRtree([source.area for source in self._present])
        self._area_keys = {id(source): AreaKeys(source.area) for source in self._present}
        self._falloff_width = context.falloff.width if terrain.has_falloff else 0.0
        self._walls = context.boundary.steeper_than(_WALL) if terrain.has_falloff else None
        self._base = context.base
        # A tile's neighbours and children ask about it in turn.
        self._is_changed = functools.lru_cache(4096)(functools.partial(changes, terrain, self._falloff_width))
        self._is_split = functools.lru_cache(4096)(self._needs_children)
        self.sources_in = functools.lru_cache(4096)(self._sources_in)
        self._sole_source = functools.lru_cache(4096)(self._find_sole_source)
        self.bound = functools.lru_cache(4096)(self._bound)
        self.ground_bound = functools.lru_cache(4096)(self._ground_bound)

    def roots(self) -> list[TileId]:
        roots = [TileId(0, x, 0) for x in range(self.tiling.shape(0)[0])]
        return list(filter(self._is_written, roots)) if self.terrain.placement.alone else roots

    def children(self, tile: TileId) -> list[TileId]:
        if self._base and self.is_from_base(tile):
            return list(filter(self._base.has, tile.children)) if self._base.is_copied else []
        return [] if self.is_leaf(tile) else list(filter(self._is_written, tile.children))

    def is_leaf(self, tile: TileId) -> bool:
        if self._base and self._is_changed(tile) and any(map(self._base.has, tile.children)):
            return False
        return tile.level >= self.deepest or not self._is_split(tile)

    def is_from_base(self, tile: TileId) -> bool:
        """Whether a tile is in the base, and the site leaves it as it is."""
        return self._base is not None and self._base.has(tile) and not self._is_changed(tile)

    def is_under_leaf(self, tile: TileId) -> bool:
        """Whether a tile is not written, because the pyramid ends above it."""
        return tile.level > 0 and self.is_leaf(tile.parent)

    def is_final(self, source: SourceCoverage, level: int) -> bool:
        """Whether a source has no finer level than `level`."""
        return level >= min(source.finest, self.deepest) and not source.area.is_empty

    def sources_near(self, rect: Rect) -> list[SourceCoverage]:
        """The sources with ground in `rect`, which may run on past the antimeridian."""
        boxes = [shapely.box(*one) for one in self._turned(rect)]
        near = {
            k
            for box in boxes
            for k in self._index.query(box).tolist()
            if self._present[k].area.intersects(box)
        }
        return [self._present[k] for k in sorted(near)]

    def _turned(self, rect: Rect) -> list[Rect]:
        """A rectangle, and a turn away any part of it that runs on past the antimeridian."""
        turns = [0, *[-360] * (rect.east > 180), *[360] * (rect.west < -180)] if self.tiling.is_globe else [0]
        return [Rect(rect.west + turn, rect.south, rect.east + turn, rect.north) for turn in turns]

    def _bound(self, tile: TileId) -> float:
        """The bound on a tile's error at the samples, and on its sag."""
        sources = self.sources_in(tile) or [self._coarsest]
        if self.tiling.is_globe and self._is_split(tile):
            return min(self._coarse_bound(source, tile.level) for source in sources)
        return min(self.source_bound(source, tile.level) for source in sources)

    def _ground_bound(self, tile: TileId) -> float:
        """The bound at a leaf's fill nodes and changes of depth; infinite for other tiles."""
        if not self.is_leaf(tile):
            return math.inf
        if self._is_split(tile):
            return self.bound(tile)
        if len(self._present) == 1:
            return self._coarsest.max_error
        return min(source.max_error for source in (*self._sources_beside(tile), self._coarsest))

    def is_explicit(self, tile: TileId) -> bool:
        """Whether the user set the tile's bound."""
        finest = (each for each in self.sources_in(tile) if each.explicit and tile.level >= each.finest)
        return self.bound(tile) in (source.max_error for source in finest)

    def source_bound(self, source: SourceCoverage, level: int) -> float:
        return source.max_error if level >= source.finest else self._coarse_bound(source, level)

    def least_bound(self, level: int) -> float:
        return min(self.source_bound(source, level) for source in self._present)

    def deepest_error(self) -> float:
        """The largest bound that any source has on the deepest level written for it."""
        return max(self.source_bound(source, self.deepest) for source in self._present)

    def digest(self, rect: Rect) -> str:
        """A key for all that decides which tiles there are in `rect`, and their bounds."""
        rects = self._turned(rect)
        areas = [
            (digest(*map(self._area_keys[id(source)].key, rects)), *source[1:])
            for source in self.sources_near(rect)
        ]
        inland = not self.terrain.has_falloff or all(covers(self.terrain.ground, one) for one in rects)
        walls = self._walls and self._walls.key(rect, 0, heights=True)
        return digest(
            areas, self._coarsest[1:], self.deepest, self._detail, inland or self._falloff_width, walls
        )

    def _coarse_bound(self, source: SourceCoverage, level: int) -> float:
        if self.tiling.is_globe:
            return max(source.max_error, assumed_error(level) / self._detail)
        return source.max_error * 2 ** (source.finest - level)

    def _sources_in(self, tile: TileId) -> list[SourceCoverage]:
        if source := self._sole_source(tile.parent):
            return [source]
        rect = self.tiling.rect(tile)
        return self.sources_near(rect.grown(-rect.width * 1e-9, -rect.height * 1e-9))

    def _find_sole_source(self, tile: TileId) -> SourceCoverage | None:
        """The source that has all of a tile, if one has. Its descendants then need no geometry."""
        if tile.level < 0 or len(sources := self.sources_in(tile)) != 1:
            return None
        is_whole = self._sole_source(tile.parent) or covers(sources[0].area, self.tiling.rect(tile))
        return sources[0] if is_whole else None

    def _needs_children(self, tile: TileId) -> bool:
        """Whether a tile would have children if there were no `tiles.max_level`."""
        if self._base and not self._is_changed(tile):
            return False
        if any(source.finest > tile.level and self._is_in(source, tile) for source in self.sources_in(tile)):
            return True
        if tile.level >= self._finest:
            return False
        # Where a leaf meets finer tiles, its unit must be small beside their bound and their samples.
        unit = self.tiling.unit_metres(tile.level)
        if self._walls and len(self._walls.segments):
            rect = self.tiling.rect(tile)
            unit *= max(1, self._walls.steepest(rect.grown(rect.width / 2, rect.height / 2)) / _WALL)
        return any(
            source.finest > tile.level and unit > min(source.max_error, source.spacing / 10)
            for source in self._sources_beside(tile)
        )

    def _sources_beside(self, tile: TileId) -> list[SourceCoverage]:
        """Those that touch a tile, and those within half a tile whose falloff may reach it."""
        if not self.terrain.has_falloff and len(self._present) == 1:
            return []
        rect, (width, height) = self.tiling.rect(tile), self.tiling.span(tile.level)
        touching = rect.grown(width * _TOUCHING, height * _TOUCHING)
        if not self.terrain.has_falloff or covers(self.terrain.ground, rect):
            return self.sources_near(touching)
        reach = self.tiling.around(touching, self._falloff_width)
        region = rect.grown(min(reach.east - rect.east, width / 2), min(reach.north - rect.north, height / 2))
        # That is as wide as the tile's poleward side needs, which may be far wider than a source does.
        return [source for source in self.sources_near(region) if self._reaches(source, region, touching)]

    def _reaches(self, source: SourceCoverage, region: Rect, tile: Rect) -> bool:
        """Whether the falloff from the part of a source in `region` may reach a tile."""
        for part in self._turned(region):
            near = shapely.intersection(source.area, shapely.box(*part.grown(1e-9, 1e-9)))
            if not near.is_empty:
                reach = self.tiling.around(Rect(*near.bounds), self._falloff_width)
                turn = region.west - part.west
                if reach._replace(west=reach.west + turn, east=reach.east + turn).meets(tile):
                    return True
        return False

    def _is_written(self, tile: TileId) -> bool:
        """Whether the child of a tile that is no leaf has ground, and is not left to `tiles.parent_url`."""
        if self._base:
            return self._base.is_copied or not self.is_from_base(tile)
        if self.terrain.has_falloff:
            return True
        return self.tiling.holds(tile) and any(self._is_in(source, tile) for source in self.sources_in(tile))

    def _is_in(self, source: SourceCoverage, tile: TileId) -> bool:
        """Whether one of `sources_in` a tile has ground there that snapping would not remove."""
        if self.terrain.has_falloff or self._sole_source(tile.parent):
            return True
        rect = self.tiling.rect(tile)
        width, height = np.minimum((rect.width, rect.height), self.tiling.span(source.finest)) / QUANT_MAX / 2
        return source.area.intersects(shapely.box(*rect.grown(-width, -height)))

    def _deepened(self, source: SourceCoverage) -> SourceCoverage:
        """The source with a finest level whose tiles can follow the Earth's curve in `_SAG_DIVISIONS`."""
        level = source.finest
        while level < MAX_LEVELS and source.max_error < min_bound(self.tiling, level, _SAG_DIVISIONS):
            level += 1
        return source._replace(finest=level)

    def _check_limits(self) -> None:
        name = self.terrain.asset.name
        if self.deepest >= MAX_LEVELS:
            raise InputError(f"{name}: needs over {MAX_LEVELS} levels; set --max-level")
        for source, layer in zip(self.sources, self.terrain.asset.layers, strict=True):
            for level in range(0 if source.area.is_empty else min(source.finest, self.deepest) + 1):
                if (bound := self.source_bound(source, level)) < (least := min_bound(self.tiling, level)):
                    remedy = "a smaller tile_cells" if level == source.finest else "a smaller mesh.detail"
                    raise BoundError(
                        f"{name}: {layer.name}: a tile of level {level} has too "
                        "few vertices to follow the Earth's "
                        f"curve to {bound:.3g} m; a bound of {least * 1.01:.3g} m fits, or try {remedy}"
                    )
