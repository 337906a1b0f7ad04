"""Measure a tileset against its source, and account for every sample."""

import math
from collections import Counter, defaultdict

from cook.surface.areas import meets
from cook.tiling import TileId
from cook.verify import census
from cook.verify.accuracy import Accuracy, ErrorStats
from cook.verify.checks import Checks
from cook.verify.depth import check_depth
from cook.verify.findings import TilesetReport, Violation, count
from cook.verify.listing import Listing
from cook.verify.requirements import MAX_ERROR, RECIPE, SAMPLES, Requirement, wanted_bounds
from cook.verify.source import Reference
from cook.verify.spot_check import spot_check

_MEASURED_WHOLE = 1 << 24  # Samples. In a source with no more, `--only` spares a coarse tile none of them.


def measure_source(
    source: Reference, listing: Listing, tiles: list[TileId], run: Checks, report: TilesetReport
) -> None:
    if listing.ours:
        for where, violation in check_depth(source, listing):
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
    in_spots = run.only is not None and terrain.cost(terrain.tiling.bounds) > _MEASURED_WHOLE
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
