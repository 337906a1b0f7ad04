"""Compiled point location in a quadtree, and point and segment queries on one tile's triangles.

A tile's triangles are binned in a square grid. A bin lists those within a quantisation unit of it.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, inner, kernel
from cook.tiling import QUANT_MAX

UNEXPLORED, LEAF = -1, -2  # In place of a node's first child.

_MARGIN = 1.0  # Quantisation units around a bin.
_BOUNDARY_TOLERANCE = 0.75  # Quantisation units: more than rounding moves a boundary.
_EPSILON = 1e-9  # In barycentric weight, so that no point or segment slips between two triangles.

_Point = tuple[float, float]
_Triple = tuple[float, float, float]


class Bins(NamedTuple):
    u: Array
    v: Array
    heights: Floats
    triangles: Array  # Flat.
    side: int  # Bins along each axis.
    starts: Array  # Where each bin's list begins in `entries`, and then where the last ends.
    entries: Array


@kernel
def descend(first_child: Ints, depth: int, column: Floats, row: Floats, nodes: Ints) -> None:
    """Find the node that holds each point, given in cells of level `depth`; node 0 is no ground.

    Node 1 is the top, and its children are the roots. A node's four children lie side by side.
    """
    size = float(2 << depth)
    for k in range(nodes.size):
        node = 0
        if 0 <= column[k] < size and 0 <= row[k] < size:
            i, j, node, shift = int(column[k]), int(row[k]), 1, depth
            while first_child[node] >= 0:
                node = first_child[node] + ((i >> shift) & 1) + 2 * ((j >> shift) & 1)
                shift -= 1
        nodes[k] = node


@kernel
def sort_by_key(keys: Ints, starts: Ints, order: Ints) -> None:
    """A counting sort. `starts` says where each key's run begins, and is used up."""
    for k in range(keys.size):
        order[starts[keys[k]]] = k
        starts[keys[k]] += 1


@inline
def _corners(bins: Bins, triangle: int) -> tuple[int, int, int]:
    corners = bins.triangles
    return corners[3 * triangle], corners[3 * triangle + 1], corners[3 * triangle + 2]


@inline
def _vertex(bins: Bins, vertex: int) -> _Point:
    return float(bins.u[vertex]), float(bins.v[vertex])


@inline
def _bin(bins: Bins, coordinate: float) -> int:
    return int(min(max(coordinate, 0.0), QUANT_MAX) * (bins.side / (QUANT_MAX + 1)))


@inline
def _extent(bins: Bins, row: int, p: _Point, q: _Point) -> _Point:
    """The least and greatest u of the part of a segment that lies in a row of bins."""
    pitch = (QUANT_MAX + 1) / bins.side
    south, north = (
        max(row * pitch - _MARGIN, min(p[1], q[1])),
        min((row + 1) * pitch + _MARGIN, max(p[1], q[1])),
    )
    if south > north:
        return np.inf, -np.inf
    a, b = p[0], q[0]
    if p[1] != q[1]:
        slope = (q[0] - p[0]) / (q[1] - p[1])
        a, b = p[0] + (south - p[1]) * slope, p[0] + (north - p[1]) * slope
    return min(a, b) - _MARGIN, max(a, b) + _MARGIN


@kernel
def bin_triangles(bins: Bins, cursor: Array, counting: bool) -> float:
    """Write each triangle to its bins at `cursor`, and return their total area.

    If `counting`, write the differences of bin sizes instead.
    """
    area = 0.0
    for triangle in range(bins.triangles.size // 3):
        i, j, k = _corners(bins, triangle)
        a, b, c = _vertex(bins, i), _vertex(bins, j), _vertex(bins, k)
        if _cross(a, b, c) == 0:
            continue
        area += abs(_cross(a, b, c)) / 2
        south, north = min(a[1], min(b[1], c[1])), max(a[1], max(b[1], c[1]))
        for row in range(_bin(bins, south - _MARGIN), _bin(bins, north + _MARGIN) + 1):
            ab, bc, ca = _extent(bins, row, a, b), _extent(bins, row, b, c), _extent(bins, row, c, a)
            first = row * bins.side + _bin(bins, min(ab[0], min(bc[0], ca[0])))
            last = row * bins.side + _bin(bins, max(ab[1], max(bc[1], ca[1])))
            if counting:
                cursor[first] += 1
                cursor[last + 1] -= 1
                continue
            for index in range(first, last + 1):
                bins.entries[cursor[index]] = triangle
                cursor[index] += 1
    return area


@inline
def _cross(a: _Point, b: _Point, p: _Point) -> float:
    return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0])


@inline
def _weights(bins: Bins, triangle: int, p: _Point) -> tuple[float, float, float]:
    """The barycentric weights of a point, whichever way the triangle winds."""
    i, j, k = _corners(bins, triangle)
    a, b, c = _vertex(bins, i), _vertex(bins, j), _vertex(bins, k)
    scale = 1 / _cross(a, b, c)
    second, third = _cross(c, a, p) * scale, _cross(a, b, p) * scale
    return 1 - second - third, second, third


@inline
def _height(bins: Bins, triangle: int, weights: tuple[float, float, float]) -> float:
    i, j, k = _corners(bins, triangle)
    first = bins.heights[i]  # Differences keep level ground exactly level.
    return first + weights[1] * (bins.heights[j] - first) + weights[2] * (bins.heights[k] - first)


