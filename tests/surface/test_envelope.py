"""The bounding volume hierarchy finds what trying every segment does."""

import numpy as np
import pytest

from cook.surface.envelope import PENALTY, SegmentTree


@pytest.mark.parametrize("count", [1, 5, 300])
def test_the_envelope_by_brute_force(count):
    random = np.random.default_rng(count)
    curve = np.cumsum(random.normal(0, 3, (count + 1, 4)), axis=0)
    start, run, points = curve[:-1], np.diff(curve, axis=0), random.normal(0, 40, (200, 3))
    along = ((points[:, None] - start[:, :3]) * run[:, :3]).sum(axis=2) / np.square(run[:, :3]).sum(axis=1)
    nearest = start + along.clip(0, 1)[..., None] * run
    squares = np.square(nearest[..., :3] - points[:, None]).sum(axis=2)
    distance = np.sqrt(squares.min(axis=1, keepdims=True))
    penalty = PENALTY * (squares - distance**2) / distance
    expected = (
        distance[:, 0],
        (nearest[..., 3] + penalty).min(axis=1),
        (nearest[..., 3] - penalty).max(axis=1),
    )
    tree = SegmentTree.of(np.stack([curve[:-1], curve[1:]], axis=1))
    np.testing.assert_allclose(tree.envelope(points, 1e9), expected, atol=1e-9)
