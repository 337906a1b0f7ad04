"""The min/max quadtree, from which a coarse tile is meshed and tested without reading every sample.

A block covers one tile of the tiling, whether or not that tile is written. A block with few enough samples to
read at once is a leaf, and the others are merged from their four children. Blocks are in the tiling's frame,
so they are independent of projections, mosaics and recipes. They are cached by content.
"""

from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from cook.arrays import Array, Floats, doubled
from cook.sources.cache import Recent
from cook.sources.hashes import scramble
from cook.store import Store
from cook.surface.areas import meets
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import Rect, TileId
from cook.tin.cells import ABOVE, BELOW, HIGH, LOW, add_to_ranges
from cook.workspace import digest

_MAX_CELLS = 256
_SUBSET = 2048  # Samples. An RMS error estimated from so many is good to about 2%.

N = TypeVar("N", float, Floats)


class Block(NamedTuple):
    nodes: Floats  # The ground's height at the cells' corners, south row first; NaN where there is none.
    ranges: Array  # Each cell's lowest and highest sample, and their offsets from it: see cook.tin.cells.
    subset: (
        Floats  # The x, y and height of a uniform random subset of its samples, to estimate the RMS error.
    )


class MinMaxQuadtree:
    def __init__(self, terrain: Terrain, store: Store) -> None:
        self._terrain, self._tiling, self._store = terrain, terrain.tiling, store
        self.cells = min(terrain.tile_cells + terrain.tile_cells % 2, _MAX_CELLS)  # Across a block.
        self._keys: Recent[str] = Recent(1 << 14)
        self.is_readable = lru_cache(1024)(self._is_readable)
        self._recent: Recent[Block] = Recent(20 << 20)  # The error test returns to a block in each round.

    def __reduce__(self) -> tuple[type, tuple[Terrain, Store]]:
        return MinMaxQuadtree, (self._terrain, self._store)

    def node_positions(self, tile: TileId, margin: int = 0) -> tuple[Floats, Floats]:
        """The x of the nodes' columns and the y of their rows. A parent's are among its children's."""
        return self._node(tile, np.arange(-margin, self.cells + margin + 1.0))

    def with_halo(self, tile: TileId) -> Rect:
        """The rectangle that the stages of a tile read: the tile, and one more node all round."""
        (west, south), (east, north) = self._node(tile, -1), self._node(tile, self.cells + 1)
        return Rect(west, south, east, north)

    def _node(self, tile: TileId, steps: N) -> tuple[N, N]:
        width, height = self._tiling.span(tile.level)
        west, south = self._tiling.bounds[:2]
        return (
            west + (tile.x * self.cells + steps) * (width / self.cells),
            south + (tile.y * self.cells + steps) * (height / self.cells),
        )

    def _is_readable(self, tile: TileId) -> bool:
        """Whether a tile's samples are read at once. On a source's finest level they always are."""
        terrain, region = self._terrain, self.with_halo(tile)
        return terrain.cost(region) <= PIECE or max(terrain.depths(region))[0] <= tile.level

    def has_samples(self, tile: TileId) -> bool:
        rect, kept = self._tiling.rect(tile), self._terrain.kept
        return (
            self._tiling.holds(tile) and self._terrain.cost(rect) > 0 and (kept is None or meets(kept, rect))
        )

    def key(self, tile: TileId) -> str:
        if key := self._keys.get(tile):
            return key
        rect = self.with_halo(tile)
        contents = self._terrain.digests(rect), self._terrain.depths(rect)
        return self._keys.put(tile, digest("block", self.cells, rect, contents))

    def get(self, tile: TileId) -> Block:
        if not self.has_samples(tile):
            size = self.cells
            return Block(
                np.full((size + 1, size + 1), np.nan),
                np.full((4, size, size), -np.inf, np.float32),
                np.empty((3, 0)),
            )
        if block := self._recent.get(key := self.key(tile)):
            return block
        kept = self._store.fetch(key, lambda: self._compute(tile))
        block = Block(kept["nodes"], kept["ranges"], kept["subset"])
        return self._recent.put(key, block, block.nodes.nbytes + block.ranges.nbytes)

    def _compute(self, tile: TileId) -> dict[str, Array]:
        nodes, ranges, subset = self._read(tile) if self.is_readable(tile) else self._merge(tile)
        return {"nodes": nodes, "ranges": _round_up(ranges), "subset": subset}

    def _read(self, tile: TileId) -> Block:
        patch = self._terrain.patch(self.with_halo(tile))
        x, y = self.node_positions(tile)
        nodes = self._terrain.clipped(patch.heights(x, y[:, None]), x, y[:, None])
        samples = patch.samples(self._tiling.rect(tile))
        ranges = np.full((4, self.cells, self.cells), -np.inf)
        frame = np.array([x[0], y[0], self.cells / (x[-1] - x[0]), self.cells / (y[-1] - y[0])])
        add_to_ranges(nodes, frame, samples.x, samples.y, samples.height, ranges)
        return Block(nodes, ranges, _subset(*samples[:3]))

    def _merge(self, tile: TileId) -> Block:
        size = self.cells
        fine, ranges = np.full((2 * size + 1, 2 * size + 1), np.nan), np.empty((4, 2 * size, 2 * size))
        parts = [self.get(child) for child in tile.children]
        for quarter, part in enumerate(parts):
            row, column = size * (quarter >> 1), size * (quarter & 1)
            np.copyto(
                fine[row : row + size + 1, column : column + size + 1],
                part.nodes,
                where=~np.isnan(part.nodes),
            )
            ranges[:, row : row + size, column : column + size] = part.ranges
        nodes = fine[::2, ::2].copy()
        rise = fine - doubled(nodes)  # Two bilinear patches differ most at a corner.
        corners = np.stack([rise[:-1, :-1], rise[:-1, 1:], rise[1:, :-1], rise[1:, 1:]])
        occupied = ranges[HIGH] > -np.inf
        for layer, most in ((ABOVE, corners.max(axis=0)), (BELOW, -corners.min(axis=0))):
            ranges[layer][occupied] += np.nan_to_num(most[occupied], nan=np.inf)
        rows = np.maximum(ranges[:, ::2], ranges[:, 1::2])
        subset = _subset(*np.hstack([part.subset for part in parts]))
        return Block(nodes, np.maximum(rows[:, :, ::2], rows[:, :, 1::2]), subset)


def height_range(block: Block) -> Floats:
    """The lowest and highest sample; empty if there is none."""
    ends = np.array([-block.ranges[LOW].max(), block.ranges[HIGH].max()], float)
    return ends[np.isfinite(ends)]


def _subset(x: Floats, y: Floats, heights: Floats) -> Floats:
    """The samples whose positions have the smallest hashes. Such subsets merge into that of the whole."""
    hashes = scramble(x.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + y.view(np.uint64))
    chosen = np.arange(x.size)
    if x.size > _SUBSET:
        likely = np.flatnonzero(hashes <= np.uint64(min(2**65 * _SUBSET // x.size, 2**64 - 1)))
        chosen = likely if likely.size > _SUBSET else chosen
        chosen = chosen[hashes[chosen] <= np.partition(hashes[chosen], _SUBSET)[_SUBSET]]
    return np.array([x[chosen], y[chosen], heights[chosen]])


def _round_up(values: Floats) -> np.ndarray:
    single = values.astype(np.float32)
    bits = single.view(np.int32)
    bits += (single < values) * (bits >> 31 | 1)  # Quicker than `nextafter`.
    return single
