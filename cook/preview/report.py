"""A tileset's pictures and figures as one HTML file that needs no network and runs no script."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from cook.api import side_files
from cook.api.verify import Report, match_sources, verify
from cook.attributes.textures import Colour, layer_colours
from cook.errors import InputError
from cook.inputs import Inputs
from cook.preview.colours import to_css
from cook.preview.extent import data_rect, name_of, read_rows
from cook.preview.pictures import ERROR_RAMP, MapView, error_map, wireframe
from cook.recipe.discover import Overrides, StrPath, as_overrides, as_paths, find_assets
from cook.runtime.ground import layer_table
from cook.runtime.tileset import Tileset
from cook.tiling import Rect
from cook.verify.findings import TilesetReport, count
from cook.workers import Runner, Threads

_MAX_FINDINGS = 200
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
    """Describe the tileset at `path` in the file `output`. Returns the findings, which it lists too."""
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is an HTML file; end its name with .html")
    tileset = Tileset(path)
    rect = data_rect(tileset)
    checked = verify(tileset.folder, sources, recipe=recipe, settings=settings, jobs=jobs, progress=progress)
    view = MapView(tileset, rect)
    maps = [
        _figure(view.hillshade(), "Hillshade", _scale(view.stops, *view.range)),
        *_materials(tileset, view),
    ]
    inputs = Inputs()
    if sources:
        maps.append(_errors(tileset, rect, sources, as_overrides(recipe, settings), Threads(jobs), inputs))
    side_files.protect_inputs(Path(output), [path, recipe, *as_paths(sources)], inputs)
    rows, columns = view.heights.shape
    parts = [
        *_summary(tileset, rect, checked.tilesets[0]),
        _grid("maps wide" if columns > 2 * rows else "maps", maps),
        "<h2>Levels</h2>",
        *_level_table(tileset, checked.tilesets[0]),
        "<h2>Meshes</h2>",
        _grid("meshes", _wireframes(tileset, rect)),
    ]
    page = _page(name_of(tileset), parts)
    side_files.write(Path(output), page.encode(errors="replace"))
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


def _summary(tileset: Tileset, rect: Rect, checked: TilesetReport) -> Iterator[str]:
    unit = "°" if tileset.tiling.is_globe else " m"
    extent = (
        f"{rect.west:.8g} to {rect.east:.8g}{unit} east, {rect.south:.8g} to {rect.north:.8g}{unit} north"
    )
    yield f'<p class="about">A {tileset.tiling.name} tileset from {extent}.</p>'
    finest, findings = checked.levels[-1], checked.findings
    verdict = count(len(findings), "finding") if findings else f"{len(checked.checks)} checks pass"
    figures = {
        "cook verify": f'<span class="{"failed" if findings else "passed"}">{verdict}</span>',
        "Tiles": f"{sum(level.tiles for level in checked.levels):,}",
        "Triangles, finest level": f"{finest.triangles:,}",
        "Bound": finest.bound and f"{_metres(finest.bound)} m",
        "Measured error": finest.samples and f"{_metres(finest.error)} m",
    }
    cards = (f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items() if value)
    yield f"<dl>{''.join(cards)}</dl>"
    if findings:
        lines = [f"{one.tile}: {one.check}: {one.message}" for one in findings[:_MAX_FINDINGS]]
        if len(findings) > _MAX_FINDINGS:
            lines.append("and more, which cook verify --json lists")
        yield f'<ul class="findings">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>'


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


def _materials(tileset: Tileset, view: MapView) -> Iterator[str]:
    layers = [layer for layer in layer_table(tileset.properties) if layer["name"]]
    legend = " ".join(
        f'<span class="layer"><i style="background:{to_css(colour)}"></i>{escape(str(layer["name"]))}</span>'
        for layer, colour in zip(layers, layer_colours(layers), strict=True)
    )
    if tileset.properties.get("splats") and tileset.properties.get("layers"):
        yield _figure(view.materials(), "Materials", legend)
    elif layers:
        yield _figure(view.in_one_colour(layer_colours(layers)[0]), "Materials", legend)


def _errors(
    tileset: Tileset,
    rect: Rect,
    sources: Sequence[StrPath],
    overrides: Overrides,
    runner: Runner,
    inputs: Inputs,
) -> str:
    from cook.verify.source import open_source

    [asset] = match_sources(tileset.folder, [tileset.folder], find_assets(sources, Inputs())).values()
    with open_source(asset, overrides, tileset, runner, inputs) as terrain:
        image, largest = error_map(tileset, terrain, rect)
    return _figure(image, "Error map", _scale(ERROR_RAMP, 0, largest))


def _wireframes(tileset: Tileset, rect: Rect) -> Iterator[str]:
    for level in filter(tileset.count, reversed(tileset.levels)):
        image, tiles = wireframe(tileset, level, rect)
        shown = f"{tiles[0]} to {tiles[-1]}" if len(tiles) > 1 else str(tiles[0])
        yield _figure(image, f"Wireframe of level {level}", shown, heading=f"Level {level}")


def _grid(kind: str, figures: Iterable[str]) -> str:
    return "\n".join([f'<div class="{kind}">', *figures, "</div>"])


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _metres(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _scale(stops: Sequence[Colour], low: float, high: float) -> str:
    bar = f'<i class="scale" style="background:linear-gradient(90deg,{",".join(map(to_css, stops))})"></i>'
    return f"{_metres(low)} m {bar} {_metres(high)} m"


def _figure(image: Image.Image, title: str, caption: str, heading: str = "") -> str:
    """`caption` is HTML."""
    file = io.BytesIO()
    image.save(file, "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    picture = f'<img alt="{title}" src="data:image/png;base64,{data}">'
    # While its checkbox is checked, the picture fills the window. The label keeps its place in the page.
    toggle = f'<input type="checkbox" aria-label="Enlarge: {title}">'
    frame = f'<label style="--ratio:{image.width / image.height:.4f}">{toggle}{picture}</label>'
    return f"<figure>{frame}<figcaption><b>{heading or title}</b> {caption}</figcaption></figure>"
