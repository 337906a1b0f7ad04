"""Block summaries, from which a coarse tile is meshed and proved without reading all that lies under it.

A block is any tile of the quadtree, written or not. One that is small enough to read is a leaf, and is
summarised from its samples; the others are summarised from their four children. Being in the tiling's frame,
summaries know nothing of projections, mosaics or recipes. They are cached by content.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from cook.arrays import Floats
from cook.pipeline.state import OUTPUT_VERSION
from cook.sources.cache import Recent
from cook.surface.areas import meets
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import Rect, TileId
from cook.tin.cells import ABOVE, BELOW, HIGH, LOW, add_to_ranges
from cook.workspace import Store, digest

_MOST_CELLS = 256

N = TypeVar("N", float, Floats)


class Summary(NamedTuple):
    nodes: Floats  # The ground's height at the cells' corners, south row first; NaN where there is none.
    ranges: Floats  # Of each cell's samples: see cook.tin.cells.


class Summaries:
    def __init__(self, terrain: Terrain, store: Store) -> None:
        self._terrain, self._tiling, self._store = terrain, terrain.tiling, store
        self.cells = min(terrain.tile_cells + terrain.tile_cells % 2, _MOST_CELLS)  # Across a block.
        self._keys: dict[TileId, str] = {}
        self._recent: Recent[Summary] = Recent(20 << 20)  # A proof comes back to a block, round after round.

    def __reduce__(self) -> tuple[type, tuple[Terrain, Store]]:
        return Summaries, (self._terrain, self._store)

    def node_places(self, block: TileId, margin: int = 0) -> tuple[Floats, Floats]:
        """The x of the nodes' columns and the y of their rows. A parent's are among its children's."""
        return self._node(block, np.arange(-margin, self.cells + margin + 1.0))

    def reach(self, block: TileId) -> Rect:
        """What cooking a tile reads: the tile, and one more node all round."""
        (west, south), (east, north) = self._node(block, -1), self._node(block, self.cells + 1)
        return Rect(west, south, east, north)

    def _node(self, block: TileId, steps: N) -> tuple[N, N]:
        width, height = self._tiling.span(block.level)
        west, south = self._tiling.bounds[:2]
        return (
            west + (block.x * self.cells + steps) * (width / self.cells),
            south + (block.y * self.cells + steps) * (height / self.cells),
        )

    def is_leaf(self, block: TileId) -> bool:
        return self._terrain.cost(self.reach(block)) <= max(PIECE, (self._terrain.tile_cells * 1.05) ** 2)

    def has_samples(self, block: TileId) -> bool:
        rect, kept = self._tiling.rect(block), self._terrain.kept
        return (
            self._tiling.holds(block) and self._terrain.cost(rect) > 0 and (kept is None or meets(kept, rect))
        )

    def key(self, block: TileId) -> str:
        if block not in self._keys:
            reach = self.reach(block)
            self._keys[block] = digest(
                "summary", OUTPUT_VERSION, self.cells, reach, self._terrain.digests(reach)
            )
        return self._keys[block]

    def get(self, block: TileId) -> Summary:
        if not self.has_samples(block):
            size = self.cells
            return Summary(np.full((size + 1, size + 1), np.nan), np.full((4, size, size), -np.inf))
        key = self.key(block)
        if summary := self._recent.get(key):
            return summary
        if (kept := self._store.get(key)) is None:
            nodes, ranges = self._read(block) if self.is_leaf(block) else self._merge(block)
            self._store.put(key, kept := {"nodes": nodes, "ranges": _round_up(ranges)})
        summary = Summary(kept["nodes"], kept["ranges"].astype(float))
        return self._recent.put(key, summary, summary.nodes.nbytes + summary.ranges.nbytes)

    def _read(self, block: TileId) -> Summary:
        patch = self._terrain.patch(self.reach(block))
        x, y = self.node_places(block)
        nodes = self._terrain.clipped(patch.heights(x, y[:, None]), x, y[:, None])
        samples = patch.samples(self._tiling.rect(block))
        ranges = np.full((4, self.cells, self.cells), -np.inf)
        frame = np.array([x[0], y[0], self.cells / (x[-1] - x[0]), self.cells / (y[-1] - y[0])])
        add_to_ranges(nodes, frame, samples.x, samples.y, samples.height, ranges)
        return Summary(nodes, ranges)

    def _merge(self, block: TileId) -> Summary:
        size = self.cells
        fine, ranges = np.full((2 * size + 1, 2 * size + 1), np.nan), np.empty((4, 2 * size, 2 * size))
        for quarter, child in enumerate(block.children):
            row, column = size * (quarter >> 1), size * (quarter & 1)
            part = self.get(child)
            np.copyto(
                fine[row : row + size + 1, column : column + size + 1],
                part.nodes,
                where=~np.isnan(part.nodes),
            )
            ranges[:, row : row + size, column : column + size] = part.ranges
        nodes = fine[::2, ::2].copy()
        rise = fine - _doubled(_doubled(nodes).T).T  # Two bilinear patches differ most at a corner.
        corners = np.stack([rise[:-1, :-1], rise[:-1, 1:], rise[1:, :-1], rise[1:, 1:]])
        occupied = ranges[HIGH] > -np.inf
        for layer, most in ((ABOVE, corners.max(axis=0)), (BELOW, -corners.min(axis=0))):
            ranges[layer][occupied] += np.nan_to_num(most[occupied], nan=np.inf)
        rows = np.maximum(ranges[:, ::2], ranges[:, 1::2])
        return Summary(nodes, np.maximum(rows[:, :, ::2], rows[:, :, 1::2]))


def height_range(summary: Summary) -> Floats:
    """The lowest and highest sample; empty if there is none."""
    ends = np.array([-summary.ranges[LOW].max(), summary.ranges[HIGH].max()])
    return ends[np.isfinite(ends)]


def _doubled(rows: Floats) -> Floats:
    """Rows with their means between them."""
    out = np.repeat(rows, 2, axis=0)[:-1]
    out[1::2] = (rows[:-1] + rows[1:]) / 2
    return out


def _round_up(values: Floats) -> np.ndarray:
    single = values.astype(np.float32)
    return np.where(single < values, np.nextafter(single, np.float32(np.inf)), single)
