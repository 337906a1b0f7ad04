"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Recipe = Annotated[
    Path | None, Option("--recipe", metavar="FILE", help="A recipe to apply over the asset's own.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="TABLE.KEY=VALUE", help="Override one setting of the recipe.")
]
CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Reuse and keep erosion and other slow work here, as `build` does."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="Cores to use.  [default: all cores]")]
Masks = Annotated[
    list[str] | None,
    Option(
        "--mask",
        metavar="NAME",
        help="A source's flow, sediment, slope, curvature, water, or distance from beds.",
    ),
]
