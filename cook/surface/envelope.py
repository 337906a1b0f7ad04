"""The distance from points to a boundary, and the range of the boundary's heights as seen from there.

Seen from a distance d, a point of the boundary at distance r counts with a penalty of (r² − d²) / 8d on its
height. The highest penalised height and the lowest are the envelope: a dilation and an erosion by a parabola
that widens with distance. Both are continuous, equal the boundary's own height on it, and grow smoother away
from it. They are found by branch and bound in a bounding volume hierarchy over runs of segments.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, inner, kernel

PENALTY = 1 / 8
_LEAF = 4  # Segments.


class SegmentTree(NamedTuple):
    segments: Floats  # [segment, end, (x, y, z, height)]
    boxes: Floats  # [node, (least, greatest), (x, y, z, height)], as a binary heap from node 1.

    @classmethod
    def of(cls, segments: Floats) -> "SegmentTree":
        """Consecutive segments should lie close together, as they do along a curve."""
        leaves = 1 << ((len(segments) - 1) // _LEAF).bit_length()
        padded = np.pad(segments, ((0, leaves * _LEAF - len(segments)), (0, 0), (0, 0)), "edge")
        ends, boxes = padded.reshape(leaves, -1, 4), np.zeros((2 * leaves, 2, 4))
        boxes[leaves:, 0], boxes[leaves:, 1] = ends.min(axis=1), ends.max(axis=1)
        while leaves := leaves // 2:
            pairs = boxes[2 * leaves : 4 * leaves].reshape(-1, 2, 2, 4)
            boxes[leaves : 2 * leaves, 0] = pairs[:, :, 0].min(axis=1)
            boxes[leaves : 2 * leaves, 1] = pairs[:, :, 1].max(axis=1)
        return cls(padded, boxes)

    def envelope(self, points: Floats, limit: float) -> Floats:
        """Rows of distance, lowest and highest, for points in space. Beyond `limit` they are it, 0 and 0."""
        found = np.zeros((3, len(points)))
        _envelope(*self, np.ascontiguousarray(points), limit, np.empty(64, np.int64), found)
        return found


Point = tuple[float, float, float]


@kernel
def _envelope(
    segments: Floats, boxes: Floats, points: Floats, limit: float, stack: Array, out: Floats
) -> None:
    for k in range(len(points)):
        point = points[k, 0], points[k, 1], points[k, 2]
        square = -_greatest(segments, boxes, point, 0.0, 1.0, 0.0, -limit * limit, stack)
        out[0, k] = np.sqrt(square)
        if square < limit * limit:
            weight = PENALTY / max(out[0, k], 1e-6)
            out[1, k] = -_greatest(segments, boxes, point, -1.0, weight, square, -np.inf, stack)
            out[2, k] = _greatest(segments, boxes, point, 1.0, weight, square, -np.inf, stack)


@inner
def _greatest(
    segments: Floats,
    boxes: Floats,
    point: Point,
    sign: float,
    weight: float,
    offset: float,
    best: float,
    stack: Array,
) -> float:
    """The greatest of `best` and, at each segment's nearest point, sign × height − weight × (r² − offset)."""
    leaves, length = len(boxes) // 2, 1
    stack[0] = 1
    while length:
        length -= 1
        node = stack[length]
        if _ceiling(boxes, node, point, sign, weight, offset) < best:
            continue
        if node < leaves:  # The more promising child goes on top.
            first = _ceiling(boxes, 2 * node, point, sign, weight, offset)
            swap = first > _ceiling(boxes, 2 * node + 1, point, sign, weight, offset)
            stack[length], stack[length + 1] = 2 * node + swap, 2 * node + 1 - swap
            length += 2
            continue
        for segment in range((node - leaves) * _LEAF, (node - leaves + 1) * _LEAF):
            square, height = _nearest_on(segments, segment, point)
            best = max(best, sign * height - weight * (square - offset))
    return best


@inline
def _ceiling(boxes: Floats, node: int, point: Point, sign: float, weight: float, offset: float) -> float:
    """An upper limit on what `_greatest` can find under a node, with a margin for rounding."""
    square = 0.0
    for axis in range(3):
        gap = max(boxes[node, 0, axis] - point[axis], point[axis] - boxes[node, 1, axis], 0.0)
        square += gap * gap
    height = max(sign * boxes[node, 0, 3], sign * boxes[node, 1, 3])
    return height + 1e-9 - weight * max(square * (1 - 1e-9) - offset, 0.0)


@inline
def _nearest_on(segments: Floats, k: int, point: Point) -> tuple[float, float]:
    """The squared distance to segment `k`, and its height where it is nearest."""
    x, y, z = point[0] - segments[k, 0, 0], point[1] - segments[k, 0, 1], point[2] - segments[k, 0, 2]
    dx, dy = segments[k, 1, 0] - segments[k, 0, 0], segments[k, 1, 1] - segments[k, 0, 1]
    dz, rise = segments[k, 1, 2] - segments[k, 0, 2], segments[k, 1, 3] - segments[k, 0, 3]
    t = min(max((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-30), 0.0), 1.0)
    return (x - t * dx) ** 2 + (y - t * dy) ** 2 + (z - t * dz) ** 2, segments[k, 0, 3] + t * rise
