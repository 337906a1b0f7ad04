"""The distance from points to a boundary, and the range of the boundary's heights as seen from there.

Seen from a distance d, a point of the boundary at distance r counts with a penalty of (r² − d²) / 8d on its
height. The highest penalised height and the lowest are the envelope: a dilation and an erosion by a parabola
that widens with distance. Both are continuous, equal the boundary's own height on it, and grow smoother away
from it. They are found by branch and bound in a bounding volume hierarchy over runs of segments.

A search starts at the leaf that was nearest to the previous point, and climbs to the root. On the way it
descends only into the siblings that could change the answer, which are few.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, kernel, raw
from cook.jit.simd import LANES, at_least, greater, greatest_lane, lesser, load_lanes, lowest_bit

PENALTY = 1 / 8
_ROW = 8 * LANES  # Two rows of x, y, z and height, with a lane for each of a node's children.
_X, _Y, _Z, _HEIGHT = range(0, 4 * LANES, LANES)
_SECOND = 4 * LANES
_SHRINK, _SPARE = 1 - 1e-9, 1e-9  # Margins for rounding, in a box's squared distance and in its heights.

Point = tuple[float, float, float]


class SegmentTree(NamedTuple):
    """Each node has eight children. The leaves come first, and the root last."""

    segments: Floats  # [segment, end, (x, y, z, height)]
    nodes: Floats  # A leaf's segments as start and extent, or a branch's boxes as least and greatest.
    first_child: Ints  # Negative in a leaf.
    parent: Ints  # Negative at the root.

    @classmethod
    def of(cls, segments: Floats) -> "SegmentTree":
        """Consecutive segments should lie close together, as they do along a curve."""
        ends = np.pad(segments, ((0, -len(segments) % LANES), (0, 0), (0, 0)), "edge")
        levels = [np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)]
        first_child, parent = [np.full(len(ends) // LANES, -1)], list[Ints]()
        low, high, start = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1]), 0
        while len(low) > LANES or not parent:
            low, high = _of_eights(np.minimum, low), _of_eights(np.maximum, high)
            first_child.append(start + np.arange(0, len(low), LANES))
            start, empty = start + len(low), np.full((-len(low) % LANES, 4), np.inf)
            parent.append(start + np.arange(len(low)) // LANES)
            low, high = np.vstack([low, empty]), np.vstack([high, -empty])
            levels.append(np.stack([low, high], axis=1))
        nodes = np.concatenate(levels).reshape(-1, LANES, 8).transpose(0, 2, 1).ravel()
        return cls(segments, nodes, np.concatenate(first_child), np.concatenate([*parent, [-1]]))

    def envelope(self, points: Floats, limit: float) -> Floats:
        """Rows of distance, lowest and highest, for points in space. Beyond `limit` they are it, 0 and 0."""
        found, stack = np.zeros((3, len(points))), np.empty(16 * LANES, np.int64)
        _envelope(_Search(*self[1:], stack), np.ascontiguousarray(points), limit, found)
        return found


def _of_eights(extreme: np.ufunc, rows: Floats) -> Floats:
    """The extreme of each eight rows. Reducing so short an axis would take several times as long."""
    return reduce(extreme, (rows[k::LANES] for k in range(LANES)))


class _Search(NamedTuple):
    nodes: Floats
    first_child: Ints
    parent: Ints
    stack: Ints  # The nodes to descend into.


@kernel
def _envelope(search: _Search, points: Floats, limit: float, out: Floats) -> None:
    tree, leaf = raw(search), 0
    for k in range(len(points)):
        point = points[k, 0], points[k, 1], points[k, 2]
        square, leaf = _nearest(tree, point, limit * limit, leaf)
        out[0, k] = np.sqrt(square)
        if square < limit * limit:
            out[1, k], out[2, k] = _extremes(tree, point, square, leaf)


@inline
def _nearest(tree: _Search, point: Point, least: float, leaf: int) -> tuple[float, int]:
    """The squared distance to the nearest segment, if that is under `least`, and its leaf."""
    node, lanes, length, top = leaf, 0, 0, leaf
    while node >= 0:
        first = tree.first_child[node]
        if first < 0:
            square = -greatest_lane(_to_segments(tree.nodes, node, point)[0] * -1.0)
            least, leaf = (square, node) if square < least else (least, leaf)
        else:
            closeness = _to_boxes(tree.nodes, node, point) * -1.0
            near = at_least(closeness, -least) & lanes
            if near:
                nearest = near & at_least(closeness, greatest_lane(closeness))
                length = _push(tree.stack, _push(tree.stack, length, first, near ^ nearest), first, nearest)
        node, lanes, length, top = _next(tree, length, top)
    return least, leaf


@inline
def _extremes(tree: _Search, point: Point, least: float, leaf: int) -> tuple[float, float]:
    """The lowest and the highest penalised height, for a point whose squared distance is `least`."""
    weight, depth, height = PENALTY / max(np.sqrt(least), 1e-6), -np.inf, -np.inf
    nodes, node, lanes, length, top = tree.nodes, leaf, 0, 0, leaf
    while node >= 0:
        if tree.first_child[node] < 0:
            squares, heights = _to_segments(nodes, node, point)
            penalty = (squares - least) * weight
            height = max(height, greatest_lane(heights - penalty))
            depth = max(depth, greatest_lane((heights + penalty) * -1.0))
        else:
            penalty = greater(_to_boxes(nodes, node, point) - least, 0.0) * weight - _SPARE
            higher = at_least(load_lanes(nodes, _ROW * node + _SECOND + _HEIGHT) - penalty, height)
            deeper = at_least((load_lanes(nodes, _ROW * node + _HEIGHT) + penalty) * -1.0, depth)
            length = _push(tree.stack, length, tree.first_child[node], lanes & (higher | deeper))
        node, lanes, length, top = _next(tree, length, top)
    return -depth, height


@inline
def _next(tree: _Search, length: int, top: int) -> tuple[int, int, int, int]:
    """A node from the stack or else the parent of `top`, its unvisited children, and the new arguments."""
    if length:
        return tree.stack[length - 1], -1, length - 1, top
    node = tree.parent[top]
    return node, ~(1 << (top - tree.first_child[max(node, 0)] & LANES - 1)), 0, node


@inline
def _push(stack: Array, length: int, first: int, lanes: int) -> int:
    while lanes:
        stack[length] = first + lowest_bit(lanes)
        length, lanes = length + 1, lanes & lanes - 1
    return length


@inline
def _to_boxes(nodes: Floats, node: int, point: Point) -> Floats:
    """A little under the squared distance to each of a branch's boxes."""
    row = _ROW * node
    x, y, z = (
        _gap(nodes, row + _X, point[0]),
        _gap(nodes, row + _Y, point[1]),
        _gap(nodes, row + _Z, point[2]),
    )
    return (x * x + y * y + z * z) * _SHRINK


@inline
def _gap(nodes: Floats, start: int, at: float) -> Floats:
    return greater(load_lanes(nodes, start), at) - lesser(load_lanes(nodes, start + _SECOND), at)


@inline
def _to_segments(nodes: Floats, node: int, point: Point) -> tuple[Floats, Floats]:
    """The squared distance to each of a leaf's segments, and its height where it is nearest."""
    start, extent = _ROW * node, _ROW * node + _SECOND
    x, dx = load_lanes(nodes, start + _X) - point[0], load_lanes(nodes, extent + _X)
    y, dy = load_lanes(nodes, start + _Y) - point[1], load_lanes(nodes, extent + _Y)
    z, dz = load_lanes(nodes, start + _Z) - point[2], load_lanes(nodes, extent + _Z)
    t = (x * dx + y * dy + z * dz) * -1.0 / (dx * dx + dy * dy + dz * dz + 1e-30)
    t = lesser(greater(t, 0.0), 1.0)
    x, y, z = x + t * dx, y + t * dy, z + t * dz
    return x * x + y * y + z * z, load_lanes(nodes, start + _HEIGHT) + t * load_lanes(nodes, extent + _HEIGHT)
