"""Run every check that applies to one tileset."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify import tiles3d
from cook.verify.checks import Checks
from cook.verify.findings import Level, TilesetReport, Violation
from cook.verify.listing import Listing, Located
from cook.verify.seams import Border, check_seam
from cook.verify.tile import TileChecker
from formats.layer_json import MAX_LEVELS

if TYPE_CHECKING:
    from cook.verify.source import Reference

TILE_CHECKS = ("decode", "order", "winding", "coverage", "edges", "header")


def check_tileset(tileset: Tileset, source: "Reference | None", run: Checks, report: TilesetReport) -> None:
    listing = Listing(tileset, None if run.only is None else _tiles_named(tileset, run.only))
    if tileset.layer.cook and not listing.ours:
        _explain_other_version(tileset, source, report)
    if source and source.base:
        listing.count_children_in(source.base)
    elif listing.has_base:
        report.notes.append("it is set into a base, so the join and cliff checks need --source")
    checker = TileChecker(listing, source, run.use_triangle)
    report.checks += _names(checker)
    if checker.constrained and not source:
        report.notes.append("it has lines or holes, so the Delaunay, cliff and hole checks need --source")
    report.levels = [
        Level(level, bound=tileset.error(level) if listing.ours else None) for level in tileset.levels
    ]
    _add(report, listing.check())
    if tileset.tree:
        _add(report, tiles3d.check_index(listing, tileset.tree))
    readable = _check_tiles(checker, _choose(listing, listing.present, run.only), run, report)
    _check_copies(checker, _choose(listing, sorted(listing.copies), run.only), run, report)
    if source:
        from cook.verify.measuring import measure_source

        measure_source(source, listing, readable, run, report)


def _explain_other_version(tileset: Tileset, source: "Reference | None", report: TilesetReport) -> None:
    made = "another version of cook made it"
    if source:
        message = f"{made}, so its bounds cannot be checked against the source; build it again"
        report.add(tileset.index_file.name, [Violation("version", message)])
    else:
        report.notes.append(f"{made}, so it was checked as another tool's tiles are")


def _names(checker: TileChecker) -> list[str]:
    tileset, ours, sourced = checker.listing.tileset, checker.listing.ours, checker.source is not None
    applies = {
        "availability normals extensions seams": True,
        "horizon": tileset.tiling.is_globe and not tileset.tree,
        tiles3d.CHECKS: tileset.tree,
        "manifest hash": ours,
        "sag": ours and tileset.tiling.is_globe,
        "delaunay": ours and (sourced or not checker.constrained),
        "cliffs": checker.checks_cliffs,
        "joins": sourced and checker.listing.has_base,
        "splats": tileset.properties.get("splats"),
        "cross-check": checker.use_triangle,
        "uncovered": sourced,
        "error falloff boundary spikes breaklines survey-lines beds refine": ours and sourced,
        "materials water": ours and sourced and not tileset.tree,
        "holes": ours and sourced and not tileset.is_whole_globe,
    }
    return [*TILE_CHECKS, *(name for names, runs in applies.items() if runs for name in names.split())]


def _add(report: TilesetReport, found: Located) -> None:
    for where, violation in found:
        report.add(where, [violation])


def _tiles_named(tileset: Tileset, files: Collection[Path]) -> set[TileId]:
    """The tiles that some files may belong to, if their paths are z/x/y and a suffix."""
    folder = tileset.folder.absolute()
    names = (file.relative_to(folder).as_posix() for file in files if file.is_relative_to(folder))
    found = (re.match(r"(\d{1,2})/(\d{1,10})/(\d{1,10})\.", name) for name in names)
    tiles = (TileId(*map(int, match.groups())) for match in found if match)
    return {tile for tile in tiles if tile.level < MAX_LEVELS and tileset.tiling.holds(tile)}


def _choose(listing: Listing, tiles: list[TileId], only: Collection[Path] | None) -> list[TileId]:
    if only is None:
        return tiles
    tileset = listing.tileset
    return [
        tile
        for tile in tiles
        if any(path.absolute() in only for path in (tileset.path(tile), *tileset.splat_paths(tile)))
    ]


def _check_copies(checker: TileChecker, tiles: list[TileId], run: Checks, report: TilesetReport) -> None:
    results = run.runner.map(TileChecker.check_copy, checker, tiles)
    for done, (tile, result) in enumerate(zip(tiles, results, strict=True), 1):
        report.add(tile, result.violations)
        report.levels[tile.level].tiles += 1
        report.levels[tile.level].triangles += result.triangles
        run.progress("checking the base's tiles", done, len(tiles))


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
