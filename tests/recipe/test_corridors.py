"""Corridors before they are cooked: beds, banks and profiles."""

from itertools import pairwise

import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import dijkstra

from cook.editing.roads.earthworks import Earthworks
from cook.editing.roads.stations import Links
from cook.sources.grid import Window
from tests.recipe.support import (
    brush,
    edited,
    opened,
    rect,
    step,
    warnings_of,
    whole,
    write_asset,
    write_dem,
    write_features,
)

LEVEL = np.zeros((41, 81))
RIDGE = np.tile(np.maximum(0, 8 - np.abs(np.arange(81) - 40.0) / 2), (41, 1))


def corridor(points, width=4, **more):
    return step("corridor", points=points, width=width, **more)


def from_file(folder, *features, **more):
    return step("corridor", file=write_features(folder / "a.geojson", *features), **{"width": 4} | more)


def bed(asset, x, z):
    return asset.beds.heights(*np.broadcast_arrays(np.array(x, float), np.array(z, float)), 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_banks_run_from_the_bed_to_the_ground(tmp_path, sign):
    line = [[-9, 20, 3 * sign + 0.5], [99, 20, 3 * sign + 0.5]]
    found = whole(edited(tmp_path, LEVEL, corridor(line, depth=0.5, bank_slope=0.75)))
    np.testing.assert_allclose(found[20:28, 30] * sign, [3, 3, 3, 2.25, 1.5, 0.75, 0, 0], atol=1e-12)
    narrow = whole(edited(tmp_path, LEVEL, corridor(line, depth=0.5, bank_width=1.5)))
    np.testing.assert_allclose(narrow[20:26, 30] * sign, [3, 3, 3, 2, 0, 0], atol=1e-12)


def test_banks_equal_their_definition(tmp_path):
    """On rough ground, against every edge in turn: the search may leave none out."""
    ground, curve = (
        np.random.default_rng(0).normal(0, 3, (41, 81)),
        [[5, 5, 9], [70, 0, 0], [9, 40, 0], [75, 30, -9]],
    )
    asset = edited(tmp_path, ground, corridor(curve, 2, bezier=True, bank_slope=0.5, bank_width=25))
    pavement = asset.steps[0].effect.pavement
    places = np.mgrid[:41, :81][::-1].reshape(2, -1).T.astype(float)
    floor, ceiling = ground.ravel(), np.inf
    for a, b in zip(*pavement.edges(np.arange(len(pavement.corners))), strict=True):
        t = np.clip((places - a[:2]) @ (b - a)[:2] / np.sum((b - a)[:2] ** 2), 0, 1)
        edge = a + t[:, None] * (b - a)
        metres = np.hypot(*(places - edge[:, :2]).T)
        rise = np.where(metres <= 25, metres / 2, np.inf)
        floor, ceiling = np.maximum(floor, edge[:, 2] - rise), np.minimum(ceiling, edge[:, 2] + rise)
    beside = np.isnan(asset.beds.heights(*places.T, 1 / 80))
    np.testing.assert_allclose(whole(asset).ravel()[beside], np.minimum(floor, ceiling)[beside], atol=1e-9)


def test_a_sample_that_touches_a_bed_is_no_cliff(tmp_path):
    line = corridor([[-9, 20.995, 3], [99, 20.995, 3]], bank_width=0)
    assert whole(edited(tmp_path, LEVEL, line))[18:25, 30].tolist() == [0, 3, 3, 3, 3, 3, 0]


def test_cant_raises_the_left_side_as_seen_from_above(tmp_path):
    eastward = edited(tmp_path, LEVEL, corridor([[0, 20, 0], [80, 20, 8]], cant=0.1))
    np.testing.assert_allclose(bed(eastward, 40, [18, 20, 22, 22.1]), [4.2, 4, 3.8, np.nan])
    line = corridor([[5e5, 5e6 - 20, 0], [5e5 + 80, 5e6 - 20, 8]], cant=0.1)
    dem = whole(opened(write_dem(tmp_path, LEVEL, "EPSG:32632", 5e5, 5e6, 1, steps=[line])))
    np.testing.assert_allclose(dem, whole(eastward), atol=1e-6)


def test_a_bezier_is_followed_within_5_mm(tmp_path):
    controls = np.array([[0, 10, 0], [50, 0, 1], [30, 40, 5], [80, 30, 2]])
    t = np.linspace(0, 1, 400)[:, None]
    x, z, y = (np.hstack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3]) @ controls).T
    asset = edited(tmp_path, LEVEL, corridor(controls.tolist(), 0.011, bezier=True))
    np.testing.assert_allclose(bed(asset, x, z), y, atol=1e-3)


