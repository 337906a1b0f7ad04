"""What a file or its side files state is applied, even where GDAL drops it."""

import struct

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from scipy.io import netcdf_file

from tests.inputs.forms import picture, stating, write, zipped
from tests.inputs.support import UTM, WGS84, ascii_of, colours, hills, read, refusal, save, vrt_of

GROUND = hills(6, 6)  # Square, so that its shape does not give away the order of the axes.
STEPS = np.arange(6)
LON = "lon", 10 + STEPS / 100, {"units": "degrees_east"}
LAT = "lat", 46 - STEPS / 100, {"units": "degrees_north"}
X, Y = ("x", 500_000.0 + 10 * STEPS, {}), ("y", 5_000_000.0 - 10 * STEPS, {})


def netcdf(path, axes, values, crs=None, **attributes):
    with netcdf_file(path, "w") as file:
        for name, coordinates, _ in axes:
            file.createDimension(name, len(coordinates))
        grid = "z", values, attributes | ({"grid_mapping": "crs"} if crs else {})
        for name, data, about in (*axes, grid):
            variable = file.createVariable(name, "d", [axis[0] for axis in axes] if name == "z" else [name])
            variable[:] = data
            for key, value in about.items():
                setattr(variable, key, value)
        if crs:
            file.createVariable("crs", "i", ()).crs_wkt = pyproj.CRS(crs).to_wkt("WKT1_GDAL")
    return path


def assert_read(found, crs, position, heights=GROUND):
    np.testing.assert_allclose(found.heights, heights)
    assert (found.mosaic.crs, found.warnings) == (crs, "")
    assert found.first_position == pytest.approx(position, rel=1e-12)


