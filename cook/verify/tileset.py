"""Run every check that applies to one tileset."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify import tiles3d
from cook.verify.findings import Level, TilesetReport
from cook.verify.listing import Listing, Located
from cook.verify.seams import Border, check_seam
from cook.verify.tile import TileChecker
from cook.workspace import Inputs, Runner

if TYPE_CHECKING:
    from cook.verify.source import Reference

TILE_CHECKS = ("decode", "order", "winding", "coverage", "edges", "header")


@dataclass(frozen=True)
class Checks:
    """How to check. `only` holds absolute paths; `progress` takes a task, the work done and the total."""

    runner: Runner
    use_triangle: bool
    only: Collection[Path] | None
    progress: Callable[[str, int, int], None]
    inputs: Inputs  # Records the source files that are read.


def check_tileset(tileset: Tileset, source: "Reference | None", run: Checks, report: TilesetReport) -> None:
    listing = Listing(tileset)
    checker = TileChecker(listing, source, run.use_triangle)
    report.checks += _names(checker)
    if checker.constrained and not source:
        report.notes.append("it has lines or holes, so the Delaunay and hole checks need --source")
    report.levels = [
        Level(level, bound=tileset.error(level) if listing.ours else None) for level in tileset.levels
    ]
    _add(report, listing.check())
    if tileset.tree:
        _add(report, tiles3d.check_index(listing, tileset.tree))
    readable = _check_tiles(checker, _choose(listing, run.only), run, report)
    if source:
        _measure(source, listing, readable, run, report)


def _names(checker: TileChecker) -> list[str]:
    tileset, ours, sourced = checker.listing.tileset, checker.listing.ours, checker.source is not None
    applies = {
        "availability normals extensions seams": True,
        "horizon": tileset.tiling.is_globe and not tileset.tree,
        tiles3d.CHECKS: tileset.tree,
        "manifest hash": ours,
        "sag": ours and tileset.tiling.is_globe,
        "delaunay": ours and (sourced or not checker.constrained),
        "splats": tileset.properties.get("splats"),
        "cross-check": checker.use_triangle,
        "uncovered": sourced,
        "error breaklines beds refine": ours and sourced,
        "holes": ours and sourced and not tileset.tiling.is_globe,
    }
    return [*TILE_CHECKS, *(name for names, runs in applies.items() if runs for name in names.split())]


def _add(report: TilesetReport, found: Located) -> None:
    for where, violation in found:
        report.add(where, [violation])


def _choose(listing: Listing, only: Collection[Path] | None) -> list[TileId]:
    if only is None:
        return listing.present
    tileset = listing.tileset
    return [
        tile
        for tile in listing.present
        if any(path.absolute() in only for path in (tileset.path(tile), *tileset.splat_paths(tile)))
    ]


def _check_tiles(
    checker: TileChecker, tiles: list[TileId], run: Checks, report: TilesetReport
) -> list[TileId]:
    """Check `tiles` and their seams, keeping one column's borders in memory. Returns the readable ones."""
    listing, tiling = checker.listing, checker.listing.tileset.tiling
    chosen = set(tiles)
    beside = {tiling.neighbour(tile, side) for tile in tiles for side in range(4)}
    visited = sorted(chosen | (listing.below.keys() & beside))
    waiting: dict[tuple[TileId, int], Border] = {}
    readable = []
    results = run.runner.map(TileChecker.check, checker, visited)
    for done, (tile, result) in enumerate(zip(visited, results, strict=True), 1):
        if tile in chosen or not result.borders:
            report.add(tile, result.violations)
            report.levels[tile.level].tiles += 1
            report.levels[tile.level].triangles += result.triangles
            readable += [tile] if result.borders else []
        for side, border in enumerate(result.borders):
            other = tiling.neighbour(tile, side)
            if other is None or other not in listing.below or not chosen & {tile, other}:
                continue
            if facing := waiting.pop((other, side ^ 2), None):
                report.add(tile, check_seam(border, facing, other, identical=listing.ours))
            else:
                waiting[tile, side] = border
        run.progress("checking tiles", done, len(visited))
    return readable


def _measure(
    source: "Reference", listing: Listing, tiles: list[TileId], run: Checks, report: TilesetReport
) -> None:
    from cook.verify.accuracy import SAMPLES, Accuracy, ErrorStats, Requirement
    from cook.verify.depth import check_depth

    if listing.ours:
        _add(report, check_depth(source, listing))
    accuracy = Accuracy(source, listing, tiles)
    pieces = accuracy.pieces()
    measures: dict[tuple[TileId, Requirement], ErrorStats] = defaultdict(ErrorStats)
    for done, found in enumerate(run.runner.map(Accuracy.measure, accuracy, pieces), 1):
        for tile, required, measure in found:
            measures[tile, required].add(measure)
        run.progress("measuring the source", done, len(pieces))
    totals = [ErrorStats() for _ in report.levels]
    for (tile, required), measure in sorted(measures.items(), key=lambda item: item[0][0]):
        report.add(tile, accuracy.check(tile, required, measure))
        if required == SAMPLES:
            totals[tile.level].add(measure)
    for level, total in zip(report.levels, totals, strict=True):
        if total.covered:
            level.samples, level.error = total.covered, total.error
            level.rms = math.sqrt(total.squares / total.covered)
