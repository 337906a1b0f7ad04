from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cook.cli import options
from cook.cli.output import complain, print_json, print_table, progress
from cook.verify.findings import count

if TYPE_CHECKING:
    from cook.verify.findings import Report, TilesetReport

_MOST_SHOWN = 20  # Findings of one check in one tileset.


def run(
    path: Annotated[str, Argument(help="A tile, a tileset, a folder of tilesets, or their URL.")],
    source: Annotated[
        list[str] | None, Option(metavar="SRC", help="What it was cooked from: measure the true error too.")
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    max_error: Annotated[
        float | None, Option(metavar="METRES", help="Fail if the finest level is further from the source.")
    ] = None,
    cross_check: Annotated[
        bool, Option("--cross-check", help="Compare each tile with Triangle's triangulation.")
    ] = False,
    only: Annotated[
        Path | None, Option(metavar="FILE", help="Check only the files listed, as by `build --changes`.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the report as JUnit XML.")] = None,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Of a URL, check only N tiles.")] = None,
    origin: Annotated[
        str | None, Option(metavar="URL", help="The site that CORS must allow.  [default: any]")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Check on this Dask cluster.")] = None,
    cache_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The build's cache, which speeds up --only.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Check tiles, ours or anyone's. Exits with 1 on a finding."""
    from cook.api.verify import verify

    with progress() as advance:
        report = verify(
            path,
            source or (),
            recipe=recipe,
            settings=settings or (),
            max_error=max_error,
            cross_check=cross_check,
            only=only,
            junit=junit,
            sample=sample,
            origin=origin,
            jobs=jobs,
            processes=True,
            scheduler=scheduler,
            cache_dir=cache_dir,
            progress=advance,
        )
    if json:
        print_json(_as_json(report))
    else:
        for tileset in report.tilesets:
            _print_tileset(tileset)
        print(_verdict(report, only))
    raise Exit(0 if report.ok else 1)


def _verdict(report: "Report", only: Path | None) -> str:
    tiles = sum(level.tiles for one in report.tilesets for level in one.levels)
    if only and report.ok and not tiles:
        return f"nothing was checked: {only} lists no tile that is there to check"
    verdict = "ok" if report.ok else f"FAILED: {count(len(report.findings), 'finding')}"
    return (
        f"{verdict}; {count(tiles, 'tile')} checked"
        if any(one.levels for one in report.tilesets)
        else verdict
    )


def _as_json(report: "Report") -> dict[str, object]:
    tilesets = [asdict(tileset) | {"findings": len(tileset.findings)} for tileset in report.tilesets]
    findings = [finding._asdict() for finding in report.findings]
    return {"ok": report.ok, "tilesets": tilesets, "findings": findings}


def _print_tileset(tileset: "TilesetReport") -> None:
    if rows := [asdict(level) for level in tileset.levels if level.tiles]:
        print(tileset.path)
        columns = [name for name in rows[0] if name == "level" or any(row[name] for row in rows)]
        print_table(columns, (["-" if row[name] is None else row[name] for name in columns] for row in rows))
    if tileset.samples:
        fates = ", ".join(f"{number:,} {fate}" for fate, number in tileset.samples.items())
        direct = f"; {tileset.spot_checked:,} also read directly with rasterio" * bool(tileset.spot_checked)
        print(f"samples: {fates}{direct}")
    complain("warning", (f"{tileset.path}: {warning}" for warning in tileset.warnings))
    complain("note", (f"{tileset.path}: {note}" for note in tileset.notes))
    seen: Counter[str] = Counter()
    for finding in tileset.findings:
        seen[finding.check] += 1
        if seen[finding.check] <= _MOST_SHOWN:
            print(finding)
    for check, total in seen.items():
        if total > _MOST_SHOWN:
            print(f"{tileset.path}: {check}: and {total - _MOST_SHOWN:,} more, which --json lists")
