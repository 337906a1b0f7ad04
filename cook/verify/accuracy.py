"""The true error of every tile, at every sample of the source.

The source is cut into pieces along the tiles' quadtree, so a piece lies under one tile of each
coarser level and holds whole tiles of the finer ones. Each is read once and compared with them all.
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
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.segments import along
from cook.verify.source import Reference, boundary_slack

_TILES_KEPT = 48  # Decoded: a piece's own tiles and its ancestors, which the next piece needs too.
_PROBES_PER_CELL = 4  # Along a breakline.


class Piece(NamedTuple):
    """A part of the source within `tile`, which need not exist."""

    tile: TileId
    rect: Rect


class Requirement(NamedTuple):
    """An error limit that applies to the tiles with fewer than `levels` finer levels under them."""

    check: str
    levels: float = math.inf
    limit: float | None = None  # The tile's own bound, if None.


SAMPLES = Requirement("error")


@dataclass
class ErrorStats:
    """Running totals of one tile's errors at the points of one requirement."""

    covered: int = 0
    squares: float = 0
    error: float = 0
    worst: tuple[float, float] = (0, 0)  # Where that error is.
    uncovered: int = 0  # Points under no triangle, except those near the ground's boundary.
    bare: tuple[float, float] = (0, 0)  # One of those.

    def add(self, other: "ErrorStats") -> None:
        if other.error > self.error:
            self.error, self.worst = other.error, other.worst
        if not self.uncovered:
            self.bare = other.bare
        self.covered += other.covered
        self.squares += other.squares
        self.uncovered += other.uncovered


