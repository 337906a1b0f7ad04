"""A file that would be misread is refused or doubted, with its cause and the setting that mends it."""

import zipfile

import numpy as np
import pytest
from rasterio.control import GroundControlPoint

from tests.inputs.forms import RANGE, SURFACE, WIDE, converted, npy, picture, stating, write
from tests.inputs.support import UTM, WGS84, ascii_of, at, colours, hills, read, refusal, save, save_image

FINE = np.rint(hills(64, 64) * 150 + np.random.default_rng(0).uniform(0, 100, (64, 64)))


def test_a_raw_file_of_the_wrong_length_gets_both_lengths(tmp_path):
    path = write(tmp_path / "t.r16", bytes(2 * 33 * 33 - 10))
    assert "expected 2178 bytes for 33 × 33 samples of uint16, found 2168" in refusal(path)
    assert 'sample_type = "float32"' in refusal(write(tmp_path / "t.raw", bytes(4 * 33 * 33)))


@pytest.mark.parametrize(("stored", "given", "advised"), [(">", "little", "big"), ("<", "big", "little")])
def test_the_other_byte_order_is_noticed(stored, given, advised, tmp_path):
    path = write(tmp_path / "t.r16", FINE.astype(f"{stored}u2").tobytes())
    assert f'byte_order = "{advised}"' in read(path, byte_order=given, **RANGE).warnings
    assert not read(path, byte_order=advised, **RANGE).warnings


def test_floats_in_the_other_byte_order_are_noticed(tmp_path):
    assert 'byte_order = "big"' in refusal(write(tmp_path / "t.r32", (FINE / 7).astype(">f4").tobytes()))
    assert 'byte_order = "big"' in read(write(tmp_path / "t.r32", FINE.astype(">f4").tobytes())).warnings


def test_the_other_signedness_is_noticed(tmp_path):
    signed = write(tmp_path / "t.raw", (FINE - 30_000).astype("<i2").tobytes())
    assert 'sample_type = "int16"' in read(signed, **RANGE).warnings
    unsigned = write(tmp_path / "u.raw", FINE.astype("<u2").tobytes())
    assert 'sample_type = "uint16"' in read(unsigned, sample_type="int16").warnings


@pytest.mark.parametrize(("shape", "given"), [((64, 256), {}), ((65, 129), {"width": 65, "depth": 129})])
def test_the_wrong_row_length_is_noticed(shape, given, tmp_path):
    path = write(tmp_path / "t.r32", hills(*shape).astype("<f4").tobytes())
    assert f"`width = {shape[1]}`" in read(path, **given).warnings
    assert not read(path, width=shape[1]).warnings


@pytest.mark.parametrize("kind", ["flat", "noise", "ramp", "ripples", "cliff"])
def test_odd_ground_in_the_right_layout_is_not_doubted(kind, tmp_path):
    row = np.mgrid[:128, :128][0]
    noise = np.random.default_rng(1).integers(0, 65536, row.shape)
    ripples = 30_000 + 20_000 * np.sin(row / 2)
    values = {
        "flat": row * 0,
        "noise": noise,
        "ramp": row * 500,
        "ripples": ripples,
        "cliff": (row > 9) * 65535,
    }
    assert not read(write(tmp_path / "t.r16", values[kind].astype("<u2").tobytes()), **RANGE).warnings


