"""Beds that meet form one surface; those that cannot are reported."""

from itertools import permutations

import numpy as np
import pytest
import shapely

from tests.recipe.support import edited, opened, step, warnings_of, whole, write_asset, write_features

SLOPE = np.mgrid[:65, :65][1] * 0.18  # 9% eastward, with samples 2 m apart.
MAIN, SIDE = [[40, 64], [90, 64]], [[64, 0], [64, 64]]


def roads(folder, *lines, **more):
    file = write_features(folder / "a.geojson", *(("LineString", line) for line in lines))
    return step("corridor", file=file, **{"width": 8} | more)


def surface(asset):
    """The beds' heights every 20 cm."""
    z, x = np.mgrid[:128:0.2, :128:0.2] + 0.013
    return asset.beds.heights(x, z, 0)


def largest_rise(heights):
    return max(np.nanmax(np.abs(np.diff(heights, axis=axis))) for axis in (0, 1))


def test_the_side_road_is_warped_whatever_the_order(tmp_path):
    """The main road is the shorter, and comes in two features."""
    lines = [[40, 64], [64, 64]], [[90, 64], [64, 64]], SIDE
    found = [surface(edited_at_2m(tmp_path, roads(tmp_path, *order))) for order in permutations(lines)][::2]
    assert largest_rise(found[0]) < 0.025
    assert all(np.array_equal(found[0], other, equal_nan=True) for other in found)
    main = found[0][301:339, 201:449]
    np.testing.assert_allclose(main, np.broadcast_to(0.09 * (np.arange(201, 449) * 0.2 + 0.013), main.shape))
    assert np.ptp(found[0][:150, 301:339]) < 1e-9


def edited_at_2m(folder, *steps):
    return opened(write_asset(folder, SLOPE, 2, steps=list(steps)))


@pytest.mark.parametrize(
    "lines",
    [
        [[[0, 64], [128, 64]], [[30, 0], [100, 128]]],
        [[[0, 64], [128, 64]], [[20, 64], [128, 80]]],
        [[[0, 64], [64, 64]], [[64, 64], [64, 0]], [[64, 64], [110, 120]]],
        [[[10, 60], [100, 64], [10, 75]]],
        [[[10, 10], [90, 60], [110, 50], [110, 30], [90, 20], [10, 80]]],
        [[[0, 64], [128, 64]], [[60, 0], [60, 64]], [[65, 10], [65, 128]], [[0, 50], [62, 58]]],
    ],
    ids=["crossing", "fork", "three ends", "hairpin", "loop", "crowded"],
)
def test_draped_beds_have_no_step(tmp_path, lines):
    source = write_asset(tmp_path, SLOPE, 2, steps=[roads(tmp_path, *lines)])
    assert largest_rise(surface(opened(source))) < 0.05 and not warnings_of(source)


def test_beds_that_all_but_touch_are_graded_to_one_height(tmp_path):
    """They pass 1 cm apart, where the ground under their centre lines differs by 72 cm."""
    asset = edited_at_2m(tmp_path, roads(tmp_path, [[60, 0], [60, 128]], [[68.01, 60], [68.01, 70]]))
    assert np.ptp(asset.beds.heights(np.array([63.9, 64.1]), np.array(65.0), 0)) < 0.1


@pytest.mark.parametrize("order", [1, -1])
def test_beds_of_separate_steps_are_joined(tmp_path, order):
    asset = edited_at_2m(
        tmp_path, *(step("corridor", points=line, width=8) for line in (MAIN, SIDE)[::order])
    )
    heights = surface(asset)
    assert largest_rise(heights) < 0.03
    earlier = heights[301:339, 305] - 0.09 * 61.013 if order == 1 else np.ptp(heights[:319, 301:339])
    np.testing.assert_allclose(earlier, 0, atol=1e-9)
    z, x = np.mgrid[:65, :65] * 2.0
    on_bed = shapely.contains_xy(asset.beds.area, x, z)
    np.testing.assert_allclose(whole(asset)[on_bed], asset.beds.heights(x, z, 0)[on_bed], atol=1e-9)


def test_a_bank_starts_from_the_warped_edge(tmp_path):
    asset = edited_at_2m(tmp_path, roads(tmp_path, MAIN, SIDE))
    start = asset.steps[0].effect.pavement.all_edges[0]
    beside = start[start[:, 1] < 59]
    assert np.ptp(beside[:, 2]) > 0.5
    np.testing.assert_allclose(beside[:, 2], asset.beds.heights(*beside[:, :2].T, 1e-3), atol=1e-6)


def test_beds_that_cross_apart_are_named(tmp_path):
    features = [("LineString", [[0, 64, 5], [128, 64, 5]], {"name": "Low Road"}),
                ("LineString", [[64, 30, 11], [64, 90, 11]], {"name": "High Road"})]  # fmt: skip
    line = step("corridor", file=write_features(tmp_path / "a.geojson", *features), width=8)
    (warning,) = warnings_of(source := write_asset(tmp_path, SLOPE, 2, steps=[line]))
    assert all(part in warning for part in ("Low Road", "High Road", "6 m apart", "(64, 64)"))
    assert opened(source).beds.heights(np.array(64.0), np.array(64.0), 0) == 11


def test_a_bank_that_ends_in_a_wall_is_reported(tmp_path):
    line = step("corridor", points=[[0, 20, 0], [80, 20, 40]], width=4, bank_width=5)
    (warning,) = warnings_of(write_asset(tmp_path, np.zeros((41, 81)), steps=[line]))
    assert "step 1 (corridor): a bank of corridor ends in a wall 35 m high at (80, " in warning
    assert not warnings_of(write_asset(tmp_path, np.zeros((41, 81)), steps=[line | {"bank_slope": 9}]))
    assert whole(edited(tmp_path, np.zeros((41, 81)), line))[26:29, 80].tolist() == [36, 35, 0]


def test_default_banks_on_a_mountainside_steepen_and_end_in_no_wall(tmp_path):
    hillside = 2.4 * np.mgrid[:121, :21][0]  # 1.2 in 1, which a bank of 45° never meets.
    line = step("corridor", points=[[0, 120, 144], [40, 120, 144]], width=4)
    source = write_asset(tmp_path, hillside, 2, steps=[line])
    section = whole(opened(source))[:, 10]
    assert not warnings_of(source) and np.diff(section).max() < 2 * 2.6
    assert np.diff(section[61:71]) == pytest.approx(2)
    assert (section == hillside[:, 10])[np.abs(np.arange(121) - 60) > 20].all()
