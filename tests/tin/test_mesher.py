"""The kernels alone."""

import numpy as np
import pytest

from cook.meshing.effort import EFFORTS
from cook.tin.mesh import FREE, LOCKED, NONE, QUANT_MAX
from cook.tin.mesher import Mesher
from cook.tin.polylines import simplify_polylines

CORNERS = [(u, v, 9000, LOCKED) for u in (0, QUANT_MAX) for v in (0, QUANT_MAX)]
NO_SEGMENTS = np.empty((0, 2), int)


def triangles_of(mesher):
    return mesher.corners[mesher.corners[:, 0] != NONE]


def check_delaunay(mesher, constraints=()):
    """In Python's own integers, against every vertex across an edge."""
    u, v = (column.tolist() for column in mesher.vertices[:2])
    facing, area = {}, 0
    for a, b, c in triangles_of(mesher).tolist():
        turn = (u[b] - u[a]) * (v[c] - v[a]) - (v[b] - v[a]) * (u[c] - u[a])
        assert turn > 0
        area += turn
        facing |= {(a, b): c, (b, c): a, (c, a): b}
    assert area == 2 * QUANT_MAX**2
    for (a, b), c in facing.items():
        if (d := facing.get((b, a))) is not None and frozenset(
            [(u[a], v[a]), (u[b], v[b])]
        ) not in constraints:
            (ax, ay), (bx, by), (cx, cy) = ((u[p] - u[d], v[p] - v[d]) for p in (a, b, c))
            lifted = (ax**2 + ay**2) * (bx * cy - by * cx) + (bx**2 + by**2) * (cx * ay - cy * ax)
            assert lifted + (cx**2 + cy**2) * (ax * by - ay * bx) <= 0
    return {frozenset([(u[a], v[a]), (u[b], v[b])]) for a, b in facing}


def hills(u, v):
    return 9000 + 4000 * np.sin(u / 3000) * np.cos(v / 5000)


def fitted(seed, count, tolerance):
    random = np.random.default_rng(seed)
    u, v = random.uniform(1, QUANT_MAX - 1, (2, count))
    z = hills(u, v) + random.normal(0, 30, count)
    mesher = Mesher(np.array(CORNERS), NO_SEGMENTS)
    tolerances = np.full(count, tolerance)
    mesher.add_samples([(u, v, z, tolerances, tolerances, np.zeros(count, bool))], 0.0, 1.0)
    mesher.refine()
    return mesher, u, v, z


@pytest.mark.parametrize("seed", range(3))
def test_each_effort_keeps_the_tolerance_with_fewer_triangles(seed):
    counts = []
    for effort in EFFORTS.values():
        mesher, u, v, z = fitted(seed, 3000, 100.0)
        for each in effort.passes:
            mesher.decimate(each, 100.0)
        mesher.polish()
        check_delaunay(mesher)
        assert np.abs(mesher.interpolate(u, v) - z).max() <= 100.001
        counts.append(len(triangles_of(mesher)))
    assert counts[0] > counts[1] > counts[2]


def test_the_arrays_grow():
    mesher, u, v, z = fitted(0, 12_000, 1.0)
    assert mesher.vertices[0].size > 10_000
    assert np.abs(mesher.interpolate(u, v) - z).max() <= 1.001


@pytest.mark.parametrize("seed", range(5))
def test_constraints_are_edges_and_the_rest_is_delaunay(seed):
    random = np.random.default_rng(seed)
    path = np.column_stack([np.arange(1, 9) * 4001, random.integers(1, QUANT_MAX, 8)])
    places = np.vstack([path, random.integers(1, 32, (300, 2)) * 1000])  # Many are cocircular.
    points = np.vstack([np.column_stack([places, np.zeros((308, 2), int)]), CORNERS])
    wanted = {frozenset(map(tuple, pair)) for pair in zip(path[:-1].tolist(), path[1:].tolist(), strict=True)}
    assert wanted <= check_delaunay(Mesher(points, np.array([(k, k + 1) for k in range(7)])), wanted)


