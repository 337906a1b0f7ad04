"""Downloads and game tools' exports, as they come."""

import gzip
import re
import tarfile
import zipfile

import numpy as np
import OpenEXR
import pytest
import rasterio.shutil

import cook
from cook.errors import InputError
from formats import exr
from tests.inputs.forms import picture, write, zipped
from tests.inputs.support import UTM, ascii_of, at, hills, read, refusal, save, vrt_of

GROUND = hills(6, 8)


@pytest.mark.parametrize(
    "names",
    [
        ("ASTGTMV003_N45E010_dem", "ASTGTMV003_N45E010_num", "ASTGTMV003_N46E010_num"),
        ("ALPSMLC30_N045E010_DSM", "ALPSMLC30_N045E010_MSK", "ALPSMLC30_N045E010_STK"),
        ("N045E010_AVE_DSM", "N045E010_AVE_MSK"),
        ("15_39_2m_v4.1_dem", "15_39_2m_v4.1_count", "15_39_2m_v4.1_mad"),
    ],
)
def test_quality_rasters_are_left_out(names, tmp_path):
    files = [save(tmp_path / f"{name}.tif", GROUND + 7 * index) for index, name in enumerate(names)]
    for found in (read(tmp_path / "*.tif"), read(zipped(tmp_path / "a.zip", *files))):
        assert (found.heights == GROUND).all() and not found.warnings
        assert "left out, as quality rasters" in found.workspace.notes[0]
    assert (read(files[1]).heights == GROUND + 7).all()


def test_a_name_that_only_looks_like_a_quality_raster_is_kept(tmp_path):
    found = read(save(tmp_path / "city_mad.tif", GROUND), save(tmp_path / "hills_dem.tif", GROUND[:3] + 5))
    assert found.heights.shape == GROUND.shape and not found.workspace.notes


@pytest.mark.parametrize(
    ("dtype", "winner", "rule"), [("int16", "a", "name sorts first"), ("float32", "b", "more bits")]
)
def test_of_sheets_on_the_same_ground_the_winner_follows_a_rule(dtype, winner, rule, tmp_path):
    files = save(tmp_path / "a.tif", GROUND, dtype="int16"), save(tmp_path / "b.tif", GROUND + 5, dtype=dtype)
    for paths in (
        files,
        files[::-1],
        [zipped(tmp_path / "1.zip", *files)],
        [zipped(tmp_path / "2.zip", *files[::-1])],
    ):
        found = read(*paths)
        assert (found.heights == GROUND + 5 * (winner == "b")).all()
        assert f"{winner}.tif covers just" in found.warnings and rule in found.warnings


def test_files_names_members_and_exclude_leaves_them_out(tmp_path):
    (tmp_path / "old").mkdir()
    files = save(tmp_path / "old/a.tif", GROUND + 5), save(tmp_path / "b.tif", GROUND)
    archive = zipped(tmp_path / "t.zip", *files)
    for found in (
        read(archive / "data/b.tif"),
        read(tmp_path / "*.zip/*B.TIF"),
        read(archive, exclude="A.*"),
        read(archive, exclude="t.zip/data/a.tif"),
        read(tmp_path / "**/*.tif", exclude=["old"]),
        read(tmp_path / "**/*.tif", exclude=["./old/**"]),
    ):
        assert (found.heights == GROUND).all() and not found.warnings
    assert "data/b.tif" in refusal(archive / "c.tif")
    assert "leaves no source" in refusal(archive, exclude="*.zip")
    assert "no source matches" in read(files[1], exclude="*.png").workspace.notes[0]


@pytest.mark.parametrize("name", ["h_x{x}_y{y}.png", "Height_Y{y}_X{x}.r16", "tile_x{x:02}y{y:02}.exr"])
@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.parametrize("y_up", [False, True])
def test_tiles_are_one_terrain(name, shared, y_up, tmp_path):
    whole = np.rint(hills(16 + shared, 24 + shared) * 100 + np.arange(24 + shared) * 50).astype(np.uint16)
    for y, x in np.ndindex(2, 3):
        tile = whole[8 * y : 8 * y + 8 + shared, 8 * x : 8 * x + 8 + shared].copy()
        path = tmp_path / name.format(x=x + 9, y=1 - y if y_up else y)
        data = exr.encode(tile, "") if path.suffix == ".exr" else tile.tobytes()
        picture(path, tile) if path.suffix == ".png" else write(path, data)
    found = read(tmp_path / "*", height_scale=1 / 128, spacing=2)
    np.testing.assert_array_equal(found.heights, whole / 128)
    assert not found.warnings and ("share their" in found.workspace.notes[0]) == bool(shared)


