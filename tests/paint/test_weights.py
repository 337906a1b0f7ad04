from fractions import Fraction

import numpy as np
import pytest

from cook.editing.paint.weights import blank, cell_materials, find_broken_sum, set_layer


def after(weights, layer, value, base=None):
    array = np.array(weights, np.uint8)[:, None, None]
    set_layer(array, base or range(len(weights)), layer, np.array([[value]]))
    return array[:, 0, 0].tolist()


@pytest.mark.parametrize(
    ("before", "layer", "value", "expected"),
    [
        ([255, 0, 0], 2, 55, [200, 0, 55]),
        ([100, 100, 55], 2, 0, [128, 127, 0]),  # A tie goes to the lowest index.
        ([85, 85, 85, 0], 3, 1, [85, 85, 84, 1]),
        ([1, 2, 252], 2, 250, [2, 3, 250]),  # The larger remainder wins, not the larger share.
        ([0, 255, 0], 1, 55, [200, 55, 0]),  # The rest are all zero.
        ([255, 0, 0], 0, 55, [55, 200, 0]),
        ([10, 245], 0, 999, [255, 0]),
        ([10, 245], 0, -999, [0, 255]),
        ([255], 0, 3, [255]),
    ],
)
def test_the_rest_are_scaled_by_largest_remainder(before, layer, value, expected):
    assert after(before, layer, value) == expected


def test_an_overlay_stays_out_of_the_sum():
    assert after([0, 200, 55], 0, 90, base=[1, 2]) == [90, 200, 55]
    assert after([90, 0, 255], 2, 5, base=[1, 2]) == [90, 250, 5]
    assert after([90, 255], 1, 0, base=[1]) == [90, 255]


def test_arrays_agree_with_exact_fractions():
    random = np.random.default_rng(4)
    weights = blank(6, range(6), (60,))
    for _ in range(40):
        layer, values, before = random.integers(6), random.integers(-60, 300, 60), weights.T.tolist()
        set_layer(weights[:, None], range(6), layer, values[None])
        for old, new, value in zip(before, weights.T.tolist(), values.clip(0, 255).tolist(), strict=True):
            del old[layer]
            old[0] += not any(old)
            exact = [Fraction(share * (255 - value), sum(old)) for share in old]
            lucky = sorted(range(5), key=lambda i: -(exact[i] % 1))[: 255 - value - sum(map(int, exact))]
            assert new.pop(layer) == value
            assert new == [int(share) + (i in lucky) for i, share in enumerate(exact)]


def test_a_broken_sum_is_named_by_sample_and_layers():
    weights, names = blank(4, [0, 1, 3], (3, 4)), ["grass", "rock", "snow", "sand"]
    weights[2] = 77
    assert find_broken_sum(weights, [0, 1, 3], names) is None
    weights[3, 1, 2] = 9
    found = find_broken_sum(weights, [0, 1, 3], names, top=10, left=-20)
    assert found == "sample (-18, 11): grass 255 + sand 9 = 264, not 255"


def test_a_cell_takes_the_largest_sum_of_its_corners_and_ties_go_low():
    second = np.array([[255, 255, 0, 0], [0, 255, 255, 0]], np.uint8)
    overlay = np.array([[0, 0, 255, 255], [0, 0, 11, 255]], np.uint8)
    assert cell_materials(np.stack([255 - second, second])).tolist() == [[1, 1, 0]]
    assert cell_materials(np.stack([255 - second, second, overlay])).tolist() == [[1, 1, 2]]
    assert (
        cell_materials(np.stack([255 - second[:, :2] * [0, 1], second[:, :2] * [0, 1]]).astype(np.uint8)) == 0
    )
