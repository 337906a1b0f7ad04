"""Nearest-neighbour search in a bounding volume hierarchy, for points that are ordered along curves.

Each node is the tight box of a run of points, and node k has children 2k and 2k + 1. A k-d tree's cells
fit a curve far more loosely, which makes distant queries slow.
"""

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, kernel

_LEAF = 8


def build_boxes(points: Floats) -> Floats:
    """The tree over rows of x, y and z: each node's least and greatest corner."""
    leaves = 1 << max(0, (len(points) - 1) // _LEAF).bit_length()
    padded = np.pad(points, ((0, leaves * _LEAF - len(points)), (0, 0)), "edge").reshape(leaves, _LEAF, 3)
    boxes = np.zeros((2 * leaves, 2, 3))
    boxes[leaves:, 0], boxes[leaves:, 1] = padded.min(axis=1), padded.max(axis=1)
    while leaves > 1:
        pairs = boxes[leaves : 2 * leaves].reshape(-1, 2, 2, 3)
        leaves //= 2
        boxes[leaves : 2 * leaves, 0] = pairs[:, :, 0].min(axis=1)
        boxes[leaves : 2 * leaves, 1] = pairs[:, :, 1].max(axis=1)
    return boxes


def find_nearest(
    points: Floats, boxes: Floats, rank: Floats, queries: Floats, reach: float
) -> tuple[Ints, Floats]:
    """For each query, the nearest point and its distance. Of equally near ones, the lowest `rank` wins.

    If none is within `reach`, the point is arbitrary, and the distance is `reach`.
    """
    nearest, squares = np.zeros(len(queries), np.int64), np.full(len(queries), reach * reach)
    _search(points, boxes, rank, np.ascontiguousarray(queries), np.empty(64, np.int64), nearest, squares)
    return nearest, np.sqrt(squares)


@inline
def _square_to_point(points: Floats, p: int, queries: Floats, k: int) -> float:
    x, y, z = points[p, 0] - queries[k, 0], points[p, 1] - queries[k, 1], points[p, 2] - queries[k, 2]
    return x * x + y * y + z * z


@inline
def _square_to_box(boxes: Floats, node: int, queries: Floats, k: int) -> float:
    total = 0.0
    for axis in range(3):
        gap = max(boxes[node, 0, axis] - queries[k, axis], queries[k, axis] - boxes[node, 1, axis], 0.0)
        total += gap * gap
    return total


@kernel
def _search(
    points: Floats,
    boxes: Floats,
    rank: Floats,
    queries: Floats,
    stack: Array,
    nearest: Array,
    squares: Floats,
) -> None:
    leaves, best = boxes.shape[0] // 2, 0
    for k in range(queries.shape[0]):
        least = min(_square_to_point(points, best, queries, k), squares[k])  # Start from the last answer.
        stack[0], length = 1, 1
        while length:
            length -= 1
            node = stack[length]
            if _square_to_box(boxes, node, queries, k) > least:
                continue
            if node < leaves:
                left = _square_to_box(boxes, 2 * node, queries, k)
                swap = left < _square_to_box(boxes, 2 * node + 1, queries, k)  # Visit the nearer first.
                stack[length], stack[length + 1] = 2 * node + swap, 2 * node + 1 - swap
                length += 2
                continue
            for p in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, points.shape[0])):
                square = _square_to_point(points, p, queries, k)
                if square < least or (square == least and rank[p] < rank[best]):
                    best, least = p, square
        nearest[k], squares[k] = best, least
