"""Snap rounding: Hobby, "Practical segment intersection with finite precision output", 1999.

A *hot pixel* is the unit square around an integer point that contains a segment's end or a crossing. Each
segment is rerouted through the centre of every hot pixel that it meets. No two then cross, and none moves
by more than half a unit on either axis. Ends are first rounded to subpixels, so that every test is exact.
"""

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints

_SUBPIXELS = 1024  # Per unit. Products of two lengths within a tile still fit a double.
_HALF = _SUBPIXELS // 2
_JITTER = 1e-6 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[:, None]  # Subpixels around a crossing.


def snap_round(segments: Floats) -> Ints:
    """Segments between integer points that meet only at their ends, in an order that depends on them alone.

    Rows are x0, y0, x1, y1. None may be longer than a tile.
    """
    fine = np.rint(segments * _SUBPIXELS).astype(np.int64)
    start, end = fine[:, :2], fine[:, 2:]
    tree = shapely.STRtree(
        shapely.box(*(np.minimum(start, end) - _HALF).T, *(np.maximum(start, end) + _HALF).T)
    )
    a, b = tree.query(tree.geometries)
    hot = _distinct(np.vstack([_pixel(start), _pixel(end), _crossings(fine[a[a < b]], fine[b[a < b]])]))
    pixel, segment = tree.query(shapely.points(hot * _SUBPIXELS))
    meets = _meets(start[segment], end[segment], hot[pixel] * _SUBPIXELS)
    points, segment = hot[pixel[meets]], segment[meets]

    order = np.lexsort(((points * np.sign(end - start)[segment]).sum(axis=1), segment))
    points, segment = points[order], segment[order]
    rows = np.hstack([points[:-1], points[1:]])[np.diff(segment) == 0]
    backward = (rows[:, 0] > rows[:, 2]) | ((rows[:, 0] == rows[:, 2]) & (rows[:, 1] > rows[:, 3]))
    rows[backward] = rows[backward][:, [2, 3, 0, 1]]
    return _distinct(rows)


def _pixel(points: Ints) -> Ints:
    """The pixel of each point given in subpixels. A pixel includes its lower and left sides."""
    return (points + _HALF) // _SUBPIXELS


def _crossings(first: Ints, second: Ints) -> Ints:
    """The pixels in which pairs of segments cross. Where rounding leaves a doubt, all the candidates."""
    start, ahead, other = first[:, :2], first[:, 2:] - first[:, :2], second[:, 2:] - second[:, :2]
    between = second[:, :2] - start
    whole = _cross(ahead, other)
    parts = np.array([_cross(between, other), _cross(between, ahead)]) * np.sign(whole)
    cross = ((parts > 0) & (parts < np.abs(whole))).all(axis=0)
    offsets = ahead[cross] * (parts[0, cross] / np.abs(whole[cross]))[:, None]
    return _pixel(start[cross] + np.floor(offsets + _JITTER).astype(np.int64)).reshape(-1, 2)


def _meets(start: Ints, end: Ints, centre: Ints) -> Bools:
    """Whether each segment meets the pixel at `centre`. Ties break as if the pixel lay left and down."""
    low, high, ahead = np.minimum(start, end) - centre, np.maximum(start, end) - centre, end - start
    aside, reach = _cross(ahead, centre - start), _HALF * np.abs(ahead).sum(axis=1)
    nudge = np.sign(np.where(ahead[:, 1] != 0, ahead[:, 1], -ahead[:, 0]))
    return ((low < _HALF) & (high >= -_HALF)).all(axis=1) & (np.abs(2 * aside + nudge) <= 2 * reach)


def _cross(a: Ints, b: Ints) -> Ints:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _distinct(rows: Ints) -> Ints:
    """The rows, sorted and without duplicates."""
    rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.diff(rows, axis=0, prepend=rows[:1] - 1).any(axis=1)]
