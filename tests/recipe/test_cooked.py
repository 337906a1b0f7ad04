"""Recipes through `build` and `verify`, measured in the written tiles."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyproj
import pytest
import shapely

from cook.api.build import build
from cook.runtime import HeightSurface, Tileset
from cook.runtime.frame import Frame
from tests.inputs.support import at, save
from tests.recipe.support import (
    brush,
    hills,
    opened,
    polygon,
    rect,
    step,
    write_asset,
    write_dem,
    write_features,
    write_recipe,
)

VALLEY = Path(__file__).parents[2] / "fixtures" / "Valley.terrain"
ROUGH = np.nan_to_num(hills(41, 41))


@pytest.fixture
def cooked(tmp_path, cli):
    def cook(source, **options):
        build(source, out := tmp_path / "out", jobs=1, **options).raise_errors()
        result = cli("verify", out, "--source", source, "-j1")
        assert result.status == 0, result.out + result.err
        return Tileset(out)

    return cook


def finest(tileset):
    return [(tileset.tiling.rect(tile), tileset.read(tile)) for tile in tileset.tiles(tileset.levels[-1])]


def assert_within_a_step(tileset, east, north, expected, tolerance=0, relief=0):
    """Places are in the tiling's frame. Each is held to the height step of its own tile, or `tolerance`."""
    found = HeightSurface(tileset).height(*Frame.of_tileset(tileset).to_query(east, north))
    steps = np.zeros(found.shape)
    for box, tile in finest(tileset):
        inside = (east >= box.west) & (east <= box.east) & (north >= box.south) & (north <= box.north)
        steps[inside] = np.maximum(steps[inside], np.ptp(tile.heights()) / 32767)
    assert ((np.abs(found - expected) - relief) / np.maximum(steps, tolerance)).max() <= 1


def on_a_straight(start, end, width, cant):
    """Places all over a bed, as east and north, with their heights."""
    start, end = np.array(start, float), np.array(end, float)
    t, left = np.random.default_rng(0).uniform([0.01, -0.49 * width], [0.99, 0.49 * width], (4000, 2)).T
    dx, dy = (end - start)[:2] / np.hypot(*(end - start)[:2])
    return (start + t[:, None] * (end - start) + left[:, None] * (-dy, dx, cant)).T


@pytest.mark.parametrize(
    ("spacing", "width", "effort"), [(30, 4, "fast"), (30, 4, "best"), (2, 9, "balanced")]
)
def test_a_bed_keeps_its_cross_section_and_grade(tmp_path, cooked, spacing, width, effort):
    (x0, z0), (x1, z1) = np.array([[1.3, 4.1], [38.2, 33.3]]) * spacing
    line = step("corridor", points=[[x0, z0, -2], [x1, z1, 3]], width=width, cant=0.07, depth=0.5)
    tileset = cooked(write_asset(tmp_path, ROUGH, spacing, steps=[line]), effort=effort)
    assert_within_a_step(tileset, *on_a_straight([x0, -z0, -2.5], [x1, -z1, 2.5], width, 0.07))


@pytest.mark.parametrize("z", [160, 161.5, 163])
def test_a_bed_may_lie_along_a_tile_border(tmp_path, cooked, z):
    line = step("corridor", points=[[-50, z, 0], [450, z, 5]], width=3, cant=-0.05)
    tileset = cooked(write_asset(tmp_path, ROUGH, 10, steps=[line], tiles={"tile_cells": 24}))
    assert_within_a_step(tileset, *on_a_straight([0, -z, 0.5], [400, -z, 4.5], 3, -0.05))


@pytest.mark.parametrize(
    ("radius", "grade", "tolerance"), [(300, 0.02, 1e-6), (40, 0.08, 1e-6), (40, 0.08, None)]
)
def test_a_curved_bed_keeps_its_cross_section_and_grade(tmp_path, cooked, radius, grade, tolerance):
    angles = np.linspace(0.1, 1.5, 200)
    arc = radius * np.column_stack([np.cos(angles), np.sin(angles), grade * angles])
    line = step("corridor", points=arc.tolist(), width=5, cant=0.03) | (
        {"tolerance": tolerance} if tolerance else {}
    )
    tileset = cooked(write_asset(tmp_path, 2 * ROUGH, 10, steps=[line]))
    angles, left = np.random.default_rng(0).uniform([0.11, -2.45], [1.49, 2.45], (4000, 2)).T
    east, north = (radius + left) * np.cos(angles), -(radius + left) * np.sin(angles)
    assert_within_a_step(tileset, east, north, radius * grade * angles + 0.03 * left, tolerance or 0.01)


