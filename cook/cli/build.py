from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cook.cli import options
from cook.cli.numbers import parse_numbers
from cook.cli.output import complain, print_json, print_table, progress
from cook.encoders import FORMATS
from cook.errors import CookError

if TYPE_CHECKING:
    from cook.api.build import AssetReport, BuildReport

_TOTALS = ("tiles", "cooked", "reused", "triangles", "bytes")


def run(
    sources: Annotated[
        list[str], Argument(metavar="SRC...", help="Assets, rasters, recipes, folders of them, or addresses.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="The tileset, or the folder of tilesets.")
    ],
    max_error: Annotated[
        float | None,
        Option(metavar="METRES", help="The finest level's bound.  [default: a tenth of the spacing]"),
    ] = None,
    effort: Annotated[
        str | None,
        Option(metavar="fast|balanced|best", help="More gives fewer triangles.  [default: balanced]"),
    ] = None,
    tiling: Annotated[
        str | None, Option(metavar="local|globe", help="[default: globe if georeferenced or anchored]")
    ] = None,
    anchor: Annotated[
        str | None, Option(metavar="LON,LAT", help="Put a game terrain's centre on the globe.")
    ] = None,
    max_level: Annotated[int | None, Option(metavar="N", help="The deepest level to write.")] = None,
    gzip: Annotated[bool, Option("--gzip", help="Compress the tiles.")] = False,
    format: Annotated[
        str | None, Option("--format", metavar="|".join(FORMATS), help="[default: quantized-mesh]")
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="tcp://HOST:PORT", help="Cook on a Dask cluster.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on a warning.")] = False,
    force: Annotated[bool, Option("--force", help="Cook every tile, changed or not.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its size; write nothing.")] = False,
    explain: Annotated[bool, Option("--explain", help="Say why each tile is cooked.")] = False,
    stamp: Annotated[Path | None, Option(metavar="FILE", help="Touch it after a good build.")] = None,
    depfile: Annotated[
        Path | None, Option(metavar="FILE", help="List the inputs, for Make or Ninja.")
    ] = None,
    changes: Annotated[
        Path | None, Option(metavar="FILE", help="List the files added, changed and removed.")
    ] = None,
    cache_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep .cook/ here, not in the output.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Build again whenever a source changes.")] = False,
    json: options.Json = False,
) -> None:
    """Cook terrains into tilesets. Only the tiles that changed are cooked again."""
    said: set[str] = set()

    def say(warning: str) -> None:
        if warning not in said:
            said.add(warning)
            complain("error" if strict else "warning", [warning])

    chosen: dict[str, Any] = {
        "recipe": recipe,
        "settings": settings or (),
        "max_error": max_error,
        "effort": effort,
        "tiling": tiling,
        "anchor": None if anchor is None else parse_numbers("--anchor", anchor, "LON,LAT"),
        "max_level": max_level,
        "gzip": gzip or None,
        "format": format,
        "jobs": jobs,
        "processes": True,
        "strict": strict,
        "force": force,
        "dry_run": dry_run,
        "explain": explain,
        "depfile": depfile,
        "stamp": stamp,
        "changes": changes,
        "cache_dir": cache_dir,
        "scheduler": scheduler,
    }
    if watch:
        from cook.api.watch import watch as keep_building

        for outcome in keep_building(sources, output, on_warning=say, **chosen):
            if isinstance(outcome, CookError):
                complain("error", [str(outcome)])
            else:
                _show(outcome, say, dry_run=dry_run, explain=explain, json=json)
            said.clear()
            complain("note", ["watching for changes; Ctrl-C stops"])
        return

    from cook.api.build import build

    with progress() as advance:
        report = build(sources, output, progress=advance, on_warning=say, **chosen)
    _show(report, say, dry_run=dry_run, explain=explain, json=json)
    raise Exit(2 if any(asset.error for asset in report.assets) else 0 if report.ok else 1)


def _show(
    report: "BuildReport", say: Callable[[str], None], *, dry_run: bool, explain: bool, json: bool
) -> None:
    for asset in report.assets:
        for warning in asset.warnings:  # A build with nothing to do finds none, but remembers them.
            say(warning)
        complain("note", (f"{asset.name}: {note}" for note in asset.notes))
        complain("error", filter(None, [asset.error]))
        if explain and not json:
            for tile, reason in asset.reasons.items():
                print(f"{asset.name} {tile}: {reason}")
        if asset.levels and not json:
            _print_summary(asset, dry_run, brief=len(report.assets) > 1 and not asset.cooked)
    if json:
        print_json({"ok": report.ok, "assets": [_as_json(asset, explain) for asset in report.assets]})


def _print_summary(asset: "AssetReport", dry_run: bool, brief: bool) -> None:
    done, about = ("to cook", "about ") if dry_run else ("cooked", "")
    size = f"{asset.bytes / 1e6:,.1f} MB" if asset.bytes > 1e6 else f"{asset.bytes / 1e3:,.0f} kB"
    if not brief:
        columns = list(asdict(asset.levels[0]))[: -1 if dry_run else None]
        print_table(columns, (astuple(level)[: len(columns)] for level in asset.levels))
        if asset.datum:
            print(f"datum: {asset.datum}")
    print(
        f"{asset.name} -> {asset.output}: {asset.tiles:,} tiles "
        f"({asset.cooked:,} {done}, {asset.reused:,} reused), "
        f"{about}{asset.triangles:,} triangles, {about}{size}{' on disk' * dry_run}",
        flush=True,
    )


def _as_json(asset: "AssetReport", explain: bool) -> dict[str, object]:
    fields = {
        name: value
        for name, value in asdict(asset if explain else replace(asset, reasons={})).items()
        if explain or name != "reasons"
    }
    return {"name": asset.name} | {name: getattr(asset, name) for name in _TOTALS} | fields
