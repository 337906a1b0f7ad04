"""Which of a folder's files are taken to be rasters."""

import gzip
import zipfile

import pytest
import rasterio.shutil

from cook import inspect
from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.discover import find_assets
from tests.pipeline.support import contents, cook, heights, write_dem


def taken(folder):
    [asset] = find_assets([folder], Inputs())
    return [path.relative_to(folder).as_posix() for path in asset.paths]


def pack(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "")


def test_a_folder_of_mixed_downloads_cooks_like_one_file(tmp_path):
    grid, folder = heights("hills", 17, 65), tmp_path / "sheets"
    folder.mkdir()
    a, b, c, d = (
        write_dem(tmp_path / f"{k}.tif", grid[:, k : k + 17], 7 + k / 64, cell=1 / 64)
        for k in range(0, 64, 16)
    )
    rasterio.shutil.copy(a, folder / "a.flt", driver="EHdr")
    rasterio.shutil.copy(b, folder / "b.nc", driver="netCDF")
    (folder / "c.TIF.gz").write_bytes(gzip.compress(c.read_bytes()))
    with zipfile.ZipFile(folder / "d.zip", "w") as archive:
        archive.write(d, "data/d.tif")
    assert taken(folder) == ["a.flt", "b.nc", "c.TIF.gz", "d.zip"]
    tiles = []
    for source in (folder, write_dem(tmp_path / "whole.tif", grid, 7, cell=1 / 64)):
        cook(source, output := tmp_path / f"{source.stem}-out", effort="fast", jobs=1)
        tiles.append({name: data for name, data in contents(output).items() if name.endswith(".terrain")})
    assert tiles[0] and tiles[0] == tiles[1]


def test_other_files_with_those_suffixes_are_left(tmp_path):
    for name in ("dem.tif", "tank.flt", "mill.nc", "notes.txt.gz"):
        (tmp_path / name).write_text("G21")
    pack(tmp_path / "roads.zip", "roads.shp", "preview.png", "__MACOSX/._roads.tif")
    assert taken(tmp_path) == ["dem.tif"]


def test_an_archive_is_left_once_it_is_unpacked(tmp_path):
    (tmp_path / "b").mkdir()
    for name in ("a.hgt", "b/B.tif", "c.asc", "c.asc.gz", "d1.tif"):
        (tmp_path / name).touch()
    pack(tmp_path / "a.hgt.zip", "a.hgt")
    pack(tmp_path / "b.zip", "B.tif", "readme.txt")
    pack(tmp_path / "d.zip", "d1.tif", "d2.tif")
    assert taken(tmp_path) == ["a.hgt", "b/B.tif", "c.asc", "d.zip", "d1.tif"]


def test_a_download_cut_short_is_not_passed_over(tmp_path):
    (tmp_path / "a.tif").touch()
    (tmp_path / "b.zip").write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match=r"b\.zip: cannot be unpacked"):
        taken(tmp_path)


def test_exr_and_xyz_are_taken_only_if_there_is_nothing_else(tmp_path):
    for name in ("h_x0_y0.exr", "points.xyz"):
        (tmp_path / name).touch()
    assert taken(tmp_path) == ["h_x0_y0.exr", "points.xyz"]
    (tmp_path / "dem.tif").touch()
    assert taken(tmp_path) == ["dem.tif"]


def test_a_member_of_an_archive_can_be_named_on_the_command_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_dem(tmp_path / "d.tif", heights("hills", 5, 5), 7), "data/d.tif")
    assert inspect(tmp_path / "a.zip/data/d.tif")["crs"] == "EPSG:4326"
