"""Downloads and game tools' exports, as they come."""

import zipfile

import numpy as np
import OpenEXR
import pytest

import cook
from cook.errors import InputError
from formats import exr
from tests.inputs.forms import picture, write, zipped
from tests.inputs.support import hills, read, refusal, save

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
        ("t.laz", b"LASF" + bytes(300), "point cloud.*pdal translate"),
        ("renamed.tif", b"LASF" + bytes(300), "point cloud.*pdal translate"),
        ("t.shp", b"\0\0\x27\x0a" + bytes(96), "contours.*gdal_grid"),
        ("t.geojson", b'{"type": "FeatureCollection"}', "contours.*gdal_grid"),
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
