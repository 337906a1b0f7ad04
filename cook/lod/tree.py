"""The plan stage: the tiles of a tileset, each with its settings and the hashes of what it reads."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

from cook.lod.constraints import LevelLines
from cook.lod.context import BuildContext
from cook.lod.coverage import SourceCoverage
from cook.lod.job import CopyJob, EdgeSettings, MeshJob
from cook.lod.notes import describe_ground
from cook.lod.pyramid import MAX_LEVELS, Pyramid
from cook.runtime.base_tileset import BaseTileset, tiles_around
from cook.sources.grid import GeoTransform
from cook.store import Store
from cook.surface.areas import covers, meets, shape_in
from cook.surface.falloff import NODE_REACH
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.workers import Runner
from cook.workspace import digest


class Job(Protocol):
    """A tile's settings, as a named tuple or a frozen dataclass."""

    @property
    def tile(self) -> TileId: ...

    @property
    def bound(self) -> float: ...


class TileTree(Protocol):
    """The tiles that an encoder writes. The build walks it from the roots, and skips unchanged subtrees."""

    context: BuildContext

    def roots(self) -> list[TileId]: ...

    def children(self, tile: TileId) -> list[TileId]: ...

    def region(self, tile: TileId) -> Rect:
        """The part of the terrain that a tile reads. It holds the regions of the tile's descendants."""

    def depth(self, tile: TileId) -> int:
        """About how many levels there are under a tile. It only decides how the work is divided."""

    def bound(self, tile: TileId) -> float:
        """The bound of a tile's job."""

    def job(self, tile: TileId) -> Job: ...

    def job_digests(self, job: Any) -> tuple[str, str, str]:
        """Hashes of a job's settings, of its lines, beds and zones, and of the falloff in it."""

    def subtree_digest(self, tile: TileId) -> str:
        """A hash that changes if the set of a tile's descendants, or any of their `job_digests`, does."""

    def prepare(self, tiles: Sequence[TileId], runner: Runner) -> Iterator[tuple[int, int]]:
        """Put what these tiles share in the store, before they are cooked. Yields (done, total)."""

    def entries(self, tile: TileId) -> list[str]:
        """The keys of what `prepare` keeps in the store for one tile."""

    def notes(self) -> list[str]:
        """What the user should know of the ground, once it is cooked."""


class _Demands(NamedTuple):
    """What one tile asks of its edges."""

    bound: float
    ground_bound: float
    is_final: bool
    is_leaf: bool