@pytest.mark.parametrize("grade", [0, 0.05, 0.2])
def test_a_draped_line_keeps_to_its_grade_and_shares_cut_and_fill(tmp_path, grade):
    asset = edited(tmp_path, RIDGE, corridor([[0, 20], [80, 20]], max_grade=grade, smoothing=0))
    profile = bed(asset, np.arange(81), 20)
    assert np.abs(np.diff(profile)).max() <= grade + 1e-9
    assert (profile - RIDGE[20]).max() == pytest.approx((RIDGE[20] - profile).max(), abs=0.02)


def test_a_draped_line_follows_gentle_ground_and_smooths_bumps(tmp_path):
    slope = np.tile(np.arange(81) / 20, (41, 1))
    bumpy = slope + np.arange(81) % 2 * 0.2 - 0.1
    for ground, tolerance in ((slope, 1e-9), (bumpy, 0.03)):
        asset = edited(tmp_path, ground, corridor([[0, 20], [80, 20]], depth=1, max_grade=1))
        np.testing.assert_allclose(bed(asset, np.arange(10, 71), 20), slope[20, 10:71] - 1, atol=tolerance)


def test_draped_lines_meet_one_another_and_earlier_beds(tmp_path):
    lines = ("LineString", [[0, 20], [80, 20]]), ("LineString", [[40, 0], [40, 40]])
    crossing = edited(tmp_path, RIDGE, from_file(tmp_path, *lines, width=0.1))
    assert bed(crossing, 39.9, 20) == pytest.approx(bed(crossing, 40, 20), abs=0.011)
    rail = corridor([[40, 0, 2], [40, 40, 2]])
    road = edited(tmp_path, LEVEL, rail, step("raise", amount=1), corridor([[0, 20], [80, 20]]))
    np.testing.assert_allclose(bed(road, [0, 25, 38, 40, 55], 20), [1, 1.5, 3, 3, 1.5], atol=0.011)


@pytest.mark.parametrize("tag", [{"bridge": "yes"}, {"Tunnel": True}, {"bridge": "viaduct"}, {"tunnel": 1}])
def test_bridges_and_tunnels_are_skipped(tmp_path, tag):
    span = ("LineString", [[0, 10, 5], [80, 10, 5]], tag)
    road = ("LineString", [[0, 30, 5], [80, 30, 5]], {"bridge": "no", "tunnel": None})
    assert whole(edited(tmp_path, LEVEL, from_file(tmp_path, span, road)))[[10, 30], 9].tolist() == [0, 5]


@pytest.mark.parametrize("joints", [[30, 50], [30, 40, 50]])
def test_a_bridge_carries_the_grade_across(tmp_path, joints):
    cliff = np.where(np.arange(81) > 40, 10.0, LEVEL)
    spans = [("LineString", [[a, 20], [b, 20]], {"bridge": "yes"}) for a, b in pairwise(joints)]
    ends = [("LineString", [[a, 20], [b, 20]]) for a, b in ((0, 30), (50, 80))]
    asset = edited(tmp_path, cliff, from_file(tmp_path, *spans, *ends))
    np.testing.assert_allclose(bed(asset, [30, 40, 50], 20), [4, np.nan, 6])


def test_widths_come_from_properties(tmp_path):
    tags = [{"w": 2}, {"w": "3,5 m"}, {"w": None}]
    lines = [("LineString", [[0, 5 + 12 * n], [80, 5 + 12 * n]], tag) for n, tag in enumerate(tags)]
    asset = edited(tmp_path, LEVEL, from_file(tmp_path, *lines, width="w", default_width=6))
    assert sorted(shapely.area(shapely.get_parts(asset.beds.area)) / 80) == [2, 3.5, 6]


def test_the_later_bed_wins_and_its_banks_spare_the_earlier(tmp_path):
    asset = edited(tmp_path, LEVEL, corridor([[0, 20, 1], [80, 20, 1]]), corridor([[40, 0, 5], [40, 40, 5]]))
    assert whole(asset)[20, 36:41].tolist() == bed(asset, range(36, 41), 20).tolist() == [1, 1, 5, 5, 5]
    assert whole(asset)[10, 36:41].tolist() == [3, 4, 5, 5, 5]
    edges = shapely.union_all([line.geometry for line in asset.beds.outlines])
    assert not edges.intersects(shapely.box(38.01, 1, 41.99, 39))
    assert edges.intersection(shapely.box(37.9, 19, 37.999, 21)).length == pytest.approx(2)


