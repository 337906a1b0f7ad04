from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.numbers import parse_counts, parse_numbers
from cook.cli.output import complain, print_json
from cook.errors import InputError


def run(
    path: Annotated[Path, Argument(help="A tileset, or a source.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A mesh (.glb), a heightmap (.png, .r16, .raw, .exr, .tif) or height tiles (.pmtiles).",
        ),
    ],
    level: Annotated[int | None, Option(min=0, help="The level to write.  [default: the finest]")] = None,
    camera: Annotated[
        str | None, Option(metavar="X,Y,Z", help="Write the mesh for a camera at height Y over X,Z.")
    ] = None,
    distance: Annotated[
        float | None, Option("--range", metavar="METRES", help="The finest level within this of the camera.")
    ] = None,
    pixels: Annotated[
        float | None, Option(help="Or the error allowed on a 1080-line, 60° screen.  [default: 2]")
    ] = None,
    layer: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Write this layer's weights as a grey .png. Up to four make one RGBA image."
        ),
    ] = None,
    mask: options.Masks = None,
    size: Annotated[
        str | None, Option(metavar="W,H", help="An image's pixels.  [default: one a sample]")
    ] = None,
    height_range: Annotated[
        str | None, Option(metavar="LO,HI", help="The heights of 0 and 65535.  [default: the terrain's]")
    ] = None,
    landscape: Annotated[
        bool, Option("--landscape", help="Write a folder of images for Unity, Unreal or Terrain3D.")
    ] = False,
    split: Annotated[
        int | None, Option(metavar="N", help="Write the landscape as N × N tiles that share their edges.")
    ] = None,
    bbox: Annotated[
        str | None,
        Option(metavar="W,S,E,N", help="Crop an image or a mesh, in the coordinates of `cook query`."),
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    cache_dir: options.CacheDir = None,
    json: options.Json = False,
) -> None:
    """Write a glTF mesh, a heightmap, layers' weights, a mask, a PMTiles archive, or a landscape."""
    from cook.api.export import export
    from cook.runtime.lod import ByDistance, ByScreenError

    if distance is not None and pixels is not None:
        raise InputError("give --range or --pixels, not both")
    by_pixels = None if pixels is None else ByScreenError(pixels)
    facts = export(
        path,
        output,
        level=level,
        camera=None if camera is None else parse_numbers("--camera", camera, "X,Y,Z"),
        detail=by_pixels if distance is None else ByDistance(distance),
        layer=layer,
        size=None if size is None else parse_counts("--size", size),
        height_range=None if height_range is None else parse_numbers("--height-range", height_range, "LO,HI"),
        landscape=landscape,
        bbox=None if bbox is None else parse_numbers("--bbox", bbox, "W,S,E,N"),
        mask=mask,
        split=split,
        recipe=recipe,
        settings=settings or (),
        cache_dir=cache_dir,
    )
    complain("warning", facts["warnings"])
    complain("note", facts["notes"])
    if json:
        print_json(facts)
    else:
        print(f"{output}: {facts['summary']}")