def test_crossing_constraints_are_refused():
    points = np.array([(5, 5, 0, 0), (900, 901, 0, 0), (5, 900, 0, 0), (900, 5, 0, 0), *CORNERS])
    with pytest.raises(ValueError, match="cross"):
        Mesher(points, np.array([(0, 1), (2, 3)]))


def test_a_section_lists_every_bend_of_the_mesh():
    mesher, *_ = fitted(1, 2000, 100.0)
    pieces = mesher.cut_at_edges(np.array([[0.0, 100.5, QUANT_MAX, 30_000.25]]))
    u, v = np.vstack([pieces[:1, :2], pieces[:, 2:]]).T
    dense = np.linspace(0, QUANT_MAX, 9999)
    along = np.interp(dense, u, mesher.interpolate(u, v))
    assert along == pytest.approx(mesher.interpolate(dense, np.interp(dense, u, v)), abs=0.01)


@pytest.mark.parametrize("give", [0, 1])
def test_a_profile_stays_within_tolerance(give):
    random = np.random.default_rng(0)
    along, height = np.sort(random.uniform(0, QUANT_MAX, 300)), np.cumsum(random.normal(0, 1, 300))
    stops = np.array([0.0, 12_345, QUANT_MAX])
    tolerance = np.full(300, 1.5)
    fixed = stops, np.interp(stops, along, height)
    places, heights = simplify_polylines(along, height, tolerance, give * tolerance, *fixed, np.array([4e3]))
    assert np.abs(np.interp(along, places, heights) - height).max() <= 1.5 + 1e-9
    assert set(stops) <= set(places)
    assert np.diff(places).max() <= 4000
    assert places.size < 60


def test_a_profile_leaves_the_ground_only_where_that_saves_a_vertex():
    along = np.linspace(0, QUANT_MAX, 200)
    height, tolerance = 50 * np.sin(along / 20_000), np.full(200, 5.0)
    fixed = np.array([0.0, QUANT_MAX]), height[[0, -1]]
    places, heights = simplify_polylines(along, height, tolerance, tolerance, *fixed, np.array([1e3]))
    assert heights == pytest.approx(np.interp(places, along, height), abs=0.01)


def test_a_grid_of_samples_is_fitted_and_each_is_binned_once():
    """Its vertices are cocircular and its samples lie on edges, which is the hard case for a cavity."""
    u, v = np.mgrid[0:32700:61j, 0:32700:61j].reshape(2, -1) + 33
    z = 9000 + np.random.default_rng(0).normal(0, 100, u.size)
    mesher = Mesher(np.array(CORNERS), NO_SEGMENTS)
    mesher.add_samples([(u, v, z, np.array([80.0]), np.array([80.0]), np.array([False]))], 0.0, 1.0)
    mesher.insert(50)
    assert 40 < mesher.kinds.size < 60
    mesher.refine()
    check_delaunay(mesher)
    errors = np.abs(mesher.interpolate(u, v) - z)
    assert errors.max() <= 80
    assert mesher.measure(1.0) == pytest.approx(errors, abs=1e-6)


def test_relocated_vertices_stay_near_the_ground():
    nodes = np.linspace(0, QUANT_MAX, 513)
    furthest = []
    for is_held in (False, True):
        mesher, *_ = fitted(0, 3000, 100.0)
        before = mesher.vertices[2].copy()
        if is_held:
            mesher.set_ground(hills(nodes, nodes[:, None]), 130)
        for each in EFFORTS["best"].passes:
            mesher.decimate(each, 100.0)
        mesher.polish()
        moved = (mesher.kinds == FREE) & (mesher.vertices[2] != before)
        u, v, z = (column[moved] for column in mesher.vertices)
        furthest.append(np.abs(z - hills(u, v)).max())
    assert furthest[0] > 200 and furthest[1] < 133


def test_a_snapshot_shows_which_triangles_change():
    mesher, *_ = fitted(0, 500, 100.0)
    snapshot, corners = mesher.snapshot(), mesher.corners.copy()
    assert mesher.changed_since(None).all() and not mesher.changed_since(snapshot).any()
    mesher.vertices[2][20] += 1
    assert (mesher.changed_since(snapshot) == (corners == 20).any(axis=1)).all()