@inner
def _nearest_edge(bins: Bins, index: int, p: _Point) -> tuple[int, float]:
    """For a point in no triangle: the triangle and height of an edge within tolerance, or −1 and NaN."""
    nearest, found, height = _BOUNDARY_TOLERANCE * _BOUNDARY_TOLERANCE, -1, np.nan
    for entry in range(bins.starts[index], bins.starts[index + 1]):
        triangle = bins.entries[entry]
        for corner in range(3):
            i, j = bins.triangles[3 * triangle + corner], bins.triangles[3 * triangle + (corner + 1) % 3]
            a, b = _vertex(bins, i), _vertex(bins, j)
            du, dv, pu, pv = b[0] - a[0], b[1] - a[1], p[0] - a[0], p[1] - a[1]
            t = min(max((pu * du + pv * dv) / (du * du + dv * dv), 0.0), 1.0)
            pu, pv = pu - t * du, pv - t * dv
            if pu * pu + pv * pv < nearest:
                nearest, found = pu * pu + pv * pv, triangle
                height = bins.heights[i] + t * (bins.heights[j] - bins.heights[i])
    return found, height


@kernel
def locate_points(bins: Bins, u: Floats, v: Floats, triangles: Ints, heights: Floats) -> None:
    """The triangle and height at each finite point; −1 and NaN where there is none."""
    for k in range(u.size):
        p = (u[k], v[k])
        index = _bin(bins, p[1]) * bins.side + _bin(bins, p[0])
        for entry in range(bins.starts[index], bins.starts[index + 1]):
            triangle = bins.entries[entry]
            weights = _weights(bins, triangle, p)
            if min(weights[0], min(weights[1], weights[2])) >= -_EPSILON:
                triangles[k], heights[k] = triangle, _height(bins, triangle, weights)
                break
        else:
            triangles[k], heights[k] = _nearest_edge(bins, index, p)


@inline
def _narrow(span: _Point, start: float, end: float) -> _Point:
    """The part of `span` in which a weight that runs from `start` to `end` is not negative."""
    start, end = start + _EPSILON, end + _EPSILON
    zero = start / (start - end)  # If both are negative it lies beyond 0 or 1, and leaves the span empty.
    return max(span[0], zero if start < 0 else 0.0), min(span[1], zero if end < 0 else 1.0)


@inline
def _may_touch(bins: Bins, triangle: int, p: _Point, q: _Point) -> bool:
    """False if a triangle is clearly to one side of a segment, or beyond one of its ends."""
    i, j, k = _corners(bins, triangle)
    a, b, c = _vertex(bins, i), _vertex(bins, j), _vertex(bins, k)
    slack = _MARGIN * (abs(q[0] - p[0]) + abs(q[1] - p[1]))
    across = _cross(p, q, a), _cross(p, q, b), _cross(p, q, c)
    along = _dot(p, q, a), _dot(p, q, b), _dot(p, q, c)
    return _spans(across, -slack, slack) & _spans(along, -slack, _dot(p, q, q) + slack)


@inline
def _dot(a: _Point, b: _Point, p: _Point) -> float:
    return (b[0] - a[0]) * (p[0] - a[0]) + (b[1] - a[1]) * (p[1] - a[1])


@inline
def _spans(values: tuple[float, float, float], low: float, high: float) -> bool:
    """Whether the range of three values meets that from `low` to `high`."""
    a, b, c = values
    return ((a <= high) | (b <= high) | (c <= high)) & ((a >= low) | (b >= low) | (c >= low))


@inline
def _meet(bins: Bins, triangle: int, p: _Triple, q: _Triple, found: _Triple) -> _Triple:
    """A row of the results of `follow_segments`, updated with one triangle."""
    hit, farthest, above = found
    start, end = _weights(bins, triangle, (p[0], p[1])), _weights(bins, triangle, (q[0], q[1]))
    span = (0.0, 1.0)
    for corner in range(3):
        span = _narrow(span, start[corner], end[corner])
    inside = span[0] <= span[1]
    above_p, above_q = p[2] - _height(bins, triangle, start), q[2] - _height(bins, triangle, end)
    entering, leaving = above_p + span[0] * (above_q - above_p), above_p + span[1] * (above_q - above_p)
    meeting = span[0] if entering == 0 else above_p / (above_p - above_q)
    if inside & (entering * leaving <= 0) & (meeting < hit):
        hit = meeting
    if inside & (abs(entering) > abs(above)):
        farthest, above = span[0], entering
    if inside & (abs(leaving) > abs(above)):
        farthest, above = span[1], leaving
    return hit, farthest, above


@kernel
def follow_segments(bins: Bins, starts: Floats, ends: Floats, scratch: Ints, results: Floats) -> None:
    """Compare segments, whose ends are rows of u, v and height, with the triangles under them.

    A row of `results` gets the parameter at which the segment first meets the mesh, the parameter at which
    it is farthest from it, and its height above the mesh there.
    `scratch` is two rows of zeros, one longer than the triangles.
    """
    seen, near = scratch[0], scratch[1]
    for k in range(len(starts)):
        p, q = (starts[k, 0], starts[k, 1]), (ends[k, 0], ends[k, 1])
        # Both lists are made without branches, which the processor could not predict.
        count = 0
        for row in range(_bin(bins, min(p[1], q[1])), _bin(bins, max(p[1], q[1])) + 1):
            west, east = _extent(bins, row, p, q)
            first, last = row * bins.side + _bin(bins, west), row * bins.side + _bin(bins, east)
            for triangle in bins.entries[bins.starts[first] : bins.starts[last + 1]]:
                near[count] = triangle
                count += seen[triangle] != k + 1
                seen[triangle] = k + 1
        kept = 0
        for triangle in near[:count]:
            near[kept] = triangle
            kept += _may_touch(bins, triangle, p, q)
        start, end = (p[0], p[1], starts[k, 2]), (q[0], q[1], ends[k, 2])
        found = (np.inf, 0.0, 0.0)
        for triangle in near[:kept]:
            found = _meet(bins, triangle, start, end, found)
        results[k, 0], results[k, 1], results[k, 2] = found
