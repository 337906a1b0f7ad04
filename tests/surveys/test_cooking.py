"""Tiles hold their bound at a survey's points and along its lines, whatever is done to it."""

import shutil

import numpy as np
import pyproj
import pytest
from scipy.interpolate import LinearNDInterpolator

from cook.api.build import build
from cook.api.verify import verify
from cook.runtime import HeightSurface, Tileset
from cook.runtime.tileset_ground import TilesetGround
from tests.inputs.cooking import cook, source
from tests.inputs.support import at, save
from tests.surveys.files import (
    LOCAL,
    SITE,
    UTM,
    ring,
    save_features,
    save_landxml,
    save_las,
    save_terraces,
    scattered,
    surface_xml,
)
from tests.system import needs_dask

TO_DEGREES = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform


def heights(cooked, x, y):
    return cooked.height(np.add(x, SITE[0]), np.add(y, SITE[1]))


def inner(points, width):
    return points[(np.abs(points[:, :2] - width / 2) < width / 2 - 3).all(axis=1)]


@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_every_level_holds_its_bound_at_the_points(effort, tmp_path):
    path = save_las(tmp_path / "a.laz", points := scattered(6000, 80))
    cooked = cook(tmp_path / "out", source(path), tiles=LOCAL, mesh={"max_error": 0.04, "effort": effort})
    tileset, (x, y, z) = Tileset(cooked.verified().folder), (inner(points, 80) + SITE).T
    for level in tileset.levels:
        assert (
            np.abs(HeightSurface(TilesetGround(tileset, level)).height(x, y) - z).max()
            <= tileset.error(level) + 1e-6
        )


def test_a_cloud_is_cooked_on_the_globe(tmp_path):
    path = save_las(tmp_path / "a.laz", points := scattered(3000, 60))
    x, y, z = (inner(points, 60) + SITE).T
    assert (
        np.abs(cook(tmp_path / "out", source(path)).verified().above_sea(*TO_DEGREES(x, y)) - z).max() < 0.105
    )


def test_a_design_is_within_the_bound_everywhere(tmp_path):
    points = np.vstack(
        [scattered(60, 100, noise=2), [[0, 0, 99], [100, 0, 99], [0, 100, 99], [100, 100, 99]]]
    )
    # Delaunay on stretched points, so that the mesher would not choose these edges by itself.
    design = LinearNDInterpolator(points[:, :2] * (1, 4), points[:, 2])
    path = save_landxml(tmp_path / "a.xml", surface_xml("a", points, design.tri.simplices))
    cooked = cook(tmp_path / "out", source(path), tiles=LOCAL, mesh={"max_error": 0.03, "effort": "balanced"})
    x, y = np.random.default_rng(0).uniform(5, 95, (2, 50_000))
    assert np.abs(heights(cooked.verified(), x, y) - design(x, 4 * y)).max() < 0.035


def test_verify_finds_a_mesh_that_holds_the_points_but_not_the_edges(tmp_path):
    points = np.array([[0, 0, 0], [60, 0, 5], [60, 60, 0], [0, 60, 5]], float)
    path = save_landxml(tmp_path / "a.xml", surface_xml("a", points, [(0, 1, 2), (0, 2, 3)]))
    cooked = cook(tmp_path / "out", source(path), tiles=LOCAL).verified()
    save_landxml(path, surface_xml("a", points, [(0, 1, 3), (1, 2, 3)]))
    [tileset] = verify(cooked.folder, cooked.recipe, jobs=1).tilesets
    assert "survey-lines" in {finding.check for finding in tileset.findings}


@pytest.mark.parametrize("width", [0, 0.001, 0.02])
def test_a_kerb_is_cooked(width, tmp_path):
    path = save_terraces(tmp_path / "a.xml", (40, 100), (20.3 + width, 100), (20.3, 100.4))
    cooked = cook(tmp_path / "out", source(path), tiles=LOCAL, mesh={"max_error": 0.02}).verified()
    assert heights(cooked, [29.6, 29.8], 41) == pytest.approx([100, 100.4], abs=0.02)


def test_contours_in_degrees_hold_along_their_lines(tmp_path):
    lines = {
        z: np.column_stack(TO_DEGREES(*(ring(90 - 4 * z, count=14) + SITE[:2]).T)) for z in (0, 5, 10, 15)
    }
    contours = [("LineString", line - SITE[:2], {"elev": z}) for z, line in lines.items()]
    cooked = cook(
        tmp_path / "out", source(save_features(tmp_path / "a.geojson", *contours, crs=None))
    ).verified()
    along = np.linspace(lines[10][:-1], lines[10][1:], 30).reshape(-1, 2)
    assert (
        np.abs(cooked.above_sea(*along.T) - 10).max()
        <= Tileset(cooked.folder).properties["deepestError"] + 0.01
    )


