"""Promises 1 to 4 on seeded terrains. `verify` shares no code with the mesher."""

import importlib.util
import shutil

import numpy as np
import pytest

from cook.lod import quadtree
from cook.runtime import Tileset
from formats import manifest
from tests.pipeline.support import (
    SHAPES,
    contents,
    cook,
    findings,
    heights,
    random_asset,
    slow_if,
    write_asset,
    write_dem,
)

TRIANGLE = importlib.util.find_spec("triangle") is not None


@pytest.fixture
def small_blocks(monkeypatch):
    """Send the coarse tiles of small terrains the way of huge ones: through block summaries."""
    monkeypatch.setattr(quadtree, "PIECE", 1600)


def rows(output):
    return manifest.decode((output / "manifest.parquet").read_bytes())


@pytest.mark.parametrize("seed", [slow_if(seed > 13, seed) for seed in range(35)])
def test_any_grid_keeps_the_promises(tmp_path, seed):
    asset = random_asset(tmp_path / "a.terrain", seed)
    assert all("on a plateau" in note for note in cook(asset, tmp_path / "out").notes)
    assert findings(tmp_path / "out", asset, cross_check=TRIANGLE) == []


@pytest.mark.parametrize("seed", [slow_if(seed > 11, seed) for seed in range(46)])
def test_tangled_lines_and_holes_keep_the_promises(tmp_path, small_blocks, seed):
    asset = random_asset(tmp_path / "a.terrain", seed, lines=True)
    assert all("on a plateau" in note for note in cook(asset, tmp_path / "out").notes)
    assert findings(tmp_path / "out", asset, cross_check=TRIANGLE) == []


@pytest.mark.parametrize(
    ("tiling", "shape"),
    [slow_if(tiling == "globe", tiling, shape) for tiling in ("local", "globe") for shape in SHAPES],
)
def test_summaries_prove_coarse_tiles(tmp_path, small_blocks, shape, tiling):
    dem = write_dem(tmp_path / "a.tif", heights(shape, 110, 80), 400_000, 5_000_000, 2, "EPSG:32632")
    cook(dem, tmp_path / "out", tiling=tiling, settings=["tiles.tile_cells=24"])
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_the_error_by_brute_force(tmp_path, effort):
    """Every sample against every triangle, in case `verify` and the cooker share a mistake."""
    grid = heights("hills", 21, 30)
    cook(
        write_asset(tmp_path / "a.terrain", grid, spacing=(2, 3)),
        tmp_path / "out",
        max_error=0.25,
        effort=effort,
    )
    tileset = Tileset(tmp_path / "out")
    z, x = np.mgrid[:21, :30].reshape(2, -1, 1)
    places = x * 2 - 1j * z * 3
    for level in tileset.levels:
        worst = np.full(grid.size, np.nan)
        for name in tileset.tiles(level):
            tile, (west, south, east, north) = tileset.read(name), tileset.tiling.rect(name)
            points = west + tile.u / 32767 * (east - west) + 1j * (south + tile.v / 32767 * (north - south))
            a, b, c = (points[corner] - places for corner in tile.triangles.T)
            shares = np.stack([(b.conj() * c).imag, (c.conj() * a).imag, (a.conj() * b).imag], axis=-1)
            mesh = (shares * tile.heights()[tile.triangles]).sum(axis=-1) / shares.sum(axis=-1)
            errors = np.where((shares > -1e-9).all(axis=-1), np.abs(mesh - grid.reshape(-1, 1)), np.nan)
            worst = np.fmax(worst, np.fmax.reduce(errors, axis=1))
        bound = 0.25 * 2 ** (tileset.levels[-1] - level)
        assert bound / 2 < worst.max() <= bound
        assert worst.max() == pytest.approx(
            max(row.error for row in rows(tmp_path / "out") if row.level == level)
        )