def test_a_line_keeps_its_own_heights_round_sharp_corners(tmp_path, cooked):
    corners = np.array([[5, 5, 0], [60, 20, 3], [70, 70, 1], [120, 80, 6], [90, 120, 6]], float)
    tileset = cooked(
        write_asset(tmp_path, 2 * ROUGH, 4, steps=[step("corridor", points=corners.tolist(), width=6)])
    )
    x, z, y = np.concatenate([np.linspace(a, b, 200)[1:-1] for a, b in pairwise(corners)]).T
    assert_within_a_step(tileset, x, -z, y)


def test_a_sloping_corner_keeps_the_surface_that_was_laid(tmp_path, cooked):
    line = step("corridor", points=[[5, 5, 0], [60, 20, 6], [70, 70, 0]], width=6, cant=0.05, tolerance=1e-6)
    source = write_asset(tmp_path, 2 * ROUGH, 4, steps=[line])
    beds = opened(source).beds
    x, z = np.random.default_rng(0).uniform([50, 10], [70, 30], (20_000, 2)).T
    inside = shapely.contains_xy(beds.area.buffer(-0.01), x, z)
    x, z = x[inside], z[inside]
    tileset, expected = cooked(source), beds.heights(x, z, 0)
    unit = tileset.tiling.unit_metres(max(tileset.levels))
    relief = np.ptp([beds.heights(x + dx, z + dz, 0) for dx in (-unit, unit) for dz in (-unit, unit)], axis=0)
    assert_within_a_step(tileset, x, -z, expected, relief=relief)


def test_a_bed_ends_cleanly_where_its_target_just_misses_samples(tmp_path, cooked):
    line = step("corridor", rect(14.0001, 0, 33.9999, 40), points=[[5, 17, 9], [35, 17, 9]], width=3)
    tileset = cooked(write_asset(tmp_path, ROUGH, steps=[line]))
    assert_within_a_step(tileset, *on_a_straight([14, -17, 9], [34, -17, 9], 3, 0))


def test_a_masked_and_smoothed_bed_may_turn_on_the_rim_of_the_data(tmp_path, cooked):
    cell = 1 / 3600
    points = np.array([[32, 16, -2.5], [40, 16, 3.2], [8, 32, -2.9]]) * (cell, -cell, 1) + (7, 46, 0)
    line = step("corridor", points=points.tolist(), width=90, mask={"height": [-3, 9]})
    recipe = write_dem(tmp_path, ROUGH, "EPSG:4326", 7, 46, cell, steps=[line, step("smooth")])
    assert len(finest(cooked(recipe, effort="fast"))) == 4


def test_a_railway_in_a_dem_tiled_locally(tmp_path, cooked):
    """A track in UTM over a geographic DEM, with a finer strip, a tunnel mouth and a clip."""
    origin = np.round(pyproj.Transformer.from_crs(4326, 32632, always_xy=True).transform(7.5, 45.96))
    start, end = [400, 600, 502], [2500, 3700, 497]
    track = write_features(
        tmp_path / "track.json", ("LineString", np.add([start, end], [*origin, 0]).tolist())
    )
    mouth = polygon((np.array([[0, 0], [20, 0], [0, 20]]) + origin + 1500).tolist(), crs=32632)
    strip = {"width": 150, "max_error": 0.1}
    line = step("corridor", file=track, crs=32632, width=6, cant=0.03, refine=strip)
    recipe = write_dem(
        tmp_path, ROUGH + 500, "EPSG:4326", 7.5, 46, 0.001,
        steps=[line, step("hole", mouth)],
        tiles={"tiling": "local", "crs": 32632, "origin": origin.tolist(),
               "clip": {"file": track, "crs": 32632, "distance": 900}},
    )  # fmt: skip
    tileset = cooked(recipe)
    assert_within_a_step(tileset, *on_a_straight(start, end, 6, 0.03))
    heights = HeightSurface(tileset).height(*(origin + np.array([[1505, 1505], [1515, 1515], [2800, 500]])).T)
    assert np.isnan(heights).tolist() == [True, False, True]


