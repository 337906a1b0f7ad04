"""The plane geometry that the mesher and the checks share, against shapely."""

import numpy as np
import shapely

from cook.geometry import BoxIndex, boxes_of, clip_segments, nearest_turn
from cook.tiling import Rect

BOX = Rect(2, 3, 7, 6)
# Whole numbers, so that many segments run along a side, touch a corner or have no length.
STARTS, ENDS = np.random.default_rng(1).integers(0, 10, (2, 2000, 2)).astype(float)


def test_clipping_keeps_what_lies_in_the_closed_box():
    lines = shapely.convex_hull(shapely.multipoints(np.stack([STARTS, ENDS], axis=1)))
    expected = shapely.intersection(lines, shapely.box(*BOX))
    starts, ends, kept = clip_segments(STARTS, ENDS, BOX)
    assert kept.tolist() == np.flatnonzero(~shapely.is_empty(expected)).tolist()
    np.testing.assert_allclose(boxes_of(starts, ends), shapely.bounds(expected[kept]), atol=1e-12)


def test_the_index_finds_every_box_that_touches():
    boxes = boxes_of(STARTS, ENDS)
    expected = shapely.STRtree(shapely.box(*boxes.T)).query(shapely.box(*BOX))
    assert BoxIndex(boxes).meeting(BOX).tolist() == sorted(expected)


def test_longitudes_move_by_whole_turns_or_not_at_all():
    assert nearest_turn(np.array([0.1, -179.5, 900.5]), 170).tolist() == [0.1, 180.5, 180.5]
    assert nearest_turn(np.array([390.0]), period=400).tolist() == [-10]
