"""A tile's key covers what its stages read, also where a distant source is the cause."""

import sys

import pytest

from cook.attributes.paint import splat_images
from cook.surface.terrain import Terrain
from tests.paint.support import LAYERS, paint
from tests.pipeline.support import cook, heights, write_dem
from tests.recipe.support import opened, write_recipe

X, Y, UTM = 300_000, 4_750_000, "EPSG:25831"


def test_the_paint_key_covers_the_cell_size_that_a_distant_sheet_changes(tmp_path):
    def terrain(*files):
        recipe = {"layers": LAYERS, "steps": [paint("rock", mask={"height": [0, 99]})]}
        return Terrain(opened(write_recipe(tmp_path / "a.toml", source=[{"files": list(files)}], **recipe)))

    write_dem(tmp_path / "south.tif", heights("hills", 100, 100), X, Y, 30, UTM)
    write_dem(tmp_path / "north.tif", heights("hills", 9, 100), X, Y + 240_000, 30, UTM)
    one, both = terrain("south.tif"), terrain("south.tif", "north.tif")
    rect = one.box.grown(-one.box.width / 8, -one.box.height / 8)
    assert splat_images(one, rect, 128) != splat_images(both, rect, 128)
    assert one.paint_digest(rect) != both.paint_digest(rect)


@pytest.mark.parametrize(
    "version", ["pyproj.proj_version_str", "rasterio.__gdal_version__", "shapely.geos_version"]
)
def test_another_version_of_a_library_cooks_the_tiles_again(tmp_path, monkeypatch, version):
    dem = write_dem(tmp_path / "a.tif", heights("hills", 9, 9), X, Y, 30, UTM)
    first = cook(dem, tmp_path / "out", tiling="local")
    (installed := tmp_path / "__init__.py").touch()
    monkeypatch.setattr(sys.modules[version.split(".")[0]].__spec__, "origin", str(installed))
    assert cook(dem, tmp_path / "out", tiling="local").cooked == 0, "the same version, installed again"
    installed.write_text("# A later one.")
    monkeypatch.setattr(version, "99")
    assert cook(dem, tmp_path / "out", tiling="local").meshed == first.meshed > 0
