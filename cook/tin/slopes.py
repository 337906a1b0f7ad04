"""Slopes from a grid of heights that may have gaps."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel


@kernel
def interpolate_slopes(nodes: Floats, column: Floats, row: Floats, slopes: Floats) -> None:
    """Write the rise per column and per row at places; NaN where no node near has a height.

    `nodes` has a margin of one, which places do not count. A place on a grid line uses that line alone,
    so tiles that share one agree.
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
    """Central where it can be, else one-sided."""
    if np.isnan(before):
        return 0.0 if np.isnan(after) else after - here
    return here - before if np.isnan(after) else (after - before) / 2
