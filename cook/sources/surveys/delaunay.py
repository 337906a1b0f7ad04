"""The constrained Delaunay triangulation of points with whole coordinates.

Points are inserted by Lawson's flips, and segments by Sloan's. The predicates are exact, and ties are broken
by position. So a triangle depends only on what lies in its circumcircle, whichever other points are given.

Half-edges `e` and `e ^ 1` are the two sides of an edge, and keep their numbers when it is flipped.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Ints
from cook.jit import inline, inner, kernel, raw

MAX_SPAN = 1 << 29  # Of the coordinates. The frame round them is twice as wide.

_FRAME_ORIGINS = (0, 1, 1, 2, 2, 3, 3, 0, 0, 2)  # Two triangles, between the frame's four corners.
_FRAME_FOLLOWING = (2, 7, 9, 1, 6, 3, 8, 5, 4, 0)
_ROUNDING = 1e-15  # Of the sum of a determinant's terms.


class Triangulation(NamedTuple):
    """Side k of a triangle runs from corner k to the next. Corners are counter-clockwise."""

    corners: Array
    neighbours: Array  # Across each side; -1 on the hull.
    segments: Array  # The index of the segment that each side lies on, or -1.


class SegmentsCross(Exception):
    """Its arguments are the indices of the two segments."""


class _Mesh(NamedTuple):
    x: Array  # By vertex.
    y: Array
    spoke: Array  # A half-edge that leaves it.
    origin: Array  # By half-edge.
    following: Array  # The next one round its triangle.
    segment: Array  # By edge.
    is_pending: Array
    pending: Array  # A stack of the edges that may not be Delaunay.
    crossed: Array  # A queue of the edges that cross the segment being inserted.


def z_order(x: Ints, y: Ints) -> Ints:
    """Morton codes. Sorting by them puts near points together, and equal ones side by side."""
    codes = np.empty(x.size, np.int64)
    _interleave(x - x.min(), y - y.min(), codes)
    return codes


def triangulate(x: Ints, y: Ints, segments: Ints) -> Triangulation:
    """The points must be distinct, and should be in `z_order`. `segments` are pairs of their indices.

    A sliver on the hull is left out if its circumcircle is about `MAX_SPAN` across or more.
    """
    count, edges = x.size, 3 * x.size + 5
    mesh = _Mesh(
        x=np.append(x - (x.min() + x.max()) // 2, MAX_SPAN * np.array([-1, 1, 1, -1])),
        y=np.append(y - (y.min() + y.max()) // 2, MAX_SPAN * np.array([-1, -1, 1, 1])),
        spoke=np.zeros(count + 4, np.int32),
        origin=np.empty(2 * edges, np.int32),
        following=np.empty(2 * edges, np.int32),
        segment=np.full(edges, -1, np.int32),
        is_pending=np.zeros(edges, np.uint8),
        pending=np.empty(edges, np.int32),
        crossed=np.empty(edges, np.int32),
    )
    mesh.origin[:10], mesh.following[:10] = count + np.array(_FRAME_ORIGINS), _FRAME_FOLLOWING
    _insert_points(mesh, count)
    one, other = _insert_segments(mesh, np.ascontiguousarray(segments, np.int64), edges)
    if one >= 0:
        raise SegmentsCross(one, other)
    found = Triangulation(*np.empty((3, 2 * count, 3), np.int32))
    triangles = _write_out(mesh, count, np.full(2 * edges, -1, np.int32), found)
    return Triangulation._make(column[:triangles] for column in found)


def flood(mesh: Triangulation, seeds: Ints, walls: Bools) -> Bools:
    """The triangles that can be reached from some distinct `seeds`, through sides without `walls`."""
    reached, stack = np.zeros(len(mesh.corners), bool), np.empty(len(mesh.corners), np.int64)
    reached[seeds], stack[: seeds.size] = True, seeds
    _flood(mesh.neighbours, walls, reached, stack, seeds.size)
    return reached


@kernel
def _flood(neighbours: Array, walls: Bools, reached: Bools, stack: Ints, size: int) -> None:
    while size:
        size -= 1
        triangle = stack[size]
        for side in range(3):
            other = neighbours[triangle, side]
            if other >= 0 and not walls[triangle, side] and not reached[other]:
                reached[other], stack[size] = True, other
                size += 1


@kernel
def _interleave(x: Ints, y: Ints, codes: Ints) -> None:
    for k in range(codes.size):
        codes[k] = _spread(x[k]) | _spread(y[k]) << 1


@inline
def _spread(bits: int) -> int:
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


@kernel
def _insert_points(mesh: _Mesh, count: int) -> None:
    """In rounds of rising density, so that no point meets a long front of thin triangles."""
    m, free, last = raw(mesh), 10, 0
    for stride in (4096, 512, 64, 8, 1):
        for point in range(0, count, stride):
            if stride == 4096 or point % (8 * stride):
                _split(m, _locate(m, last, point), point, free)
                last, free = m.spoke[point], free + 6


@inline
def _locate(m: _Mesh, edge: int, point: int) -> int:
    """A side of the triangle that holds a point, by a walk from `edge`."""
    if _turn(m, m.origin[edge], m.origin[edge ^ 1], point) < 0:
        edge ^= 1
    while True:
        second = m.following[edge]
        third = m.following[second]
        if _turn(m, m.origin[second], m.origin[third], point) < 0:
            edge = second ^ 1
        elif _turn(m, m.origin[third], m.origin[edge], point) < 0:
            edge = third ^ 1
        else:
            return edge


@inline
def _split(m: _Mesh, edge: int, point: int, free: int) -> None:
    """Join a point to the corners of its triangle. If it is on a side, that side is then flipped."""
    size = 0
    for k in range(3):
        after = m.following[edge]
        outward, inward = free + 2 * k, free + 2 * ((k + 1) % 3) + 1
        m.origin[outward], m.origin[outward + 1] = point, m.origin[edge]
        _link(m, outward, edge, inward)
        m.pending[size] = edge
        edge, size = after, size + 1
    m.spoke[point] = free
    while size:
        size -= 1
        edge = m.pending[size]
        if _should_flip(m, edge):
            m.pending[size] = m.following[edge ^ 1]
            m.pending[size + 1] = m.following[m.pending[size]]
            size += 2
            _flip(m, edge)


@inline
def _link(m: _Mesh, first: int, second: int, third: int) -> None:
    m.following[first], m.following[second], m.following[third] = second, third, first


@inline
def _apex(m: _Mesh, edge: int) -> int:
    return m.origin[m.following[edge] ^ 1]


@inline
def _flip(m: _Mesh, edge: int) -> None:
    """From a–b, between the triangles abc and bad, to d–c."""
    bc, ad = m.following[edge], m.following[edge ^ 1]
    ca, db = m.following[bc], m.following[ad]
    m.spoke[m.origin[ad]], m.spoke[m.origin[bc]] = ad, bc
    m.origin[edge], m.origin[edge ^ 1] = m.origin[db], m.origin[ca]
    _link(m, edge, ca, ad)
    _link(m, edge ^ 1, db, bc)


@inline
def _should_flip(m: _Mesh, edge: int) -> bool:
    if edge < 8:  # A side of the frame.
        return False
    return _in_circle(m, m.origin[edge], m.origin[edge ^ 1], _apex(m, edge), _apex(m, edge ^ 1))


@kernel
def _insert_segments(mesh: _Mesh, segments: Ints, capacity: int) -> tuple[int, int]:
    """Returns two segments that cross, or -1 twice. A segment is split at any point that lies on it."""
    m = raw(mesh)
    for number in range(len(segments)):
        start, end = segments[number, 0], segments[number, 1]
        while start != end:
            stop, count = _trace(m, start, end)
            for k in range(count):
                if m.segment[m.crossed[k] >> 1] >= 0:
                    return number, np.int64(m.segment[m.crossed[k] >> 1])  # type: ignore[return-value]
            size = _clear(m, start, stop, count, capacity)
            m.segment[_toward(m, start, stop) >> 1] = number
            _restore(m, size)
            start = stop
    return -1, -1


@inner
def _toward(m: _Mesh, start: int, end: int) -> int:
    """The half-edge from `start` that points at `end`, or else the last before that, counter-clockwise."""
    edge = m.spoke[start]
    while _turn(m, start, m.origin[edge ^ 1], end) < 0 or _turn(m, start, _apex(m, edge), end) >= 0:
        edge = m.following[m.following[edge]] ^ 1
    return edge


@inner
def _trace(m: _Mesh, start: int, end: int) -> tuple[int, int]:
    """The first vertex on the way from `start` to `end`, and how many edges up to it are now in `crossed`."""
    edge = _toward(m, start, end)
    vertex, count = m.origin[edge ^ 1], 0
    side = _turn(m, start, end, vertex)
    edge = m.following[edge]
    while side:
        m.crossed[count] = edge
        count += 1
        vertex = _apex(m, edge ^ 1)
        side = _turn(m, start, end, vertex)
        edge = m.following[edge ^ 1] if side > 0 else m.following[m.following[edge ^ 1]]
    return np.int64(vertex), count  # type: ignore[return-value]


@inner
def _clear(m: _Mesh, start: int, end: int, count: int, capacity: int) -> int:
    """Flip the `crossed` edges until none crosses the segment. Returns how many edges are pending."""
    head, size = 0, 0
    while count:
        edge = m.crossed[head]
        head, count = (head + 1) % capacity, count - 1
        c, d = _apex(m, edge), _apex(m, edge ^ 1)
        if _turn(m, c, d, m.origin[edge]) < 0 < _turn(m, c, d, m.origin[edge ^ 1]):
            _flip(m, edge)
            size = _push_round(m, edge, _push(m, edge, size))
            if np.sign(_turn(m, start, end, c)) * np.sign(_turn(m, start, end, d)) >= 0:
                continue
        m.crossed[(head + count) % capacity] = edge
        count += 1
    return size


@inner
def _restore(m: _Mesh, size: int) -> None:
    """Flip the pending edges, and those round them, until all but the segments are Delaunay."""
    while size:
        size -= 1
        edge = m.pending[size]
        m.is_pending[edge >> 1] = 0
        if m.segment[edge >> 1] < 0 and _should_flip(m, edge):
            _flip(m, edge)
            size = _push_round(m, edge, size)


@inner
def _push_round(m: _Mesh, edge: int, size: int) -> int:
    for side in (m.following[edge], m.following[edge ^ 1]):
        size = _push(m, m.following[side], _push(m, side, size))
    return size


@inline
def _push(m: _Mesh, edge: int, size: int) -> int:
    if m.is_pending[edge >> 1]:
        return size
    m.is_pending[edge >> 1], m.pending[size] = 1, edge
    return size + 1


@kernel
def _write_out(mesh: _Mesh, count: int, triangle_of: Array, out: Triangulation) -> int:
    """Write the triangles that have no corner on the frame, in the order of their first points."""
    m, triangles = raw(mesh), 0
    for point in range(count):
        edge = m.spoke[point]
        while True:
            second = m.following[edge]
            third = m.following[second]
            if point < m.origin[second] < count and point < m.origin[third] < count:
                for k in range(3):
                    triangle_of[edge] = triangles
                    out.corners[triangles, k] = m.origin[edge]
                    out.neighbours[triangles, k] = edge ^ 1
                    out.segments[triangles, k] = m.segment[edge >> 1]
                    edge = m.following[edge]
                triangles += 1
            edge = third ^ 1
            if edge == m.spoke[point]:
                break
    for triangle in range(triangles):
        for k in range(3):
            out.neighbours[triangle, k] = triangle_of[out.neighbours[triangle, k]]
    return triangles


@inline
def _turn(m: _Mesh, a: int, b: int, c: int) -> int:
    """Positive if a, b and c are counter-clockwise."""
    return (m.x[b] - m.x[a]) * (m.y[c] - m.y[a]) - (m.y[b] - m.y[a]) * (m.x[c] - m.x[a])


@inline
def _in_circle(m: _Mesh, a: int, b: int, c: int, d: int) -> bool:
    """Whether d is inside the circle through a, b and c, which are counter-clockwise."""
    ax, ay = m.x[a] - m.x[d], m.y[a] - m.y[d]
    bx, by = m.x[b] - m.x[d], m.y[b] - m.y[d]
    cx, cy = m.x[c] - m.x[d], m.y[c] - m.y[d]
    lifts = ax * ax + ay * ay, bx * bx + by * by, cx * cx + cy * cy
    areas = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
    first, second, third = float(lifts[0]) * areas[0], float(lifts[1]) * areas[1], float(lifts[2]) * areas[2]
    if abs(first + second + third) > _ROUNDING * (abs(first) + abs(second) + abs(third)):
        return first + second + third > 0
    sign = _sign_of_dot(lifts, areas)
    if sign:
        return sign > 0
    # On one circle, the diagonal that is kept is the one with the first of the four points.
    return min(_rank(m, c), _rank(m, d)) < min(_rank(m, a), _rank(m, b))


@inline
def _rank(m: _Mesh, point: int) -> int:
    return (m.x[point] << 31) + m.y[point]


@inner
def _sign_of_dot(a: tuple[int, int, int], b: tuple[int, int, int]) -> int:
    """A number with the sign of the dot product, for factors up to 2⁶¹. It is summed in digits of 31 bits."""
    high = middle = low = 0
    for k in range(3):
        (a_high, a_low), (b_high, b_low) = _digits(a[k]), _digits(b[k])
        high += a_high * b_high
        middle += a_high * b_low + a_low * b_high
        low += a_low * b_low
    carry, low = _digits(low)
    carry, middle = _digits(middle + carry)
    if high + carry:
        return high + carry
    return middle if middle else low


@inline
def _digits(number: int) -> tuple[int, int]:
    """The lower digit is from -2³⁰ up to 2³⁰."""
    high = (number + (1 << 30)) >> 31
    return high, number - (high << 31)
