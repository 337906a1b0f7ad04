"""What heights are measured from in each output, when the user says nothing."""

import json
import os

import numpy as np
import pyproj
import pytest

import cook
from cook.runtime import HeightSurface
from cook.sources.cache import DECODED
from tests.inputs.cooking import egm96
from tests.inputs.support import WGS84, at, hills, save
from tests.publish.test_height_tiles import centres, decode
from tests.recipe.support import step, write_features, write_recipe
from tests.runtime.test_covers import covers

WEST, NORTH, CELL = 7.5, 43.6, 0.001
MIDDLE = 7.516, 43.584
SEA = float(egm96(*MIDDLE))
LEVEL = np.full((33, 33), 100.0)
QUICK = {"effort": "fast", "max_error": 0.1, "jobs": 1}


def recipe_of(folder, heights=LEVEL, crs=WGS84, keys=(), **tables):
    save(folder / "dem.tif", heights, at(WEST, NORTH, CELL), crs)
    return write_recipe(folder / "a.toml", source=[{"files": ["dem.tif"], **dict(keys)}], **tables)


def globe(recipe):
    cook.build(recipe, out := recipe.with_name("out"), **QUICK).raise_errors()
    assert cook.verify_tiles(out, recipe).ok
    return out


def height(path, point=MIDDLE):
    return cook.query(path, [point]).points[0].height


def in_height_tiles(recipe, point=MIDDLE):
    report = cook.build(recipe, out := recipe.with_name("raster"), format="terrarium", max_error=0.05, jobs=1)
    assert cook.verify_tiles(out, recipe).ok
    for path in out.glob(f"{report.assets[0].levels[-1].level}/*/*"):
        x, y = centres(path)
        if (distance := np.hypot(x - point[0], y - point[1])).min() < CELL:
            return decode(path).flat[distance.argmin()]


@pytest.mark.parametrize(
    ("crs", "keys", "meshes", "images", "source"),
    [
        (WGS84, {}, SEA, 0, 0),
        ("EPSG:4326+3855", {}, SEA, 0, 0),
        ("EPSG:4979", {}, 0, -SEA, 0),
        (WGS84, {"geoid": "none"}, 0, -SEA, 0),
        (WGS84, {"geoid": "egm96"}, SEA, 0, SEA),
        (WGS84, {"height_offset": 5}, 5, 5, 5),
    ],
)
def test_each_output_has_the_datum_that_its_clients_expect(tmp_path, crs, keys, meshes, images, source):
    recipe = recipe_of(tmp_path, crs=crs, keys=keys)
    found = height(globe(recipe)), in_height_tiles(recipe), height(recipe)
    assert found == pytest.approx(np.add((meshes, images, source), 100), abs=0.11)


def test_a_local_tiling_keeps_the_heights_and_is_verified_without_its_flag(tmp_path):
    cook.build(recipe := recipe_of(tmp_path), out := tmp_path / "out", tiling="local", **QUICK).raise_errors()
    point = pyproj.Transformer.from_crs(WGS84, 32632, always_xy=True).transform(*MIDDLE)
    assert height(out, point) == pytest.approx(100) and cook.verify_tiles(out, recipe).ok


def test_the_sea_goes_on_beyond_the_data_and_a_query_gives_both_heights(tmp_path, cli):
    out = globe(recipe_of(tmp_path, 0 * LEVEL))
    for answer in cook.query(out, [MIDDLE, (7.49, 43.584)]).points:
        assert (answer.height, answer.height_above_sea) == pytest.approx((SEA, 0), abs=0.3)
    assert "above the sea" in cli("query", out, "--at", "7.516,43.584").out


def test_the_geoid_that_a_file_names_is_used_once_it_is_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PROJ_DATA", f"{tmp_path}{os.pathsep}{pyproj.datadir.get_data_dir()}")
    recipe = recipe_of(tmp_path, crs="EPSG:4326+3855")
    assert height(globe(recipe)) == pytest.approx(100 + SEA, abs=0.1)
    save(tmp_path / "us_nga_egm08_25.tif", np.full((3, 3), 60.0), at(7, 45, 1), WGS84)
    [answer] = cook.query(globe(recipe), [MIDDLE]).points
    assert (answer.height, answer.height_above_sea) == pytest.approx((160, 100), abs=0.1)
    assert height(recipe) == 100


@pytest.mark.parametrize("east", ["same group", "none", "named"])
def test_sheets_with_unlike_datums_meet_with_no_step(tmp_path, east):
    row, column = np.mgrid[:33, 33:66] * CELL
    heights = LEVEL + (0 if east == "named" else egm96(WEST + column, NORTH - row))
    save(tmp_path / "a.tif", LEVEL, at(WEST, NORTH, CELL), WGS84)
    save(
        tmp_path / "b.tif", heights, at(WEST + 33 * CELL, NORTH, CELL), "EPSG:4979" if " " in east else WGS84
    )
    other = {"files": ["b.tif"], "geoid": "none" if east == "none" else "egm96"}
    sources = [{"files": ["*.tif"]}] if " " in east else [{"files": ["a.tif"]}, other]
    recipe, points = write_recipe(tmp_path / "a.toml", source=sources), [(7.531, 43.59), (7.534, 43.59)]
    for path in (recipe, globe(recipe)):
        assert height(path, points[0]) == pytest.approx(height(path, points[1]), abs=0.2)
    assert in_height_tiles(recipe, points[1]) == pytest.approx(100, abs=0.1)


