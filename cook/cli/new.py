from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.numbers import parse_counts, parse_lengths
from cook.cli.output import print_json


def run(
    path: Annotated[Path, Argument(help="The folder to make, such as Hills.terrain.")],
    samples: Annotated[str, Option(metavar="X[,Z]", help="Samples along each side.")] = "129",
    spacing: Annotated[str, Option(metavar="X[,Z]", help="Metres between samples.")] = "1",
    height: Annotated[float, Option(help="The level of the ground, in metres.")] = 0.0,
    noise: Annotated[
        bool | None,
        Option("--noise/--flat", help="Hills about that level, or none. The next three options imply hills."),
    ] = None,
    seed: Annotated[int | None, Option(help="Chooses the hills.  [default: 0]")] = None,
    amplitude: Annotated[
        float | None,
        Option(help="The most metres that hills rise or fall.  [default: an eighth of the size]"),
    ] = None,
    wavelength: Annotated[
        float | None, Option(help="Metres across the largest hills.  [default: half the size]")
    ] = None,
    chunk_samples: Annotated[
        str | None, Option(metavar="X[,Z]", help="Make a chunked record, with chunks of this many samples.")
    ] = None,
    material: Annotated[str | None, Option(help="The name of the ground's material.")] = None,
    json: options.Json = False,
) -> None:
    """Create an asset, flat or hilly, with its README."""
    from cook.api.new import new

    folder = new(
        path,
        samples=parse_counts("--samples", samples),
        spacing=parse_lengths("--spacing", spacing),
        height=height,
        noise=noise,
        seed=seed,
        amplitude=amplitude,
        wavelength=wavelength,
        chunk_samples=None if chunk_samples is None else parse_counts("--chunk-samples", chunk_samples),
        material=material,
    )
    if json:
        print_json({"path": folder})
    else:
        print(f"created {folder}")
