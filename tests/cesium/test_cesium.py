"""Real CesiumJS reads and draws what we cook."""

import json

import numpy as np
import pytest
from PIL import Image
from pyproj import Transformer

from cook.api.verify import verify
from cook.runtime.tileset import Tileset
from tests.cesium.browser import judge
from tests.inputs.cooking import egm96
from tests.verify.support import cook, edit_tile, hills, middle_tile, renumber, write_dem

pytestmark = pytest.mark.browser

CELL = 1 / 1200  # About 90 m.
WEST, NORTH = 8.9, 46.6


def sample(folder, longitudes, latitudes):
    """The heights that CesiumJS gives, and the level that each is from."""
    points = folder.with_name("points.json")
    points.write_text(json.dumps(np.column_stack([np.ravel(longitudes), np.ravel(latitudes)]).tolist()))
    report = judge("sample.mjs", folder, points)
    assert report["ok"], report["errors"] + report["notFound"]
    return np.array(report["heights"]), np.array(report["levels"])


def shoot(folder, longitude, latitude, height, *flags):
    """The report of a picture, with the spread of its brightness as `relief`."""
    path = folder.with_name(f"{longitude}_{latitude}_{height}.png")
    report = judge("shot.mjs", folder, longitude, latitude, height, path, *flags)
    return report | {"relief": path.exists() and np.asarray(Image.open(path))[180:, :, 1].std()}


def finest(folder):
    return Tileset(folder).levels[-1]


@pytest.mark.parametrize(("effort", "zipped"), [("fast", True), ("balanced", False)])
def test_a_dem_has_the_right_heights_and_draws(tmp_path, effort, zipped):
    heights = hills(200, 150) + np.random.default_rng(1).normal(0, 4, (200, 200))
    dem = write_dem(tmp_path / "dem.tif", heights, WEST, NORTH, CELL)
    folder = cook(dem, tmp_path / "out", max_error=5, effort=effort, gzip=zipped)
    rows, columns = np.random.default_rng(2).integers(200, size=(2, 3000))
    found, levels = sample(folder, WEST + CELL * columns, NORTH - CELL * rows)
    found -= egm96(WEST + CELL * columns, NORTH - CELL * rows)
    assert set(levels) == {finest(folder)} and 4 < np.abs(found - heights[rows, columns]).max() <= 5.001
    report = shoot(folder, WEST + 0.08, NORTH - 0.15, 2500, "--pitch=-25")
    assert report["ok"] and report["vertexNormals"] and report["deepestLevel"] == finest(folder), report
    assert report["relief"] > 10


def test_the_judge_sees_a_tile_turned_over(tmp_path):
    def turn_over(tile):
        tile.triangles = tile.triangles[:, ::-1]
        renumber(tile)

    dem = write_dem(tmp_path / "dem.tif", hills(200, 50), WEST, NORTH, CELL)
    folder = cook(dem, tmp_path / "out", effort="fast")
    edit_tile(folder, name := middle_tile(folder), turn_over)
    west, south, east, north = Tileset(folder).tiling.rect(name)
    report = shoot(folder, (west + east) / 2, (south + north) / 2, 3000)
    assert not report["ok"] and report["holeFraction"] > 0.5


def test_a_walk_from_a_90_m_dem_into_a_1_m_patch(tmp_path):
    """The patch is in UTM, and has furrows that the DEM cannot show."""
    to_utm = Transformer.from_crs(4326, 32632, always_xy=True)
    east, north = np.round(to_utm.transform(WEST + 0.05, NORTH - 0.05))

    def land(x, y):
        return 900 + 60 * np.sin((x - east) / 900) + 40 * np.cos((y - north) / 700)

    rows, columns = np.mgrid[:121, :121]
    coarse = land(*to_utm.transform(WEST + CELL * columns, NORTH - CELL * rows))
    write_dem(tmp_path / "coarse.tif", coarse, WEST, NORTH, CELL)
    rows, columns = np.mgrid[:301, :301]
    fine = land(east + columns, north - rows) + 0.8 * np.sin(columns / 2) * np.sin(np.pi * columns / 300)
    write_dem(tmp_path / "fine.tif", fine, east, north, 1, "EPSG:32632")
    groups = (
        f'[[source]]\nfiles = ["{n}.tif"]\nmax_error = {e}\n' for n, e in (("coarse", 2), ("fine", 0.1))
    )
    (recipe := tmp_path / "both.toml").write_text("".join(groups))
    folder = cook(recipe, tmp_path / "out", effort="fast")
    assert verify(folder, recipe).findings == []

    steps = np.arange(-3000, 200)
    x, y = east + steps, np.full(len(steps), north - 150)
    walk = to_utm.transform(x, y, direction="INVERSE")
    found, levels = sample(folder, *walk)
    found -= egm96(*walk)
    # The coarse source needs level 11, but the walk starts in a sibling of the fine one's ancestor.
    assert levels[0] == 12 and levels[-1] == finest(folder) >= 17 and (np.diff(levels) >= 0).all()
    assert np.abs(found - land(x, y))[steps < 0].max() < 2.5  # The bound, and the bend between samples.
    assert np.abs(found[steps >= 100] - fine[150, 100:200]).max() <= 0.101
    assert np.abs(np.diff(found)).max() < 2  # No wall on the way.
    place = to_utm.transform(east - 60, north - 150, direction="INVERSE")
    report = shoot(folder, *place, 1000, "--pitch=-25", "--heading=90")
    assert report["ok"] and report["deepestLevel"] >= 16, report


def test_a_whole_globe_is_closed_at_the_antimeridian_and_the_poles(tmp_path):
    latitude, longitude = np.radians(np.mgrid[89.5:-90:-1, -179.5:180])
    heights = 4000 * np.cos(latitude) * np.sin(9 * longitude + 1) * np.cos(7 * latitude) - 500
    dem = write_dem(tmp_path / "world.tif", heights, -179.5, 89.5, 1)
    folder = cook(dem, tmp_path / "out", max_error=200, effort="fast")
    assert verify(folder, dem).findings == []
    latitudes = 89.5 - np.arange(180)
    found, _ = sample(folder, np.repeat([-180, 180 - 1e-9], 180), np.tile(latitudes, 2))
    assert np.abs(found[:180] - found[180:]).max() < 0.3  # A height step.
    ground = heights + egm96(*np.degrees([longitude, latitude]))
    assert np.abs(found[:180] - (ground[:, 0] + ground[:, -1]) / 2).max() <= 200
    for view in ((180, 10, 2e6), (0, 89.9, 9e6)):
        report = shoot(folder, *view)
        assert report["ok"] and report["holeFraction"] == 0, report
