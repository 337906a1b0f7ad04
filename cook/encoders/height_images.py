"""A pyramid of Web Mercator height images.

Each quarter of a tile is the average of the child that covers it or, where there is none, the ground at its
pixels' centres. A tile's pixels are kept in the store, so an edit costs its own tiles and their ancestors.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.errors import BoundError, InputError
from cook.lod.context import BuildContext
from cook.lod.coverage import SourceCoverage, source_coverages
from cook.lod.pyramid import MAX_LEVELS
from cook.sources.cache import Recent
from cook.store import Arrays, Store
from cook.surface.areas import covers, meets, prepare, shape_in
from cook.surface.boundary import Boundary
from cook.surface.falloff import Falloff, LevelBase
from cook.surface.sea_level import SeaLevelGround
from cook.surface.terrain import Terrain
from cook.tiling import Globe, Rect, TileId, xyz
from cook.workers import Runner
from cook.workspace import digest

_STEP_A_PIXEL = 1 / 32  # Of a pixel's width. A hillshade shows larger steps in height as terraces.


class ImageJob(NamedTuple):
    tile: TileId
    bound: float


class HeightImages(BuildContext):
    """The `TileTree` of the raster formats, and the context that their workers share.

    Heights are stored as whole multiples of `unit` metres.
    """

    def __init__(self, terrain: Terrain, store: Store, unit: float) -> None:
        super().__init__(terrain, store)
        self.context: BuildContext = self
        self._ground = SeaLevelGround(terrain)
        self._unit = unit
        self._keys = Recent[str](1 << 16)
        name, max_level = terrain.asset.name, terrain.asset.recipe.tiles.max_level
        self._sources = [
            source._replace(finest=xyz.zoom_for(view.cell, Rect(*source.area.bounds)))
            for view, source in zip(terrain.views, source_coverages(terrain), strict=True)
            if meets(source.area, xyz.rect(xyz.ROOT))
        ]
        if not self._sources:
            raise InputError(f"{name}: lies beyond latitude 85.05°, where Web Mercator ends")
        self.finest = max(source.finest for source in self._sources)
        self.deepest = self.finest if max_level is None else min(self.finest, max_level)
        if self.deepest >= MAX_LEVELS:
            raise InputError(f"{name}: needs over {MAX_LEVELS} levels; set --max-level")
        asked = [source.max_error for source in self._sources if source.explicit]
        asked += [zone.max_error for zone in terrain.zones]
        if min(asked, default=unit) < unit / 2:
            raise BoundError(
                f"{name}: this format stores heights in steps of {unit:g} m, so it cannot hold a bound of "
                f"{min(asked):g} m; {unit / 2:g} m fits" + ", or use --format terrarium" * (unit > 0.01)
            )
        for source in self._sources:
            prepare(source.area)
        store.used.add(self.boundary_key)

    def roots(self) -> list[TileId]:
        return [xyz.ROOT]

    def children(self, tile: TileId) -> list[TileId]:
        deeper = [] if tile.level == self.deepest else tile.children
        return [
            child for child in deeper if any(one.finest >= child.level for one in self._sources_in(child))
        ]

    def region(self, tile: TileId) -> Rect:
        return xyz.rect(tile)

    def depth(self, tile: TileId) -> int:
        finest = max(source.finest for source in self._sources_in(tile) or self._sources)
        return min(finest, self.deepest) - tile.level

    def bound(self, tile: TileId) -> float:
        return self.job(tile).bound

    def job(self, tile: TileId) -> ImageJob:
        """Rounding moves a height by up to half a step, so a bound is half of the step that it allows."""
        steps = 2 ** math.floor(math.log2(_STEP_A_PIXEL * _pixel_width(tile) / self._unit))
        smooth = steps * self._unit / 2
        bounds = [
            one.max_error
            if one.explicit and tile.level >= min(one.finest, self.deepest)
            else min(one.max_error, smooth)
            for one in self._sources_in(tile) or self._sources
        ]
        bounds += [bound for area, bound in self.terrain.zones if meets(area, xyz.rect(tile))]
        return ImageJob(tile, max(min(bounds), self._unit / 2))

    def job_digests(self, job: ImageJob) -> tuple[str, str, str]:
        terrain, rect = self.terrain, xyz.rect(job.tile)
        sources = [(shape_in(one.area, rect), *one[1:]) for one in self._sources_in(job.tile)]
        zones = [(shape_in(area, rect), bound) for area, bound in terrain.zones if meets(area, rect)]
        beds = terrain.beds.digest(terrain.own_box(rect)) if terrain.beds else digest([])
        depths = [min(one.finest, self.deepest) for one in self._sources_in(job.tile)]
        return (
            digest(job, self._unit, depths, [geoid.key for geoid in self._ground.geoids]),
            digest(zones, beds, sources),
            "" if covers(terrain.ground, rect) else self._falloff.key(rect, terrain.ground),
        )

    def subtree_digest(self, tile: TileId) -> str:
        """A constant, since a tile's `job_digests` already cover its descendants."""
        return "averaged"

    def prepare(self, tiles: Sequence[TileId], runner: Runner) -> Iterator[tuple[int, int]]:
        """Make the pixels that these tiles average and the store lacks, finest first."""
        missing, pending = defaultdict[int, set[TileId]](set), list(tiles)
        while pending:
            for child in self.children(pending.pop()):
                if child not in missing[child.level] and self._key(child) not in self.store:
                    missing[child.level].add(child)
                    pending.append(child)
        done, total = 0, sum(map(len, missing.values()))
        for level in sorted(missing, reverse=True):
            for _ in runner.map(_store_pixels, self, sorted(missing[level])):
                done += 1
                yield done, total

    def entries(self, tile: TileId) -> list[str]:
        return [self._key(child) for child in self.children(tile)]

    def notes(self) -> list[str]:
        return []

    def pixels(self, tile: TileId) -> Arrays:
        """A tile's heights, as `steps` of `step` units each, and its `figures`: bound, error and RMS."""
        return self.store.fetch(self._key(tile), lambda: self._render(tile))

    def _render(self, tile: TileId) -> Arrays:
        heights, children = np.empty((xyz.PIXELS, xyz.PIXELS)), self.children(tile)
        for child in tile.children:
            heights[xyz.quadrant(child)] = self._average(child) if child in children else self._sample(child)
        # A step that is a power of two leaves the low bits of every pixel alike, which compresses best.
        bound = self.job(tile).bound
        step = 2 ** math.floor(math.log2(2 * bound / self._unit) + 1e-12)
        steps = np.rint(heights / (step * self._unit))
        errors = np.abs(steps * (step * self._unit) - heights)
        figures = np.array([bound, min(errors.max(), bound), math.sqrt(np.square(errors).mean())])
        return {"steps": steps.astype(np.int32), "step": np.array(step), "figures": figures}

    def _average(self, child: TileId) -> Floats:
        pixels = self.pixels(child)
        rows = pixels["steps"][::2] + pixels["steps"][1::2]
        return (rows[:, ::2] + rows[:, 1::2]) * (pixels["step"] * self._unit / 4)

    def _sample(self, child: TileId) -> Floats:
        x, y = xyz.centres(child, xyz.HALF)
        heights = self._ground.heights(x, y)
        if (bare := np.isnan(heights)).any():
            heights[bare] = self._falloff.image(*xyz.borders(child, xyz.HALF))[bare]
        return heights

    @cached_property
    def _falloff(self) -> Falloff:
        """As for meshes, but `tiles.base_height` is above sea level here."""
        terrain, segments = self.terrain, self.boundary.segments.copy()
        segments[..., 2] -= self._ground.undulation(segments[..., 0], segments[..., 1])
        return Falloff(terrain, LevelBase(terrain.base_height), Boundary(terrain.tiling, segments))

    def _sources_in(self, tile: TileId) -> list[SourceCoverage]:
        rect = xyz.rect(tile)
        inside = rect.grown(-rect.width * 1e-9, -rect.height * 1e-9)
        return [source for source in self._sources if meets(source.area, inside)]

    def _key(self, tile: TileId) -> str:
        if key := self._keys.get(tile):
            return key
        contents = self.terrain.digests(xyz.rect(tile))
        return self._keys.put(tile, digest("pixels", self.job_digests(self.job(tile)), contents))


def _pixel_width(tile: TileId) -> float:
    """Metres across the tile's narrowest pixels, which are those nearest a pole."""
    rect = xyz.rect(tile)
    return rect.width / xyz.PIXELS * float(Globe().metres(max(rect.north, -rect.south))[0])


def _store_pixels(images: HeightImages, tile: TileId) -> None:
    images.pixels(tile)