def test_a_shifted_sheet_gets_no_geoid_beside_one_that_does(tmp_path):
    save(tmp_path / "a.tif", LEVEL, at(WEST, NORTH, CELL), WGS84)
    save(tmp_path / "b.tif", LEVEL, at(WEST + 33 * CELL, NORTH, CELL), WGS84)
    sources = [{"files": ["a.tif"]}, {"files": ["b.tif"], "height_offset": 47}]
    recipe = write_recipe(tmp_path / "a.toml", source=sources)
    for path, west in ((recipe, 100), (globe(recipe), 100 + SEA)):
        assert (height(path), height(path, (7.55, 43.59))) == pytest.approx((west, 147), abs=0.1)


@pytest.mark.parametrize("keys", [{}, {"geoid": "none"}, {"geoid": "egm96"}])
def test_an_asset_keeps_its_datum_as_a_source(tmp_path, keys):
    alone = height(globe(recipe_of(tmp_path, keys=keys)))
    world = write_recipe(tmp_path / "world.toml", source=[{"files": ["a.toml"]}])
    assert height(globe(world)) == pytest.approx(alone, abs=0.01)


@pytest.mark.parametrize(("datum", "above"), [({}, SEA), ({"datum": "ellipsoid"}, 0)])
@pytest.mark.parametrize("crs", [WGS84, "EPSG:4979"])
def test_a_recipes_heights_count_from_sea_level_unless_it_says_otherwise(tmp_path, crs, datum, above):
    road = step("corridor", points=[[7.5, 43.5845, 120], [7.532, 43.5845, 120]], width=20)
    out = globe(recipe_of(tmp_path, crs=crs, steps=[step("flat", height=120), road], **datum))
    assert [height(out), height(out, (7.516, 43.5845))] == pytest.approx([120 + above] * 2, abs=0.11)


def test_steps_give_the_globe_the_ground_that_they_give_every_other_output(tmp_path):
    steps = [step("erode"), step("raise", amount=9, mask={"height": [200, 999]})]
    recipe = recipe_of(tmp_path, hills(33, 33), steps=steps)
    y, x = np.mgrid[1:32, 1:32] * CELL
    cook.build(recipe, out := tmp_path / "out", **QUICK).raise_errors()
    tiles, source = (HeightSurface.open(path).height(WEST + x, NORTH - y) for path in (out, recipe))
    assert tiles - source == pytest.approx(egm96(WEST + x, NORTH - y), abs=0.11)


def test_a_tileset_that_records_no_geoid_is_verified_against_the_sources_own_heights(tmp_path):
    out = globe(recipe_of(tmp_path, keys={"height_offset": 0}))
    assert not cook.verify_tiles(out, tmp_path / "dem.tif").ok
    layer = json.loads((out / "layer.json").read_bytes())
    del layer["cook"]["geoid"]
    (out / "layer.json").write_text(json.dumps(layer), "utf-8")
    assert cook.verify_tiles(out, tmp_path / "dem.tif").ok


def test_a_plateau_gets_a_note_whose_advice_works(tmp_path):
    recipe = recipe_of(tmp_path, 20 * LEVEL)
    [note] = cook.build(recipe, out := tmp_path / "out", effort="fast").assets[0].notes
    assert "`tiles.base_height = 2000`" in note
    assert not cook.build(recipe, out, effort="fast", settings=["tiles.base_height=2000"]).assets[0].notes
    assert height(out, (7.49, 43.584)) == pytest.approx(2000 + SEA, abs=11)


def test_no_source_stays_open(tmp_path):
    psutil = pytest.importorskip("psutil")
    surface = HeightSurface.open(recipe := recipe_of(tmp_path, hills(33, 33)))
    globe(recipe)
    DECODED.clear()
    assert surface.height(*MIDDLE) > 0
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_water_and_bridges_on_the_globe_rise_with_the_ground(tmp_path):
    bridge = ("LineString", [[7.501, 43.598, 130], [7.503, 43.598, 130]], {"bridge": "yes"})
    road = ("LineString", [[7.503, 43.598, 130], [7.505, 43.598, 130]])
    lake = step("lake", points=[[7.51, 43.58], [7.52, 43.58], [7.52, 43.59]], level=99, depth=5)
    steps = [lake, step("corridor", file=write_features(tmp_path / "a.json", bridge, road), width=6)]
    recipe = recipe_of(tmp_path, steps=steps)
    cook.build(recipe, out := tmp_path / "out", format="3d-tiles", effort="fast", jobs=1).raise_errors()
    assert covers(out, "water")[..., 2] == pytest.approx(99 + SEA, abs=0.2)
    assert cook.query(out, [(7.502, 43.598)]).points[0].decks == pytest.approx([130 + SEA], abs=0.3)
