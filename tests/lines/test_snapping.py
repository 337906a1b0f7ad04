"""Snap rounding, judged by GEOS."""

import numpy as np
import pytest
import shapely

from cook.lines.snapping import snap_round


def tangle(seed):
    """Segments on a few pixels. Many end on, run along or pass through the pixels' sides and corners."""
    random = np.random.default_rng(seed)
    grain = (0.5, 0.25, 2**-10, 1e-9)[seed % 4]
    rows = np.round(random.uniform(0, 12, (25, 4)) / grain) * grain
    return rows + (seed % 3) * 2**35


def as_lines(rows, origin):
    return shapely.linestrings(rows.reshape(-1, 2, 2) - origin)


@pytest.mark.parametrize("seed", range(48))
def test_segments_meet_only_at_their_ends_and_stay_close(seed):
    rows = tangle(seed)
    origin = np.floor(rows.min())
    given, snapped = as_lines(rows, origin), as_lines(snap_round(rows), origin)
    assert shapely.multilinestrings(snapped).is_simple
    long = given[shapely.length(given) > 1.5]
    assert shapely.covers(shapely.union_all(shapely.buffer(snapped, 0.72)), long).all()
    assert shapely.covers(shapely.union_all(shapely.buffer(given, 0.72)), snapped).all()


@pytest.mark.parametrize("seed", range(8))
def test_order_direction_and_repeats_change_nothing(seed):
    rows = tangle(seed)
    assert np.array_equal(snap_round(rows), snap_round(np.vstack([rows[::-1, [2, 3, 0, 1]], rows[:5]])))


def test_a_crossing_becomes_a_vertex_and_a_speck_nothing():
    rows = np.array([[0, 0, 4.2, 4.2], [0, 4, 4, 0.2], [9.1, 9, 9.2, 9.3]])
    assert snap_round(rows).tolist() == [[0, 0, 2, 2], [0, 4, 2, 2], [2, 2, 4, 0], [2, 2, 4, 4]]
    assert snap_round(rows[2:]).shape == (0, 4)
