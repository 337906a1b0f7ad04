import json
import os
import shutil
from functools import partial
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from cook import store
from cook.lod import quadtree
from tests.pipeline.support import (
    COOK,
    contents,
    cook,
    findings,
    heights,
    mtimes,
    run,
    write_asset,
    write_dem,
)

TILES = "[tiles]\ntile_cells = 16\n"
SIDE = 81
SETTINGS = [
    "mesh.max_error=0.2", "mesh.effort=balanced", "mesh.detail=3", "tiles.normals=false",
    "tiles.base_height=-9", "tiles.materials=false", "tiles.gzip=true", "tiles.tile_cells=20",
    "water.sea_level=0", 'tiles.clip={ points = [[2, 3], [75, 1], [70, 78], [4, 60]] }',
]  # fmt: skip
BRUSH = (
    '[[steps]]\ntool = "raise"\namount = 3\ntarget = {{ mode = "brush", points = [[{}, {}]], radius = 2 }}\n'
)


@pytest.fixture
def asset(tmp_path):
    return write_asset(tmp_path / "a.terrain", heights("hills", 65, 65), TILES)


def version(output):
    return json.loads((output / "layer.json").read_text())["version"]


def random_steps(random, globe):
    """A table of each kind, all at one spot and a few samples across."""
    x, z = random.integers(6, SIDE - 12, 2).tolist()
    brush = f'target = {{ mode = "brush", points = [[{x}, {z}]], radius = 4 }}'
    wide = brush.replace("radius = 4", "radius = 7")
    turned = f'target = {{ mode = "rect", x0 = {x}, z0 = {z}, x1 = {x + 8}, z1 = {z + 4}, rotation = 30 }}'
    line = f"points = [[{x + 0.3}, {z}], [{x + 7}, {z + 4.4}], [{x + 2}, {z + 9}]]"
    steps = [
        f'"raise"\namount = 3\n{brush}',
        f'"flatten"\n{brush}',
        f'"smooth"\nradius = 2\n{brush}',
        f'"noise"\namplitude = 2\nwavelength = 3\nmask = {{ slope = [10, 90] }}\n{brush}',
        f'"terrace"\ninterval = 1\n{brush}',
        f'"corridor"\nwidth = 1.5\nbank_width = 3\n{line}',
        f'"river"\nwidth = 1.2\ndepth = 0.4\nbank_width = 3\n{line}',
        f'"lake"\ndepth = {random.integers(2)}\n{line}',
        f'"paint"\nlayer = "rock"\nmask = {{ height = [0, 99] }}\n{brush}',
        f'"paint-smooth"\nlayer = "rock"\n{brush}',
        f'"noise"\nwavelength = 9\nwarp = 3\ngain = 0.6\nlacunarity = 2.3\nturn = 35\n{turned}',
        f'"stamp"\nfile = "../stamp.png"\nheight_range = [0, 2]\ninterpolation = "cubic"\n{turned}',
        f'"erode"\nname = "gullies"\ntalus = 20\n{wide}\n'
        f'[[steps]]\ntool = "paint"\nlayer = "rock"\nmask = {{ sediment = [0.01, 9] }}\n{wide}',
        f'"lower"\namount = 1\nmask = {{ flow = [6, 1e9], noise = {{ wavelength = 5 }} }}\n{brush}',
        f'"paint"\nlayer = "rock"\nmask = {{ curvature = [0, 90], layer = "grass" }}\n{wide}\n'
        f'[[steps]]\ntool = "raise"\namount = 1\nmask = {{ layer = "rock" }}\n{brush}',
        '"flat"\nenabled = false',
        *[f'"hole"\ntarget = {{ mode = "polygon", {line} }}'] * (not globe),
    ]
    tables = [f"[[breaklines]]\nlevels = 2\n{line}", f"[[refine]]\nmax_error = 0.05\n{brush}"]
    return [f"{table}\n" for table in (*tables, *(f"[[steps]]\ntool = {step}" for step in steps))]


def edits(random, grid, steps, settings, globe):
    """Make every kind of edit once, in a random order, and yield after each."""
    x, z = random.integers(4, SIDE - 8, 2)
    kinds = range(len(random_steps(random, globe)))
    changes = [partial(steps.append, random_steps(random, globe)[kind]) for kind in kinds]
    changes += [
        partial(grid.__setitem__, (z, x), 9),
        partial(grid.__setitem__, (0, x), 9),
        partial(grid.__setitem__, np.s_[x : x + 3, z : z + 4], 1 if globe else np.nan),
        *[lambda: steps and steps.pop(random.integers(len(steps)))] * 2,
        *(partial(settings.append, setting) for setting in SETTINGS),
    ]
    for index in random.permutation(len(changes)):
        yield changes[index]()


