"""Geoids and offsets."""

import numpy as np
import pyproj
import pytest

from cook.errors import InputError
from tests.inputs.forms import npy
from tests.inputs.support import UTM, WGS84, at, hills, read, save

FLAT = np.zeros((11, 11))


def world_geoid(folder, west=-180):
    """50 + latitude / 3 + 20 sin(longitude), without a second copy of its first column."""
    latitude, longitude = np.mgrid[90:-91:-1, west : west + 360]
    heights = 50 + latitude / 3 + 20 * np.sin(np.radians(longitude))
    return save(folder / "geoid.tif", heights, at(west, 90, 1), WGS84)


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(("x", "y"), [(7, 44), (-0.5, 0), (179.5, -17), (300, 90), (-180, -89)])
def test_a_geoid_is_added_anywhere_on_earth(west, x, y, tmp_path):
    found = read(save(tmp_path / "t.tif", FLAT, at(x, y, 0.1), WGS84), geoid=world_geoid(tmp_path, west))
    row, column = np.mgrid[:11, :11] / 10
    np.testing.assert_allclose(
        found.heights, 50 + (y - row) / 3 + 20 * np.sin(np.radians(x + column)), atol=1e-3
    )


def test_a_geoid_is_added_to_a_projected_source_after_its_scale_and_offset(tmp_path):
    path = save(tmp_path / "t.tif", hills(9, 9))
    found = read(path, geoid=world_geoid(tmp_path), height_scale=2, height_offset=-3)
    x, y = pyproj.Transformer.from_crs(UTM, WGS84, always_xy=True).transform(500_000, 5_000_000)
    sea = 50 + y / 3 + 20 * np.sin(np.radians(x))
    np.testing.assert_allclose(found.heights, hills(9, 9) * 2 - 3 + sea, atol=1e-3)
    assert found.mosaic.datum == "above sea level, made ellipsoidal with geoid.tif, plus -3 m"


def test_a_regional_geoid_need_only_cover_the_ground(tmp_path):
    geoid = save(tmp_path / "geoid.tif", [[40.0, 41.0], [42.0, 43.0]], at(6, 46, 1), WGS84)
    heights = np.pad(np.zeros((30, 30)), (0, 5), constant_values=np.nan)
    found = read(save(tmp_path / "t.tif", heights, at(7 - 0.029, 45.029, 0.001), WGS84), geoid=geoid)
    row, column = np.mgrid[-29:6, -29:6] / 1000
    np.testing.assert_allclose(found.heights, heights + 43 + 2 * row + column)


def test_the_datum_that_was_assumed_is_said(tmp_path):
    assert (
        read(save(tmp_path / "a.tif", FLAT)).mosaic.datum
        == "not stated, taken as ellipsoidal (no geoid given)"
    )
    assert read(save(tmp_path / "b.tif", FLAT, crs=f"{UTM}+5773")).mosaic.datum.startswith(
        "EGM96 height, taken"
    )
    ellipsoidal = save(tmp_path / "c.tif", FLAT, at(6, 45, 0.1), "EPSG:4979")
    assert read(ellipsoidal).mosaic.datum == "ellipsoidal, as the source states"
    assert "ellipsoidal already" in read(ellipsoidal, geoid=world_geoid(tmp_path)).warnings


def test_a_geoid_that_cannot_serve_is_refused(tmp_path):
    dem, game = save(tmp_path / "t.tif", FLAT, at(6, 45, 0.1), WGS84), npy(tmp_path / "t.npy", FLAT)
    for source, geoid, cause in [
        (
            dem,
            save(tmp_path / "far.tif", FLAT, at(60, 45, 1), WGS84),
            "no value at 6, 45; the `geoid` must cover",
        ),
        (
            dem,
            save(tmp_path / "high.tif", FLAT + 900, at(0, 50, 1), WGS84),
            "is 900 m at 6, 45, so it is no geoid",
        ),
        (dem, game, "not one georeferenced grid"),
        (game, dem, "use `height_offset`"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(source, geoid=geoid)
