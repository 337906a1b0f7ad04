"""Heights between samples."""

import numpy as np

from cook.surface.bilinear import bilinear


def test_a_grid_of_points_has_the_bits_of_the_same_points_in_a_list():
    random = np.random.default_rng(0)
    heights = np.where(random.random((9, 9)) < 0.1, np.nan, random.random((9, 9)))
    steps = np.r_[np.arange(-2, 11, 0.25), -0.01, 8.01, np.nan, np.inf]
    column, row = steps + 30, steps[:, None] - 7
    listed = bilinear(heights, -7, 30, *np.broadcast_arrays(column, row))
    np.testing.assert_array_equal(bilinear(heights, -7, 30, column, row), listed)
    np.testing.assert_array_equal(listed[8:41:4, 8:41:4], heights)
    assert np.isnan(listed[-2:]).all() and np.isnan(listed[:, -2:]).all()
