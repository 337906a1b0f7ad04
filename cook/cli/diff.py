from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cook.cli import options
from cook.cli.output import complain, print_json, print_table
from cook.errors import InputError

if TYPE_CHECKING:
    from cook.runtime.changes import Change

_MOST_SHOWN = 10


def run(
    first: Annotated[Path, Argument(metavar="A", help="The old tileset, or a folder of tilesets.")],
    second: Annotated[Path, Argument(metavar="B", help="The new one.")],
    tolerance: Annotated[float, Option(metavar="METRES", help="The change of height to allow.")] = 0.0,
    volumes: Annotated[
        bool, Option("--volumes", help="Give the cut and fill from A to B, which may be sources too.")
    ] = False,
    within: Annotated[
        Path | None, Option(metavar="FILE", help="With --volumes: polygons, each of which gets a row.")
    ] = None,
    settings: options.Settings = None,
    cache_dir: options.CacheDir = None,
    json: options.Json = False,
) -> None:
    """Compare two tilesets. Exits with 1 if the ground moved past the tolerance, or came or went."""
    if volumes:
        if tolerance:
            raise InputError("--tolerance does not apply to --volumes")
        return _print_volumes(first, second, within, settings or [], cache_dir, json)
    if within or settings or cache_dir:
        raise InputError("--within, --set and --cache-dir need --volumes")

    from cook.api.diff import diff

    if not 0 <= tolerance < float("inf"):
        raise InputError(f"--tolerance: expected 0 metres or more, found {tolerance}")
    found = diff(first, second)
    tiles = {"added": found.added, "removed": found.removed, "changed": found.changed}
    largest, outline, ok = found.largest, found.outline, found.within(tolerance)
    if json:
        print_json(
            {
                "ok": ok,
                "tolerance": tolerance,
                **tiles,
                "unchanged": found.unchanged,
                "max_height_change": abs(largest.by) if largest else 0.0,
                "largest": largest and largest._asdict(),
                "outline": outline and outline._asdict(),
            }
        )
    else:
        print(
            f"tiles: {', '.join(f'{len(v):,} {k}' for k, v in tiles.items())}, {found.unchanged:,} unchanged"
        )
        for kind, names in tiles.items():
            if names:
                more = f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
                print(f"{kind}: {' '.join(names[:_MOST_SHOWN])}{more}")
        print(f"largest height change: {f'{largest.by:+.6g} m {_where(largest)}' if largest else 'none'}")
        if outline:
            print(f"ground {'added' if outline.before is None else 'removed'} {_where(outline)}")
        if not ok:
            print(f"FAILED: past the tolerance of {tolerance:g} m")
    raise Exit(0 if ok else 1)


def _print_volumes(
    first: Path, second: Path, within: Path | None, settings: list[str], cache_dir: Path | None, json: bool
) -> None:
    from cook.api.volumes import volumes

    total, polygons, warnings = volumes(first, second, within=within, settings=settings, cache_dir=cache_dir)
    complain("warning", warnings)
    if json:
        figures = {key: value for key, value in total._asdict().items() if key != "name"}
        print_json({**figures, "polygons": [row._asdict() for row in polygons], "warnings": warnings})
        return
    rows = [
        [" ".join(name.split()), *(f"{each:z,.1f}" for each in rest)] for name, *rest in (*polygons, total)
    ]
    print_table(["", "cut m3", "fill m3", "net m3", "area m2"], rows)


def _where(change: "Change") -> str:
    before, after = (
        "none" if height is None else f"{height:z.4f}" for height in (change.before, change.after)
    )
    return f"at {change.x:.10g},{change.z:.10g} in tile {change.tile}, from {before} to {after}"
