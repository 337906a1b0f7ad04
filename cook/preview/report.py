"""A tileset's pictures and figures as one HTML file that needs no network and runs no script."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from cook.api.verify import Report, match_sources, verify
from cook.errors import InputError, writing
from cook.preview.colours import HEIGHT_RAMP, Colour, layer_colours, to_css
from cook.preview.overview import data_rect, name_of, read_rows
from cook.preview.pictures import ERROR_RAMP, Map, error_map, wireframe
from cook.recipe.discover import Overrides, find_assets
from cook.runtime.ground import layer_table
from cook.runtime.tileset import Tileset
from cook.verify.findings import TilesetReport, count
from cook.workspace import Inputs, Threads, Workspace, write_atomically

StrPath = str | os.PathLike[str]

_MOST_FINDINGS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    path: StrPath,
    output: StrPath,
    sources: Sequence[StrPath] = (),
    *,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    jobs: int | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Report:
    """Describe the tileset at `path` in the file `output`. Returns what `verify` found, which is in it too."""
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is an HTML file; end its name with .html")
    tileset = Tileset(path)
    rect = data_rect(tileset)
    checked = verify(tileset.folder, sources, recipe=recipe, settings=settings, jobs=jobs, progress=progress)
    view = Map(tileset, rect)
    parts = [*_summary(tileset, checked.tilesets[0]), "<h2>Relief</h2>"]
    parts.append(
        _figure(view.hillshade(), "Hillshade", _scale(HEIGHT_RAMP, *view.range, "Lit from the north-west."))
    )
    if sources:
        from cook.verify.source import place_source

        [asset] = match_sources(tileset.folder, [tileset.folder], find_assets(sources, Inputs())).values()
        overrides = Overrides(Path(recipe) if recipe else None, tuple(settings))
        terrain = place_source(asset, overrides, tileset, Workspace(runner=Threads(jobs)))
        image, largest = error_map(tileset, terrain, rect)
        about = "The finest tiles against the source: the largest error in each pixel."
        parts += ["<h2>Error</h2>", _figure(image, "Error map", _scale(ERROR_RAMP, 0, largest, about))]
    parts += [*_materials(tileset, view), "<h2>Meshes</h2>", '<div class="meshes">']
    for level in filter(tileset.count, tileset.levels):
        image, tiles = wireframe(tileset, level, rect)
        shown = f"{tiles[0]} to {tiles[-1]}" if len(tiles) > 1 else tiles[0]
        caption = f"<b>Level {level}</b> {len(tiles)} of {count(tileset.count(level), 'tile')}: {shown}"
        parts.append(_figure(image, f"Wireframe of level {level}", caption))
    page = _page(name_of(tileset), [*parts, "</div>"])
    with writing(output):
        Path(output).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(Path(output), page.encode(errors="replace"))
    return checked


def _page(name: str, parts: list[str]) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    head = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(name)}</title>",
        f"<style>\n{style}</style>",
        f"<h1>{escape(name)}</h1>",
    ]
    return "\n".join([*head, *parts, "</html>\n"])


def _summary(tileset: Tileset, checked: TilesetReport) -> Iterator[str]:
    bounds = ", ".join(f"{side:.7g}" for side in data_rect(tileset))
    yield f"<p>A {tileset.tiling.name} tileset over {bounds} (west, south, east, north).</p>"
    if findings := checked.findings:
        yield f'<p class="failed">cook verify: {count(len(findings), "finding")}</p>'
        lines = (f"{one.tile}: {one.check}: {one.message}" for one in findings[:_MOST_FINDINGS])
        yield f'<ul class="findings">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>'
    else:
        yield f'<p class="passed">cook verify: all {len(checked.checks)} checks that apply passed</p>'
    yield from _level_table(tileset, checked)


def _level_table(tileset: Tileset, checked: TilesetReport) -> Iterator[str]:
    measured = any(level.samples for level in checked.levels)
    claimed: dict[int, float] = {}
    for row in read_rows(tileset).values():
        claimed[row.level] = max(row.error, claimed.get(row.level, 0))
    errors = ["Measured error, m", "RMS, m"] if measured else ["Error at most, m"]
    yield "<table>" + _row("th", ["Level", "Tiles", "Triangles", "Bytes", "Bound, m", *errors])
    for level in checked.levels:
        files = filter(os.path.exists, map(tileset.path, tileset.stored(level.level)))
        counts = (level.level, level.tiles, level.triangles, sum(map(os.path.getsize, files)))
        lengths = (level.bound, *((level.error, level.rms) if measured else (claimed.get(level.level),)))
        yield _row("td", [*(f"{number:,}" for number in counts), *map(_metres, lengths)])
    yield "</table>"


def _materials(tileset: Tileset, view: Map) -> Iterator[str]:
    layers = [layer for layer in layer_table(tileset.properties) if layer["name"]]
    legend = " ".join(
        f'<span class="layer"><i style="background:{to_css(colour)}"></i>{escape(str(layer["name"]))}</span>'
        for layer, colour in zip(layers, layer_colours(layers), strict=True)
    )
    if layers:
        yield "<h2>Materials</h2>"
        painted = tileset.properties.get("splats") and tileset.properties.get("layers")
        yield _figure(view.materials(), "Materials", legend) if painted else f"<p>{legend}</p>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _metres(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _scale(stops: Sequence[Colour], low: float, high: float, about: str) -> str:
    bar = f'<i class="scale" style="background:linear-gradient(90deg,{",".join(map(to_css, stops))})"></i>'
    return f"{_metres(low)} m {bar} {_metres(high)} m <span>{about}</span>"


def _figure(image: Image.Image, title: str, caption: str) -> str:
    """`caption` is HTML."""
    image.save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    return f'<figure><img alt="{title}" src="data:image/png;base64,{data}"><figcaption>{caption}</figcaption></figure>'
