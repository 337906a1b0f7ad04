from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.output import complain, progress


def run(
    tileset: Annotated[Path, Argument(help="A tileset, ours or anyone's.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")],
    source: Annotated[
        list[Path] | None, Option(metavar="SRC", help="What it was cooked from: map the true error too.")
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
) -> None:
    """Write pictures and figures of a tileset as one HTML file."""
    from cook.preview.report import write_report

    with progress() as advance:
        checked = write_report(
            tileset, output, source or (), recipe=recipe, settings=settings or (), jobs=jobs, progress=advance
        )
    if not checked.ok:
        complain("warning", [f"{tileset} fails `cook verify`; the report lists why"])
    print(f"wrote {output}")
