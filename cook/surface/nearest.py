"""The nearest of many segments to a point, by branch and bound in a hierarchy of capsules.

A capsule is all that lies within a radius of a segment. It hugs a long straight boundary, where boxes would
leave a distant point many to choose from. Distances are straight lines in space, at height 0.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import inline, inner, kernel
from cook.jit.simd import LANES, at_least, greater, greatest_lane, lesser, load_lanes, lowest_bit, where

# A node has these fields, with a lane for each child: a start, an extent, a radius and the greatest depth.
_X, _Y, _Z, _HEIGHT, _DX, _DY, _DZ, _RISE, _RADIUS, _DEPTH, _ROW = range(0, 11 * LANES, LANES)
_MARGIN = 1e-6  # Metres that a capsule is widened by, for rounding.
STACK = 16 * LANES  # Nodes that a search may have waiting.

Pair = tuple[float, float]
Point = tuple[float, float, float]


class SegmentTree(NamedTuple):
    """Each node has eight children. The leaves come first, and the root last."""

    nodes: Floats
    first_child: Ints  # Negative in a leaf.
    radii: tuple[float, float]  # Of the ellipsoid; 0 if the frame is flat.

    @classmethod
    def of(cls, segments: Floats, ellipsoid: tuple[float, float] | None) -> "SegmentTree":
        """From [segment, end, (x, y, height, depth)]. Consecutive segments should lie close together."""
        radii = (float(ellipsoid[0]), float(ellipsoid[1])) if ellipsoid else (0.0, 0.0)
        sizes = [max(math.ceil(len(segments) / LANES), 1)]
        while sizes[-1] > 1:
            sizes.append(math.ceil(sizes[-1] / LANES))
        starts = np.cumsum([0, *sizes])
        branches = (start + LANES * np.arange(size) for start, size in zip(starts, sizes[1:], strict=False))
        first_child = np.concatenate([np.full(sizes[0], -1), *branches])
        nodes = np.zeros((first_child.size, _ROW))
        nodes[:, _DEPTH:] = -np.inf  # A lane that has no child.
        tree = cls(nodes.ravel(), first_child, radii)
        _fill_leaves(tree, np.ascontiguousarray(segments))
        _fill_branches(tree, starts)
        return tree

    def nearest(self, x: Floats, y: Floats, depth: int, reach: float) -> tuple[Floats, Floats]:
        """`find_nearest` for each point."""
        distances, heights = np.empty(x.size), np.empty(x.size)
        x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        _search(self, x, y, depth, float(reach), np.empty(STACK, np.int64), distances, heights)
        return distances, heights


@kernel
def _search(
    tree: SegmentTree, x: Floats, y: Floats, depth: int, reach: float,
    stack: Ints, distances: Floats, heights: Floats,
) -> None:  # fmt: skip
    column, row = (0.0, 0.0), (0.0, 0.0)
    for k in range(x.size):  # Points mostly come in rows or columns, and sines are slow.
        if k == 0 or x[k] != x[k - 1]:
            column = meridian(tree, x[k])
        if k == 0 or y[k] != y[k - 1]:
            row = parallel(tree, y[k])
        distances[k], heights[k] = find_nearest(tree, crossing(tree, column, row), depth, reach, stack)


@inner
def find_nearest(tree: SegmentTree, point: Point, depth: int, reach: float, stack: Ints) -> Pair:
    """The distance to the segments of at least that `depth`, and their height there: the highest, in a tie.

    A point beyond `reach` gets that distance, and a height of 0.
    """
    nodes = tree.nodes
    least, distance, height = reach * reach, reach, 0.0
    stack[0], length = tree.first_child.size - 1, 1
    while length:
        length -= 1
        row, first = _ROW * stack[length], tree.first_child[stack[length]]
        shares, squares = _to_segments(nodes, row, point)
        wanted = at_least(load_lanes(nodes, row + _DEPTH), float(depth))
        closeness = where(wanted, squares * -1.0, -np.inf)
        most = greatest_lane(closeness)
        nearest = wanted & at_least(closeness, most)
        if first >= 0:
            furthest = load_lanes(nodes, row + _RADIUS) + distance
            wanted &= at_least(furthest * furthest, squares)
            length = _push(stack, length, first, wanted & ~nearest)
            length = _push(stack, length, first, wanted & nearest)
        elif nearest and -most <= least:
            heights = load_lanes(nodes, row + _HEIGHT) + shares * load_lanes(nodes, row + _RISE)
            there = greatest_lane(where(nearest, heights, -np.inf))
            height = there if -most < least else max(there, height)
            least, distance = -most, np.sqrt(-most)
    return distance, height


@inline
def _push(stack: Ints, length: int, first: int, lanes: int) -> int:
    while lanes:
        stack[length] = first + lowest_bit(lanes)
        length += 1
        lanes &= lanes - 1
    return length


@inline
def _to_segments(nodes: Floats, row: int, point: Point) -> tuple[Floats, Floats]:
    """How far along each of a node's segments the nearest point is, and the squared distance to that."""
    x, dx = load_lanes(nodes, row + _X) - point[0], load_lanes(nodes, row + _DX)
    y, dy = load_lanes(nodes, row + _Y) - point[1], load_lanes(nodes, row + _DY)
    z, dz = load_lanes(nodes, row + _Z) - point[2], load_lanes(nodes, row + _DZ)
    t = (x * dx + y * dy + z * dz) * -1.0 / (dx * dx + dy * dy + dz * dz + 1e-30)
    t = lesser(greater(t, 0.0), 1.0)
    x, y, z = x + t * dx, y + t * dy, z + t * dz
    return t, x * x + y * y + z * z


