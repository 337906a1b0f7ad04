from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit, Option

from cook.cli import options
from cook.cli.output import complain, print_json


def run(
    sources: Annotated[
        list[str], Argument(metavar="SRC...", help="Assets, folders of them, recipes or rasters.")
    ],
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    strict: Annotated[bool, Option("--strict", help="Warnings fail the check.")] = False,
    cache_dir: options.CacheDir = None,
    json: options.Json = False,
) -> None:
    """Validate assets and recipes without cooking.

    Exits with 2 if an asset cannot be cooked, else with 1 if one fails, as for want of a README.md.
    """
    from cook.api.check import check

    assets = check(sources, recipe=recipe, settings=settings or (), strict=strict, cache_dir=cache_dir)
    for asset in assets:
        complain("error", asset.errors + asset.failures)
        complain("warning", asset.warnings)
        complain("note", asset.notes)
        if not json:
            print(f"{asset.name}: {'ok' if asset.ok else 'FAILED'}", flush=True)
    ok = all(asset.ok for asset in assets)
    if json:
        print_json({"ok": ok, "assets": [asdict(asset) | {"ok": asset.ok} for asset in assets]})
    if not ok:
        raise Exit(2 if any(asset.errors for asset in assets) else 1)
