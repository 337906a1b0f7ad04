"""From sources to verified tiles."""

import json

import numpy as np
import pyproj
import pytest
from rasterio.transform import Affine

from cook.errors import InputError
from cook.runtime import Tileset
from tests.inputs.cooking import cook, source
from tests.inputs.forms import DEMS, HEIGHTMAPS, SURFACE, document, npy, picture, write
from tests.inputs.support import UTM, WGS84, at, hills, save

ONE_TILE = {"tiling": "local", "tile_cells": 64}
SMALL = {"tile_cells": 32}
ARC = 1 / 1200


def lon_lat(x, y, crs=UTM):
    return pyproj.Transformer.from_crs(crs, WGS84, always_xy=True).transform(x, y)


def test_one_surface_in_every_form_gives_the_same_tile(tmp_path):
    expected = cook(tmp_path / "json", source(document(tmp_path)), tiles=ONE_TILE).verified()
    row, column = np.mgrid[:33, :48] * 10.0
    np.testing.assert_allclose(expected.height(column, row), SURFACE, atol=1)
    for form, make in (HEIGHTMAPS | DEMS).items():
        (folder := tmp_path / form).mkdir()
        path, settings = make(folder)
        if form in DEMS:
            tiles = ONE_TILE | {"origin": [500_000, 5_000_000]}
        else:
            settings, tiles = settings | {"spacing": 10}, ONE_TILE
        cooked = cook(folder / "out", source(path, **settings), tiles=tiles)
        assert not cooked.report.warnings, form
        if "feet" in form:  # Its heights differ in the last bit, which may break a tie the other way.
            np.testing.assert_allclose(cooked.height(500_000 + column, 5_000_000 - row), SURFACE, atol=1)
        else:
            assert cooked.files() == expected.files(), form


def test_two_sheets_give_the_tiles_of_one_file(tmp_path):
    heights = hills(81, 41)
    heights[37:44, 10:15] = np.nan
    north = save(tmp_path / "north.tif", heights[:41], at(6, 45, ARC), WGS84)
    south = save(tmp_path / "south.tif", heights[40:], at(6, 45 - 40 * ARC, ARC), WGS84)
    whole = save(tmp_path / "whole.tif", heights, at(6, 45, ARC), WGS84)
    parts = cook(tmp_path / "parts", source(north, south), tiles=SMALL).verified()
    assert parts.files() == cook(tmp_path / "whole", source(whole), tiles=SMALL).files()


def test_a_fine_patch_in_a_coarse_dem(tmp_path):
    coarse = save(tmp_path / "coarse.tif", hills(60, 60), at(8.98, 45.18, ARC), WGS84)
    fine = save(tmp_path / "fine.tif", 200 + hills(60, 60, 1) / 20, at(500_000, 5_000_000, 1))
    cooked = cook(tmp_path / "out", source(coarse), source(fine, blend=10)).verified()
    x, y = lon_lat(500_030, 4_999_970)
    assert cooked.above_sea(x, y) == pytest.approx(200 + hills(60, 60, 1)[30, 30] / 20, abs=0.1)
    assert cooked.above_sea(8.98 + 50 * ARC, 45.18 - 5 * ARC) == pytest.approx(hills(60, 60)[5, 50], abs=9.3)
    assert all(abs(rect.west - x) + abs(rect.south - y) < 0.01 for rect, _ in cooked.finest())


def test_patches_far_apart_and_a_sheet_added_to_them(tmp_path):
    save(tmp_path / "a.tif", hills(20, 20), at(6, 45, ARC), WGS84)
    sheets = source("*.tif")
    alone = cook(tmp_path / "out", sheets).files()
    save(tmp_path / "b.tif", hills(20, 20, 1), at(9, 49, ARC), WGS84)  # 500 km away.
    both = cook(tmp_path / "out", sheets).verified()
    assert both.report.tiles < 2 * len(alone) + 20
    assert both.report.reused >= sum(tile.level > 6 for tile in alone) > 0


def test_an_abutting_sheet_recooks_only_the_tiles_that_it_meets(tmp_path):
    heights = hills(40, 260) / 10
    save(tmp_path / "a.tif", heights[:, :220], at(6, 45, ARC), WGS84)
    cook(tmp_path / "out", source("*.tif"), tiles=SMALL)
    save(tmp_path / "b.tif", heights[:, 220:], at(6 + 220 * ARC, 45, ARC), WGS84)
    cooked = cook(tmp_path / "out", source("*.tif"), tiles=SMALL).verified()
    tileset = Tileset(cooked.folder)
    rects = [tileset.tiling.rect(tile) for tile in cooked.files()]
    far = [rect for rect in rects if rect.east + rect.width < 6 + 220 * ARC]
    assert cooked.report.reused >= len(far) > 10