class MeshTree:
    """The `TileTree` of every mesh format."""

    def __init__(
        self, terrain: Terrain, store: Store, base: BaseTileset | None = None, *, paint_borders: bool
    ) -> None:
        self.terrain, self.base, self.context = terrain, base, BuildContext(terrain, store, base)
        self.pyramid = Pyramid(self.context)
        self.lines = LevelLines(self.pyramid)
        self._effort, self._paint_borders = terrain.asset.recipe.mesh.effort, paint_borders
        self._transform = {
            id(source): view.grid.transform
            for source, view in zip(self.pyramid.sources, terrain.views, strict=True)
        }
        self._demands = lru_cache(4096)(self._find_demands)  # A tile's neighbours ask too.
        # A tile's job, its key and its subtree's key each ask for these.
        self._region = lru_cache(1)(self.context.quadtree.with_halo)
        self._is_near_boundary = lru_cache(1)(self._find_is_near_boundary)
        self._boundary_digest = lru_cache(1)(self._find_boundary_digest)
        store.used.add(self.context.boundary_key)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.terrain, self.context.store, self.base
        return partial(MeshTree, paint_borders=self._paint_borders), arguments

    def roots(self) -> list[TileId]:
        return self.pyramid.roots()

    def children(self, tile: TileId) -> list[TileId]:
        return self.pyramid.children(tile)

    def region(self, tile: TileId) -> Rect:
        return self._region(tile)

    def depth(self, tile: TileId) -> int:
        if self.base and self.pyramid.is_from_base(tile):
            return self.base.depth - tile.level
        finest = max((source.finest for source in self.pyramid.sources_in(tile)), default=0)
        return min(finest if finest > tile.level else MAX_LEVELS, self.pyramid.deepest) - tile.level

    def bound(self, tile: TileId) -> float:
        if self.base and self.pyramid.is_from_base(tile):
            return self.base.tileset.error(tile.level)
        return self.pyramid.bound(tile)

    def job(self, tile: TileId) -> MeshJob | CopyJob:
        if self.pyramid.is_from_base(tile):
            return CopyJob(tile, self.bound(tile))
        pyramid, final = self.pyramid, self._final(tile)
        return MeshJob(
            tile,
            effort=self._effort,
            bound=pyramid.bound(tile),
            ground_bound=pyramid.ground_bound(tile),
            explicit=pyramid.is_explicit(tile),
            edges=tuple(self._edge(tile, side) for side in range(4)),
            final=self._transforms(final),
            near_boundary=self._is_near_boundary(self.region(tile)),
            beds=self.lines.keeps_beds(tile.level) and bool(self._beds_digest(self.region(tile))),
            paint_borders=self._paint_borders and bool(final),
            lines=self.lines.in_tile(tile),
        )

    def job_digests(self, job: MeshJob | CopyJob) -> tuple[str, str, str]:
        if isinstance(job, CopyJob):
            return digest(job), "", self._base_digest(job.tile)
        terrain, region = self.terrain, self.region(job.tile)
        zones = self._zones_in(region) if job.final else []
        beds = self._beds_digest(region) if job.beds else ""
        frame = terrain.tiling.name, terrain.tiling.rect(job.tile), region, terrain.tile_cells
        outside = self._boundary_digest(region) if job.near_boundary else ""
        rest = job._replace(lines=None, beds=None, near_boundary=None, final=())  # type: ignore[arg-type]
        return (
            digest((frame, [transform.key for transform in job.final], terrain.depths(region), rest)),
            digest((job.lines.digest(), zones, beds)),
            digest(outside, self._base_digest(job.tile)) if self.base else outside,
        )

    def subtree_digest(self, tile: TileId) -> str:
        if self.base and self.pyramid.is_from_base(tile):
            return digest(self._base_digest(tile, below=True), self.base.tileset.properties.get("errors"))
        terrain, region = self.terrain, self.region(tile)
        around = region.grown(region.width, region.height)  # A tile's edges depend on its neighbours.
        if self.base:  # Any ground within the falloff's width makes a tile the site's.
            around = terrain.tiling.around(around, self.context.falloff.width)
        return digest(
            (terrain.tiling, terrain.tile_cells, self._effort, self._paint_borders),
            self.pyramid.digest(around),
            self.lines.digest(region),
            self._zones_in(region),
            self._beds_digest(region),
            self._boundary_digest(region) if self._is_near_boundary(region) else "",
            terrain.depths(region),
            self._base_digest(tile, below=True),
            self.base and (self.base.is_copied, self.base.tileset.properties.get("errors")),
        )

    def prepare(self, tiles: Sequence[TileId], runner: Runner) -> Iterator[tuple[int, int]]:
        """Make the blocks of the min/max quadtree that these tiles need and the store lacks, finest first."""
        quadtree, missing = self.context.quadtree, defaultdict(set)
        pending = [tile for tile in tiles if not quadtree.is_readable(tile)]
        while pending:
            tile = pending.pop()
            if quadtree.has_samples(tile) and quadtree.key(tile) not in self.context.store:
                missing[tile.level].add(tile)
                pending += [] if quadtree.is_readable(tile) else set(tile.children) - missing[tile.level + 1]
        done, total = 0, sum(map(len, missing.values()))
        for level in sorted(missing, reverse=True):
            for _ in runner.map(_make_block, self.context, sorted(missing[level])):
                yield (done := done + 1), total

    def entries(self, tile: TileId) -> list[str]:
        quadtree = self.context.quadtree
        blocks = [] if quadtree.is_readable(tile) else [tile, *tile.children]
        return [quadtree.key(block) for block in blocks if quadtree.has_samples(block)]

    def notes(self) -> list[str]:
        return list(describe_ground(self.context, self.pyramid))

    def _final(self, tile: TileId) -> list[SourceCoverage]:
        """The sources in or near a tile for which it is on the finest level."""
        pyramid = self.pyramid
        near = pyramid.sources if len(pyramid.sources) == 1 else pyramid.sources_near(self.region(tile))
        return [source for source in near if pyramid.is_final(source, tile.level)]

    def _transforms(self, sources: list[SourceCoverage]) -> tuple[GeoTransform, ...]:
        """Sources as a job names them. Their indices would change when a distant one is added."""
        return tuple(self._transform[id(source)] for source in sources)

    def _edge(self, tile: TileId, side: int) -> EdgeSettings:
        other, ours = self.terrain.tiling.neighbour(tile, side) or tile, self._demands(tile)
        if self.base and self.pyramid.is_from_base(self.base.shown(other)):
            return EdgeSettings(ours.bound, ours.is_final, ours.ground_bound, False, joins_base=True)
        if self.pyramid.is_under_leaf(other):
            return EdgeSettings(ours.bound, ours.is_final, ours.ground_bound, ours.is_leaf)
        theirs = self._demands(other)
        return EdgeSettings(
            min(ours.bound, theirs.bound),
            ours.is_final and theirs.is_final,
            min(ours.ground_bound, theirs.ground_bound),
            ours.is_leaf != theirs.is_leaf,
        )

    def _find_demands(self, tile: TileId) -> _Demands:
        pyramid = self.pyramid
        return _Demands(
            pyramid.bound(tile), pyramid.ground_bound(tile), bool(self._final(tile)), pyramid.is_leaf(tile)
        )

    def _base_digest(self, tile: TileId, *, below: bool = False) -> str:
        """A hash of the base's tiles that a tile reads, and with `below`, that its descendants do."""
        if self.base is None:
            return ""
        return self.base.digest([tile] if self.pyramid.is_from_base(tile) else tiles_around(tile), below)

    def _zones_in(self, region: Rect) -> list[tuple[bytes, float]]:
        return [(shape_in(area, region), bound) for area, bound in self.terrain.zones if meets(area, region)]

    def _beds_digest(self, region: Rect) -> str:
        """A hash of the beds in or within two cells of `region`; empty if there are none."""
        terrain = self.terrain
        if terrain.beds is None:
            return ""
        halo = (2 * size for size in terrain.coarsest_cell)
        near = terrain.beds.digest(terrain.own_box(region.grown(*halo)))
        return "" if near == digest([]) else digest(near, terrain.coarsest_spacing)

    def _find_is_near_boundary(self, region: Rect) -> bool:
        """False only if no boundary lies in `region`, nor gives it fill nodes."""
        terrain, sources = self.terrain, self.pyramid.sources
        near = sources if len(sources) == 1 else self.pyramid.sources_near(region)
        if len(near) != 1 or not covers(near[0].area, region):
            return True
        if len(sources) == 1:
            return False
        return bool(terrain.slivers and meets(terrain.slivers, region)) or self._node_reach(region) > 0

    def _node_reach(self, region: Rect) -> float:
        """Metres within which a boundary may put fill nodes on the data in `region`; 0 if none can."""
        terrain, depths = self.terrain, self.context.boundary.depths
        coarsest = min((terrain.lattice_depth(view) for view, _ in terrain.parts(region)), default=math.inf)
        if not depths or coarsest >= depths[-1]:
            return 0.0
        pitch = terrain.tiling.unit_metres(int(coarsest) + 1) * QUANT_MAX
        return NODE_REACH * min(pitch, terrain.tiling.size(region))

    def _find_boundary_digest(self, region: Rect) -> str:
        """A hash of the boundary's lines, the fill nodes and the falloff in `region`."""
        terrain, boundary = self.terrain, self.context.boundary
        nodes = boundary.key(region, self._node_reach(region), heights=False)
        return digest(
            nodes,
            terrain.has_falloff,
            terrain.slivers and shape_in(terrain.slivers, region),
            self.context.falloff.key(region, terrain.ground),
        )


def _make_block(context: BuildContext, tile: TileId) -> None:
    context.quadtree.get(tile)
