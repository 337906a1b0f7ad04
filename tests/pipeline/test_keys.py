"""A tile's key covers what its stages read, also where a distant source is the cause."""

import sys
import uuid

import numpy as np
import pytest

from cook.attributes.paint import splat_images
from cook.lod.context import BuildContext
from cook.sources.dem import GdalPixels
from cook.sources.raster import PixelValues
from cook.store import Store
from cook.surface.ground import TileGround
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from tests.paint.support import LAYERS, paint
from tests.pipeline.support import contents, cook, heights, write_dem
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


def install_anew(package, folder, monkeypatch):
    (installed := folder / f"{uuid.uuid4().hex}.py").touch()
    monkeypatch.setattr(sys.modules[package].__spec__, "origin", str(installed))


def test_another_version_of_geos_cooks_the_tiles_again(tmp_path, monkeypatch):
    dem = write_dem(tmp_path / "a.tif", heights("hills", 9, 9), X, Y, 30, UTM)
    first = cook(dem, tmp_path / "out", tiling="local")
    install_anew("shapely", tmp_path, monkeypatch)
    assert cook(dem, tmp_path / "out", tiling="local").cooked == 0, "the same version, installed again"
    install_anew("shapely", tmp_path, monkeypatch)
    monkeypatch.setattr("shapely.geos_version", "99")
    assert cook(dem, tmp_path / "out", tiling="local").meshed == first.meshed > 0


@pytest.mark.parametrize("sheets", [1, 2])
@pytest.mark.parametrize("version", ["rasterio.__proj_version__", "rasterio.__gdal_version__"])
def test_another_version_of_gdal_reads_the_rasters_again(tmp_path, monkeypatch, version, sheets):
    def read_higher(pixels, window, read=GdalPixels.read):
        return PixelValues(read(pixels, window).values + 1)

    for k in range(sheets):
        write_dem(tmp_path / f"{k}.tif", heights("hills", 9, 9), X + 270 * k, Y, 30, UTM)
    recipe = write_recipe(tmp_path / "a.toml", source=[{"files": ["*.tif"]}])
    first = cook(recipe, tmp_path / "out", tiling="local")
    monkeypatch.setattr(GdalPixels, "read", read_higher)
    install_anew("rasterio", tmp_path, monkeypatch)
    assert cook(recipe, tmp_path / "out", tiling="local").cooked == 0, "the same version, installed again"
    install_anew("rasterio", tmp_path, monkeypatch)
    monkeypatch.setattr(version, "99")
    assert cook(recipe, tmp_path / "out", tiling="local").meshed == first.meshed > 0


def assert_update_is_clean(tmp_path, before, after):
    for text in before, after:
        (recipe := tmp_path / "r.toml").write_text(text)
        cook(recipe, tmp_path / "out")
    cook(recipe, tmp_path / "clean")
    updated, clean = contents(tmp_path / "out"), contents(tmp_path / "clean")
    assert [name for name in updated | clean if updated.get(name) != clean.get(name)] == []


def test_a_distant_road_on_more_levels_leaves_no_stale_tile(tmp_path):
    write_dem(tmp_path / "a.tif", heights("hills", 65, 65), X, Y, 1, UTM)
    road = '[[steps]]\ntool = "corridor"\nwidth = 1.5\nbank_width = 3\npoints = {}\nlevels = {}\n'
    recipe = 'source = [{ files = ["a.tif"] }]\ntiles = { tiling = "local", tile_cells = 8 }\n'
    recipe += road.format([[X + 2, Y - 3], [X + 21, Y - 19]], 1)
    distant = [[X + 56, Y - 56], [X + 61, Y - 60]]
    assert_update_is_clean(tmp_path, recipe + road.format(distant, 1), recipe + road.format(distant, 2))


def test_a_distant_sheets_bound_leaves_no_stale_breakline(tmp_path):
    """The least bound on a level decides how long a line's segments may be, on the Earth's curve."""
    write_dem(tmp_path / "a.tif", heights("hills", 40, 40), 7, 46)
    write_dem(tmp_path / "far.tif", heights("hills", 3, 3), 9, 46)
    recipe = "breaklines = [{ points = [[7.001, 45.999], [7.031, 45.969]] }]\n"
    recipe += '[[source]]\nfiles = ["a.tif"]\n[[source]]\nfiles = ["far.tif"]\n'
    assert_update_is_clean(tmp_path, recipe, recipe + "max_error = 0.3\n")


def test_a_sheets_tile_size_leaves_no_stale_hole_on_another(tmp_path):
    """A hole's boundary is exact on any level that is the finest of some source."""
    write_dem(tmp_path / "a.tif", heights("hills", 65, 65), X, Y, 1, UTM)
    write_dem(tmp_path / "far.tif", heights("hills", 3, 3), X + 250, Y, 1, UTM)
    corners = [[X + 20 + 9 * np.cos(turn), Y - 20 + 9 * np.sin(turn)] for turn in np.arange(0, 6.2, 0.1)]
    target = f'{{ mode = "polygon", points = {np.array(corners).tolist()} }}'
    recipe = (
        f'tiles = {{ tiling = "local", tile_cells = 16 }}\nsteps = [{{ tool = "hole", target = {target} }}]\n'
    )
    recipe += '[[source]]\nfiles = ["a.tif"]\n[[source]]\nfiles = ["far.tif"]\nmax_error = 0.05\n'
    assert_update_is_clean(tmp_path, recipe, recipe + "tile_cells = 32\n")


def test_the_allowance_does_not_depend_on_a_distant_sheet(tmp_path):
    def relief(*files):
        terrain = Terrain(opened(write_recipe(tmp_path / "a.toml", source=[{"files": list(files)}])))
        ground = TileGround(BuildContext(terrain, Store(tmp_path / "store")), TileId(9, 531, 386), beds=False)
        return ground.relief(*ground.rect.to_uv(np.array([7.010016]), np.array([45.99])))

    grid = np.zeros((25, 25))
    grid[12, 12] = 100
    write_dem(tmp_path / "a.tif", grid, 7, 46)
    write_dem(tmp_path / "far.tif", np.zeros((3, 3)), 9, 46, 1e-5)
    assert relief("a.tif") == relief("a.tif", "far.tif") > 0