@pytest.mark.parametrize("east_cells", [32, 24])
def test_a_world_of_assets_has_no_crack(east_cells, tmp_path):
    """They meet along x = 0, on one lattice or on unlike ones."""
    for name, cells in (("West", 32), ("East", east_cells)):
        (asset := tmp_path / f"{name}.terrain").mkdir()
        grid = {"version": 1, "name": name, "width": cells + 1, "depth": cells + 1, "sizeX": 64, "sizeZ": 64}
        heights = hills(cells + 1, cells + 1, len(name)) / 20
        write(asset / "terrain.json", json.dumps(grid | {"heights": heights.ravel().tolist()}))
    world = cook(
        tmp_path / "out", source("West.terrain", offset=[-64, 10]), source("East.terrain", offset=[0, 10])
    )
    z = np.linspace(10, 74, 200)
    west, east = (world.verified().height(x, z) for x in (-1e-4, 1e-4))
    np.testing.assert_allclose(west, east, atol=0.02, equal_nan=False)
    assert world.height(-64, 10) == pytest.approx(hills(33, 33, 4)[0, 0] / 20, abs=0.2)


def test_clip_keeps_a_polygon_or_a_strip(tmp_path):
    path = source(npy(tmp_path / "t.npy", hills(65, 65) / 10))
    triangle = cook(tmp_path / "a", path, tiles={"clip": {"points": [[2, 2], [60, 2], [2, 60]]}}).verified()
    assert np.isnan(triangle.height([10, 30.5, 31.5, 1], [10, 30.5, 31.5, 1])).tolist() == [0, 0, 1, 1]
    strip = cook(
        tmp_path / "b", path, tiles={"clip": {"points": [[0, 8], [64, 8]], "distance": 3}}
    ).verified()
    assert np.isnan(strip.height([30] * 4, [4.5, 5.5, 10.5, 11.5])).tolist() == [1, 0, 0, 1]
    assert len(strip.finest()) == 4


def test_clip_on_the_globe_takes_geojson_as_people_save_it(tmp_path):
    dem = source(save(tmp_path / "t.tif", hills(200, 200) / 10, at(500_000, 5_000_000, 30)))
    line = {"type": "LineString", "coordinates": [lon_lat(500_500, 4_999_000), lon_lat(501_500, 4_999_000)]}
    write(tmp_path / "voie ferrée.GeoJSON", json.dumps(line, indent=1).replace("\n", "\r\n").encode("utf-16"))
    clip = {"file": "voie ferrée.GeoJSON", "distance": 100}
    cooked = cook(tmp_path / "out", dem, tiles={"clip": clip}).verified()
    assert cooked.above_sea(*lon_lat(500_900, 4_998_980)) == pytest.approx(
        hills(200, 200)[34, 30] / 10, abs=3
    )
    assert cooked.above_sea(*lon_lat(501_000, 4_998_500)) == pytest.approx(0, abs=3)


def coast(folder):
    """Sea at 0 west of 7.02° east, and land rising from there."""
    heights = np.maximum(0, np.arange(60.0) - 24) * 20 + np.zeros((60, 1))
    return save(folder / "coast.tif", heights, at(7, 44, ARC), WGS84)


@pytest.mark.parametrize("undulation", [48, -30])
def test_the_sea_follows_the_geoid(undulation, tmp_path):
    geoid = save(tmp_path / "geoid.tif", undulation + np.mgrid[-1:2, -1:2][1], at(6, 45, 1), WGS84)
    cooked = cook(
        tmp_path / "out",
        source(coast(tmp_path), geoid=geoid),
        mesh={"max_error": 0.5},
        water={"sea_level": 0},
    )
    assert cooked.verified().height(7.01, 43.98) == pytest.approx(undulation, abs=0.52)
    assert [cooked.is_water(x, 43.98) for x in (7.005, 7.019, 7.022)] == [True, True, False]
    assert "geoid.tif" in cooked.report.datum


@pytest.mark.parametrize("kind", ["polygon", "geotiff", "image"])
def test_water_from_a_polygon_or_a_raster(kind, tmp_path):
    """The northern half is a lake, with an island in the rasters."""
    lake = np.zeros((60, 60), np.uint8)
    lake[:30], lake[8:16, 8:16] = 1, 0
    water = {
        "polygon": {"points": [[7, 44], [7.05, 44], [7.05, 43.975], [7, 43.975], [7, 43.98], [7.02, 43.98]]},
        "geotiff": {"raster": save(tmp_path / "lake.tif", lake, at(7, 44, ARC), WGS84, nodata=0)},
        "image": {"raster": picture(tmp_path / "lake.png", lake * 255)},
    }[kind]
    cooked = cook(tmp_path / "out", source(coast(tmp_path)), water=water).verified()
    assert [cooked.is_water(*at) for at in ((7.03, 43.99), (7.03, 43.96), (7.008, 43.99))] == [
        True,
        False,
        False,
    ]
    assert not cooked.report.warnings


