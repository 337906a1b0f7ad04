"""Collars and halos are no data. Coasts, cliffs and buildings are ground."""

import re
import tomllib

import numpy as np
import pytest
from rasterio.warp import Resampling, reproject

from tests.inputs.cooking import cook, source
from tests.inputs.support import UTM, at, read, save

ROW, COLUMN = np.mgrid[:64, :64]
DISC = np.hypot(ROW - 32, COLUMN - 32) < 28
WAVES = np.sin(COLUMN / 9) + np.cos(ROW / 11)


def dsm(path, values, cell=0.1, **options):
    return save(path, values, at(500_000, 5_600_000, cell), dtype="float32", **options)


def resampled(values, method):
    """Turned a little by a tool that does not know which value is nodata."""
    grid, result = at(0, 0, 1), np.empty_like(values)
    turned = grid @ grid.rotation(5, (32, 32))
    options = {"src_crs": UTM, "dst_crs": UTM, "resampling": Resampling[method]}
    padded = np.pad(values, 16, "edge")
    reproject(padded, result, grid @ grid.translation(-16, -16), dst_transform=turned, **options)
    return result


def confirmed(path, warnings):
    """The file, read as its warning advises."""
    return read(path, **tomllib.loads(re.search("confirm with `(.*?)`", warnings)[1]))


@pytest.mark.parametrize(
    ("collar", "height", "cell", "inside"),
    [
        (0, 420, 0.1, DISC),
        (0, 35, 0.1, DISC),
        (0, 800, 30, DISC),
        (0, 120, 0.05, abs(ROW - COLUMN) < 20),
        (0, 420, 1, COLUMN > 9),
        (-10_000, 3, 0.1, DISC),
        (-1000, 420, 0.5, ROW + COLUMN > 12),
        (9999, 420, 1, DISC),
    ],
)
def test_a_collar_is_no_data(collar, height, cell, inside, tmp_path):
    found = read(path := dsm(tmp_path / "t.tif", np.where(inside, height + WAVES, collar), cell))
    np.testing.assert_allclose(found.heights, np.where(inside, height + WAVES, np.nan), atol=1e-3)
    assert f"nodata = [{collar}]" in found.warnings and not confirmed(path, found.warnings).warnings
    assert collar in read(path, nodata=[]).heights


def test_a_collar_within_declared_nodata_and_a_sheet_of_nothing_else(tmp_path):
    values = np.where(DISC, 420 + WAVES, 0)
    values[[0, -1]] = values[:, [0, -1]] = -32767
    dsm(tmp_path / "a.tif", values, nodata=-32767)
    save(tmp_path / "b.tif", 0 * WAVES, at(500_006.4, 5_600_000, 0.1))
    assert np.nanmin(read(tmp_path / "*.tif").heights) > 410


@pytest.mark.parametrize("method", ["bilinear", "cubic", "lanczos"])
@pytest.mark.parametrize(
    ("void", "height", "declared"),
    [(-9999, 420, True), (-32767, 5, False), (0, 420, True), (0, 85, False), (-3e38, 420, True)],
)
def test_a_halo_is_no_data(method, void, height, declared, tmp_path):
    values = resampled(np.where(DISC, height + WAVES, void), method)
    path = dsm(tmp_path / "t.tif", values, nodata=void if declared else None)
    found = read(path)
    assert np.nanmax(abs(found.heights - height)) < 4
    middle = np.hypot(ROW - 32, COLUMN - 32) < 22
    np.testing.assert_array_equal(found.heights[middle], values.astype("float32")[middle])
    if found.warnings:  # A halo that is all beyond ±1e30 is plainly no data.
        again = confirmed(path, found.warnings)
        np.testing.assert_array_equal(again.heights, found.heights)
        assert not again.warnings
    assert found.warnings or void == -3e38


def test_a_halo_along_the_border_is_trimmed_alike_in_every_page(tmp_path):
    ground = np.tile(420 + WAVES, (1, 9)).astype("float32")
    values = ground.copy()
    values[0] = np.linspace(-6000, 400, values.shape[1])
    found = read(dsm(tmp_path / "t.tif", values))
    assert np.isnan(found.heights[0]).all() and "resampled against nodata" in found.warnings
    np.testing.assert_array_equal(found.heights[1:, 20:-20], ground[1:, 20:-20])


@pytest.mark.parametrize(
    ("values", "cell"),
    [
        (np.maximum(0, 12 * (COLUMN - 20) + WAVES), 1),
        (np.where(COLUMN > 20, 210 + WAVES, 0), 0.1),
        (np.where(COLUMN > 20, np.minimum(10 * ROW + 1, 600) + WAVES, 0), 1),
        (np.where(DISC, 90 + WAVES, 0), 1),
        (np.where((COLUMN < 4) & (ROW > 20), 450, 50 + WAVES), 0.1),
        (np.where((COLUMN < 30) & (ROW < 30), 60, 0), 0.1),
        (np.where((abs(COLUMN - 30) < 9) & (abs(ROW - 30) < 9), 0, 420 + WAVES), 0.1),
    ],
    ids=["coast", "sea cliff", "headland", "island", "tower", "building", "shaft"],
)
def test_real_ground_stays(values, cell, tmp_path):
    found = read(dsm(tmp_path / "t.tif", values, cell))
    np.testing.assert_array_equal(found.heights, values.astype("float32"))
    assert not found.warnings


def test_a_trimmed_survey_verifies(tmp_path):
    values = np.where(DISC & (np.hypot(ROW - 30, COLUMN - 30) > 4), 420 + WAVES, 0)
    cook(tmp_path / "out", source(dsm(tmp_path / "t.tif", values, 1)), tiles={"tiling": "local"}).verified()


def test_a_warning_is_printed_once_and_before_any_tile_is_planned(cli, tmp_path):
    path = dsm(tmp_path / "t.tif", np.where(DISC, 420 + WAVES, 0))
    for _ in range(2):
        said = cli("build", path, "-o", tmp_path / "out", "--tiling", "local", "--jobs", 1).err
        assert said.startswith("warning") and said.count("warning:") == 1
