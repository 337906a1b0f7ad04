"""Ground that meets the antimeridian."""

import json

import numpy as np
import pytest

from cook.editing.asset import open_asset
from cook.recipe.discover import AssetSource, Overrides
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import Workspace
from tests.pipeline.support import cook, findings, heights, write_dem


@pytest.mark.parametrize(("west", "columns"), [(-180, 73), (-180, 72), (-177.5, 72), (0, 73), (2.5, 72)])
@pytest.mark.parametrize(("start", "end"), [(-180, 0), (0, 180), (-180, 180), (-12, 12), (170, 180)])
def test_a_whole_globe_gives_each_sample_once(tmp_path, west, columns, start, end):
    grid = heights("noise", 37, 72)
    path = write_dem(tmp_path / "t.tif", np.hstack([grid, grid])[:, :columns], west, 90, 5)
    terrain = Terrain(open_asset(AssetSource("t", (path,)), Overrides(), Workspace(), for_tiles=False))
    x, y, found, *_ = terrain.samples(Rect(start, -90, end, 90))
    meridians = [at for at in west + 5 * np.arange(-72, 144) if start <= at <= end]
    assert sorted(zip(x, y, strict=True)) == [(at, up) for at in meridians for up in range(-90, 91, 5)]
    expected = grid[((90 - y) / 5).astype(int), ((x - west) / 5).astype(int) % 72]
    np.testing.assert_array_equal(found, expected.astype(np.float32))


def test_bounds_across_the_antimeridian_do_not_wrap(tmp_path):
    """TileJSON forbids it, and QGIS would take the other side of the world."""
    path = write_dem(tmp_path / "t.tif", heights("hills", 40, 40), 817_500, 8_120_000, 100, "EPSG:32760")
    cook(path, tmp_path / "out", effort="fast", jobs=1)
    west, south, east, north = json.loads((tmp_path / "out/layer.json").read_text())["bounds"]
    assert (west, east) == (-180, 180)
    assert -17.1 < south < north < -16.9
    assert not findings(tmp_path / "out", path, jobs=1)
