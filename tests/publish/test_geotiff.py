import numpy as np
import pytest
import rasterio
from PIL import Image

import cook
from tests.verify.support import hills, write_asset, write_dem

HEIGHTS = hills(40).astype(np.float32)


def exported(source, folder, **options):
    cook.export(source, folder / "ground.tif", **options)
    with rasterio.open(folder / "ground.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        return file.read(1), file.transform, file.crs


@pytest.mark.parametrize(
    "grid", [(5e5, 5e6, 10, "EPSG:32632"), (8, 47, 0.01, "EPSG:4326"), (179.8, -16, 0.01, "EPSG:4326")]
)
def test_a_dem_keeps_its_grid_and_every_bit(tmp_path, grid):
    heights, transform, crs = exported(dem := write_dem(tmp_path / "dem.tif", HEIGHTS, *grid), tmp_path)
    with rasterio.open(dem) as file:
        assert (
            (heights == HEIGHTS).all() and transform.almost_equals(file.transform, 1e-9) and crs == file.crs
        )


def test_a_bbox_takes_the_finest_source_in_it(tmp_path):
    (sheets := tmp_path / "sheets").mkdir()
    write_dem(sheets / "base.tif", np.full((9, 9), 100.0), 4, 50, 1)
    write_dem(sheets / "fine.tif", HEIGHTS, 8, 47, 0.01)
    heights, transform, _ = exported(sheets, tmp_path, bbox=(7.9, 46.8, 8.1, 46.9))
    assert rasterio.transform.xy(transform, 0, 0) == pytest.approx((7.9, 46.9)) and heights.shape == (11, 21)
    assert (heights[:, :10] == 100).all() and (heights[:, 10:] == HEIGHTS[10:21, :11]).all()
    assert exported(sheets, tmp_path, bbox=(4, 42, 6, 44))[0].shape == (3, 3)


def test_a_local_tileset_is_georeferenced_again(tmp_path):
    dem = write_dem(tmp_path / "dem.tif", HEIGHTS, 5e5, 5e6, 10, "EPSG:32632")
    cook.build(
        dem, tmp_path / "out", max_error=0.2, settings=["tiles.origin=[499000, 4990000]"]
    ).raise_errors()
    heights, transform, crs = exported(tmp_path / "out", tmp_path)
    assert rasterio.transform.xy(transform, 0, 0) == pytest.approx((5e5, 5e6)) and crs.to_epsg() == 32632
    assert abs(heights - HEIGHTS).max() <= 0.2001


def test_a_png_is_cropped_in_query_coordinates(cli, tmp_path):
    asset, png = write_asset(tmp_path / "Hills.terrain", side=17), tmp_path / "part.png"
    assert cli("export", asset, "-o", png, "--bbox", "2,4,10,7", "--height-range", "0,65.535").status == 0
    assert np.asarray(Image.open(png)) / 1000 == pytest.approx(hills(17)[4:8, 2:11], abs=1e-3)
    assert "which is in 0,0,16,16" in cli("export", asset, "-o", png, "--bbox", "20,4,30,7").err
    assert "the least x and z" in cli("export", asset, "-o", png, "--bbox", "10,4,2,7").err
