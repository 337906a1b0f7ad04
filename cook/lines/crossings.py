"""Where segments cross the lines of a grid."""

import numpy as np

from cook.arrays import Floats, Ints, runs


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
        segment, share, number = find_crossings(
            along[:-1], np.where(np.diff(owner) == 0, along[1:], along[:-1])
        )
        if not segment.size:
            continue
        order = np.lexsort((share, segment))
        segment, share = segment[order], share[order]
        added = points[segment] + (points[segment + 1] - points[segment]) * share[:, None]
        added[:, axis] = number[order] * spacing
        points, owner = (
            np.insert(points, segment + 1, added, axis=0),
            np.insert(owner, segment + 1, owner[segment]),
        )
    return points, owner


def shorten(segments: Floats, longest: float) -> Floats:
    """Rows of x0, y0, x1, y1, cut into equal parts no longer than `longest`."""
    start, end = segments[:, :2], segments[:, 2:]
    parts = np.maximum(np.ceil(np.hypot(*(end - start).T) / longest), 1).astype(np.int64)
    segment, nth = runs(parts)
    cuts = start[segment] + (end - start)[segment] * (nth / parts[segment])[:, None]
    is_last = (nth + 1 == parts[segment])[:, None]
    return np.hstack([cuts, np.where(is_last, end[segment], np.roll(cuts, -1, axis=0))])