class Accuracy:
    """Measures `tiles`, all of which can be decoded."""

    def __init__(self, source: Reference, listing: Listing, tiles: Sequence[TileId]) -> None:
        self._source, self._listing, self._tiles = source, listing, set(tiles)
        self._tiling = listing.tileset.tiling
        self._branches = {above for tile in tiles for above in _ancestry(tile)}
        self._surface = functools.lru_cache(_TILES_KEPT)(self._read)

    def pieces(self) -> list[Piece]:
        """In Z order, so that one piece shares most of its ancestors with the next."""
        roots = (TileId(0, x, 0) for x in range(self._tiling.shape(0)[0]))
        return [piece for root in roots for piece in self._cut(root, False)]

    def _cut(self, tile: TileId, wanted: bool) -> Iterator[Piece]:
        """The pieces of `tile`. `wanted` says that an ancestor is to be measured."""
        if not self._tiling.holds(tile) or not (wanted or tile in self._branches):
            return
        terrain, rect = self._source.terrain, self._tiling.rect(tile)
        if tile in self._branches and terrain.cost(rect) > PIECE:
            for child in tile.children:
                yield from self._cut(child, wanted or tile in self._tiles)
        else:
            yield from (Piece(tile, part) for part in terrain.pieces(rect))

    def measure(self, piece: Piece) -> list[tuple[TileId, Requirement, ErrorStats]]:
        tiles = [*_ancestry(piece.tile.parent), *self._subtree(piece.tile)]
        tiles = [tile for tile in tiles if tile in self._tiles]
        found = []
        for required, x, y, heights in self._requirements(self._source.terrain.patch(piece.rect), piece.rect):
            if len(x):
                index = PointIndex(x, y)
                heights = heights[index.order]
                for tile in tiles:
                    if self._listing.below[tile] < required.levels:
                        found.append((tile, required, self._compare(tile, piece.rect, index, heights)))
        return found

    def _subtree(self, tile: TileId) -> Iterator[TileId]:
        if tile in self._branches:
            yield tile
            for child in tile.children:
                yield from self._subtree(child)

    def _requirements(self, patch: Patch, rect: Rect) -> Iterator[tuple[Requirement, Floats, Floats, Floats]]:
        """Each requirement on a piece, with the x, y and source height of the points it applies to."""
        x, y, heights, *_ = patch.samples(rect)
        yield SAMPLES, x, y, heights
        if not self._listing.ours:
            return
        if self._source.terrain.zones:
            limits = self._source.refined(x, y, rect)
            for limit in np.unique(limits[np.isfinite(limits)]):
                inside = limits == limit
                yield Requirement("refine", 1, float(limit)), x[inside], y[inside], heights[inside]
        segments, owners = self._source.clipped_lines.clipped(rect)
        kept = np.where(self._source.is_bed[owners], 0, self._source.levels[owners])
        for levels in np.unique(kept[kept > 0]):
            x, y = self._probe(segments[kept == levels], rect)
            heights = patch.heights(x, y)
            draped = np.isfinite(heights) & ~self._source.terrain.near_bed(x, y, BESIDE_A_BED)
            draped &= ~self._source.terrain.in_step(x, y)
            yield Requirement("breaklines", int(levels)), x[draped], y[draped], heights[draped]

    def _probe(self, segments: Floats, rect: Rect) -> tuple[Floats, Floats]:
        """Points along segments given in the u, v of `rect`: both ends, and several in every source cell."""
        cell = min((view.cell for view, _ in self._source.terrain.parts(rect)), key=math.prod)
        cells = np.abs(segments[:, 2:] - segments[:, :2]) / QUANT_MAX * (rect.width, rect.height) / cell
        steps = 1 + (_PROBES_PER_CELL * cells.max(axis=1)).astype(np.int64)
        owner, nth = runs(steps + 1)
        return rect.from_uv(*along(segments[owner], nth / steps[owner]))

    def _compare(self, tile: TileId, piece: Rect, index: PointIndex, heights: Floats) -> ErrorStats:
        rect, x, y = self._tiling.rect(tile), index.x, index.y
        ends = self._ends(rect, piece)
        covered, squares, error, worst, bare = index.compare(self._surface(tile), rect, heights, ends)
        measure = ErrorStats(covered, squares, error, (x[worst], y[worst]))
        if len(bare):
            bare = bare[
                self._source.is_interior(x[bare], y[bare], rect, boundary_slack(self._listing.below[tile]))
            ]
        if len(bare):
            measure.uncovered, measure.bare = len(bare), (x[bare[0]], y[bare[0]])
        return measure

    def _ends(self, tile: Rect, piece: Rect) -> tuple[float, float]:
        """The x and y up to which samples count, so that one on a border counts for one tile only."""
        epsilon = 1e-9 * min(tile.width, piece.width)

        def end(axis: int) -> float:
            first, last = max(tile[axis], piece[axis]), min(tile[axis + 2], piece[axis + 2])
            limit = self._source.terrain.box[axis + 2] - epsilon
            return -math.inf if first >= limit else math.inf if last >= limit else last - epsilon

        return end(0), end(1)

    def _read(self, tile: TileId) -> TileArrays:
        return TileArrays.of(self._listing.tileset.read(tile))

    def check(self, tile: TileId, required: Requirement, measure: ErrorStats) -> Violations:
        """Compare a whole tile's measured error with its bound, and with the manifest."""
        describe, error = self._source.describe, measure.error
        bound = self._listing.bound(tile) if required.limit is None else required.limit
        row = self._listing.rows.get(tile)
        found = f"{error:.6g} m from the source at {describe(*measure.worst)}"
        if bound is not None and error > bound + ROUNDING:
            yield Violation(required.check, f"{found}; the bound is {bound:.6g} m", error)
        elif required == SAMPLES and row and error > row.error + ROUNDING:
            yield Violation("error", f"{found}; the manifest says at most {row.error:.6g} m", error)
        if required == SAMPLES and measure.uncovered:
            where = describe(*measure.bare)
            message = f"{count(measure.uncovered, 'sample')} under no triangle, as at {where}"
            yield Violation("uncovered", message, measure.uncovered)


def _ancestry(tile: TileId) -> Iterator[TileId]:
    """A tile and its ancestors."""
    while tile.level >= 0:
        yield tile
        tile = tile.parent