def test_levels_are_not_taken_for_metres_in_silence(tmp_path):
    assert "height_range" in refusal(picture(tmp_path / "t.png", WIDE))
    assert "height_range" in read(picture(tmp_path / "t.png", WIDE // 257)).warnings
    assert "0..1" in read(npy(tmp_path / "t.npy", SURFACE / 355)).warnings


def test_a_height_range_that_does_not_fit_the_values_is_doubted(tmp_path):
    assert "from 0 to 1" in read(npy(tmp_path / "t.npy", SURFACE), **RANGE).warnings
    assert (
        "only 65535 of 2147483647" in read(npy(tmp_path / "t.npy", WIDE.astype(np.int32)), **RANGE).warnings
    )


@pytest.mark.parametrize(("right", "wrong"), [("terrain-rgb", "terrarium"), ("terrarium", "terrain-rgb")])
def test_a_colour_image_is_refused_with_the_likely_encoding(right, wrong, tmp_path):
    path = save_image(tmp_path / "t.png", colours(SURFACE, right))
    for settings in ({}, {"encoding": wrong}):
        assert f'{right} gives 100 to 355 m: try `encoding = "{right}"`' in refusal(path, **settings)


def test_a_picture_is_no_heightmap(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    assert "may be a picture" in refusal(picture(tmp_path / "t.png", pixels))
    assert "JPEG compression alters" in refusal(picture(tmp_path / "t.jpg", pixels), encoding="terrarium")
    assert "remove `encoding`" in refusal(picture(tmp_path / "t.png", WIDE), encoding="terrarium")


def test_degrees_without_a_crs_are_not_taken_for_metres(tmp_path):
    path = write(tmp_path / "t.asc", ascii_of(SURFACE, "xllcenter 6\nyllcenter 45", "cellsize 0.001"))
    assert 'crs = "EPSG:4326"' in refusal(path)
    assert read(path, crs=WGS84).first_position == pytest.approx((6, 45.032))
    assert "look like degrees" in read(path, crs=UTM).warnings


def test_a_doubtful_crs_is_named(tmp_path):
    bare = save(tmp_path / "bare.tif", SURFACE, crs=None)
    assert "states no CRS" in read(bare).warnings
    assert "cannot be longitude and latitude" in refusal(bare, crs=WGS84)
    assert "expected a geographic or projected CRS" in refusal(bare, crs="EPSG:1")
    found = read(save(tmp_path / "t.tif", SURFACE), crs="EPSG:32633")
    assert found.mosaic.crs == UTM
    assert "states its own CRS" in found.warnings


def test_doubtful_units_are_named(tmp_path):
    assert "`units" in read(save(tmp_path / "a.tif", SURFACE, crs="EPSG:2227")).warnings
    assert "'fathom'" in read(save(tmp_path / "b.tif", SURFACE, edit=stating(units="fathom"))).warnings
    assert "nowhere on Earth" in read(save(tmp_path / "c.tif", SURFACE * 100)).warnings
    assert "height_scale = -1" in read(save(tmp_path / "d.tif", -SURFACE, crs=f"{UTM}+5715")).warnings


def test_settings_that_do_nothing_are_named(tmp_path):
    warnings = read(save(tmp_path / "t.tif", [SURFACE, SURFACE]), size=5, byte_order="big").warnings
    assert all(word in warnings for word in ("`size`", "`byte_order`", "has 2 bands"))


def test_control_points_are_no_grid(tmp_path):
    points = [GroundControlPoint(i, j, 6 + j, 45 - i) for i in (0, 9) for j in (0, 9)]
    assert "gdalwarp" in refusal(save(tmp_path / "t.tif", SURFACE, None, WGS84, gcps=points))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (" 7 ", " -nan ", "row 1, column 2: expected a number, found '-nan'"),
        (" 7 ", " NULL ", "row 1, column 2"),
        (" 7 ", " 1.#QNAN ", "row 1, column 2"),
        (" 7 ", " ", "5 × 3 = 15 heights, found 14"),
        (" 7 ", " 7 7 ", "found 16"),
        ("yllcenter", "yllcorner", "needs xllcorner and yllcorner"),
        ("cellsize 10", "cellsize -10", "expected a positive number"),
        ("cellsize 10", "cellsize 10\nNODATA_value none", "nodata_value: expected a number"),
    ],
)
def test_an_ascii_grid_is_never_read_as_zeros(old, new, cause, tmp_path):
    text = ascii_of(np.arange(15).reshape(3, 5)).replace(old, new)
    assert cause in refusal(write(tmp_path / "t.asc", text), crs=UTM)


def test_an_ascii_grid_is_checked_in_an_archive_too(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.asc", ascii_of(np.arange(15).reshape(3, 5)).replace(" 7 ", " x "))
    assert "t.zip/t.asc: row 1, column 2" in refusal(tmp_path / "t.zip", crs=UTM)


@pytest.mark.parametrize(
    "driver", ["GTiff", "COG", "HFA", "EHdr", "ENVI", "netCDF", "PCRaster", "AAIGrid", "PNG"]
)
def test_a_file_cut_short_is_refused(driver, tmp_path):
    path = converted(tmp_path / "t.bil", driver, "uint16" if driver == "PNG" else "float32")
    write(path, path.read_bytes()[: path.stat().st_size * 3 // 4])
    refusal(path)


def test_a_flipped_bit_in_an_archive_is_noticed(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.write(save(tmp_path / "t.tif", hills(150, 150)), "t.tif")
    data = bytearray((tmp_path / "t.zip").read_bytes())
    data[150_000] ^= 1
    assert "CRC" in refusal(write(tmp_path / "t.zip", data))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.tif", b"", "is empty"),
        ("t.r16", b"version https://git-lfs.github.com/spec/v1\n".ljust(128), "git lfs pull"),
        ("t.tif", b"<html>Please log in</html>", "is not a raster"),
        ("renamed.hgt", bytes(1000), "N45E006.hgt"),
        ("t.zip", b"PK\5\6" + bytes(18), "holds no DEM"),
        ("t.npy", b"PK\3\4", "not a numpy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_raster_is_named(name, content, cause, tmp_path):
    assert cause in refusal(write(tmp_path / name, content))


def test_what_is_no_grid_of_heights_is_refused(tmp_path):
    assert "at least 2 × 2" in refusal(save(tmp_path / "t.tif", SURFACE[:1], at(0, 0, 1)))
    assert "complex64" in refusal(save(tmp_path / "t.tif", SURFACE, dtype="complex64"))
    assert "(4, 4, 3)" in refusal(npy(tmp_path / "t.npy", np.zeros((4, 4, 3))))
    assert "expected integers or floats" in refusal(npy(tmp_path / "t.npy", np.full((2, 2), None)))