def test_a_design_is_set_into_its_survey_and_that_into_a_dem(tmp_path):
    dem = save(tmp_path / "dem.tif", np.full((21, 21), 96.0), at(SITE[0] - 50, SITE[1] + 150, 10))
    cloud = save_las(tmp_path / "a.laz", points := scattered(5000, 100))
    design = save_terraces(tmp_path / "a.xml", (15, 104), (8, 106))
    sources = (
        source(dem),
        source(cloud, blend=10, max_error=0.1),
        source(design, priority=1, blend=4, max_error=0.02),
    )
    cooked = cook(tmp_path / "out", *sources, tiles=LOCAL).verified()
    assert heights(cooked, [-20, 0.2, 50, 40], 50) == pytest.approx([96, 96, 106, 104 + 10 / 7], abs=0.11)
    assert heights(cooked, 35.01, 50) == pytest.approx(heights(cooked, 34.99, 50), abs=0.15)
    x, y, z = points[np.abs(np.abs(points[:, :2] - 50).max(axis=1) - 27) < 9].T
    assert np.abs(heights(cooked, x, y) - z).max() <= 0.1 + 1e-6


def test_points_move_with_the_ground_and_a_pad_is_level(tmp_path):
    path = save_las(tmp_path / "a.laz", points := scattered(6000, 80, noise=0.2))
    recipe = tmp_path / "site.toml"
    recipe.write_text(
        f"""
        source = [{{files = "{path.name}"}}]
        tiles = {{tiling = "local"}}
        mesh = {{max_error = 0.05, effort = "fast"}}
        [[steps]]
        tool = "flatten"
        height = 90
        target = {{mode = "rect", x0 = 500010, z0 = 5000010, x1 = 500030, z1 = 5000030}}
        [[steps]]
        tool = "raise"
        target = {{mode = "whole"}}
        amount = 2
        """,
        encoding="utf-8",
    )
    build(recipe, tmp_path / "out", jobs=1).raise_errors()
    assert verify(tmp_path / "out", recipe, jobs=1).ok
    height = HeightSurface(Tileset(tmp_path / "out")).height
    x, y, z = (inner(points[points[:, 0] > 45], 80) + SITE).T
    assert np.abs(height(x, y) - (z + 2)).max() <= 0.05 + 1e-6
    assert height(*(ring(4, (20, 20)) + SITE[:2]).T) == pytest.approx(92, abs=0.002)


def test_a_changed_file_costs_its_own_tiles_and_a_lost_cache_nothing(tmp_path):
    points = scattered(30_000, 1200, 25, noise=0)
    for k in range(4):
        save_las(tmp_path / f"{k}.laz", points[points[:, 0] // 300 == k])
    first = cook(tmp_path / "out", source(tmp_path / "*.laz"), tiles=LOCAL)
    before, changed = first.files(), points[points[:, 0] >= 900]
    changed[np.hypot(changed[:, 0] - 1100, changed[:, 1] - 12).argmin(), 2] += 0.5
    save_las(tmp_path / "3.laz", changed)
    second = cook(tmp_path / "out", source(tmp_path / "*.laz"), tiles=LOCAL)
    finest = second.report.levels[-1]
    assert 1 <= finest.cooked <= 2 < finest.tiles
    after = second.files()
    assert after != before
    shutil.rmtree(tmp_path / "out")
    assert cook(tmp_path / "out", source(tmp_path / "*.laz"), tiles=LOCAL).files() == after


def test_tiles_with_too_many_points_to_read_hold_their_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("cook.lod.quadtree.PIECE", 3000)
    points = scattered(9000, 100)
    points[::500, 2] += 3
    cook(tmp_path / "out", source(save_las(tmp_path / "a.laz", points)), tiles=LOCAL).verified()


def test_height_tiles_are_cooked(tmp_path):
    path = save_las(tmp_path / "a.laz", scattered(3000, 60, noise=0))
    cook(tmp_path / "out", source(path), tiles={"format": "terrain-rgb"}).verified()


@needs_dask
def test_a_cluster_cooks_the_same_tiles(tmp_path):
    distributed = pytest.importorskip("distributed")
    cloud = save_las(tmp_path / "a.laz", scattered(3000, 300, 10))
    design = save_terraces(tmp_path / "a.xml", (45, 99), (30, 104))
    alone = cook(tmp_path / "alone", source(cloud), source(design, priority=1, blend=4), tiles=LOCAL)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        build(alone.recipe, tmp_path / "shared", scheduler=cluster.scheduler_address).raise_errors()
    assert alone._replace(folder=tmp_path / "shared").files() == alone.files()


def test_a_breakline_far_from_a_clouds_heights_is_cooked(tmp_path):
    cloud = save_las(tmp_path / "a.laz", scattered(6000, 100, 30))
    ditch = save_features(tmp_path / "a.geojson", ("LineString", [(5, 4, 99), (95, 25, 100)], {}))
    cook(tmp_path / "out", source(cloud, ditch, max_error=0.05), tiles=LOCAL).verified()
