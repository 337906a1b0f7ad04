"""The true error of every tile, at every sample of the source.

The source is cut into pieces along the tiles' quadtree, so a piece lies under one tile of each
coarser level and holds whole tiles of the finer ones. Each is read once and compared with them all.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.surface.patch import Patch, Samples
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import Rect, TileId
from cook.verify.between import Between
from cook.verify.census import MEASURED, ON_A_BOUNDARY
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex
from cook.verify.source import Reference, boundary_slack

MAX_ERROR = "max-error"  # The check of a bound given on the command line...
RECIPE = "recipe"  # ...and of one in the recipe, which ends as a note.

_ON_THE_LINE = 5e-8  # Cells: half of the margin that a patch gives its rectangle.
_MEASURED, _BARE, _LOST = range(3)
_NOWHERE, _IN_SPOTS, _EVERYWHERE = range(3)
SPOT_SAMPLES = 40_000  # Samples, at most.


class Requirement(NamedTuple):
    """An error limit that applies to the tiles with fewer than `levels` finer levels under them."""

    check: str
    levels: float = math.inf
    limit: float | None = None  # The tile's own bound, if None.


SAMPLES = Requirement("error")

_WantedBounds = dict[Requirement, list[int]]  # The sources that each applies to.


def wanted_bounds(terrain: Terrain, max_error: float | None, settings: frozenset[str]) -> _WantedBounds:
    """The bounds on the finest level that the user asks for. `settings` are the keys that `--set` gave."""
    wanted = defaultdict(list)
    for index, layer in enumerate(terrain.asset.layers):
        if limit := layer.max_error or terrain.asset.recipe.mesh.max_error:
            given = ("source.max_error" if layer.max_error else "mesh.max_error") in settings
            wanted[Requirement(MAX_ERROR if given else RECIPE, 1, limit)].append(index)
    if max_error is not None:
        wanted[Requirement(MAX_ERROR, 1, max_error)] = list(range(len(terrain.views)))
    return wanted


def requirements(
    source: Reference, wanted: _WantedBounds, rect: Rect, samples: Samples
) -> Iterator[tuple[Requirement, Floats, Floats, Floats]]:
    """Each requirement on a piece, with the x, y and source height of the points it applies to."""
    for required, sources in wanted.items():
        chosen = (
            samples
            if len(sources) == len(source.terrain.views)
            else samples.where(np.isin(samples.source, sources))
        )
        yield required, *chosen[:3]
    if source.terrain.zones:
        limits = source.refined(samples.x, samples.y, rect)
        for limit in np.unique(limits[np.isfinite(limits)]):
            yield Requirement("refine", 1, float(limit)), *samples.where(limits == limit)[:3]


class Piece(NamedTuple):
    """A part of the source within `tile`, which need not exist."""

    tile: TileId
    rect: Rect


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


class PieceResult(NamedTuple):
    errors: list[tuple[TileId, Requirement, ErrorStats]]
    samples: Counter[str]  # See `census`.
    spikes: list[tuple[TileId, Violation]]


class Accuracy:
    """Measures `tiles`, all of which can be decoded. `wanted` is from `wanted_bounds`."""

    def __init__(
        self, source: Reference, listing: Listing, tiles: Sequence[TileId], wanted: _WantedBounds
    ) -> None:
        self._source, self._listing, self._tiles, self._wanted = source, listing, set(tiles), wanted
        self._least_cell = np.min([view.cell for view in source.terrain.views], axis=0)
        self.spots = 0  # How many `pieces` stand for larger ones.
        self._tiling = listing.tileset.tiling
        self._branches = {above for tile in tiles for above in _ancestry(tile)}

    def pieces(self, spot_check: bool = False) -> list[Piece]:
        """In Z order, so that one piece shares most of its ancestors with the next.

        With `spot_check`, a tile that has descendants to measure is measured under those, and elsewhere only
        at one spot in each large quarter.
        """
        roots = (TileId(0, x, 0) for x in range(self._tiling.shape(0)[0]))
        return [piece for root in roots for piece in self._cut(root, _NOWHERE, spot_check)]

    def _cut(self, tile: TileId, wanted: int, spot_check: bool) -> Iterator[Piece]:
        """The pieces of `tile`. `wanted` says where in it an ancestor is to be measured."""
        if not self._tiling.holds(tile) or not (wanted or tile in self._branches):
            return
        terrain, rect = self._source.terrain, self._tiling.rect(tile)
        is_large = terrain.cost(rect) > PIECE
        if is_large and tile in self._branches:
            if tile in self._tiles:
                in_spots = spot_check and not self._branches.isdisjoint(tile.children)
                wanted = _IN_SPOTS if in_spots else _EVERYWHERE
            for child in tile.children:
                yield from self._cut(child, wanted, spot_check)
        else:
            spot = self._spot(tile) if is_large and wanted == _IN_SPOTS else tile
            self.spots += spot != tile
            yield from (Piece(tile, part) for part in terrain.pieces(self._tiling.rect(spot)))

    def _spot(self, tile: TileId) -> TileId:
        """A small descendant that has samples. Each version of a tileset chooses another."""
        choose = random.Random(f"{self._listing.tileset.layer.version} {tile}").choice
        while True:
            children = filter(self._tiling.holds, tile.children)
            costs = [(child, self._source.terrain.cost(self._tiling.rect(child))) for child in children]
            tile, cost = choose([each for each in costs if each[1]] or costs)
            if cost <= SPOT_SAMPLES:
                return tile

    def measure(self, piece: Piece) -> PieceResult:
        tiles = [*reversed([*_ancestry(piece.tile.parent)]), *self._subtree(piece.tile)]
        tiles = [tile for tile in tiles if tile in self._tiles]
        patch = self._source.terrain.patch(piece.rect)
        samples = patch.samples(piece.rect)
        result = self._measure_samples(tiles, piece.rect, samples)
        for required, *points in requirements(self._source, self._wanted, piece.rect, samples):
            held = [tile for tile in tiles if self._is_held_to(tile, required)]
            if held and len(points[0]):
                index = PointIndex(points[0], points[1])
                heights = points[2][index.order]
                result.errors.extend(
                    (tile, required, self._compare(tile, piece.rect, index, heights)[0]) for tile in held
                )
        if self._listing.ours:
            for tile in tiles:
                result.spikes.extend((tile, found) for found in self._measure_spikes(tile, patch, piece.rect))
        return result

    def _is_held_to(self, tile: TileId, required: Requirement) -> bool:
        if not self._listing.ours:
            return required.check == MAX_ERROR and not self._listing.below[tile]
        implied = required.check in (MAX_ERROR, RECIPE) and self._listing.bound(tile) <= required.limit  # type: ignore[operator]
        return self._listing.below[tile] < required.levels and not implied

    def _measure_samples(self, tiles: list[TileId], rect: Rect, samples: Samples) -> PieceResult:
        """Compare the samples with `tiles`, parents first, and count what the deepest tile made of each."""
        result = PieceResult([], Counter(), [])
        if not len(samples.x):
            return result
        index = PointIndex(samples.x, samples.y)
        heights, fate = samples.height[index.order], np.full(len(samples.x), _LOST, np.int8)
        for tile in tiles:
            stats, bare, lost = self._compare(tile, rect, index, heights)
            result.errors.append((tile, SAMPLES, stats))
            if not all(child in self._tiles for child in tile.children):
                inside = self._is_within(self._tiling.rect(tile), index.x, index.y)
                fate[inside] = _MEASURED
                fate[bare[inside[bare]]], fate[lost[inside[lost]]] = _BARE, _LOST
        counts = np.bincount(fate[self._is_within(rect, index.x, index.y)], minlength=3).tolist()
        result.samples.update({MEASURED: counts[_MEASURED], ON_A_BOUNDARY: counts[_BARE]})
        return result

    def _is_within(self, rect: Rect, x: Floats, y: Floats) -> Bools:
        """Which points belong to `rect`. One on a border belongs to the rectangle east or north of it."""
        bounds, inside = self._tiling.bounds, np.ones(x.size, bool)
        for axis, points in enumerate((x, y)):
            wraps, margin = self._tiling.is_globe and axis == 0, _ON_THE_LINE * self._least_cell[axis]
            if wraps or rect[axis] > bounds[axis]:
                inside &= points >= rect[axis] - margin
            if wraps or rect[axis + 2] < bounds[axis + 2]:
                inside &= points < rect[axis + 2] - margin
        return inside

    def _measure_spikes(self, tile: TileId, patch: Patch, piece: Rect) -> Iterator[Violation]:
        """The tile's vertices on the data in a piece. Most are cleared by the piece's own heights."""
        surface = self._listing.surface(tile)
        x, y = self._tiling.rect(tile).from_uv(surface.u, surface.v)
        doubtful = piece.holds(x, y)
        x, y = x[doubtful], y[doubtful]
        errors = np.abs(surface.heights[doubtful] - patch.heights(x, y))
        doubtful[doubtful] = ~(errors <= (self._listing.bound(tile) or 0))
        if doubtful.any():
            x, y = self._tiling.rect(tile).from_uv(surface.u[doubtful], surface.v[doubtful])
            doubtful[doubtful] = shapely.intersects_xy(self._source.terrain.ground, x, y)
            between = Between(self._source, self._listing, tile)
            yield from between.report("spikes", "vertex", between.vertices(doubtful))

    def _subtree(self, tile: TileId) -> Iterator[TileId]:
        if tile in self._branches:
            yield tile
            for child in tile.children:
                yield from self._subtree(child)

    def _compare(
        self, tile: TileId, piece: Rect, index: PointIndex, heights: Floats
    ) -> tuple[ErrorStats, Ints, Ints]:
        """The errors, the points under no triangle, and those of them that are not near a boundary."""
        rect, x, y = self._tiling.rect(tile), index.x, index.y
        surface, ends = self._listing.surface(tile), self._ends(rect, piece)
        covered, squares, error, worst, bare = index.compare(surface, rect, heights, ends)
        stats, lost = ErrorStats(covered, squares, error, (x[worst], y[worst])), bare
        if len(bare):
            slack = boundary_slack(self._listing.below[tile])
            lost = bare[self._source.is_interior(x[bare], y[bare], rect, slack)]
        if len(lost):
            stats.uncovered, stats.bare = len(lost), (x[lost[0]], y[lost[0]])
        return stats, bare, lost

    def _ends(self, tile: Rect, piece: Rect) -> tuple[float, float]:
        """The x and y up to which samples count, so that one on a border counts for one tile only."""
        epsilon = 1e-9 * min(tile.width, piece.width)

        def end(axis: int) -> float:
            first, last = max(tile[axis], piece[axis]), min(tile[axis + 2], piece[axis + 2])
            limit = self._source.terrain.box[axis + 2] - epsilon
            return -math.inf if first >= limit else math.inf if last >= limit else last - epsilon

        return end(0), end(1)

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