def test_later_steps_and_a_target_move_the_bed_with_the_samples(tmp_path):
    line = corridor([[0, 20, 2], [80, 20, 2]], target=rect(10, 0, 70, 40, feather=8))
    asset = edited(tmp_path, LEVEL, line, step("raise", brush([[40, 20]], 9), amount=3), step("smooth"))
    x = np.arange(11, 70)
    np.testing.assert_allclose(bed(asset, x, 20), whole(asset)[20, x], atol=1e-9)
    assert np.isnan(bed(asset, [9, 71], 20)).all()
    bounds = shapely.total_bounds([line.geometry for line in asset.beds.outlines])
    assert bounds == pytest.approx([10 + 1 / 80, 18, 70 - 1 / 80, 22])  # A shoulder inside the target.


def test_moving_one_line_leaves_the_key_of_another(tmp_path):
    def keys(end):
        lines = ("LineString", [[0.3, 3], [end, 3.7]]), ("LineString", [[0, 36], [33, 38], [80, 36]])
        asset = edited(tmp_path, RIDGE, from_file(tmp_path, *lines, bank_width=5))
        return [asset.beds.digest((0, z, 80, z + 10)) for z in (0, 30)]

    assert [a == b for a, b in zip(keys(70.1), keys(77.7), strict=True)] == [False, True]


def test_heights_that_are_all_zero_are_doubted(tmp_path):
    line = from_file(tmp_path, ("LineString", [[7, 45.99, 0], [7.05, 45.99, 0]]))
    [warning] = warnings_of(
        write_dem(tmp_path, np.full_like(LEVEL, 5), "EPSG:4326", 7, 46, 0.001, steps=[line])
    )
    assert warning.endswith("all its heights are 0; if they mean nothing, add `drape = true`")
    draped = write_dem(tmp_path, LEVEL + 900, "EPSG:4326", 7, 46, 0.001, steps=[line | {"drape": True}])
    assert not warnings_of(draped) and bed(opened(draped), 7.02, 45.99) == pytest.approx(900)


@pytest.mark.parametrize("seed", range(6))
def test_tangled_lines_are_paved_from_end_to_end(tmp_path, seed):
    random = np.random.default_rng(seed)
    lines = [
        random.integers(0, 5, (random.integers(2, 9), 2)) * random.choice([0.3, 10]) + 0.0 for _ in range(4)
    ]
    features = [("LineString", line.tolist()) for line in [*lines, lines[0][::-1]]]
    asset = opened(write_asset(tmp_path, RIDGE, steps=[from_file(tmp_path, *features, width=3, cant=0.05)]))
    centres = shapely.segmentize([line for line in map(shapely.linestrings, lines) if line.length], 0.2)
    assert np.isfinite(bed(asset, *shapely.get_coordinates(centres).T)).all()
    edges = shapely.union_all([line.geometry for line in asset.beds.outlines])
    assert edges.buffer(1e-3).covers(asset.beds.area.buffer(1e-6).boundary)


def test_a_lower_envelope_is_that_of_scipys_shortest_paths():
    random = np.random.default_rng(0)
    links = Links(*random.integers(0, 300, (2, 700)), random.uniform(0.01, 9, 700))
    heights = np.where(random.random(300) < 0.6, np.nan, random.uniform(-90, 90, 300))
    graph = np.full((301, 301), np.inf)
    np.minimum.at(graph, links[:2], links.weight)
    graph[300, :300] = np.nan_to_num(heights + 2**14, nan=np.inf)
    wanted = dijkstra(graph, indices=300)[:300] - 2**14
    assert np.isinf(wanted).any() and (wanted < heights).any()
    np.testing.assert_allclose(links.lower_envelope(heights), wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("tool", ["corridor", "river"])
def test_an_edit_reaches_only_as_far_as_the_banks_move_the_ground(tmp_path, monkeypatch, tool):
    def grid(height):
        line = step(tool, points=[[20, 100, height], [150, 120, height - 1], [280, 100, -9]], width=6)
        return edited(tmp_path, np.random.default_rng(0).uniform(0, 3, (300, 300)), line).layers[0].grid

    low, high = grid(-2), grid(-25)
    windows = [Window(top, top + 15, left, left + 15) for top in range(0, 300, 15) for left in (0, 135, 270)]
    found = [high.compute(window) for window in windows]
    same_key = {window for window in windows if low.digest(window) == high.digest(window)}
    assert Window(0, 15, 135, 150) in same_key, "it is within `bank_width`"
    monkeypatch.setattr(Earthworks, "may_change", lambda *_: True)
    for window, heights in zip(windows, found, strict=True):
        np.testing.assert_array_equal(high.compute(window), heights)
        assert window not in same_key or np.array_equal(low.compute(window), heights)