def test_a_refine_zone_is_truer_than_the_rest(tmp_path, cooked):
    zone = {"target": rect(0, 0, 12, 40), "max_error": 0.02}
    tileset = cooked(write_asset(tmp_path, ROUGH, refine=[zone], mesh={"max_error": 1}))
    error = np.abs(HeightSurface(tileset).height(*np.mgrid[:41, :41][::-1]) - ROUGH)
    assert error[:, :13].max() <= 0.02 and 0.5 < error.max() <= 1


def test_water_comes_from_polygons_and_a_sea_level(tmp_path, cooked):
    water = {"sea_level": -4, "points": [[7.501, 45.999], [7.51, 45.999], [7.51, 45.99]]}
    recipe = write_dem(tmp_path, ROUGH, "EPSG:4326", 7.5, 46, 0.001, water=water)
    wet = finest(cooked(recipe))

    def is_wet(lon, lat):
        box, tile = next((b, t) for b, t in wet if b.west <= lon < b.east and b.south <= lat < b.north)
        mask = np.broadcast_to(tile.water_mask, (256, 256))
        return mask[int((box.north - lat) / box.height * 256), int((lon - box.west) / box.width * 256)] > 0

    assert ROUGH[3, 8] > 0 and ROUGH[22, 8] < -4 < ROUGH[12, 30]
    assert [is_wet(7.508, 45.997), is_wet(7.508, 45.978), is_wet(7.53, 45.988)] == [True, True, False]


def test_a_hole_and_a_breakline_verify(tmp_path, cooked):
    lines = [{"points": [[-5, 3], [20.5, 20.5], [45, 9]]}]
    tileset = cooked(
        write_asset(tmp_path, ROUGH, breaklines=lines, steps=[step("hole", brush([[20, 20]], 4.3))])
    )
    assert np.isnan(HeightSurface(tileset).height([20, 24.2, 24.4], 20)).tolist() == [True, True, False]


def test_the_valley_has_its_tracks_and_its_bridge(cooked):
    tileset = cooked(VALLEY, effort="fast")
    for z in (254, 258.5):
        assert_within_a_step(tileset, *on_a_straight([0, -z, 28.8], [340, -z, 25.4], 5.5, 0))
        assert_within_a_step(tileset, *on_a_straight([440, -z, 24.4], [768, -z, 24.4], 5.5, 0))
    assert_within_a_step(tileset, *on_a_straight([630, -286, 24.4], [700, -286, 24.4], 5.5, 0))
    assert HeightSurface(tileset).height(390, 256) == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_tangled_beds_verify(tmp_path, cooked, seed):
    """Lines through samples, with and without heights, crossing at all levels."""
    random, steps = np.random.default_rng(seed), []
    for number, columns in enumerate((3, 2, 3)):
        lines = [random.integers(0, 11, (4, 3)) * (16, 16, 1) for _ in range(2)]
        file = write_features(
            tmp_path / f"{number}.json", *(("LineString", line[:, :columns].tolist()) for line in lines)
        )
        steps.append(step("corridor", file=file, width=[1.2, 8, 4][number], cant=0.05))
    tileset = cooked(source := write_asset(tmp_path, ROUGH, 4, steps=steps), effort="fast")
    x, z, _ = lines[-1][-2:].mean(axis=0)
    assert HeightSurface(tileset).height(x, z) == pytest.approx(
        opened(source).beds.heights(x, z, 0), abs=0.02
    )


def test_a_bed_is_exact_on_edges_between_unlike_levels(tmp_path, cli):
    """A small fine sheet deepens the pyramid under part of the roads."""
    save(tmp_path / "coarse.tif", np.nan_to_num(20 * hills(33, 33)), at(500_000, 5_000_000, 60))
    save(tmp_path / "fine.tif", np.zeros((9, 9)), at(500_900, 4_999_100, 8))
    lines = [[[500_100 + 150 * k, 4_998_200], [500_500 + 150 * k, 4_999_900]] for k in range(8)]
    steps = [step("corridor", points=line, width=14, max_grade=1) for line in lines]
    sources = [{"files": ["coarse.tif"], "max_error": 8}, {"files": ["fine.tif"]}]
    recipe = write_recipe(tmp_path / "a.toml", source=sources, steps=steps, tiles={"tiling": "local"})
    build(recipe, out := tmp_path / "out", jobs=1).raise_errors()
    assert cli("verify", out, "--source", recipe, "-j1").status == 0
