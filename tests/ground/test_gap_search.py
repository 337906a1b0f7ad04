"""The search for the points where a triangle misses the ground."""

import numpy as np

from cook.meshing.gap_search import GapSearch

U, V = (
    np.array([[0, 32767, 32767], [0, 32767, 0]], np.int32),
    np.array([[0, 0, 32767], [0, 32767, 32767]], np.int32),
)


def search(ground, tolerance, in_gap=True):
    """What two level triangles miss, and the points that were probed."""
    asked = []

    def probe(u, v):
        asked.extend(zip(u.tolist(), v.tolist(), strict=True))
        return ground(u, v), np.full(u.size, tolerance), np.full(u.size, in_gap)

    return GapSearch(probe, doubt=0.0).misses(U, V, np.zeros((2, 3))), asked


def ridge(u, _v):
    """Its crest, 10 m high, lies between the first probes."""
    return np.maximum(10 - np.abs(u - 11_000) / 500, 0)


def test_a_crease_between_the_first_probes_is_found():
    (u, v, *_), asked = search(ridge, 7.0)
    assert u.size and (ridge(u, v) > 6.99).all()
    assert len(asked) == len(set(asked))


def test_ground_within_tolerance_or_on_the_data_is_not_missed():
    assert not search(ridge, 10.1)[0].size
    assert not search(ridge, 1.0, in_gap=False)[0].size


def test_a_plane_takes_one_subdivision():
    assert len(search(lambda u, _v: u / 1e5, 1.0)[1]) == 25
