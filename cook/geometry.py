"""Plane geometry on arrays: boxes, segments, longitudes, and the parts of shapely's geometries.

A box is a row of west, south, east and north. Segments are rows of x0, y0, x1, y1, or else two arrays of
starts and ends. shapely is imported on use, since reading tiles needs only numpy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cook.arrays import Floats, Ints
from cook.tiling import Rect

_RUN = 64  # Boxes that are first tested as one.


class BoxIndex:
    """An index of boxes along lines. Consecutive boxes are close together, so they are grouped in runs."""

    def __init__(self, boxes: Floats) -> None:
        self.each = boxes
        first = np.arange(0, len(boxes), _RUN)
        low = np.minimum.reduceat(boxes[:, :2], first)
        high = np.maximum.reduceat(boxes[:, 2:], first)
        self._runs = np.hstack([low, high])

    def meeting(self, rect: Rect) -> Ints:
        """The sorted indices of the boxes that meet `rect`."""
        runs = np.flatnonzero(rect.meets(self._runs))
        near = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
        near = near[near < len(self.each)]
        return near[rect.meets(self.each.take(near, axis=0))]


def boxes_of(starts: Floats, ends: Floats) -> Floats:
    """The bounds of each segment, in plan."""
    return np.hstack([np.minimum(starts, ends)[:, :2], np.maximum(starts, ends)[:, :2]])


def along(starts: Floats, ends: Floats, shares: Floats) -> Floats:
    """The points that lie `shares` of the way along segments, as rows."""
    return starts + shares[:, None] * (ends - starts)


def points_along(segments: Floats, share: Floats | float) -> tuple[Floats, Floats]:
    """The x and y that lie `share` of the way along each segment. `share` may have several rows."""
    x0, y0, x1, y1 = segments.T
    return x0 + (x1 - x0) * share, y0 + (y1 - y0) * share


def shares_in_box(starts: Floats, ends: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    """How far along segments, from 0 to 1, they enter and leave a closed box. For a miss, leave < enter.

    It is the method of Liang and Barsky, in any number of dimensions.
    """
    steps = ends - starts
    with np.errstate(all="ignore"):
        to_low, to_high = (low - starts) / steps, (high - starts) / steps
    parallel = np.where((starts >= low) & (starts <= high), np.inf, -np.inf)
    enter = np.where(steps == 0, -parallel, np.minimum(to_low, to_high))
    leave = np.where(steps == 0, parallel, np.maximum(to_low, to_high))
    return enter.max(axis=1, initial=0), leave.min(axis=1, initial=1)


def clip_segments(starts: Floats, ends: Floats, box: Sequence[float]) -> tuple[Floats, Floats, Ints]:
    """The parts of segments that lie in a closed box in plan: their starts, ends and segments' indices."""
    enter, leave = shares_in_box(starts[:, :2], ends[:, :2], box[:2], box[2:])
    kept = np.flatnonzero(enter <= leave)
    starts, ends = starts[kept], ends[kept]
    return along(starts, ends, enter[kept]), along(starts, ends, leave[kept]), kept


def clip_to_box(segments: Floats, box: Sequence[float]) -> Floats:
    """`clip_segments` of rows. Rounding leaves no end outside the box."""
    starts, ends, _ = clip_segments(segments[:, :2], segments[:, 2:], box)
    return np.concatenate([starts, ends], axis=1).clip(2 * [*box[:2]], 2 * [*box[2:]])


def nearest_turn(x: Any, middle: Any = 0.0, period: float = 360.0, less: float = 0.0) -> Any:
    """The same meridians within half a `period` of `middle`, `less` turns. One that stays loses no bit."""
    if not less and np.all(abs(x - middle) < period / 2):
        return x
    with np.errstate(invalid="ignore"):  # A point that a CRS cannot map is infinite.
        return x - (period * np.round((x - middle) / period) + less)


def segments_of(lines: Any) -> tuple[Floats, Ints]:
    """The segments of an array of line strings or rings, and the index of each one's line."""
    import shapely

    points, line = shapely.get_coordinates(lines, return_index=True)
    first = np.flatnonzero(line[1:] == line[:-1])
    return np.hstack([points[first], points[first + 1]]), line[first]


def ring_segments(polygons: Any) -> tuple[Floats, Floats, Ints]:
    """The starts and ends of the segments of an array of polygons, and the index of each one's polygon."""
    import shapely

    rings, polygon = shapely.get_rings(polygons, return_index=True)
    segments, ring = segments_of(rings)
    return segments[:, :2].copy(), segments[:, 2:].copy(), polygon[ring]


def polygons_of(geometry: Any) -> Any:
    """The polygons in a geometry or in several, as an array."""
    return _parts_of(geometry, dimensions=2)


def line_strings_of(geometry: Any) -> Any:
    """The line strings in a geometry or in several, as an array."""
    return _parts_of(geometry, dimensions=1)


def multipolygon_of(geometry: Any) -> Any:
    """A geometry without its lines and points, as one multipolygon."""
    import shapely

    return shapely.multipolygons(polygons_of(geometry))


def _parts_of(geometry: Any, dimensions: int) -> Any:
    import shapely

    parts = shapely.get_parts(shapely.get_parts(geometry))
    return parts[(shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)]