@pytest.mark.parametrize("seed", range(3))
def test_same_input_same_bytes(tmp_path, small_blocks, seed):
    asset = random_asset(tmp_path / "a.terrain", seed, lines=True)
    elsewhere = shutil.copytree(asset, tmp_path / "far away" / "a.terrain")
    cook(asset, tmp_path / "one", jobs=1)
    cook(elsewhere, tmp_path / "two", max_error=7, gzip=True)
    cook(elsewhere, tmp_path / "two", jobs=3)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_a_default_bound_is_doubled_where_16_bits_cannot_hold_it(tmp_path):
    grid = heights("noise", 17, 17)
    grid[3, 3] = 30_000
    asset = write_asset(tmp_path / "a.terrain", grid)
    assert "doubled" in cook(asset, tmp_path / "out").notes[0]
    assert rows(tmp_path / "out")[0].bound in [0.1 * 2**k for k in range(1, 8)]
    assert findings(tmp_path / "out", asset) == []


def test_an_explicit_bound_is_refused_with_one_that_fits(tmp_path, cli):
    grid = heights("noise", 17, 17)
    grid[3, 3] = 30_000
    asset = write_asset(tmp_path / "a.terrain", grid)
    status, _, error = cli("build", asset, "-o", tmp_path / "out", "--max-error", 0.1)
    assert status == 2
    assert "tile 0/0/0 cannot hold a bound of 0.1 m" in error
    assert not (tmp_path / "out").exists()
    cook(asset, tmp_path / "out", max_error=float(error.split("--max-error ")[1].split()[0]))


def test_the_slope_outside_the_data_costs_high_lidar_no_precision(tmp_path):
    dem = write_dem(tmp_path / "a.tif", 3000 + heights("hills", 90, 90), 400_000, 5_000_000, 1, "EPSG:32632")
    cook(dem, tmp_path / "out", max_error=0.1)
    assert findings(tmp_path / "out", dem) == []


@pytest.mark.parametrize("effort", ["balanced", "best"])
def test_thinning_keeps_lakes_level_and_the_rms_low(tmp_path, effort):
    from scipy.ndimage import binary_erosion

    from cook.runtime import HeightSurface

    hills = heights("hills", 65, 65)
    grid = np.maximum(hills - np.median(hills), 0) + 0.5  # Half is lakes.
    cook(write_asset(tmp_path / "a.terrain", grid), tmp_path / "out", max_error=0.5, effort=effort)
    z, x = np.nonzero(binary_erosion(grid == 0.5, np.ones((5, 5))))
    assert x.size > 500
    assert np.abs(HeightSurface(Tileset(tmp_path / "out")).height(x, z) - 0.5).max() < 0.5 / 200
    assert all(row.rms <= row.bound / 2 for row in rows(tmp_path / "out"))


@pytest.mark.parametrize(("side", "vertices"), [(256, 65537), (257, 66049)])
def test_no_tile_has_the_vertex_count_that_cesium_misreads(tmp_path, side, vertices):
    z, x = np.mgrid[:side, :side]
    grid = ((x - 128) ** 2 + (z - 128) ** 2) / 100 + (x + z) % 2 * 9 + z % 2 * 4  # Every sample is a vertex.
    asset = write_asset(tmp_path / "a.terrain", grid, f"[tiles]\ntile_cells = {side - 1}\n")
    cook(asset, tmp_path / "out", max_error=0.5, effort="fast")
    assert [row.vertices for row in rows(tmp_path / "out")] == [vertices]
    assert findings(tmp_path / "out", asset) == []


def test_max_level_keeps_the_levels_above_as_they_were(tmp_path):
    dem = write_dem(tmp_path / "a.tif", 40 * heights("hills", 130, 130))
    cook(dem, tmp_path / "all", effort="fast")
    assert cook(dem, tmp_path / "top", effort="fast", max_level=9).levels[-1].level == 9
    assert findings(tmp_path / "top", dem) == []
    tiles = {name: data for name, data in contents(tmp_path / "top").items() if name[0] in "012345678"}
    assert tiles.items() <= contents(tmp_path / "all").items()
