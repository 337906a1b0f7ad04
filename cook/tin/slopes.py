"""Normals from a grid of heights that may have NaNs: finite differences, interpolated bilinearly."""

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, kernel

# The columns of `orient`'s tables: the sine and cosine of a node's longitude or latitude, and in the second
# table the cells to a metre, eastward and northward.
_SINE, _COSINE, _EAST, _NORTH = range(4)


@kernel
def interpolate_rises(nodes: Floats, column: Floats, row: Floats, rises: Floats) -> int:
    """Write the rise per column and per row at each point. Counts those with no height at an adjacent node.

    They get NaN. `nodes` has a margin of one, which `column` and `row` do not count. A point on a grid line
    uses that line alone, so tiles that share the line agree.
    """
    last, flat, stride = nodes.shape[0] - 4, nodes.flat, np.uint64(nodes.shape[1])
    one, missing = np.uint64(1), 0  # Unsigned indices are quicker.
    for k in range(np.uint64(column.size)):
        i, j = min(int(row[k]), last), min(int(column[k]), last)
        s, t = column[k] - j, row[k] - i
        across = up = total = 0.0
        for corner in range(4):
            at = np.uint64(i + 1 + (corner >> 1)) * stride + np.uint64(j + 1 + (corner & 1))
            weight = (s if corner & 1 else 1 - s) * (t if corner >> 1 else 1 - t)
            if not np.isnan(flat[at]):
                across += weight * _difference(flat[at - one], flat[at], flat[at + one])
                up += weight * _difference(flat[at - stride], flat[at], flat[at + stride])
                total += weight
        rises[0, k], rises[1, k] = across / total, up / total
        missing += total == 0
    return missing


@kernel
def orient(column: Floats, row: Floats, rises: Floats, columns: Floats, rows: Floats, normals: Array) -> None:
    """Write the x, y and z in space of each point's normal. Its length is over 1 on a slope."""
    for k in range(np.uint64(column.size)):
        east = -rises[0, k] * _between(rows, row[k], _EAST)
        north = -rises[1, k] * _between(rows, row[k], _NORTH)
        sine, cosine = _between(rows, row[k], _SINE), _between(rows, row[k], _COSINE)
        out, normals[2, k] = cosine - north * sine, sine + north * cosine
        sine, cosine = _between(columns, column[k], _SINE), _between(columns, column[k], _COSINE)
        normals[0, k], normals[1, k] = out * cosine - east * sine, out * sine + east * cosine


@inline
def _between(table: Floats, at: float, field: int) -> float:
    """Interpolate a column of a table, which has a row past the last that `at` can reach."""
    node = np.uint64(int(at))
    return table[node, field] + (table[node + np.uint64(1), field] - table[node, field]) * (at - int(at))


@inline
def _difference(before: float, here: float, after: float) -> float:
    """The central difference, or a one-sided one beside a NaN."""
    if np.isnan(before):
        return 0.0 if np.isnan(after) else after - here
    return here - before if np.isnan(after) else (after - before) / 2
