"""Ordinary files give the right heights in the right place, with no warning."""

import glob
import pickle

import numpy as np
import pytest
import rasterio.shutil
from rasterio.transform import Affine

from cook.sources.cache import DECODED
from tests.inputs.forms import DEMS, HEIGHTMAPS, SURFACE, converted, npy, picture, write, zipped
from tests.inputs.support import UTM, WGS84, at, hills, read, refusal, save


@pytest.mark.parametrize("form", HEIGHTMAPS)
def test_heightmap(form, tmp_path):
    path, settings = HEIGHTMAPS[form](tmp_path)
    found = read(path, size=[470, 320], **settings)
    np.testing.assert_array_equal(found.heights, SURFACE)
    assert (found.first_position, found.grid.spacing, found.mosaic.crs) == ((0, 0), (10, 10), None)
    assert not found.warnings


@pytest.mark.parametrize("form", DEMS)
def test_dem(form, tmp_path):
    path, settings = DEMS[form](tmp_path)
    found = read(glob.escape(str(path)), **settings)
    np.testing.assert_allclose(found.heights, SURFACE, rtol=1e-14)
    assert (found.first_position, found.grid.spacing, found.mosaic.crs) == (
        (500_000, 5_000_000),
        (10, 10),
        UTM,
    )
    assert not found.warnings

    DECODED.clear()
    sent = pickle.loads(pickle.dumps(found.grid))
    np.testing.assert_allclose(sent.read(sent.extent), SURFACE, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_height_range_maps_its_ends_exactly_on_the_least_grid(dtype, tmp_path):
    top = np.iinfo(dtype).max
    path = picture(tmp_path / "t.png", np.array([[0, top], [top, 0]], dtype))
    assert read(path, height_range=[-0.1, 0.7]).heights.tolist() == [[-0.1, 0.7], [0.7, -0.1]]


def test_a_raw_file_is_square_unless_told(tmp_path):
    path = write(tmp_path / "t.r32", hills(17, 17).astype("<f4").tobytes())
    found = read(path)
    np.testing.assert_array_equal(found.heights, hills(17, 17))
    assert "1 m apart" in found.workspace.notes[0]


@pytest.mark.parametrize("name", ["N45E006.hgt", "n45e006.HGT", "N45E006.SRTMGL3.hgt.zip"])
def test_srtm(name, tmp_path):
    heights = np.tile(hills(1, 1201), (1201, 1)) - np.arange(1201)[:, None] // 4
    path = write(
        tmp_path / name.replace(".SRTMGL3", "").removesuffix(".zip"), heights.astype(">i2").tobytes()
    )
    found = read(zipped(tmp_path / name, path) if name.endswith(".zip") else path)
    np.testing.assert_array_equal(found.heights, heights)
    assert found.first_position == pytest.approx((6, 46), abs=1e-12)


def test_dted(tmp_path):
    heights = hills(121, 121) - 200
    master = save(tmp_path / "master.tif", heights, at(6, 46, 1 / 120), WGS84, dtype="int16")
    rasterio.shutil.copy(master, tmp_path / "n45.dt0", driver="DTED")
    found = read(tmp_path / "n45.dt0")
    np.testing.assert_array_equal(found.heights, heights)
    assert found.first_position == pytest.approx((6, 46), abs=1e-12)
    assert found.mosaic.crs == WGS84


def test_a_rotated_grid_keeps_its_samples_where_they_are(tmp_path):
    found = read(save(tmp_path / "t.tif", SURFACE, Affine(8, 6, 500_000, 6, -8, 5_000_000)))
    np.testing.assert_array_equal(found.heights, SURFACE)
    extent = found.grid.extent
    place = found.grid.transform.position(extent.left + 40, extent.top + 7)
    assert place == pytest.approx((500_000 + 8 * 40.5 + 6 * 7.5, 5_000_000 + 6 * 40.5 - 8 * 7.5), abs=1e-4)


def test_depths_become_heights(tmp_path):
    found = read(save(tmp_path / "t.tif", SURFACE, crs=f"{UTM}+5715"))
    np.testing.assert_array_equal(found.heights, -SURFACE)
    assert not found.warnings


def test_a_file_of_several_grids_needs_a_variable(tmp_path):
    rasterio.shutil.copy(save(tmp_path / "t.tif", [SURFACE, -SURFACE]), tmp_path / "t.nc", driver="netCDF")
    assert "Band1, Band2; choose one, as in `variable" in refusal(tmp_path / "t.nc")
    np.testing.assert_array_equal(read(tmp_path / "t.nc", variable="Band2").heights, -SURFACE)


@pytest.mark.parametrize("name", ["t.tif", "t.nc", "t.bil", "t.npy"])
def test_a_file_rewritten_in_place_is_read_anew(name, tmp_path):
    driver = {"t.tif": "GTiff", "t.nc": "netCDF", "t.bil": "EHdr"}.get(name)
    path = converted(tmp_path / name, driver) if driver else npy(tmp_path / name, SURFACE.astype(np.float32))
    assert read(path).heights.max() == 355
    order = ">f4" if driver == "netCDF" else "<f4"
    old, new = (np.array(value, order).tobytes() for value in (355, 999))
    write(path, path.read_bytes().replace(old, new))
    assert read(path).heights.max() == 999
