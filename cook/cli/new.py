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
        Option("--noise/--flat", help="Hills about that level, or none. The options of hills imply them."),
    ] = None,
    seed: Annotated[int | None, Option(help="Chooses the hills.  [default: 0]")] = None,
    amplitude: Annotated[
        float | None,
        Option(help="The most metres that hills rise or fall.  [default: an eighth of the size]"),
    ] = None,
    wavelength: Annotated[
        float | None, Option(help="Metres across the largest hills.  [default: half the size]")
    ] = None,
    octaves: Annotated[int | None, Option(help="Layers of ever finer detail.  [default: 4]")] = None,
    ridge: Annotated[
        float | None, Option(help="From 0 for rolling hills to 1 for sharp crests.  [default: 0]")
    ] = None,
    gain: Annotated[
        float | None, Option(help="Each octave's height, as a part of the last one's.  [default: 0.5]")
    ] = None,
    lacunarity: Annotated[
        float | None, Option(help="How many times shorter each octave is than the last.  [default: 2]")
    ] = None,
    turn: Annotated[
        float | None, Option(help="Degrees to turn each octave; 35 removes the weave.  [default: 0]")
    ] = None,
    warp: Annotated[
        float | None, Option(help="The most metres by which hills are bent.  [default: 0]")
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
        octaves=octaves,
        ridge=ridge,
        gain=gain,
        lacunarity=lacunarity,
        turn=turn,
        warp=warp,
        chunk_samples=None if chunk_samples is None else parse_counts("--chunk-samples", chunk_samples),
        material=material,
    )
    if json:
        print_json({"path": folder})
    else:
        print(f"created {folder}")