@pytest.mark.parametrize("x_first", [False, True])
@pytest.mark.parametrize(("down", "across"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
@pytest.mark.parametrize(("x", "y", "crs"), [(LON, LAT, None), (X, Y, UTM)], ids=["degrees", "plain"])
def test_netcdf_axes_come_in_any_order_and_direction(x, y, crs, down, across, x_first, tmp_path):
    axes, values = [(y[0], y[1][::down], y[2]), (x[0], x[1][::across], x[2])], GROUND[::down, ::across]
    path = netcdf(tmp_path / "t.nc", *((axes[::-1], values.T) if x_first else (axes, values)))
    assert_read(read(path, crs=crs), crs or WGS84, (x[1][0], y[1][0]))


def test_netcdf_axes_may_have_any_name_and_longitudes_may_jump(tmp_path):
    axes = [("i", X[1], {"axis": "X"}), ("j", Y[1], {"axis": "Y"})]
    assert_read(read(netcdf(tmp_path / "t.nc", axes, GROUND.T), crs=UTM), UTM, (500_000, 5_000_000))
    across = "lon", np.array([177.0, 178, 179, -180, -179, -178]), LON[2]
    assert_read(read(netcdf(tmp_path / "u.nc", [LAT, across], GROUND)), WGS84, (177, 46))


def test_netcdf_axes_with_equal_values_are_told_apart(tmp_path):
    axes = [("x", STEPS * 10.0, {}), ("y", STEPS * 10.0, {})]
    assert_read(read(netcdf(tmp_path / "t.nc", axes, GROUND[::-1].T), crs=UTM), UTM, (0, 50))
    assert_read(read(netcdf(tmp_path / "u.nc", axes[::-1], GROUND[::-1]), crs=UTM), UTM, (0, 50))


@pytest.mark.parametrize("stated", [None, UTM])
def test_netcdf_axes_in_kilometres(stated, tmp_path):
    axes = [(name, values / 1000, {"units": "km"}) for name, values, _ in (Y, X)]
    assert_read(read(netcdf(tmp_path / "t.nc", axes, GROUND, stated), crs=UTM), UTM, (500_000, 5_000_000))


@pytest.mark.parametrize("about", [{"positive": "DOWN"}, {"standard_name": "sea_floor_depth_below_geoid"}])
def test_netcdf_depths_are_negated_once(about, tmp_path):
    path = netcdf(tmp_path / "t.nc", [LAT, LON], GROUND, **about)
    rasterio.shutil.copy(path, newer := tmp_path / "u.nc", driver="netCDF", format="NC4")
    for found in (read(path), read(newer), read(path, height_scale=-1)):
        assert_read(found, WGS84, (10, 46), -GROUND)


def test_netcdf_placed_by_settings_stays_there_and_uneven_axes_are_refused(tmp_path):
    found = read(netcdf(tmp_path / "t.nc", [Y, X], GROUND), crs=UTM, offset=[400_000, 70], spacing=10)
    assert_read(found, UTM, (400_000, 70))
    assert "not evenly spaced" in refusal(netcdf(tmp_path / "u.nc", [("y", STEPS**2.0, {}), X], GROUND))


OLD_PRJ = "Projection UTM\nZone 32\nDatum WGS84\nZunits {}\nUnits METERS\nParameters\n"


@pytest.mark.parametrize(
    ("prj", "unit"),
    [
        (pyproj.CRS(UTM).to_wkt("WKT1_ESRI").encode("utf-8-sig"), 1),
        (pyproj.CRS(f"{UTM}+6360").to_wkt("WKT1_ESRI"), 1200 / 3937),
        (OLD_PRJ.format("NO"), 1),
        (OLD_PRJ.format("FEET"), 0.3048),
        (OLD_PRJ.format("10.0"), 0.1),
    ],
    ids=["wkt", "vertical", "old", "feet", "decimetres"],
)
def test_a_prj_gives_the_crs_and_the_unit_of_height(prj, unit, tmp_path):
    side, tiff = write(tmp_path / "t.prj", prj), save(tmp_path / "t.tif", GROUND, crs=None)
    text = write(tmp_path / "t.asc", ascii_of(GROUND, "xllcenter 500000\nyllcenter 4999950"))
    for path in (tiff, text, zipped(tmp_path / "a.zip", tiff, side)):
        assert_read(read(path), UTM, (500_000, 5_000_000), GROUND * unit)
    assert_read(read(tiff, units="m"), UTM, (500_000, 5_000_000))


def test_settings_come_before_a_prj(tmp_path):
    write(tmp_path / "t.prj", OLD_PRJ.format("NO"))
    path = save(tmp_path / "t.tif", GROUND, crs=None)
    assert_read(read(path, crs="EPSG:32633"), "EPSG:32633", (500_000, 5_000_000))
    assert_read(read(path, spacing=2), None, (0, 0))


def test_a_prj_that_cannot_be_read_is_named(tmp_path):
    write(tmp_path / "t.prj", "Swiss grid")
    assert "the .prj beside it" in read(save(tmp_path / "t.tif", GROUND, crs=None)).warnings


@pytest.mark.parametrize("nodata", ["", "NODATA -9999"])
@pytest.mark.parametrize(
    ("dtype", "shift"), [("<i2", -200), (">i2", 0), ("<i4", -200), ("<f4", -200.5), (">f4", 0.5)]
)
def test_a_bil_without_a_pixel_type(dtype, shift, nodata, tmp_path):
    path = write(tmp_path / "t.bil", (values := (GROUND + shift).astype(dtype)).tobytes())
    layout = f"BYTEORDER {'IM'[dtype[0] == '>']}\nNROWS 6\nNCOLS 6\nNBITS {8 * values.itemsize}\n{nodata}\n"
    write(tmp_path / "t.hdr", layout + "ULXMAP 500000\nULYMAP 5000000\nXDIM 10\nYDIM 10\n")
    for given in (None, values.dtype.name):
        assert_read(read(path, crs=UTM, sample_type=given), UTM, (500_000, 5_000_000), values)


@pytest.mark.parametrize("spacing", [1, 30])
def test_terragen_stores_its_southern_row_first(spacing, tmp_path):
    head = struct.pack(
        "<20shxx4s3f4shh", b"TERRAGENTERRAIN SIZE", 5, b"SCAL", *[spacing] * 3, b"ALTW", 1024, 0
    )
    found = read(write(tmp_path / "t.ter", head + GROUND[::-1].astype("<i2").tobytes() + b"EOF "))
    assert_read(found, None, (0, 0), GROUND * spacing / 64)
    assert found.grid.transform.down == (0, spacing)


@pytest.mark.parametrize(
    ("form", "void"), [("terrain-rgb", -9999), ("terrarium", -9999), ("terrarium", -32767), ("scaled", -9999)]
)
def test_undeclared_nodata_is_found_after_decoding(form, void, tmp_path):
    heights = np.pad([[float(void)]], 2, constant_values=300)
    if form == "scaled":
        found = read(save(tmp_path / "t.tif", heights * 100, dtype="int32", edit=stating(scales=0.01)))
    else:
        found = read(save(tmp_path / "t.tif", colours(heights, form)), encoding=form)
    assert (found.heights == 300).all() and "does not declare as nodata" in found.warnings


def test_packed_heights_are_refused_once_their_colours_are_altered(tmp_path):
    pixels = colours(hills(16, 16), "terrain-rgb")
    for path in (
        save(tmp_path / "jpeg.tif", pixels, compress="jpeg"),
        save(tmp_path / "ycbcr.tif", pixels, compress="jpeg", photometric="ycbcr"),
        save(tmp_path / "webp.tif", pixels, compress="webp"),
        picture(tmp_path / "t.webp", pixels.transpose(1, 2, 0).copy()),
    ):
        assert "compression alters" in refusal(path, encoding="terrain-rgb")
    rasterio.shutil.copy(tmp_path / "jpeg.tif", tmp_path / "t.vrt", driver="VRT")
    assert "JPEG compression alters" in refusal(tmp_path / "t.vrt", encoding="terrain-rgb")
    exact = save(tmp_path / "t.tif", pixels, compress="webp", webp_lossless=True)
    np.testing.assert_array_equal(read(exact, encoding="terrain-rgb").heights, hills(16, 16))


def test_a_vrt_that_resamples_is_noted(tmp_path):
    with (
        rasterio.open(save(tmp_path / "t.tif", hills(6, 8))) as file,
        WarpedVRT(file, crs=WGS84, resampling=Resampling.bilinear, nodata=-9999) as warped,
    ):
        rasterio.shutil.copy(warped, tmp_path / "warped.vrt", driver="VRT")
    shrunk = vrt_of("t.tif").replace('xSize="8"', 'xSize="4"', 1)
    paths = (
        tmp_path / "warped.vrt",
        write(tmp_path / "a.vrt", shrunk),
        write(tmp_path / "b.vrt", vrt_of("t.tif")),
    )
    assert ["GDAL resamples" in str(read(path).workspace.notes) for path in paths] == [True, True, False]
