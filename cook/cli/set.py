from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.numbers import parse_counts, parse_lengths, parse_numbers
from cook.cli.output import print_json


def run(
    asset: Annotated[Path, Argument(help="An asset's folder, or a terrain.json.")],
    name: Annotated[str | None, Option(help="The name inside the file; the folder keeps its own.")] = None,
    position: Annotated[str | None, Option(metavar="X,Y,Z", help="Where an engine places it.")] = None,
    rotation: Annotated[str | None, Option(metavar="W,X,Y,Z", help="How an engine turns it.")] = None,
    spacing: Annotated[str | None, Option(metavar="X[,Z]", help="Metres between samples.")] = None,
    chunk_samples: Annotated[
        str | None,
        Option(
            "--chunk-samples",
            "--chunk-size",
            metavar="X[,Z]",
            help="Cut a record into chunks of this many samples.",
        ),
    ] = None,
    default_height: Annotated[float | None, Option(help="The height of a record's new chunks.")] = None,
    origin_y: Annotated[float | None, Option(help="Metres added to every height of a grid.")] = None,
    material: Annotated[str | None, Option(help='The name of the material; "" for none.')] = None,
    opacity: Annotated[float | None, Option(help="From 0 to 1.")] = None,
    physics: Annotated[
        bool | None, Option("--physics/--no-physics", help="Whether things collide with it.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Edit an asset's properties. The file is written only if something changes."""
    from cook.api.set import set_properties

    changed = set_properties(
        asset,
        name=name,
        position=None if position is None else parse_numbers("--position", position, "X,Y,Z"),
        rotation=None if rotation is None else parse_numbers("--rotation", rotation, "W,X,Y,Z"),
        spacing=None if spacing is None else parse_lengths("--spacing", spacing),
        chunk_samples=None if chunk_samples is None else parse_counts("--chunk-samples", chunk_samples),
        default_height=default_height,
        origin_y=origin_y,
        material=material,
        opacity=opacity,
        physics=physics,
    )
    if json:
        print_json({"path": asset, "changed": changed})
    else:
        print(f"{asset}: changed {', '.join(changed)}" if changed else f"{asset}: nothing to change")
