"""From an asset to the jobs that cook it, and the layer.json that will list them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cook.editing.asset import Asset
from cook.pipeline.constraints import LineWork, TileLines
from cook.pipeline.job import Job, Kitchen
from cook.pipeline.keys import tile_key
from cook.pipeline.materials import layer_table, splat_count
from cook.pipeline.pyramid import Pyramid
from cook.pipeline.tile import SPLAT
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from cook.workspace import Workspace
from formats.layer_json import Layer, to_ranges
from formats.manifest import Row

_KEYS_A_BATCH = 2048  # Keys are Python's work: threads that share a few would only take turns.


class Plan:
    """`jobs` are in depth-first order, so that each finds its samples still cached from the one before."""

    def __init__(self, asset: Asset, workspace: Workspace) -> None:
        self._runner, self._store = workspace.runner, workspace.store
        terrain = Terrain(asset)
        pyramid = Pyramid(terrain)
        self._lines = LineWork(pyramid)
        self.kitchen = Kitchen(terrain, workspace.store)
        jobs = {job.tile: job for tiles in pyramid.list_tiles() for job in self._level(pyramid, tiles)}
        self.jobs = [job for root in list(jobs) if root.level == 0 for job in _depth_first(jobs, root)]
        self._store.used.add(self.kitchen.rim_key)
        batches = [
            self.jobs[start : start + _KEYS_A_BATCH] for start in range(0, len(self.jobs), _KEYS_A_BATCH)
        ]
        self.keys = [key for keys in self._runner.map(_keys, self.kitchen, batches) for key in keys]

    def _level(self, pyramid: Pyramid, tiles: Sequence[TileId]) -> Iterator[Job]:
        level = tiles[0].level
        final, beds = pyramid.final(level), self._lines.keeps_beds(level)
        lines = self._lines.cut(tiles) if self._lines.any else {}
        for tile in tiles:
            sparse = any(tier.finest < level for tier in pyramid.tiers_in(tile))
            bounds = pyramid.bound(tile), pyramid.edge_bounds(tile), pyramid.is_explicit(tile)
            yield Job(tile, *bounds, sparse, final, beds, lines.get(tile, TileLines()))

    def summarise(self) -> Iterator[tuple[int, int]]:
        """Make the block summaries that the store lacks, finest first. Yields (done, total)."""
        summaries, missing = self.kitchen.summaries, defaultdict(list)
        pending = [job.tile for job in self.jobs if job.tile.level == 0 and not summaries.is_leaf(job.tile)]
        while pending:
            if summaries.has_samples(block := pending.pop()):
                if summaries.key(block) not in self._store:
                    missing[block.level].append(block)
                pending += [] if summaries.is_leaf(block) else block.children
        done, total = 0, sum(map(len, missing.values()))
        for level in sorted(missing, reverse=True):
            for _ in self._runner.map(_summarise, self.kitchen, missing[level]):
                yield (done := done + 1), total

    def layer(self, rows: Sequence[Row], version: str) -> Layer:
        terrain = self.kitchen.terrain
        asset, tiling = terrain.asset, terrain.tiling
        levels: dict[int, list[Row]] = defaultdict(list)
        for row in sorted(rows):
            levels[row.level].append(row)
        properties = {
            "version": 1,
            "errors": [max(row.bound for row in level) for level in levels.values()],
            "name": asset.name,
            "placement": terrain.placement.to_json(),
            "constrained": self._lines.any,
            "cell": min((view.cell for view in terrain.views), key=lambda cell: cell[0] * cell[1]),
            **(asset.document.properties if asset.document else {}),
        }
        if asset.paint:
            properties |= {
                "layers": layer_table(asset),
                "splats": [SPLAT % k for k in range(splat_count(asset))],
            }
        extensions = {"octvertexnormals": asset.recipe.tiles.normals, "watermask": asset.water is not None}
        return Layer(
            projection="EPSG:4326" if tiling.is_globe else "local",
            bounds=terrain.box if tiling.is_globe else tiling.bounds,
            tiles="{z}/{x}/{y}" + tiling.suffix,
            available=[to_ranges((row.x, row.y) for row in level) for level in levels.values()],
            extensions=[name for name, present in extensions.items() if present],
            version=version,
            name=asset.name,
            root_size=None if tiling.is_globe else tiling.root_size,
            cook=properties,
        )


def _depth_first(jobs: dict[TileId, Job], tile: TileId) -> Iterator[Job]:
    if tile in jobs:
        yield jobs[tile]
        for child in tile.children:
            yield from _depth_first(jobs, child)


def _keys(kitchen: Kitchen, jobs: Sequence[Job]) -> list[str]:
    return [tile_key(kitchen, job) for job in jobs]


def _summarise(kitchen: Kitchen, block: TileId) -> None:
    kitchen.summaries.get(block)
