"""The CPU time of every command and tool, on a small and a large input, by the command line and from Python.

A new command or export gets a row in `COMMANDS`, and a new tool one in `TOOLS`.
"""

import contextlib
import functools
import http.server
import json
import shutil
import tarfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from bench.dems import hills, write_hills, write_hills_asset
from bench.harness import RUNS, Run, cook, python, show
from bench.release import COMMIT, Cook, in_turns, released
from cook.editing.tool import registry

SIDES = 257, 1025
SPACING = 30

# A command line, and the same call of the API. Each runs in the folder that `_write_inputs` fills.
COMMANDS = {
    "build": ("build H.terrain -o out --jobs 1", "build('H.terrain', 'out', jobs=1)"),
    "build a DEM": ("build dem.tif -o out --jobs 1", "build('dem.tif', 'out', jobs=1)"),
    "build a .tar.gz": ("build sheets.tar.gz -o out --jobs 1", "build('sheets.tar.gz', 'out', jobs=1)"),
    "build a site": ("build site.toml -o out --jobs 1", "build('site.toml', 'out', jobs=1)"),
    "build 3D Tiles": (
        "build H.terrain -o out --format 3d-tiles --jobs 1",
        "build('H.terrain', 'out', format='3d-tiles', jobs=1)",
    ),
    "build paved roads": (
        "build roads.toml -o out --format 3d-tiles --jobs 1",
        "build('roads.toml', 'out', format='3d-tiles', jobs=1)",
    ),
    "verify": ("verify tiles --jobs 1", "verify_tiles('tiles', jobs=1)"),
    "verify --source": (
        "verify tiles --source H.terrain --jobs 1",
        "verify_tiles('tiles', 'H.terrain', jobs=1)",
    ),
    "verify a site": ("verify site --source site.toml --jobs 1", "verify_tiles('site', 'site.toml', jobs=1)"),
    "verify a URL": ("verify {url}/tiles --jobs 1", "verify_tiles('{url}/tiles', jobs=1)"),
    "check": ("check H.terrain", "check('H.terrain')"),
    "inspect a source": ("inspect H.terrain", "inspect('H.terrain')"),
    "inspect a tileset": ("inspect tiles", "inspect('tiles')"),
    "tools": ("tools", "tools()"),
    "new": ("new out.terrain --noise --samples {side}", "new('out.terrain', noise=True, samples={side})"),
    "bake": ("bake dem.tif -o out.terrain", "bake('dem.tif', 'out.terrain')"),
    "set": ("set H.terrain --name one", "set_properties('H.terrain', name='other')"),
    "query a tileset": ("query tiles --points points.csv", "query('tiles', table='points.csv')"),
    "query a source": ("query H.terrain --points points.csv", "query('H.terrain', table='points.csv')"),
    "query a DEM": ("query dem.tif --points places.csv", "query('dem.tif', table='places.csv')"),
    "export .png": ("export H.terrain -o out.png", "export('H.terrain', 'out.png')"),
    "export .exr": ("export H.terrain -o out.exr", "export('H.terrain', 'out.exr')"),
    "export .tif": ("export dem.tif -o out.tif", "export('dem.tif', 'out.tif')"),
    "export .glb": ("export tiles -o out.glb", "export('tiles', 'out.glb')"),
    "export .pmtiles": ("export dem.tif -o out.pmtiles", "export('dem.tif', 'out.pmtiles')"),
    "export .geojson": ("export roads.toml -o out.geojson", "export('roads.toml', 'out.geojson')"),
    "export --mask": (
        "export H.terrain -o out.png --mask flow",
        "export('H.terrain', 'out.png', mask='flow')",
    ),
    "export --landscape": (
        "export H.terrain -o out --landscape",
        "export('H.terrain', 'out', landscape=True)",
    ),
    "diff": ("diff tiles coarser --tolerance 1000", "diff('tiles', 'coarser')"),
    "diff --volumes": ("diff tiles coarser --volumes", "volumes('tiles', 'coarser')"),
    "report": ("report tiles -o out.html --jobs 1", "write_report('tiles', 'out.html', jobs=1)"),
    "publish": ("publish tiles out", "publish('tiles', 'out')"),
}

