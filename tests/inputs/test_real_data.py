"""Real DEMs and heightmaps, which are not part of the project."""

import numpy as np
import pyproj
import pytest
import rasterio

from tests.inputs.cooking import cook, source
from tests.inputs.support import WGS84, at, read, refusal, save

pytestmark = pytest.mark.conformance


@pytest.fixture
def data(outside):
    return outside / "data"


@pytest.mark.parametrize(
    ("name", "settings", "low", "high"),
    [
        ("N44W072.tif", {}, 115, 1908),
        ("colorado_srtmgl3.asc", {"crs": WGS84}, 1943, 3286),
        ("terrarium.png", {"encoding": "terrarium", "spacing": 30}, 715.17, 2488.95),
        ("unity_erosion_513.png", {"height_range": [0, 655.35], "size": 5120}, 128.93, 615.42),
    ],
)
def test_published_ranges(name, settings, low, high, data, tmp_path):
    found = read(data / name, **settings)
    assert (found.heights.min(), found.heights.max()) == pytest.approx((low, high), abs=0.005)
    assert not cook(tmp_path / "out", source(data / name, **settings)).verified().report.warnings


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("colorado_srtmgl3.asc", "source.crs=EPSG:4326"),
        ("terrarium.png", "source.encoding=terrarium"),
        ("unity_erosion_513.png", "source.height_range="),
    ],
)
def test_files_that_do_not_say_enough(name, remedy, data):
    assert remedy in refusal(data / name)


@pytest.mark.parametrize("name", ["N45E006.hgt", "borneo_8401x1201.tif", "TM1_564_146_nodata.tif"])
def test_voids_are_filled_within_the_range_of_the_ground(name, data):
    with rasterio.open(data / name) as file:
        stored = np.ma.masked_invalid(file.read(1, masked=True))
    found = read(data / name)
    heights = found.heights
    np.testing.assert_array_equal(heights[~stored.mask], stored.compressed())
    assert (np.nanmin(heights), np.nanmax(heights)) == (stored.min(), stored.max())
    assert found.grid.filled + found.grid.unfilled == stored.mask.sum() > 3 * found.grid.unfilled


def test_two_srtm_cells_give_the_tiles_of_one_file(data, tmp_path):
    cells = data / "N42E001.tif", data / "N41E001.tif"
    with rasterio.open(cells[0]) as north, rasterio.open(cells[1]) as south:
        heights = np.vstack([north.read(1), south.read(1)[1:]])
    whole = save(tmp_path / "both.tif", heights, at(1, 43, 1 / 1200), WGS84, nodata=-32768)
    assert (
        cook(tmp_path / "two", source(*cells)).verified().files()
        == cook(tmp_path / "one", source(whole)).files()
    )


def test_lidar_inside_srtm(data, tmp_path):
    """The LiDAR sheet is moved from Slovenia to the Pyrenees, and raised to their height."""
    with rasterio.open(data / "TM1_564_146.tif") as file:
        lidar = file.read(1)
    x, y = 380_000, 4_705_000
    place = pyproj.Transformer.from_crs(32631, WGS84, always_xy=True).transform(x + 500, y - 500)
    patch = source(
        save(tmp_path / "lidar.tif", lidar, at(x, y, 1), "EPSG:32631"), height_offset=1500, blend=100
    )
    cooked = cook(tmp_path / "out", source(data / "N42E001.tif"), patch).verified()
    assert cooked.height(*place) == pytest.approx(lidar[500, 500] + 1500, abs=0.1)
    assert len(cooked.finest()) < 400


def test_sea_level_off_monaco(data, tmp_path):
    monaco = source(data / "N43E007.tif", geoid=data / "egm96_15.tif")
    cooked = cook(tmp_path / "out", monaco, mesh={"max_error": 2}, water={"sea_level": 0}).verified()
    assert cooked.height(7.45, 43.7) == pytest.approx(48, abs=2)
    assert (cooked.is_water(7.45, 43.7), cooked.is_water(7.4, 43.76)) == (True, False)


def test_the_whole_globe_is_closed(data, tmp_path):
    cooked = cook(tmp_path / "out", source(data / "etopo1_1deg.tif")).verified()
    latitude = np.linspace(-90, 90, 721)
    np.testing.assert_allclose(
        cooked.height(-180, latitude), cooked.height(180, latitude), atol=0.5, equal_nan=False
    )
