from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.numbers import parse_counts
from cook.cli.output import complain, print_json


def run(
    sources: Annotated[
        list[Path], Argument(metavar="SRC...", help="An asset, a recipe, a world file or rasters.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="X.terrain", help="The asset to make.")],
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    pick: Annotated[
        str | None,
        Option(
            "--pick", "--name", "--id", metavar="NAME", help="The name or id of a terrain in a world file."
        ),
    ] = None,
    chunk_samples: Annotated[
        str | None, Option(metavar="X[,Z]", help="Write a chunked record, with chunks of this many samples.")
    ] = None,
    parquet: Annotated[
        bool | None,
        Option(
            "--parquet/--no-parquet",
            help="Keep a grid's heights in a file of their own.  [default: if large]",
        ),
    ] = None,
    cache_dir: options.CacheDir = None,
    json: options.Json = False,
) -> None:
    """Write any source, with its recipe applied, as a new asset."""
    from cook.api.bake import bake

    samples = None if chunk_samples is None else parse_counts("--chunk-samples", chunk_samples)
    baked = bake(
        sources,
        output,
        recipe=recipe,
        settings=settings or (),
        pick=pick,
        chunk_samples=samples,
        parquet=parquet,
        cache_dir=cache_dir,
    )
    complain("warning", baked.warnings)
    complain("note", baked.notes)
    if json:
        print_json(asdict(baked))
    else:
        print(f"baked {baked.path}: {baked.extent}")