@pytest.mark.parametrize("globe", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_any_edits_give_the_bytes_of_a_clean_build(tmp_path, monkeypatch, globe):
    monkeypatch.setattr(quadtree, "PIECE", 3000)
    random = np.random.default_rng(globe)
    grid, steps, settings, partial_builds = 0.3 * heights("hills", SIDE, SIDE), [], [], 0
    Image.fromarray(random.integers(0, 256, (4, 5), np.uint8)).save(tmp_path / "stamp.png")
    head = f'layers = [{{ name = "grass" }}, {{ name = "rock" }}]\n{TILES}' + "anchor = [7, 46]\n" * globe
    turns = 8 if globe else None  # The globe has four tiles or more on each of 22 levels, which is slow.
    for turn, _ in enumerate(islice(edits(random, grid, steps, settings, globe), turns)):
        asset = write_asset(tmp_path / "a.terrain", grid, head + "".join(steps))
        report = cook(asset, tmp_path / "out", settings=["mesh.effort=fast", *settings], jobs=1)
        partial_builds += report.cooked < 0.75 * report.tiles
        if turn % 4 == 3:  # A wrong tile stays until an edit reaches it, and the edits are local.
            cook(asset, tmp_path / f"clean{turn}", settings=["mesh.effort=fast", *settings], jobs=1)
            assert contents(tmp_path / "out") == contents(tmp_path / f"clean{turn}"), turn
    assert partial_builds >= (3 if globe else 12)


def test_a_first_corridor_leaves_a_distant_breakline_as_a_clean_build_has_it(tmp_path):
    recipe = TILES + "[[breaklines]]\npoints = [[1.3, 2.2], [14.1, 13.4], [3.2, 22.7]]\n"
    cook(write_asset(tmp_path / "a.terrain", heights("hills", 65, 65), recipe), tmp_path / "out")
    recipe += '[[steps]]\ntool = "corridor"\nwidth = 1.5\nbank_width = 3\npoints = [[58, 58], [61, 60]]\n'
    asset = write_asset(tmp_path / "a.terrain", heights("hills", 65, 65), recipe)
    assert "2/0/3" not in cook(asset, tmp_path / "out").reasons
    cook(asset, tmp_path / "clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_small_edit_recooks_only_the_tiles_over_it(tmp_path, asset):
    output = tmp_path / "out"
    cook(asset, output)
    before, old = mtimes(output), version(output)
    (asset / "recipe.toml").write_text(TILES + BRUSH.format(8, 8))
    report = cook(asset, output, changes=tmp_path / "changes")
    assert report.reasons == dict.fromkeys(["0/0/0", "1/0/1", "2/0/3"], "a step that reaches it changed")
    touched = {name for name, time in mtimes(output).items() if time != before[name]}
    assert touched == {"0/0/0.qm", "1/0/1.qm", "2/0/3.qm", "layer.json", "manifest.parquet"}
    assert (tmp_path / "changes").read_text() == "".join(f"M\t{name}\n" for name in sorted(touched))
    assert version(output) != old
    assert findings(output, asset, only=tmp_path / "changes") == []
    cook(asset, output, changes=tmp_path / "changes")
    assert (tmp_path / "changes").read_text() == ""


def test_a_touched_file_and_a_fresh_checkout_recook_nothing(tmp_path, asset):
    cook(asset, tmp_path / "out")
    before = mtimes(tmp_path / "out")
    os.utime(asset / "terrain.json")
    assert cook(asset, tmp_path / "out").cooked == 0
    (asset / "recipe.toml").write_text(f"# A comment.\n{TILES}")
    assert cook(asset, tmp_path / "out").cooked == 0
    assert mtimes(tmp_path / "out") == before
    for name in ("a.terrain", "out"):
        shutil.copytree(tmp_path / name, tmp_path / "clone" / name, copy_function=shutil.copy)
    assert cook(tmp_path / "clone/a.terrain", tmp_path / "clone/out").cooked == 0


def test_an_edit_that_keeps_size_and_mtime_is_seen(tmp_path, asset):
    (recipe := asset / "recipe.toml").write_text(TILES + BRUSH.format(8, 8))
    cook(asset, tmp_path / "out")
    then = recipe.stat()
    recipe.write_text(TILES + BRUSH.format(9, 8))
    os.utime(recipe, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert cook(asset, tmp_path / "out").cooked == 3


def test_force_and_a_lost_cache_recook_all_but_touch_nothing(tmp_path, asset):
    cook(asset, tmp_path / "out")
    before = mtimes(tmp_path / "out")
    assert set(cook(asset, tmp_path / "out", force=True).reasons.values()) == {"--force"}
    shutil.rmtree(tmp_path / "out/.cook")
    assert cook(asset, tmp_path / "out").cooked == 21
    assert mtimes(tmp_path / "out") == before


def test_a_new_output_version_recooks_all(tmp_path, asset, monkeypatch):
    cook(asset, tmp_path / "out")
    monkeypatch.setattr(store, "OUTPUT_VERSION", 0)
    reason = "the cooker's output version, PROJ or GEOS changed"
    assert list(cook(asset, tmp_path / "out").reasons.values()) == [reason] * 21


def test_missing_and_damaged_files_are_restored(tmp_path, asset):
    output = tmp_path / "out"
    cook(asset, output)
    whole = contents(output)
    (output / "2/1/1.qm").unlink()
    (output / "1/0/0.qm").write_bytes(whole["1/0/0.qm"][::-1])
    (output / "layer.json").write_text("{")
    assert cook(asset, output).reasons == dict.fromkeys(["1/0/0", "2/1/1"], "its file is missing or damaged")
    assert contents(output) == whole


def test_a_damaged_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setattr(quadtree, "PIECE", 1600)
    grid = heights("hills", 70, 70)
    grid[30:33, 30:33] = np.nan
    dem = write_dem(tmp_path / "a.tif", grid)
    cook(dem, tmp_path / "out", settings=["tiles.tile_cells=32"])
    whole = contents(tmp_path / "out")
    for file in filter(os.path.isfile, (tmp_path / "out/.cook").rglob("*")):
        file.write_bytes(file.read_bytes()[:-9])
    cook(dem, tmp_path / "out", settings=["tiles.tile_cells=32"])
    assert contents(tmp_path / "out") == whole


@pytest.mark.parametrize("keeps_cache", [True, False])
def test_unwanted_tiles_go_and_other_files_stay(tmp_path, asset, keeps_cache):
    output = tmp_path / "out"
    cook(asset, output)
    (output / "2/0/notes.txt").write_text("mine")
    if not keeps_cache:
        shutil.rmtree(output / ".cook")
    cook(asset, output, max_level=1, changes=tmp_path / "changes")
    assert [path.name for path in sorted((output / "2").rglob("*"))] == ["0", "notes.txt"]
    assert (tmp_path / "changes").read_text().count("D\t2/") == 16


def test_a_dry_run_writes_nothing_and_estimates_the_size(tmp_path, asset, cli):
    plan = cook(asset, tmp_path / "out", dry_run=True, stamp=tmp_path / "stamp")
    assert [path.name for path in tmp_path.iterdir()] == ["a.terrain"]
    real = cook(asset, tmp_path / "out")
    assert (plan.tiles, plan.cooked) == (real.tiles, real.cooked)
    assert plan.bytes == pytest.approx(real.bytes, rel=0.25)
    (asset / "recipe.toml").write_text(TILES + BRUSH.format(8, 8))
    before = mtimes(tmp_path / "out")
    out = cli("build", asset, "-o", tmp_path / "out", "--dry-run", "--explain").out
    assert "a 2/0/3: a step that reaches it changed" in out
    assert "3 to cook, 18 reused" in out
    assert mtimes(tmp_path / "out") == before


def test_a_cache_dir_keeps_the_output_clean_and_serves_many(tmp_path, asset):
    for cooked in (21, 0):
        for name, effort in (("one", "fast"), ("two", "balanced")):
            assert cook(asset, tmp_path / name, effort=effort, cache_dir=tmp_path / "cache").cooked == cooked
    assert {path.name for path in (tmp_path / "one").iterdir()} == {*"012", "layer.json", "manifest.parquet"}


def test_a_build_with_nothing_to_do_imports_nothing_heavy(tmp_path, asset):
    cook(asset, tmp_path / "out")
    result = run(*COOK, "build", asset, "-o", tmp_path / "out", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "0 cooked" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pyarrow", "rasterio", "shapely"}
