"""The nearest of many segments to a point, by branch and bound in a bounding volume hierarchy."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import inline, kernel, raw
from cook.jit.simd import LANES, at_least, greater, greatest_lane, lesser, load_lanes, lowest_bit, where

_ROW = 8 * LANES  # A node: two rows of x, y, z and height, with a lane for each child.
_X, _Y, _Z, _HEIGHT = range(0, 4 * LANES, LANES)
_SECOND = 4 * LANES
_SHRINK = 1 - 1e-9  # A margin for rounding, in a box's squared distance.

Point = tuple[float, float, float]


class SegmentTree(NamedTuple):
    """Each node has eight children. The leaves come first, and the root last."""

    nodes: Floats  # A leaf's segments as start and extent, or a branch's boxes as least and greatest.
    first_child: Ints  # Negative in a leaf.

    @classmethod
    def of(cls, segments: Floats) -> "SegmentTree":
        """From [segment, end, (x, y, z, height)]. Consecutive segments should lie close together."""
        ends = np.pad(segments, ((0, -len(segments) % LANES), (0, 0), (0, 0)), "edge")
        levels = [np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)]
        first_child = [np.full(len(ends) // LANES, -1)]
        low, high = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1])
        start = 0
        while len(low) > LANES:
            low, high = _of_eights(np.minimum, low), _of_eights(np.maximum, high)
            first_child.append(start + np.arange(0, len(low), LANES))
            start += len(low)
            empty = np.full((-len(low) % LANES, 4), np.inf)
            low, high = np.vstack([low, empty]), np.vstack([high, -empty])
            levels.append(np.stack([low, high], axis=1))
        nodes = np.concatenate(levels).reshape(-1, LANES, 8).transpose(0, 2, 1).ravel()
        return cls(nodes, np.concatenate(first_child))

    def nearest(self, points: Floats, reach: float) -> tuple[Floats, Floats]:
        """Each point's distance to the segments, and their height there: the highest, if several tie.

        A point beyond `reach` gets that distance, and a height of 0.
        """
        distance, height = np.empty(len(points)), np.empty(len(points))
        _search(self, points, reach, np.empty(16 * LANES, np.int64), distance, height)
        return distance, height


def _of_eights(extreme: np.ufunc, rows: Floats) -> Floats:
    """The extreme of each eight rows. Reducing so short an axis would take several times as long."""
    return reduce(extreme, (rows[k::LANES] for k in range(LANES)))


@kernel
def _search(
    segments: SegmentTree, points: Floats, reach: float, stack: Ints, distances: Floats, heights: Floats
) -> None:
    """Each search tries the leaf that was nearest to the last point first, which prunes most of the tree."""
    tree, root, leaf = raw(segments), segments.first_child.size - 1, 0
    for k in range(len(points)):
        point = points[k, 0], points[k, 1], points[k, 2]
        least, height = _nearest_in_leaf(tree.nodes, leaf, point)
        if least > reach * reach:
            least, height = reach * reach, 0.0
        tried = leaf
        stack[0], length = root, 1
        while length:
            length -= 1
            node = stack[length]
            if tree.first_child[node] >= 0:
                closeness = _to_boxes(tree.nodes, node, point) * -1.0
                near = at_least(closeness, -least)
                nearest = near & at_least(closeness, greatest_lane(closeness))
                length = _push(stack, length, tree.first_child[node], near ^ nearest)
                length = _push(stack, length, tree.first_child[node], nearest)
            elif node != tried:
                square, there = _nearest_in_leaf(tree.nodes, node, point)
                if square < least or (square == least and there > height):
                    least, height, leaf = square, there, node
        distances[k], heights[k] = np.sqrt(least), height


@inline
def _push(stack: Ints, length: int, first: int, lanes: int) -> int:
    while lanes:
        stack[length] = first + lowest_bit(lanes)
        length += 1
        lanes &= lanes - 1
    return length


@inline
def _to_boxes(nodes: Floats, node: int, point: Point) -> Floats:
    """A little under the squared distance to each of a branch's boxes."""
    x = _gap(nodes, _ROW * node + _X, point[0])
    y = _gap(nodes, _ROW * node + _Y, point[1])
    z = _gap(nodes, _ROW * node + _Z, point[2])
    return (x * x + y * y + z * z) * _SHRINK


@inline
def _gap(nodes: Floats, start: int, at: float) -> Floats:
    return greater(load_lanes(nodes, start), at) - lesser(load_lanes(nodes, start + _SECOND), at)


@inline
def _nearest_in_leaf(nodes: Floats, node: int, point: Point) -> tuple[float, float]:
    """The squared distance to a leaf's segments, and their height there."""
    start, extent = _ROW * node, _ROW * node + _SECOND
    x, dx = load_lanes(nodes, start + _X) - point[0], load_lanes(nodes, extent + _X)
    y, dy = load_lanes(nodes, start + _Y) - point[1], load_lanes(nodes, extent + _Y)
    z, dz = load_lanes(nodes, start + _Z) - point[2], load_lanes(nodes, extent + _Z)
    t = (x * dx + y * dy + z * dz) * -1.0 / (dx * dx + dy * dy + dz * dz + 1e-30)
    t = lesser(greater(t, 0.0), 1.0)
    x, y, z = x + t * dx, y + t * dy, z + t * dz
    closeness = (x * x + y * y + z * z) * -1.0
    heights = load_lanes(nodes, start + _HEIGHT) + t * load_lanes(nodes, extent + _HEIGHT)
    most = greatest_lane(closeness)
    return -most, greatest_lane(where(at_least(closeness, most), heights, -np.inf))
