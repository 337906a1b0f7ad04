"""Snap rounding: Hobby, "Practical segment intersection with finite precision output", 1999.

A *hot* pixel is the unit square round a lattice point that holds a segment's end, or a crossing. Each segment
is led through the centre of every hot pixel that it meets. That leaves no two crossing, and moves none by
more than half a unit either way. Ends are first rounded to a fine grain, on which every test is exact.
"""

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints

_GRAINS = 1024  # To a unit. Products of two lengths within a tile still fit a double.
_HALF = _GRAINS // 2
_DOUBT = 1e-6 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[:, None]  # Grains, round a computed crossing.


def snap_round(segments: Floats) -> Ints:
    """Segments between lattice points that meet only at their ends, in an order that depends on them alone.

    Rows are x0, y0, x1, y1. None may be longer than a tile.
    """
    fine = np.rint(segments * _GRAINS).astype(np.int64)
    start, end = fine[:, :2], fine[:, 2:]
    tree = shapely.STRtree(
        shapely.box(*(np.minimum(start, end) - _HALF).T, *(np.maximum(start, end) + _HALF).T)
    )
    a, b = tree.query(tree.geometries)
    hot = _distinct(np.vstack([_pixel(start), _pixel(end), _crossings(fine[a[a < b]], fine[b[a < b]])]))
    pixel, segment = tree.query(shapely.points(hot * _GRAINS))
    meets = _meets(start[segment], end[segment], hot[pixel] * _GRAINS)
    points, segment = hot[pixel[meets]], segment[meets]

    order = np.lexsort(((points * np.sign(end - start)[segment]).sum(axis=1), segment))
    points, segment = points[order], segment[order]
    rows = np.hstack([points[:-1], points[1:]])[np.diff(segment) == 0]
    backward = (rows[:, 0] > rows[:, 2]) | ((rows[:, 0] == rows[:, 2]) & (rows[:, 1] > rows[:, 3]))
    rows[backward] = rows[backward][:, [2, 3, 0, 1]]
    return _distinct(rows)


def _pixel(places: Ints) -> Ints:
    """A pixel holds its lower and left sides."""
    return (places + _HALF) // _GRAINS


def _crossings(first: Ints, second: Ints) -> Ints:
    """The pixels in which pairs of segments cross; all that may be it, since one too many does no harm."""
    start, ahead, other = first[:, :2], first[:, 2:] - first[:, :2], second[:, 2:] - second[:, :2]
    between = second[:, :2] - start
    whole = _cross(ahead, other)
    parts = np.array([_cross(between, other), _cross(between, ahead)]) * np.sign(whole)
    cross = ((parts > 0) & (parts < np.abs(whole))).all(axis=0)
    offsets = ahead[cross] * (parts[0, cross] / np.abs(whole[cross]))[:, None]
    return _pixel(start[cross] + np.floor(offsets + _DOUBT).astype(np.int64)).reshape(-1, 2)


def _meets(start: Ints, end: Ints, centre: Ints) -> Bools:
    """Whether each segment meets the pixel round a centre. Ties go as if it lay left and a bit down."""
    low, high, ahead = np.minimum(start, end) - centre, np.maximum(start, end) - centre, end - start
    aside, reach = _cross(ahead, centre - start), _HALF * np.abs(ahead).sum(axis=1)
    nudge = np.sign(np.where(ahead[:, 1] != 0, ahead[:, 1], -ahead[:, 0]))
    return ((low < _HALF) & (high >= -_HALF)).all(axis=1) & (np.abs(2 * aside + nudge) <= 2 * reach)


def _cross(a: Ints, b: Ints) -> Ints:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _distinct(rows: Ints) -> Ints:
    """In order, and once each."""
    rows = rows[np.lexsort(rows.T[::-1])]
    return rows[np.diff(rows, axis=0, prepend=rows[:1] - 1).any(axis=1)]
