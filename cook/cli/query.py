import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cook.cli import options
from cook.cli.numbers import parse_numbers
from cook.cli.output import complain

if TYPE_CHECKING:
    from cook.api.query import Answer

_POINT, _RAY = "X,Z", "X,Y,Z,DX,DY,DZ"


def run(
    path: Annotated[Path, Argument(help="A tileset, or a source.")],
    at: Annotated[
        list[str] | None,
        Option(metavar=_POINT, help="A point: x,z; easting,northing on a local DEM; lon,lat on the globe."),
    ] = None,
    ray: Annotated[
        list[str] | None,
        Option(metavar=_RAY, help="A ray from height Y over X,Z, heading along x, up and z in metres."),
    ] = None,
    points: Annotated[
        Path | None, Option("--points", "--csv", metavar="FILE", help="A CSV of points. Prints a CSV.")
    ] = None,
    mask: options.Masks = None,
    level: Annotated[int | None, Option(min=0, help="Use no finer level of a tileset.")] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    cache_dir: options.CacheDir = None,
    json: options.Json = False,
) -> None:
    """Give the height, normal and material at points, or where rays meet the ground."""
    from cook.api.query import open_query
    from cook.api.query_text import as_csv, as_json

    places = [parse_numbers("--at", text, _POINT) for text in at or ()]
    rays = [parse_numbers("--ray", text, _RAY) for text in ray or ()]
    with open_query(
        path, places, points, rays, mask or (), level, recipe, settings or (), cache_dir
    ) as asked:
        complain("warning", asked.warnings)
        if json:
            _print_whole(as_json(asked))
        elif points:
            _print_whole(as_csv(asked))
        else:
            answers = asked.answers()
            for answer in answers.points + answers.rays:
                print(_as_line(answer, answers.axes))


def _print_whole(pieces: Iterable[str]) -> None:
    """Print nothing until all is known, since the last point may find a damaged tile."""
    with tempfile.SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8", newline="") as spool:
        for piece in pieces:
            spool.write(piece)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


def _as_line(answer: "Answer", axes: tuple[str, str]) -> str:
    if answer.x is None:
        return "the ray meets no ground"
    point = f"{axes[0]} {answer.x:.10g}, {axes[1]} {answer.z:.10g}"
    decks = "".join(f"; deck at {height:z.4f} m" for height in answer.decks)
    if answer.height is None:
        return f"{point}: no ground{decks}"
    facts = {
        "height": f"{answer.height:z.4f} m",
        "above the sea": answer.height_above_sea is not None and f"{answer.height_above_sea:z.4f} m",
        "normal": answer.normal and " ".join(f"{part:z.4f}" for part in answer.normal),
        "material": answer.material,
        "physics material": answer.physics_material,
        "distance": answer.distance is not None and f"{answer.distance:.4f} m",
    }
    for name, value in (answer.masks or {}).items():
        facts["distance from beds" if name == "distance" else name] = value is not None and f"{value:z.6g}"
    return f"{point}: {', '.join(f'{name} {fact}' for name, fact in facts.items() if fact)}{decks}"
