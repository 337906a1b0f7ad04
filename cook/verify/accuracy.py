"""The true error of every tile, at every sample of the source.

The source is cut along the tiles' own quadtree, so a piece lies under one tile of each coarser level and
holds whole tiles of the finer ones. Each piece is read once and measured against them all.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, runs
from cook.surface.patch import Patch
from cook.surface.terrain import BESIDE_A_BED, PIECE
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.verify.findings import Fault, RecipeErrors, count
from cook.verify.listing import ROUNDING, Listing
from cook.verify.scatter import Scatter, Surface
from cook.verify.segments import along
from cook.verify.source import Source, rim_slack

_TILES_KEPT = 48  # Decoded: a piece's own tiles and its ancestors, which the next piece needs too.
_PROBES_PER_CELL = 4  # Along a breakline.


class Piece(NamedTuple):
    """A part of the source within `tile`, which need not exist."""

    tile: TileId
    rect: Rect


class Demand(NamedTuple):
    """What is asked of the tiles with fewer than `levels` finer levels under them."""

    check: str
    levels: float = math.inf
    limit: float | None = None  # The tile's own bound, if None.


SAMPLES = Demand("error")


@dataclass
class Measure:
    """One tile against one demand, so far."""

    covered: int = 0
    squares: float = 0
    error: float = 0
    place: tuple[float, float] = (0, 0)  # Of that error.
    uncovered: int = 0  # Not counting those that a rim excuses.
    bare: tuple[float, float] = (0, 0)  # One of those.

    def add(self, other: "Measure") -> None:
        if other.error > self.error:
            self.error, self.place = other.error, other.place
        if not self.uncovered:
            self.bare = other.bare
        self.covered += other.covered
        self.squares += other.squares
        self.uncovered += other.uncovered


class Accuracy:
    """Measures `tiles`, all of which can be decoded."""

    def __init__(self, source: Source, listing: Listing, tiles: Sequence[TileId]) -> None:
        self._source, self._listing, self._tiles = source, listing, set(tiles)
        self._tiling = listing.tileset.tiling
        self._branches = {above for tile in tiles for above in _lineage(tile)}
        self._surface = functools.lru_cache(_TILES_KEPT)(self._read)

    def pieces(self) -> list[Piece]:
        """In Z order, so that one piece shares most of its ancestors with the next."""
        roots = (TileId(0, x, 0) for x in range(self._tiling.shape(0)[0]))
        return [piece for root in roots for piece in self._cut(root, False)]

    def _cut(self, tile: TileId, wanted: bool) -> Iterator[Piece]:
        """`wanted` says that a tile above this one is to be measured."""
        if not self._tiling.holds(tile) or not (wanted or tile in self._branches):
            return
        terrain, rect = self._source.terrain, self._tiling.rect(tile)
        if tile in self._branches and terrain.cost(rect) > PIECE:
            for child in tile.children:
                yield from self._cut(child, wanted or tile in self._tiles)
        else:
            yield from (Piece(tile, part) for part in terrain.pieces(rect))

    def measure(self, piece: Piece) -> list[tuple[TileId, Demand, Measure]]:
        tiles = [*_lineage(piece.tile.parent), *self._subtree(piece.tile)]
        tiles = [tile for tile in tiles if tile in self._tiles]
        found = []
        for demand, x, y, heights in self._demands(self._source.terrain.patch(piece.rect), piece.rect):
            if len(x):
                scatter = Scatter(x, y)
                heights = heights[scatter.order]
                for tile in tiles:
                    if self._listing.below[tile] < demand.levels:
                        found.append((tile, demand, self._compare(tile, piece.rect, scatter, heights)))
        return found

    def _subtree(self, tile: TileId) -> Iterator[TileId]:
        if tile in self._branches:
            yield tile
            for child in tile.children:
                yield from self._subtree(child)

    def _demands(self, patch: Patch, rect: Rect) -> Iterator[tuple[Demand, Floats, Floats, Floats]]:
        """Each demand on a piece, with the places where it holds and the heights there."""
        x, y, heights, *_ = patch.samples(rect)
        yield SAMPLES, x, y, heights
        if not self._listing.ours:
            return
        if self._source.terrain.zones:
            limits = self._source.refined(x, y, rect)
            for limit in np.unique(limits[np.isfinite(limits)]):
                inside = limits == limit
                yield Demand("refine", 1, float(limit)), x[inside], y[inside], heights[inside]
        segments, owners = self._source.grounded_lines.clipped(rect)
        kept = np.where(self._source.is_bed[owners], 0, self._source.levels[owners])
        for levels in np.unique(kept[kept > 0]):
            x, y = self._probe(segments[kept == levels], rect)
            heights = patch.heights(x, y)
            draped = np.isfinite(heights) & ~self._source.terrain.near_bed(x, y, BESIDE_A_BED)
            yield Demand("breaklines", int(levels)), x[draped], y[draped], heights[draped]

    def _probe(self, segments: Floats, rect: Rect) -> tuple[Floats, Floats]:
        """Places along segments on a rectangle's lattice: both ends, and several in every source cell."""
        cell = min((view.cell for view, _ in self._source.terrain.parts(rect)), key=math.prod)
        cells = np.abs(segments[:, 2:] - segments[:, :2]) / QUANT_MAX * (rect.width, rect.height) / cell
        steps = 1 + (_PROBES_PER_CELL * cells.max(axis=1)).astype(np.int64)
        owner, nth = runs(steps + 1)
        return rect.from_uv(*along(segments[owner], nth / steps[owner]))

    def _compare(self, tile: TileId, piece: Rect, scatter: Scatter, heights: Floats) -> Measure:
        rect, x, y = self._tiling.rect(tile), scatter.x, scatter.y
        ends = self._ends(rect, piece)
        covered, squares, error, worst, bare = scatter.compare(self._surface(tile), rect, heights, ends)
        measure = Measure(covered, squares, error, (x[worst], y[worst]))
        if len(bare):
            bare = bare[self._source.is_inland(x[bare], y[bare], rect, rim_slack(self._listing.below[tile]))]
        if len(bare):
            measure.uncovered, measure.bare = len(bare), (x[bare[0]], y[bare[0]])
        return measure

    def _ends(self, tile: Rect, piece: Rect) -> tuple[float, float]:
        """A sample on a border is measured from both sides. It counts once: east or north if it can."""
        hair = 1e-9 * min(tile.width, piece.width)

        def end(axis: int) -> float:
            first, last = max(tile[axis], piece[axis]), min(tile[axis + 2], piece[axis + 2])
            shore = self._source.terrain.box[axis + 2] - hair
            return -math.inf if first >= shore else math.inf if last >= shore else last - hair

        return end(0), end(1)

    def _read(self, tile: TileId) -> Surface:
        return Surface.of(self._listing.tileset.read(tile))

    def judge(self, tile: TileId, demand: Demand, measure: Measure) -> RecipeErrors:
        """Hold a whole tile's measure to what was promised."""
        describe, error = self._source.describe, measure.error
        bound = self._listing.bound(tile) if demand.limit is None else demand.limit
        row = self._listing.rows.get(tile)
        found = f"{error:.6g} m from the source at {describe(*measure.place)}"
        if bound is not None and error > bound + ROUNDING:
            yield Fault(demand.check, f"{found}; the bound is {bound:.6g} m", error)
        elif demand == SAMPLES and row and error > row.error + ROUNDING:
            yield Fault("error", f"{found}; the manifest says at most {row.error:.6g} m", error)
        if demand == SAMPLES and measure.uncovered:
            message = (
                f"{count(measure.uncovered, 'sample')} under no triangle, as at {describe(*measure.bare)}"
            )
            yield Fault("uncovered", message, measure.uncovered)


def _lineage(tile: TileId) -> Iterator[TileId]:
    """A tile and its ancestors."""
    while tile.level >= 0:
        yield tile
        tile = tile.parent
