"""Slopes by finite differences on a grid of heights that may have NaNs, interpolated bilinearly."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel


@kernel
def interpolate_slopes(nodes: Floats, column: Floats, row: Floats, slopes: Floats) -> None:
    """Write the rise per column and per row at each point; NaN where no adjacent node has a height.

    `nodes` has a margin of one, which `column` and `row` do not count. A point on a grid line uses that
    line alone, so tiles that share the line agree.
    """
    last = nodes.shape[0] - 4
    for k in range(column.size):
        i, j = min(int(row[k]), last), min(int(column[k]), last)
        s, t = column[k] - j, row[k] - i
        across = up = total = 0.0
        for corner in range(4):
            r, c = i + 1 + (corner >> 1), j + 1 + (corner & 1)
            weight = (s if corner & 1 else 1 - s) * (t if corner >> 1 else 1 - t)
            if weight > 0 and not np.isnan(nodes[r, c]):
                across += weight * _difference(nodes[r, c - 1], nodes[r, c], nodes[r, c + 1])
                up += weight * _difference(nodes[r - 1, c], nodes[r, c], nodes[r + 1, c])
                total += weight
        slopes[0, k], slopes[1, k] = across / total, up / total


@inline
def _difference(before: float, here: float, after: float) -> float:
    """The central difference, or a one-sided one beside a NaN."""
    if np.isnan(before):
        return 0.0 if np.isnan(after) else after - here
    return here - before if np.isnan(after) else (after - before) / 2