# The keys of a step that spans the terrain, in which {near}, {middle} and {far} are metres along each axis.
_LINE = "points = [[{near}, {near}], [{middle}, {far}], [{far}, {near}]]"
TOOLS = {
    "corridor": f"{_LINE}\nwidth = 20",
    "erode": "",
    "flat": "",
    "flatten": "",
    "hole": f'target = {{{{ mode = "polygon", {_LINE} }}}}',
    "lake": _LINE,
    "lower": "amount = 2",
    "noise": "amplitude = 20\nwavelength = 900",
    "paint": 'layer = "rock"\nmask = {{ slope = [20, 90] }}',
    "paint-flatten": 'layer = "rock"\ncoverage = 0.4',
    "paint-import": 'layer = "rock"\nfile = "grey.png"',
    "paint-noise": 'layer = "rock"\namount = 200\nwavelength = 900',
    "paint-smooth": 'layer = "rock"',
    "perlin": "",
    "raise": f'amount = 2\ntarget = {{{{ mode = "brush", radius = {{near}}, {_LINE} }}}}',
    "river": f"{_LINE}\nwidth = 20",
    "smooth": "radius = 120",
    "stamp": 'file = "grey.png"\nheight_range = [0, 50]\nat = [{middle}, {middle}]\nsize = {far}',
    "terrace": "interval = 20",
}
_PAINTED = 'source = [{ files = ["H.terrain"] }]\nlayers = [{ name = "grass" }, { name = "rock" }]\n'
_PAVED_ROADS = """steps = [
    { tool = "corridor", width = 8, file = "roads.geojson" },
    { tool = "paint", layer = "rock", along = "all-corridors" },
]
"""
_SITE = 'source = [{ files = ["dem.tif"] }]\ntiles = { base = "../world", parent_url = "../../world/" }\n'
_SHEET = 64  # Samples across a sheet in the archive.


def commands(data: Path, scratch: Path) -> None:
    folders = [_write_inputs(scratch, side) for side in SIDES]
    cook("build", data / "etopo1_1deg.tif", "-o", scratch / "world")
    for side, folder in zip(SIDES, folders, strict=True):
        _write_sheets(folder, side)
        _write_roads(folder, side)
        (folder / "site.toml").write_text(_SITE)
        cook("build", folder / "site.toml", "-o", folder / "site")
    _show_table(COMMANDS, folders)


def commands_against_release(_data: Path, scratch: Path) -> None:
    """The time for each added sample, which leaves start-up out."""
    folders, old = [_write_inputs(scratch, side) for side in SIDES], released(scratch)
    ceilings = {"query a tileset": 0.125, "export --landscape": 0.5, "export .pmtiles": 0.5, "diff": 0.5}
    for name, ceiling in ceilings.items():
        added, line = np.zeros(2), COMMANDS[name][0].split()
        for sign, folder in zip((-1, 1), folders, strict=True):
            runs = in_turns(old, lambda program, at=folder, line=line: _run(at, program, *line))
            added += [sign * run.cpu for run in runs]
        show(f"{name}: CPU time for a million more", added[1] * 1e6 / (SIDES[1] ** 2 - SIDES[0] ** 2), "s")
        show(f"  against {COMMIT}", added[1] / added[0], "×", ceiling)
    (folders[1] / "more.csv").write_bytes(4 * (folders[1] / "points.csv").read_bytes())
    few, many = (
        _run(folders[1], cook, "query", "tiles", "--points", table) for table in ("points.csv", "more.csv")
    )
    show("query of a million points: peak memory", few.megabytes, "MB")
    show("  of four million, against that", many.megabytes / few.megabytes, "×", 1.1)


