"""A conservative bound on a mesh's error, from a min/max grid in place of the samples themselves.

Each cell stores its samples' lowest and highest height, and their largest offset below and above the
bilinear patch through its four nodes. The first pair is tighter on rough ground, the second on slopes.
"""

import math

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import Tin
from cook.tin.samples import Plane, plane

# The layers of a `ranges` array. Lows are negated, so that every layer is a maximum, and −∞ means no sample.
HIGH = 0
LOW = 1
ABOVE = 2
BELOW = 3


@kernel
def add_to_ranges(nodes: Floats, frame: Floats, x: Floats, y: Floats, height: Floats, ranges: Floats) -> None:
    """Widen `ranges` to include samples. In a cell with a NaN node, their offset is infinite.

    `frame` is the first node's x and y, then the cells per unit of x and of y.
    """
    last = ranges.shape[1] - 1
    for k in range(height.size):
        column, row = (x[k] - frame[0]) * frame[2], (y[k] - frame[1]) * frame[3]
        i, j = min(max(int(row), 0), last), min(max(int(column), 0), last)
        s, t = column - j, row - i
        south = nodes[i, j] + (nodes[i, j + 1] - nodes[i, j]) * s
        north = nodes[i + 1, j] + (nodes[i + 1, j + 1] - nodes[i + 1, j]) * s
        offset = height[k] - (south + (north - south) * t)
        above, below = (np.inf, np.inf) if np.isnan(offset) else (offset, -offset)
        ranges[HIGH, i, j] = _greater(ranges[HIGH, i, j], height[k])
        ranges[LOW, i, j] = _greater(ranges[LOW, i, j], -height[k])
        ranges[ABOVE, i, j] = _greater(ranges[ABOVE, i, j], above)
        ranges[BELOW, i, j] = _greater(ranges[BELOW, i, j], below)


@kernel
def bound_errors(
    mesh: Tin, triangles: Ints, nodes: Floats, ranges: Floats, frame: Array, errors: Floats
) -> None:
    """Raise each cell's `errors` to an upper bound, in metres, on its error under the `triangles`.

    `frame` is the first node's u and v, a cell's width and height, and the metres at z = 0 and per step.
    """
    m = raw(mesh)
    west, south, width, height = frame[0], frame[1], frame[2], frame[3]
    base, step, size = frame[4], frame[5], errors.shape[0]
    for t in triangles:
        a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
        u, v, z, du, dv = plane(m, t)
        in_cells = (
            (u - west) / width,
            (v - south) / height,
            base + z * step,
            du * width * step,
            dv * height * step,
        )
        first, last = _span(
            (min(m.v[a], m.v[b], m.v[c]) - south) / height,
            (max(m.v[a], m.v[b], m.v[c]) - south) / height,
            size,
        )
        for i in range(first, last):
            low, high = _cross_section(m, t, south + i * height - 1e-3, south + (i + 1) * height + 1e-3)
            start, stop = _span((low - west) / width, (high - west) / width, size)
            _bound_row(nodes, ranges, in_cells, i, start, stop, errors)


@inline
def _span(low: float, high: float, size: int) -> tuple[int, int]:
    """The half-open range of cells, out of `size`, that an interval touches."""
    return math.floor(min(max(low - 1e-6, 0.0), size)), math.ceil(min(max(high + 1e-6, 0.0), size))


@inner
def _cross_section(m: Tin, t: int, south: float, north: float) -> tuple[float, float]:
    """The least and greatest u of a triangle between two values of v."""
    low, high = np.inf, -np.inf
    for k in range(3):
        a, b = m.origin[4 * t + k], m.origin[4 * t + (k + 1) % 3]
        start, stop = max(south, min(m.v[a], m.v[b])), min(north, max(m.v[a], m.v[b]))
        if start <= stop and m.v[a] != m.v[b]:
            slant = (m.u[b] - m.u[a]) / (m.v[b] - m.v[a])
            one, other = m.u[a] + slant * (start - m.v[a]), m.u[a] + slant * (stop - m.v[a])
            low, high = min(low, one, other), max(high, one, other)
    return low, high


@inner
def _bound_row(
    nodes: Floats, ranges: Floats, facet: Plane, i: int, start: int, stop: int, errors: Floats
) -> None:
    """Bound cells `start` to `stop` of row `i`. A plane minus a bilinear patch is extreme at a corner."""
    column, row, z, per_column, per_row = facet
    highest = max(per_column, 0.0) + max(per_row, 0.0)
    lowest = min(per_column, 0.0) + min(per_row, 0.0)
    one = np.uint64(1)
    for j in range(np.uint64(start), np.uint64(stop)):  # Unsigned indices let the loop vectorise.
        mesh = z + per_column * (j - column) + per_row * (i - row)
        a, b = nodes[i, j] - mesh, nodes[i, j + one] - mesh - per_column
        c, d = nodes[i + 1, j] - mesh - per_row, nodes[i + 1, j + one] - mesh - per_row - per_column
        by_patch = _greater(  # Infinite or NaN if a node is NaN.
            ranges[ABOVE, i, j] + _greater(_greater(a, b), _greater(c, d)),
            ranges[BELOW, i, j] + _greater(_greater(-a, -b), _greater(-c, -d)),
        )
        by_range = _greater(ranges[HIGH, i, j] - mesh - lowest, ranges[LOW, i, j] + mesh + highest)
        errors[i, j] = _greater(errors[i, j], by_patch if by_patch < by_range else by_range)


@inline
def _greater(a: float, b: float) -> float:
    return a if a > b else b