def test_longitudes_from_0_to_360_give_the_same_ground(tmp_path):
    row, column = np.mgrid[:20, :20]
    path = save(tmp_path / "t.tif", hills(20, 20), at(288, 44, ARC), WGS84)
    cooked = cook(tmp_path / "out", source(path), mesh={"max_error": 1}).verified()
    np.testing.assert_allclose(cooked.above_sea(-72 + column * ARC, 44 - row * ARC), hills(20, 20), atol=1)


@pytest.mark.parametrize("form", ["one file", "two sheets", "0 to 360", "utm"])
def test_ground_runs_on_across_the_antimeridian_and_greenwich(form, tmp_path):
    """No sample lies on the meridian, so the cell across it must be found."""
    heights, meridian = np.full((20, 20), 900.0), 0 if form == "0 to 360" else 180
    if form == "utm":
        x, y = pyproj.Transformer.from_crs(WGS84, "EPSG:32760", always_xy=True).transform(180, -17)
        save(tmp_path / "a.tif", heights, at(x - 900, y, 90), "EPSG:32760")
    elif form == "one file":
        save(tmp_path / "a.tif", heights, at(180 - 9.5 * ARC, -17, ARC), WGS84)
    else:
        save(tmp_path / "a.tif", heights, at((meridian or 360) - 19.5 * ARC, -17, ARC), WGS84)
        save(tmp_path / "b.tif", heights, at(-meridian + 0.5 * ARC, -17, ARC), WGS84)
    cooked = cook(tmp_path / "out", source("*.tif"), mesh={"max_error": 1}).verified()
    x = [meridian - 3 * ARC, meridian - 1e-9, -meridian + 1e-9, -meridian + 3 * ARC]
    np.testing.assert_allclose(cooked.above_sea(x, [-17.008] * 4), 900, atol=1)


@pytest.mark.parametrize(
    ("west", "north", "shape"), [(-180, 90, (37, 73)), (-177.5, 87.5, (36, 72)), (0, 90, (37, 72))]
)
def test_a_whole_globe_is_closed(west, north, shape, tmp_path):
    def ground(x, y):
        return 3000 + 2000 * np.cos(np.radians(y)) * np.sin(np.radians(x + 20))

    row, column = np.indices(shape) * 5
    path = save(tmp_path / "t.tif", ground(west + column, north - row), at(west, north, 5), WGS84)
    cooked = cook(tmp_path / "out", source(path), mesh={"max_error": 20_000}).verified()
    x, y = np.meshgrid([-180, -179, -1, 0, 179, 180], np.linspace(-90, 90, 37))
    heights = cooked.height(x, y)
    np.testing.assert_allclose(heights[:, 0], heights[:, -1], atol=0.2)
    assert 900 < heights.min() <= heights.max() < 5100


@pytest.mark.slow
@pytest.mark.parametrize(("crs", "pole"), [("EPSG:3031", -90), ("EPSG:3413", 90)])
def test_a_polar_grid_covers_its_pole(crs, pole, tmp_path):
    path = save(tmp_path / "t.tif", 2000 + hills(21, 21) / 100, at(-500_000, 500_000, 50_000), crs)
    cooked = cook(tmp_path / "out", source(path)).verified()
    x, y = np.meshgrid(np.linspace(-180, 180, 13), [pole, pole * 0.98])
    np.testing.assert_allclose(cooked.above_sea(x, y), 2002, atol=3)


def test_a_rotated_grid(tmp_path):
    path = save(tmp_path / "t.tif", SURFACE, Affine(8, 6, 500_000, 6, -8, 5_000_000))
    row, column = np.mgrid[1:32, 1:47] + 0.5
    x, y = 500_000 + 8 * column + 6 * row, 5_000_000 + 6 * column - 8 * row
    for tiling, places in (("local", (x, y)), ("globe", lon_lat(x, y))):
        cooked = cook(tmp_path / tiling, source(path), tiles={"tiling": tiling}).verified()
        heights = cooked.above_sea(*places) if tiling == "globe" else cooked.height(*places)
        np.testing.assert_allclose(heights, SURFACE[1:-1, 1:-1], atol=1.001)


def test_another_planet_is_refused_on_the_globe_only(tmp_path):
    mars = source(save(tmp_path / "t.tif", SURFACE, at(1000, 1000, 10), "IAU_2015:49910"))
    with pytest.raises(InputError, match="not on the Earth; cook it with --tiling local"):
        cook(tmp_path / "out", mars)
    assert cook(tmp_path / "out", mars, tiles={"tiling": "local"}).height(1000, 1000) == pytest.approx(
        SURFACE[0, 0], abs=1
    )


def test_the_command_gives_cause_and_remedy_and_the_remedy_works(cli, tmp_path):
    path, out = HEIGHTMAPS["terrarium"](tmp_path)[0], tmp_path / "out"
    refused = cli("build", path, "-o", out)
    assert (refused.status, out.exists()) == (2, False)
    assert "--set source.encoding=terrarium" in refused.err
    assert cli("build", path, "-o", out, "--effort", "fast", "--set", "source.encoding=terrarium").status == 0