def test_a_missing_tile_is_no_ground_and_another_set_is_refused(tmp_path):
    whole = hills(9, 9).astype(np.uint16)
    for y, x in [(0, 0), (0, 1), (1, 0)]:
        picture(tmp_path / f"h_x{x}_y{y}.png", whole[4 * y : 4 * y + 5, 4 * x : 4 * x + 5].copy())
    heights = read(tmp_path / "*.png", units="m").heights
    assert np.isnan(heights[5:, 5:]).all() and np.nansum(heights) == whole.sum() - whole[5:, 5:].sum()
    picture(tmp_path / "rock_x0_y0.png", whole[:5, :5].copy())
    with pytest.raises(InputError, match="tiles of different sets"):
        read(tmp_path / "*.png", units="m")


@pytest.mark.parametrize(
    ("channels", "settings"),
    [
        ({"Y": 1}, {}),
        ({"R": 1, "G": 1, "B": 1, "A": 1}, {}),
        ({"R": 1, "G": 0, "B": 0}, {}),
        ({"R": 2, "G": 1, "B": 3}, {"band": 2}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_openexr(channels, settings, dtype, tmp_path):
    planes = {name: (GROUND / 512 * factor).astype(dtype) for name, factor in channels.items()}
    OpenEXR.File({"compression": OpenEXR.PIZ_COMPRESSION}, planes).write(str(path := tmp_path / "t.exr"))
    np.testing.assert_array_equal(read(path, height_range=[0, 512], **settings).heights, GROUND)
    assert not settings or "has the channels R, G, B" in refusal(path)
    assert "cut short" in refusal(write(path, path.read_bytes()[:-20]))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.laz", b"LASF" + bytes(300), "not a whole LAS or LAZ file"),
        ("t.e57", b"ASTM-E57" + bytes(300), "point cloud.*pdal translate"),
        ("renamed.tif", b"LASF" + bytes(300), "point cloud.*ends in .las"),
        ("t.gml", b"<gml/>", "contours.*ogr2ogr"),
    ],
    ids=["laz", "renamed", "shp", "geojson"],
)
def test_what_is_not_a_grid_is_named_with_the_command_that_grids_it(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(path := write(tmp_path / name, content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, name)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize("height_range", [None, [0, 512]])
def test_an_exported_openexr_reads_back(height_range, tmp_path):
    cook.export(save(tmp_path / "t.tif", GROUND), tmp_path / "t.exr", height_range=height_range)
    np.testing.assert_allclose(read(tmp_path / "t.exr", height_range=height_range).heights, GROUND, atol=1e-3)


def tarred(path, *files):
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for file in files:
            archive.add(file, f"./{file.name}")
    return path


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.TGZ", "a.zip"])
def test_archives_of_dems_and_of_archives(name, tmp_path):
    pack = zipped if name == "a.zip" else tarred
    west = save(tmp_path / "w.tif", GROUND)
    east = write(tmp_path / "e.asc", ascii_of(GROUND + 1, "xllcenter 500080\nyllcenter 4999950"))
    prj = write(tmp_path / "e.prj", rasterio.CRS.from_string(UTM).to_wkt())
    (folder := tmp_path / "downloads").mkdir()
    archive = pack(folder / name, west, zipped(tmp_path / "e.zip", east, prj))
    np.testing.assert_array_equal(read(archive).heights, np.hstack([GROUND, GROUND + 1]))
    np.testing.assert_array_equal(read(archive / "*e.zip/data/e.asc").heights, GROUND + 1)
    assert cook.inspect(folder)["heights"] == [GROUND.min(), GROUND.max() + 1]
    assert "cannot be unpacked" in refusal(write(archive, archive.read_bytes()[:700]))


@pytest.mark.parametrize("name", ["a.tif.gz", "a.tgz", "a.zip"])
def test_an_archive_that_is_packed_again_is_read_anew(name, tmp_path):
    archive = tmp_path / name
    for side in (300, 500, 400):
        heights = np.random.default_rng(side).integers(100, 200, (side, side))
        dem = save(tmp_path / "t.tif", heights)
        if name == "a.tif.gz":
            archive.write_bytes(gzip.compress(dem.read_bytes()))
        else:
            (zipped if name == "a.zip" else tarred)(archive, dem)
        np.testing.assert_array_equal(read(archive).heights, heights)


@pytest.mark.parametrize("mask", [np.full((6, 8), 3, np.uint8), np.eye(6, 8)])
def test_a_mask_on_the_same_ground_does_not_show_through_voids(mask, tmp_path):
    ground = np.full((6, 8), 500.0)
    ground[2:4, 3:5] = np.nan
    found = read(save(tmp_path / "z.tif", ground), save(tmp_path / "a.tif", mask))
    assert (found.heights == 500).all() and "alone is used" in found.warnings


def test_the_advice_for_an_orthophoto_works(cli, tmp_path):
    save(tmp_path / "dsm.tif", GROUND)
    save(tmp_path / "my ortho.tif", np.random.default_rng(0).integers(0, 255, (3, 6, 8), np.uint8))
    said = cli("check", tmp_path).err
    assert "band" not in said
    assert cli("check", tmp_path, "--strict", "--set", re.search("--set '(.*)'", said)[1]).status == 0


@pytest.mark.parametrize("low", [-104, -80, 500, 3000])
def test_japans_elevation_pngs(low, tmp_path):
    heights = np.add.outer(np.arange(6.0), np.arange(8) / 4) + 100 + low
    codes = np.rint(heights * 100).astype(int)
    codes[2, 3] = 2**23 * (low < 0) or codes[2, 3]
    path = picture(
        tmp_path / "t.png", np.dstack([codes >> shift & 255 for shift in (16, 8, 0)]).astype(np.uint8)
    )
    assert re.search(r"encoding=([\w-]+)", refusal(path))[1] == "gsi"
    found = read(path, encoding="gsi")
    np.testing.assert_allclose(found.heights, heights, atol=1e-4)
    assert not found.warnings


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.7z", b"7z\xbc\xaf\x27\x1c\0\4" + bytes(99)),
        ("t.xml", b"<?xml version='1.0'?><Survey/>"),
        ("t.xml", b"<?xml version='1.0'?><Dataset xmlns='FGD_GMLSchema'><DEM/></Dataset>"),
    ],
    ids=["7z", "xml", "gsi"],
)
def test_a_format_that_is_not_read_is_not_called_damaged(name, content, tmp_path):
    message = refusal(write(tmp_path / name, content))
    assert "convert it" in message and "damaged" not in message.removeprefix(str(tmp_path))


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#WERT!", "####"])
def test_a_failed_formula_is_no_comment(cell, row, tmp_path):
    rows = [f"{cell if k == row else 10 * (k % 4)},{10 * (k // 4)},{k}" for k in range(16)]
    assert cell in refusal(write(tmp_path / "t.csv", "\n".join(["# 4 by 4", "x,y,z", *rows])))


@pytest.mark.parametrize("name", ["t.asc", "t.xyz"])
def test_a_word_is_not_read_as_0_through_a_vrt(name, tmp_path):
    ground = hills(30, 30)
    ground[28, 3] = 777
    points = "".join(f"{column} {-row} {height:g}\n" for (row, column), height in np.ndenumerate(ground))
    text = ascii_of(ground) if name == "t.asc" else "x y z\n" + points
    write(tmp_path / name, text)
    vrt = write(tmp_path / "t.vrt", vrt_of(name, width=30, height=30))
    np.testing.assert_array_equal(read(vrt).heights, ground)
    write(tmp_path / name, text.replace("777", "NA"))
    with pytest.raises(InputError, match=rf"{name}.*NA"):
        read(vrt)


def test_square_netcdf_axes_that_cannot_be_told_apart_need_a_setting(tmp_path):
    square = hills(8, 8)
    master = save(tmp_path / "t.tif", square, at(1, 8, 1), "EPSG:4326")
    rasterio.shutil.copy(master, path := tmp_path / "t.nc", driver="netCDF", FORMAT="NC4")
    assert "source.axes=yx" in refusal(path)
    np.testing.assert_array_equal(read(path, axes="yx").heights, square)
    np.testing.assert_array_equal(read(path, axes="xy").heights, square[::-1].T[::-1])
