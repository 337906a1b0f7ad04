"""The checks' own geometry, against scipy and shapely."""

import numpy as np
import pytest
import shapely
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from cook.geometry import points_along
from cook.tiling import QUANT_MAX, Rect
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.segments import SegmentBuffer, SegmentIndex, point_segments
from cook.verify.structure import check_coverage
from cook.verify.topology import HalfEdges
from formats.quantized_mesh import Header, Tile

CORNERS = [(0, 0), (QUANT_MAX, 0), (QUANT_MAX, QUANT_MAX), (0, QUANT_MAX)]


def tile_of(points, triangles, heights=None):
    u, v = np.array(points, np.uint16).T
    heights = np.zeros(len(u)) if heights is None else heights
    header = Header((0, 0, 0), 0, QUANT_MAX, (0, 0, 0), 1, (0, 0, 0))
    return Tile(header, u, v, heights.astype(np.uint16), np.array(triangles, np.uint32), ())


def random_mesh(rng, count):
    return Delaunay(np.vstack([CORNERS, rng.integers(1, QUANT_MAX, (count, 2))]))


@pytest.mark.parametrize("vertices", [0, 30, 3000])
@pytest.mark.parametrize("clockwise", [False, True])
def test_heights_are_the_linear_interpolation(vertices, clockwise):
    rng = np.random.default_rng(vertices)
    mesh = random_mesh(rng, vertices)
    heights = rng.integers(0, QUANT_MAX, len(mesh.points))
    tile = tile_of(mesh.points, mesh.simplices[:, :: -1 if clockwise else 1], heights)
    rect = Rect(7.0, 45.0, 7.25, 45.125)
    x, y = rng.uniform(6.9, 7.3, 5000), rng.uniform(44.9, 45.2, 5000)
    expected = LinearNDInterpolator(mesh, heights)(*rect.to_uv(x, y))
    np.testing.assert_allclose(PointIndex(x, y).heights(TileArrays.of(tile), rect), expected, atol=1e-5)


def test_a_tally_counts_borders_and_names_the_worst_and_the_bare():
    tile = tile_of(CORNERS, [(0, 1, 2)])
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(-1.0, 6), np.arange(-1.0, 6)))
    scatter = PointIndex(x, y)
    heights = np.where((scatter.x == 4) & (scatter.y == 2), 3.0, 1.0)
    for _ in range(2):  # The first leaves nothing behind.
        tally = scatter.compare(TileArrays.of(tile), Rect(0, 0, 4, 4), heights)
        assert (tally.covered, tally.squares, tally.error, len(tally.uncovered)) == (15, 23, 3, 10)
        assert (scatter.x[tally.worst], scatter.y[tally.worst]) == (4, 2)
        assert (scatter.y > scatter.x)[tally.uncovered].all()


def test_one_place_is_a_scatter_too():
    tile = tile_of(CORNERS, [(0, 1, 2), (0, 2, 3)], np.full(4, 9))
    assert PointIndex(np.ones(1), np.ones(1)).heights(TileArrays.of(tile), Rect(0, 0, 1, 1)).tolist() == [9]


def test_delaunay_is_judged_exactly():
    halves = [(0, 1, 2), (0, 2, 3)]
    assert not len(HalfEdges(tile_of(CORNERS, halves)).not_delaunay())  # A tie.
    assert len(HalfEdges(tile_of([*CORNERS[:3], (0, QUANT_MAX - 1)], halves)).not_delaunay()) == 1
    mesh = random_mesh(np.random.default_rng(1), 500)
    assert not len(HalfEdges(tile_of(mesh.points, mesh.simplices)).not_delaunay())


@pytest.mark.parametrize(
    ("second", "sound"),
    [
        ([(500, 500), (600, 500), (500, 600)], True),
        ([(100, 0), (200, 0), (200, 100)], True),  # They touch at a corner.
        ([(10, 10), (200, 10), (10, 200)], False),
        ([(10, 10), (20, 10), (10, 20)], False),  # One inside the other: no edges cross.
        ([(100, 0), (100, 100), (0, 100)], False),  # A crack between copies of two vertices.
    ],
)
def test_islands_may_not_overlap(second, sound):
    tile = tile_of([(0, 0), (100, 0), (0, 100), *second], [(0, 1, 2), (3, 4, 5)])
    assert (not list(check_coverage(tile, HalfEdges(tile), holes=True, welded=True))) == sound


@pytest.mark.parametrize("seed", range(4))
def test_sleeves_agree_with_buffers(seed):
    rng = np.random.default_rng(seed)
    lines, radius = rng.uniform(0, QUANT_MAX, (12, 4)), 2500
    lines[0, 2:] = lines[0, :2]
    starts = rng.uniform(0, QUANT_MAX, (400, 2))
    asked = np.vstack(
        [np.hstack([starts, starts + rng.normal(0, 4000, (400, 2))]), point_segments(*starts.T)]
    )
    asked = asked.clip(0, QUANT_MAX)
    exits = SegmentBuffer((lines, radius)).exits(asked)
    shapes = shapely.convex_hull(shapely.multipoints(np.vstack([lines, asked]).reshape(-1, 2, 2)))
    inner, outer = (
        shapely.union_all(shapely.buffer(shapes[:12], radius + by, quad_segs=64)) for by in (-1, 1)
    )
    held = np.isinf(exits)
    assert 100 < held.sum() < 700
    assert outer.covers(shapes[12:][held]).all()
    assert not shapely.intersects_xy(inner, *points_along(asked[~held], exits[~held])).any()


def test_segments_are_clipped_to_a_tile():
    lines = [
        shapely.LineString([(-1, 0.5), (2, 0.5), (2, 3)]),
        shapely.LineString([(0.9, 2), (2, 0.9)]),  # Its box meets the tile, but it does not.
        shapely.MultiLineString([[(0, 0), (0, 2)], [(5, 5), (6, 6)]]),
    ]
    rows, owners = SegmentIndex(lines).clipped(Rect(0, 0, 1, 1))
    np.testing.assert_allclose(rows / QUANT_MAX, [[0, 0.5, 1, 0.5], [0, 0, 0, 1]], atol=1e-12)
    assert owners.tolist() == [0, 2]
    assert SegmentIndex([]).clipped(Rect(0, 0, 1, 1))[0].shape == (0, 4)
