"""Lakes that flood from a point, and rivers that run downhill from one."""

import json

import numpy as np
import pytest
import shapely

from cook import export
from cook.editing.contours import area_below
from cook.errors import InputError
from cook.runtime import HeightSurface
from cook.workspace import Workspace
from tests.paint.support import opened, write_asset
from tests.pipeline.support import cook, findings

Z, X = np.mgrid[:65, :65]
BOWLS = np.minimum(np.hypot(X - 20, Z - 32), np.hypot(X - 52, Z - 32))  # The rim between them is at 16.
VALLEY = 0.5 * np.abs(X - 32 - 8 * np.sin(Z / 10)) + 0.2 * (64 - Z)  # It falls to the south.


def shapes(asset):
    export(asset, path := asset.with_name("lines.geojson"))
    return [shapely.geometry.shape(one["geometry"]) for one in json.loads(path.read_text())["features"]]


def river(x, z, **more):
    return {"tool": "river", "from": [x, z], "width": 1.5, "depth": 0.3, **more}


@pytest.mark.parametrize("seed", range(5))
def test_a_contour_parts_the_low_samples_from_the_rest(seed):
    values = np.random.default_rng(seed).choice([0, 1, 2, 3, np.nan], (12, 15))
    area = area_below(values, 1, 0)
    assert area.is_valid
    np.testing.assert_array_equal(shapely.contains_xy(area, *np.mgrid[:12, :15][::-1]), values <= 1)


def test_a_lake_fills_its_own_basin_to_the_contour_and_keeps_its_island(tmp_path):
    heights = BOWLS.copy()
    heights[31:33, 24:26] = 12
    asset = write_asset(tmp_path, heights, steps=[{"tool": "lake", "at": [17.5, 30], "level": 10}])
    (lake,) = shapes(asset)
    radii = np.hypot(*(shapely.get_coordinates(lake.exterior) - (20, 32)).T)
    assert np.abs(radii - 10).max() < 0.05 and len(lake.interiors) == 1
    assert HeightSurface.open(asset).height([20, 52], 32).tolist() == [10, 0]


def test_a_lake_larger_than_its_first_window_and_one_with_no_rim(tmp_path):
    trough = np.pad(np.zeros((3, 600)), 1, constant_values=2)
    for level, length, notes in ((1, 600, 0), (3, 603, 1)):
        asset = write_asset(tmp_path, trough, steps=[{"tool": "lake", "at": [5, 2], "level": level}])
        west, _, east, _ = opened(asset, workspace := Workspace()).beds.area.bounds
        assert east - west == pytest.approx(length, abs=0.01) and len(workspace.notes) == notes


def test_a_river_keeps_to_its_valley_and_leaves_the_terrain(tmp_path):
    asset = write_asset(tmp_path, VALLEY, steps=[river(35, 4), river(55, 20)])
    main, tributary = shapes(asset)
    x, z, level = shapely.get_coordinates(main, include_z=True).T
    assert np.abs(x - 32 - 8 * np.sin(z / 10))[z < 64].max() < 1.5
    assert z[-1] > 64 and (np.diff(level) <= 0).all()
    assert main.distance(shapely.Point(tributary.coords[-1])) < 0.01
    assert cook(asset, tmp_path / "out", effort="fast").warnings == [] == findings(tmp_path / "out", asset)


def test_a_river_stops_at_the_sea(tmp_path):
    line = shapes(write_asset(tmp_path, VALLEY, steps=[river(35, 4)], water={"sea_level": 4}))[0]
    assert 43 < line.coords[-1][1] < 48 and line.coords[-1][2] == pytest.approx(4, abs=0.01)


def test_a_river_runs_into_a_lake_and_another_leaves_it(tmp_path):
    heights = VALLEY - 6 * np.exp(-((X - 32) ** 2 + (Z - 32) ** 2) / 60)
    steps = [{"tool": "lake", "at": [32, 32], "level": 3.5, "depth": 1}, river(35, 4), river(32, 32)]
    inflow, outflow, lake = shapes(write_asset(tmp_path, heights, steps=steps))
    assert lake.contains(shapely.Point(inflow.coords[-1])) and lake.contains(shapely.Point(outflow.coords[0]))
    assert (inflow.coords[-1][2], outflow.coords[0][2]) == pytest.approx((3.5, 3.5), abs=0.01)
    assert outflow.coords[-1][1] > 64


def test_a_cached_course_follows_a_change_of_seed(tmp_path):
    for seed in (1, 2):
        noise = {"tool": "noise", "seed": seed, "amplitude": 4, "wavelength": 20}
        asset = write_asset(tmp_path, 0.3 * Z, steps=[noise, river(32, 60)])
        cook(asset, tmp_path / "out", effort="fast")
        assert findings(tmp_path / "out", asset) == []


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"tool": "lake", "at": [36, 32], "level": 10}, "is at 16 m, which is not below"),
        ({"tool": "lake", "at": [99, 32], "level": 10}, "no ground at"),
        ({"tool": "lake", "at": [20, 32]}, "needs a `level`"),
        (river(99, 0), "no ground at"),
        (river(9, 9, points=[[0, 0], [9, 9]]), "from: it finds its own line"),
    ],
)
def test_a_mistake_is_explained(tmp_path, step, cause):
    with pytest.raises(InputError, match=cause):
        opened(write_asset(tmp_path, BOWLS, steps=[step]))
