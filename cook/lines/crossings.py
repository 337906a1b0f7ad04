"""Cutting segments, which are rows of x0, y0, x1, y1: at the lines of a grid, and into equal parts."""

from collections.abc import Sequence

import numpy as np

from cook.arrays import Array, Floats, Ints, runs
from cook.geometry import points_along


def find_crossings(
    start: Floats, end: Floats, low: float = -np.inf, high: float = np.inf
) -> tuple[Ints, Floats, Floats]:
    """Each whole number strictly between `start` and `end`: its segment, how far along that, and the number.

    Only numbers from `low` up to `high` count.
    """
    first = np.maximum(np.floor(np.minimum(start, end)) + 1, low)
    counts = np.fmax(np.minimum(np.ceil(np.maximum(start, end)), high) - first, 0).astype(np.int64)
    segment, nth = runs(counts)
    number = first[segment] + nth
    return segment, (number - start[segment]) / (end - start)[segment], number


def split_at_grid(points: Floats, owner: Ints, spacing: float) -> tuple[Floats, Ints]:
    """Add a point exactly on each grid line that a polyline crosses. `owner` tells polylines apart."""
    for axis in (0, 1):
        along = points[:, axis] / spacing
        ends = np.where(np.diff(owner) == 0, along[1:], along[:-1])  # Nothing joins one line to the next.
        segment, share, number = find_crossings(along[:-1], ends)
        if not segment.size:
            continue
        order = np.lexsort((share, segment))
        segment, share = segment[order], share[order]
        added = points[segment] + (points[segment + 1] - points[segment]) * share[:, None]
        added[:, axis] = number[order] * spacing
        points = np.insert(points, segment + 1, added, axis=0)
        owner = np.insert(owner, segment + 1, owner[segment])
    return points, owner


def split(segments: Floats, crossings: Sequence[tuple[Array, ...]]) -> Floats:
    """Cut segments at the results of `find_crossings`."""
    segment = np.concatenate([np.arange(len(segments)), *(each[0] for each in crossings)])
    share = np.concatenate([np.zeros(len(segments)), *(each[1] for each in crossings)])
    order = np.lexsort((share, segment))
    return _pieces(segments, segment[order], share[order])


def divide(segments: Floats, parts: Ints) -> Floats:
    """Cut each segment into so many equal parts."""
    segment, nth = runs(parts)
    return _pieces(segments, segment, nth / parts[segment])


def shorten(segments: Floats, longest: float) -> Floats:
    """Cut segments into equal parts no longer than `longest`."""
    lengths = np.hypot(*(segments[:, 2:] - segments[:, :2]).T)
    return divide(segments, np.maximum(np.ceil(lengths / longest), 1).astype(np.int64))


def _pieces(segments: Floats, segment: Ints, share: Floats) -> Floats:
    """The pieces that start at each `share` of a `segment`, both in rising order."""
    pieces = segments[segment]
    pieces[:, 0], pieces[:, 1] = points_along(pieces, share)
    goes_on = np.flatnonzero(segment[1:] == segment[:-1])
    pieces[goes_on, 2:] = pieces[goes_on + 1, :2]
    return pieces
