"""The surface through a survey's points and lines, and where it ends."""

import numpy as np
import pytest
import shapely
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree

from cook.errors import InputError
from cook.sources.surveys.delaunay import MAX_SPAN, SegmentsCross, triangulate
from tests.surveys.files import Opened, ordered, ring, rolling, save_features, save_las, scattered

NO_SEGMENTS = np.empty((0, 2), int)


def triangles_of(points, segments=NO_SEGMENTS):
    corners = triangulate(*points.T, segments).corners
    return {frozenset(map(tuple, triangle)) for triangle in points[corners].tolist()}


@pytest.mark.parametrize("step", [1, MAX_SPAN // 64])
def test_ties_are_broken_alike_in_any_order_and_any_window(step):
    grid = np.mgrid[:12, :12].reshape(2, -1).T * step
    whole = triangles_of(grid)
    assert len(whole) == 2 * 11 * 11
    assert triangles_of(np.random.default_rng(0).permutation(grid)) == whole
    assert triangles_of(grid[(grid > 3 * step).all(axis=1)]) < whole


@pytest.mark.parametrize("seed", range(8))
def test_segments_are_kept_and_the_other_edges_are_delaunay(seed):
    random = np.random.default_rng(seed)
    points = np.unique(random.integers(0, 30, (250, 2)), axis=0)  # Many are in line, or on one circle.
    segments, lines = [], []
    for pair in random.choice(len(points), (40, 2), replace=False):
        if not shapely.intersects(line := shapely.LineString(points[pair]), lines).any():
            segments.append(pair)
            lines.append(line)
    mesh = triangulate(*points.T, np.array(segments))
    corners = points[mesh.corners]
    assert shapely.area(shapely.polygons(corners)).sum() == shapely.MultiPoint(points).convex_hull.area
    sides = shapely.linestrings(np.stack([corners, np.roll(corners, -1, axis=1)], axis=2))
    assert all(shapely.union_all(sides[mesh.segments == k]).equals(line) for k, line in enumerate(lines))
    for triangle, side in np.argwhere((mesh.segments < 0) & (mesh.neighbours >= 0)):
        [apex] = set(mesh.corners[mesh.neighbours[triangle, side]]) - set(mesh.corners[triangle])
        offsets = corners[triangle] - points[apex]
        assert np.linalg.det(np.column_stack([offsets, (offsets**2).sum(axis=1)])) < 0.5


def test_crossing_segments_are_named():
    with pytest.raises(SegmentsCross) as caught:
        triangulate(np.array([0, 9, 9, 0]), np.array([0, 0, 9, 9]), np.array([[0, 2], [1, 3]]))
    assert sorted(caught.value.args) == [0, 1]


def test_pages_and_gaps_make_one_delaunay_triangulation(tmp_path):
    points = scattered(45_000, 600, 80)
    points = points[np.hypot(points[:, 0] - 224, points[:, 1] - 40) > 25]  # A building, on a page's border.
    points = np.delete(points, KDTree(points[:, :2]).query_pairs(0.02, output_type="ndarray"), axis=0)
    site = Opened(save_las(tmp_path / "a.laz", points[::2]), save_las(tmp_path / "b.las", points[1::2]))
    x, y = np.random.default_rng(1).uniform((5, 5), (595, 75), (20_000, 2)).T
    agrees = np.abs(site.at(x, y) - LinearNDInterpolator(points[:, :2], points[:, 2])(x, y)) < 1e-6
    assert np.count_nonzero(~agrees) <= 2  # Rounding decides for four points almost on one circle.
    assert site.samples() == pytest.approx(ordered(points), abs=1e-6)


def test_the_outline_is_concave_and_gaps_are_bridged_up_to_a_limit(tmp_path):
    points = scattered(10_000, 100)
    x, y, _ = points.T
    path = save_las(tmp_path / "l.laz", points[((x < 60) | (y < 60)) & (np.hypot(x - 30, y - 30) > 15)])
    in_notch, in_gap = (72, 72), (30, 30)
    assert np.isnan(Opened(path).at(*in_notch))
    assert np.isfinite(Opened(path).at(*in_gap))
    assert np.isfinite(Opened(path, max_edge=80).at(*in_notch))
    assert np.isnan(Opened(path, max_gap=20).at(*in_gap))


def test_of_repeated_points_the_lowest_is_kept_and_a_stray_is_left_out(tmp_path):
    points = scattered(2000, 50)
    site = Opened(
        save_las(tmp_path / "a.laz", np.vstack([np.add(points[:7], (0, 0, 2)), points, [[900, 900, 5]]]))
    )
    assert site.samples() == pytest.approx(ordered(points), abs=1e-6)
    assert any("not held at 7 of" in note for note in site.workspace.notes)
    assert any("without 1 of" in note for note in site.workspace.notes)


def test_a_breakline_cuts_through_a_cloud(tmp_path):
    cloud = save_las(tmp_path / "a.laz", scattered(20_000, 400, 50))
    ditch = save_features(tmp_path / "ditch.geojson", ("LineString", [(10, 12, 90), (390, 41, 94)], {}))
    share = np.linspace(0, 1, 500)
    assert Opened(cloud, ditch).at(10 + 380 * share, 12 + 29 * share) == pytest.approx(
        90 + 4 * share, abs=1e-3
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_contours_round_their_summits_and_spurs(sign, tmp_path):
    contours = [("LineString", ring(90 - 2 * z, stretch=2), {"ELEV": sign * z}) for z in range(0, 40, 10)]
    path = save_features(tmp_path / "hill.geojson", *contours)
    site = Opened(path)
    assert 32 < sign * site.at(100, 100)[0] <= 35
    assert (sign * site.at(*ring(25, stretch=2).T) > 30.05).all()
    assert site.at(*ring(50, stretch=2).T) == pytest.approx(sign * 20)
    assert Opened(path, contour_interval=0).at(100, 100) == pytest.approx(sign * 30)


def test_a_spur_rises_along_its_crest(tmp_path):
    v = np.column_stack([np.linspace(-40, 40, 41), 3 * np.abs(np.linspace(-40, 40, 41))])
    contours = [("LineString", v + np.array([0, 6 * z]), {"z": z}) for z in (0, 10, 20)]
    crest = Opened(save_features(tmp_path / "spur.geojson", *contours)).at(0, np.arange(5, 60, 10))
    assert (np.diff(crest, prepend=0) > 0).all()
    assert crest.max() < 10


def test_a_pad_between_two_level_lines_stays_flat(tmp_path):
    lines = [("LineString", ring(radius), {"height": height}) for radius, height in ((40, 0), (30, 5))]
    assert Opened(save_features(tmp_path / "pad.geojson", *lines)).at(100, 100) == pytest.approx(5)


def test_lines_may_cross_only_where_their_heights_agree(tmp_path):
    def crossing(height):
        first = "LineString", [(0, 0, 0), (50, 50, 10)], {"name": "kerb"}
        return save_features(
            tmp_path / "x.geojson", first, ("LineString", [(0, 50, height), (50, 0, height)], {})
        )

    assert Opened(crossing(5)).at(25, 25) == pytest.approx(5)
    with pytest.raises(
        InputError, match=r'feature 1 \("kerb"\) is at 5 m .* feature 2, at 7 m, at 500025,5000025'
    ):
        Opened(crossing(7))


def test_a_survey_past_the_limit_is_refused_and_the_advice_works(tmp_path):
    path = save_las(tmp_path / "a.laz", np.vstack([scattered(3000, 5), [[40_000, 0, 0]]]))
    with pytest.raises(InputError, match=r"the limit is 130,000.*spacing"):
        Opened(path)
    assert Opened(path, spacing=1).at(2, 2) == pytest.approx(rolling(2, 2), abs=0.2)


def test_points_in_one_line_are_refused(tmp_path):
    with pytest.raises(InputError, match="in one line"):
        Opened(save_las(tmp_path / "a.laz", np.arange(60.0).reshape(20, 3)))
