"""Ground on which the mesher's loop must converge, and what it says when it cannot."""

import json

import numpy as np
import pytest

from cook.api.build import build
from cook.editing.datum import SeaLevel
from cook.runtime import Tileset
from cook.sources.crs import WGS84
from cook.sources.geoid import EGM96
from formats.quantized_mesh import unpack_normals
from tests.ground.judge import Tiles, to_degrees
from tests.pipeline.support import cook, findings, heights, write_asset, write_dem

UTM = "EPSG:32632"


def test_a_miss_that_sixteen_bits_could_hold_is_an_error_and_not_a_doubled_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("cook.tin.mesher.Mesher.refine", lambda *_: None)
    error = (
        build(write_asset(tmp_path / "a.terrain", heights("hills", 17, 17)), tmp_path / "out").assets[0].error
    )
    assert "misses a sample at" in error and "a fault in cook" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("seed", range(3))
def test_samples_just_off_a_coarse_tiles_border_hold_beside_deep_pits(tmp_path, seed):
    """The border at 11.25° crosses the sheet at a slant, so its samples lie at every distance from it."""
    random = np.random.default_rng(seed)
    grid = np.where(random.random((700, 40)) < 0.08, 1500, 2500 + 8 * heights("hills", 700, 40, seed))
    dem = write_dem(tmp_path / "a.tif", grid, 673_900, 5_080_000, 30, UTM)
    assert not any("doubled" in note for note in cook(dem, tmp_path / "out", max_level=7).notes)
    assert {x for level, x, _ in Tiles(tmp_path / "out").ids if level == 7} >= {135, 136}
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("gap", [0.0004, 0.002, 0.005, 0.05])
def test_a_lake_is_level_though_its_shore_passes_a_hair_from_samples(tmp_path, gap):
    corners = [[8 + gap, 8], [24, 8 + gap], [24 - gap, 24], [8, 24 - gap]]
    lake = f'[[steps]]\ntool = "lake"\nlevel = 12\npoints = {(np.array(corners) * 4).tolist()}'
    asset = write_asset(tmp_path / "a.terrain", np.full((33, 33), 15.0), lake, (4, 4))
    assert cook(asset, tmp_path / "out").notes == []
    x, z = np.mgrid[33:95:40j, 33:95:40j].reshape(2, -1)
    assert Tiles(tmp_path / "out").deepest(x, -z) == pytest.approx(12, abs=0.05)
    assert findings(tmp_path / "out", asset) == []


def test_sheets_whose_spacing_changes_where_they_meet(tmp_path):
    (folder := tmp_path / "dem").mkdir()
    for name, north, cell, size in ("south", 50, 1 / 3600, 36), ("north", 50 + 24 / 2400, 1 / 2400, 24):
        row, column = np.mgrid[:size, :size] * cell
        write_dem(folder / f"{name}.tif", 400 + 2000 * column + 3000 * (north - 50 - row), 10, north, cell)
    cook(folder, tmp_path / "out", max_error=0.2, effort="fast")
    assert findings(tmp_path / "out", folder) == []


def test_a_survey_on_a_world_base_leaves_few_cache_files_and_light_coarse_levels(tmp_path):
    world = write_dem(tmp_path / "world.tif", 100 * heights("hills", 91, 180), -180, 90, 2)
    site = write_dem(tmp_path / "site.tif", np.full((40, 40), 100), 500_000, 5_100_000, 1, UTM)
    report = cook([world, site], tmp_path / "out", effort="fast")
    assert sum(path.is_file() for path in (tmp_path / "out/.cook").rglob("*")) < 2 * report.tiles
    assert sum(level.triangles for level in report.levels[:4]) < 100_000, "a view of the whole globe"


def test_the_base_follows_the_geoid(tmp_path):
    dem = write_dem(tmp_path / "a.tif", np.zeros((20, 20)), 500_000, 5_100_000, 30, UTM)
    cook(dem, tmp_path / "out", effort="fast")
    distance, angle = np.geomspace(1000, 500_000, 400), np.arange(400.0)
    x, y = to_degrees(UTM, 500_000 + distance * np.cos(angle), 5_100_000 + distance * np.sin(angle))
    errors = Tiles(tmp_path / "out").deepest(x, y) - SeaLevel(EGM96, WGS84).at(x, y)
    assert (np.abs(errors) <= 3 + distance / 20_000).all()
    assert json.loads((tmp_path / "out/layer.json").read_text())["cook"]["baseHeight"] == 0


def test_level_ground_is_lit_as_level_beside_a_cliff(tmp_path):
    row, column = np.mgrid[:97, :97]
    plateau = np.hypot(row - 45, column - 50) < 30  # Across the tiles' borders.
    grid = np.where(plateau, 40, heights("hills", 97, 97))
    cook(write_asset(tmp_path / "a.terrain", grid, "tiles.tile_cells = 32"), tmp_path / "out")
    tileset, worst = Tileset(tmp_path / "out"), 0
    for name in tileset.tiles(tileset.levels[-1]):
        tile = tileset.read(name)
        x, y = tileset.tiling.rect(name).from_uv(tile.u.astype(float), tile.v.astype(float))
        inland = np.hypot(x[tile.triangles].mean(axis=1) - 50, y[tile.triangles].mean(axis=1) + 45) < 27
        normals = unpack_normals(tile.normals)[tile.triangles[inland]].mean(axis=1)
        worst = max(worst, np.degrees(np.arctan2(np.hypot(*normals.T[:2]), normals[:, 2])).max(initial=0))
    assert 0 < worst < 7


@pytest.mark.parametrize("seed", range(3))
def test_breaklines_cross_into_a_narrower_tile_without_a_crack(tmp_path, seed):
    random = np.random.default_rng(seed)
    ends = random.uniform([[31.98, 1], [32, 1]], [[32, 19], [32.02, 19]], (3, 2, 2))
    lines = ", ".join(f"{{ points = {line.tolist()} }}" for line in ends)
    recipe = f"breaklines = [{lines}]\ntiles.tile_cells = 32\nmesh.max_error = 0.5"
    cook(asset := write_asset(tmp_path / "a.terrain", heights("noise", 21, 36), recipe), tmp_path / "out")
    assert not findings(tmp_path / "out", asset)


@pytest.mark.parametrize("z", [184, 189, 203])
def test_the_border_follows_a_causeway_that_is_narrower_than_half_a_cell(tmp_path, z):
    road = f'[[steps]]\ntool = "corridor"\nwidth = 4\npoints = [[-50, {z}, 9], [200, {z}, 9]]'
    asset = write_asset(tmp_path / "a.terrain", np.zeros((13, 13)), f"mesh.max_error = 3\n{road}", (30, 30))
    cook(asset, tmp_path / "out")
    assert findings(tmp_path / "out", asset) == []