def tools(_data: Path, scratch: Path) -> None:
    """Each tool is one step of a recipe, whose heights or weights are exported."""
    assert TOOLS.keys() == registry().keys(), "give each tool a row in TOOLS"
    folders = [_write_inputs(scratch, side) for side in SIDES]
    rows = {"build": COMMANDS["build"]}
    for name, keys in TOOLS.items():
        for side, folder in zip(SIDES, folders, strict=True):
            width = SPACING * (side - 1)
            step = keys.format(near=width * 0.1, middle=width * 0.5, far=width * 0.9)
            (folder / f"{name}.toml").write_text(f'{_PAINTED}[[steps]]\ntool = "{name}"\n{step}\n')
        flag, keyword = (" --layer rock", ", layer='rock'") if name.startswith("paint") else ("", "")
        rows[name] = f"export {name}.toml -o out.png{flag}", f"export('{name}.toml', 'out.png'{keyword})"
    _show_table(rows, folders)


def _write_inputs(scratch: Path, side: int) -> Path:
    """An asset and a DEM of `side`² samples, two tilesets, and a point to query for each sample."""
    (folder := scratch / str(side)).mkdir()
    asset = write_hills_asset(folder / "H.terrain", side, SPACING)
    write_hills(folder / "dem.tif", side)
    Image.fromarray((hills(0, 0, side, side) // 8).astype(np.uint8)).save(folder / "grey.png")
    cook("build", asset, "-o", folder / "tiles", "--jobs", 1)
    cook("build", asset, "-o", folder / "coarser", "--jobs", 1, "--max-error", 10)
    samples = np.random.default_rng(0).uniform(0, side - 1, (side**2, 2))
    np.savetxt(folder / "points.csv", samples * SPACING, "%.2f", ",")
    np.savetxt(folder / "places.csv", samples / (1200, -1200) + (10, 50), "%.6f", ",")
    return folder


def _write_sheets(folder: Path, side: int) -> None:
    """The DEM again, as an archive of small sheets."""
    with tarfile.open(folder / "sheets.tar.gz", "w:gz") as archive:
        for row, column in np.ndindex(side // _SHEET, side // _SHEET):
            sheet = write_hills(folder / "sheet.tif", _SHEET, row * _SHEET, column * _SHEET)
            archive.add(sheet, f"{column}_{row}.tif")


def _write_roads(folder: Path, side: int) -> None:
    """A recipe with a winding, paved road across the asset for each 128 rows."""
    x = np.arange(4, side - 4, 4)
    lines = [SPACING * np.column_stack([x, row + 9 * np.sin(x / 20)]) for row in range(64, side, 128)]
    roads = {"type": "MultiLineString", "coordinates": np.array(lines).tolist()}
    (folder / "roads.geojson").write_text(json.dumps(roads))
    (folder / "roads.toml").write_text(_PAINTED + _PAVED_ROADS)


class _Host(http.server.SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _serving(folder: Path) -> Iterator[str]:
    """Serve a folder from this process, whose time is not counted, and yield its URL."""
    handler = functools.partial(_Host, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _run(folder: Path, program: Cook, *arguments: str) -> Run:
    """Run in `folder`, without the outputs of earlier runs."""
    for path in folder.glob("out*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    with contextlib.chdir(folder):
        return program(*arguments)


def _show_table(rows: dict[str, tuple[str, str]], folders: list[Path]) -> None:
    """The last column is the command's time for each added sample, against that of the first row."""
    sizes = "".join(f"{f'{side}²':>8}" for side in SIDES)
    print(
        f"{'CPU seconds':<22}{'command line':>16}{'Python':>16}\n{'':<22}{sizes * 2}{'MB':>7}{'× build':>9}"
    )
    unit = None
    for name, (line, call) in rows.items():
        typed, called = [], []
        for side, folder in zip(SIDES, folders, strict=True):
            with _serving(folder) as url:
                words = line.format(side=side, url=url).split()
                code = f"import cook; cook.{call.format(side=side, url=url)}"
                rounds = [(_run(folder, cook, *words), _run(folder, python, "-c", code)) for _ in range(RUNS)]
            for runs, tries in zip((typed, called), zip(*rounds, strict=True), strict=True):
                runs.append(min(tries, key=lambda run: run.cpu))
        added = typed[1].cpu - typed[0].cpu
        unit = unit or added
        seconds = "".join(f"{run.cpu:8.2f}" for run in typed + called)
        print(f"{name:<22}{seconds}{typed[1].megabytes:7.0f}{added / unit:9.2f}", flush=True)
