"""Measure a tileset against its source: its errors, its depth, and that every sample is accounted for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import shapely

from cook.surface.areas import meets
from cook.tiling import Rect, TileId
from cook.verify import census
from cook.verify.accuracy import MAX_ERROR, RECIPE, SAMPLES, Accuracy, ErrorStats, Requirement, wanted_bounds
from cook.verify.checks import Checks
from cook.verify.findings import TilesetReport, Violation, count
from cook.verify.listing import Listing, Located
from cook.verify.source import Reference, boundary_slack
from cook.verify.spot_check import spot_check

MEASURED_WHOLE = 1 << 24  # Samples. In a source with no more, `--only` spares a coarse tile none of them.


def measure_source(
    source: Reference, listing: Listing, tiles: list[TileId], run: Checks, report: TilesetReport
) -> None:
    if listing.ours:
        for where, violation in _check_depth(source, listing):
            report.add(where, [violation])
    samples = _measure_errors(source, listing, tiles, run, report)
    if listing.ours and run.only is None:
        _account(source, listing, samples, run, report)
    report.samples = {fate: number for fate in census.FATES if (number := samples[fate])}
    if listing.ours:
        _spot_check(source, listing, tiles, report)


def _measure_errors(
    source: Reference, listing: Listing, tiles: list[TileId], run: Checks, report: TilesetReport
) -> Counter[str]:
    wanted = wanted_bounds(source.terrain, run.max_error, run.settings)
    report.checks += [MAX_ERROR] * any(required.check == MAX_ERROR for required in wanted)
    accuracy = Accuracy(source, listing, tiles, wanted)
    terrain = source.terrain
    in_spots = run.only is not None and terrain.cost(terrain.tiling.bounds) > MEASURED_WHOLE
    pieces, samples = accuracy.pieces(in_spots), Counter[str]()
    if accuracy.spots:
        report.notes.append(
            "away from the finer tiles that are listed, a coarse tile was measured only in spots; "
            "to measure it at every sample, leave out --only"
        )
    errors: dict[tuple[TileId, Requirement], ErrorStats] = defaultdict(ErrorStats)
    spikes: dict[TileId, list[Violation]] = defaultdict(list)  # A coarse tile may have some in each piece.
    for done, result in enumerate(run.runner.map(Accuracy.measure, accuracy, pieces), 1):
        samples.update(result.samples)
        for tile, spike in result.spikes:
            spikes[tile].append(spike)
        for tile, required, stats in result.errors:
            errors[tile, required].add(stats)
        run.progress("measuring the source", done, len(pieces))
    for tile, found in sorted(spikes.items()):
        report.add(tile, [max(found, key=lambda spike: spike.figure)])
    totals = [ErrorStats() for _ in report.levels]
    for (tile, required), stats in sorted(errors.items(), key=lambda item: item[0][0]):
        report.add(tile, accuracy.check(tile, required, stats))
        if required == SAMPLES:
            totals[tile.level].add(stats)
    for level, total in zip(report.levels, totals, strict=True):
        if total.covered:
            level.samples, level.error = total.covered, total.error
            level.rms = math.sqrt(total.squares / total.covered)
    if looser := report.withdraw(RECIPE):
        report.notes.append(
            f"it was built to a looser bound than the recipe's: {looser[0].tile} is {looser[0].message}. "
            "To fail on that, give --max-error"
        )
    return samples


def _account(
    source: Reference, listing: Listing, samples: Counter[str], run: Checks, report: TilesetReport
) -> None:
    """Add the exempt samples to those that were measured. Any others are a finding."""
    seen, pages = samples.total(), census.source_pages(source.terrain)
    for done, counts in enumerate(run.runner.map(census.count_samples, source.terrain, pages), 1):
        samples.update(counts)
        run.progress("counting samples", done, len(pages))
    samples[census.UNACCOUNTED] -= seen
    explained = any(finding.check in ("uncovered", "availability", "decode") for finding in report.findings)
    if (lost := samples[census.UNACCOUNTED]) and not explained:
        message = f"{count(lost, 'sample')} neither measured nor exempt, of {samples.total():,}"
        report.add(listing.tileset.index_file.name, [Violation("uncovered", message, lost)])


def _spot_check(source: Reference, listing: Listing, tiles: list[TileId], report: TilesetReport) -> None:
    terrain, rect = source.terrain, listing.tileset.tiling.rect
    leaves = [tile for tile in tiles if not listing.below[tile] and meets(terrain.ground, rect(tile))]
    failed = {finding.tile for finding in report.findings if finding.check == "error"}
    for spot in spot_check(terrain, listing, [tile for tile in leaves if str(tile) not in failed]):
        report.add(spot.tile, spot.violations)
        report.spot_checked += spot.samples
    report.checks += ["spot-check"] * bool(report.spot_checked)


def _check_depth(source: Reference, listing: Listing) -> Located:
    """The pyramid is as deep as the source needs. Only this finds a tile that was never listed."""
    tileset = listing.tileset
    last = len(tileset.levels) - 1
    if not tileset.tiling.is_globe:
        yield from _check_bounds(source, tileset.tiling.bounds, tileset.index_file.name)
    areas = list(_won_areas(source, last))
    for tile in (child for parent in listing.present if parent.level < last for child in parent.children):
        if tile not in listing.below and tileset.tiling.holds(tile) and not tileset.has(tile):
            due = [(area, depth) for area, depth in areas if depth >= tile.level]
            if lost := _count_samples(source, tile, tileset.tiling.rect(tile), due):
                yield tile, Violation("uncovered", f"no such tile, for {count(lost, 'sample')}", lost)


def _check_bounds(source: Reference, bounds: Rect, index: str) -> Located:
    west, south, east, north = source.terrain.box
    beyond = max(bounds.west - west, bounds.south - south, east - bounds.east, north - bounds.north)
    if beyond > 1e-6 * max(bounds.width, bounds.height):
        yield index, Violation("uncovered", f"the ground reaches {beyond:.6g} m beyond `bounds`", beyond)


def _won_areas(source: Reference, last: int) -> Iterator[tuple[Any, int]]:
    """The area in which each grid of a mosaic is used, and the level it needs if the finest needs `last`."""
    terrain = source.terrain
    taken = shapely.Polygon()
    won = []
    for view, footprint in zip(terrain.views, terrain.footprints, strict=True):
        area = shapely.intersection(shapely.difference(footprint, taken), terrain.ground)
        taken = shapely.union(taken, footprint)
        if area.area:
            shapely.prepare(area)
            won.append((area, terrain.finest_level(view)))
    finest = max((level for _, level in won), default=0)
    if source.base:  # That may make the pyramid deeper in places.
        last = min(last, finest)
    return ((area, last - (finest - level)) for area, level in won)


def _count_samples(source: Reference, tile: TileId, rect: Rect, due: list[tuple[Any, int]]) -> int:
    """How many samples lie in a missing tile. Only the first piece that has any is counted."""
    inside = rect.grown(-1e-6 * rect.width, -1e-6 * rect.height)  # Its neighbours cover its borders.
    for area, depth in due:
        for piece in source.terrain.pieces(inside) if area.intersects(shapely.box(*inside)) else ():
            x, y, *_ = source.terrain.samples(piece)
            own, slack = shapely.contains_xy(area, x, y), boundary_slack(depth - tile.level)
            if lost := int(source.is_interior(x[own], y[own], rect, slack).sum()):
                return lost
    return 0