@inline
def meridian(tree: SegmentTree, x: float) -> Pair:
    """The cosine and sine of a longitude; in a flat frame, x twice."""
    longitude = math.radians(x - 360 * np.floor(x / 360 + 0.5))  # 180° is −180°, exactly.
    return (math.cos(longitude), math.sin(longitude)) if tree.radii[0] else (x, x)


@inline
def parallel(tree: SegmentTree, y: float) -> Pair:
    """A latitude's distance from the axis and from the equator's plane; in a flat frame, y twice."""
    equatorial, polar = tree.radii
    if not equatorial:
        return y, y
    out, up = equatorial * math.cos(math.radians(y)), polar * math.sin(math.radians(y))
    scale = 1 / math.sqrt(out * out + up * up)
    return equatorial * out * scale, polar * up * scale


@inline
def crossing(tree: SegmentTree, column: Pair, row: Pair) -> Point:
    """The point in space where a `meridian` meets a `parallel`."""
    return (row[0] * column[0], row[0] * column[1], row[1]) if tree.radii[0] else (column[0], row[0], 0.0)


@inline
def _in_space(tree: SegmentTree, x: float, y: float) -> Point:
    return crossing(tree, meridian(tree, x), parallel(tree, y))


@kernel
def _fill_leaves(tree: SegmentTree, segments: Floats) -> None:
    for k in range(len(segments)):
        start, end, lane = segments[k, 0], segments[k, 1], k // LANES * _ROW + k % LANES
        _set_segment(tree.nodes, lane, _in_space(tree, start[0], start[1]), _in_space(tree, end[0], end[1]))
        tree.nodes[lane + _HEIGHT], tree.nodes[lane + _RISE] = start[2], end[2] - start[2]
        tree.nodes[lane + _DEPTH] = start[3]


@kernel
def _fill_branches(tree: SegmentTree, starts: Ints) -> None:
    """`starts` has the first node of each level, and then the number of nodes."""
    for level in range(starts.size - 2):
        for k in range(starts[level + 1] - starts[level]):
            parent = starts[level + 1] + k // LANES
            _enclose(tree.nodes, _ROW * (starts[level] + k), _ROW * parent + k % LANES)


@inline
def _enclose(nodes: Floats, row: int, lane: int) -> None:
    """Put in a `lane` a capsule round those of a node. It joins two of their ends that are far apart."""
    count = 0
    while count < LANES and nodes[row + count + _DEPTH] > -np.inf:
        nodes[lane + _DEPTH] = max(nodes[lane + _DEPTH], nodes[row + count + _DEPTH])
        count += 1
    start = _furthest_end(nodes, row, count, _end(nodes, row, 0))
    _set_segment(nodes, lane, start, _furthest_end(nodes, row, count, start))
    own = lane % LANES
    for k in range(2 * count):
        squares = _to_segments(nodes, lane - own, _end(nodes, row, k))[1]
        distance = np.sqrt(greatest_lane(where(1 << own, squares, 0.0)))
        nodes[lane + _RADIUS] = max(nodes[lane + _RADIUS], distance + nodes[row + k // 2 + _RADIUS] + _MARGIN)


@inner
def _furthest_end(nodes: Floats, row: int, count: int, point: Point) -> Point:
    found, most = point, 0.0
    for k in range(2 * count):
        x, y, z = _end(nodes, row, k)
        square = (x - point[0]) ** 2 + (y - point[1]) ** 2 + (z - point[2]) ** 2
        if square > most:
            found, most = (x, y, z), square
    return found


@inline
def _end(nodes: Floats, row: int, k: int) -> Point:
    """The start of a node's segment `k` // 2, or if `k` is odd, its end."""
    lane, share = row + k // 2, k % 2
    return (
        nodes[lane + _X] + share * nodes[lane + _DX],
        nodes[lane + _Y] + share * nodes[lane + _DY],
        nodes[lane + _Z] + share * nodes[lane + _DZ],
    )


@inline
def _set_segment(nodes: Floats, lane: int, start: Point, end: Point) -> None:
    for axis in range(3):
        nodes[lane + _X + axis * LANES] = start[axis]
        nodes[lane + _DX + axis * LANES] = end[axis] - start[axis]
