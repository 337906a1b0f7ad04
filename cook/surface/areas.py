"""Questions about large polygons that many threads ask.

A prepared GEOS geometry builds its indices on first use, and keeps state while it compares segments.
Testing points is safe once `prepare` has run; testing rectangles takes a lock.
"""

import functools
import threading
from typing import Any

import numpy as np
import shapely

from cook.geometry import polygons_of, segments_of
from cook.surface.view import boxes_meeting
from cook.tiling import Rect

_LOCK = threading.Lock()


def prepare(area: Any) -> None:
    shapely.prepare(area)
    inside = area.representative_point()
    for _ in range(2):  # GEOS indexes on the second test.
        shapely.intersects_xy(area, inside.x, inside.y)


def covers(area: Any, rect: Rect) -> bool:
    with _LOCK:
        return area.covers(_recent_outline(rect))


def meets(area: Any, rect: Rect) -> bool:
    with _LOCK:
        return area.intersects(_recent_outline(rect))


def shape_in(area: Any, rect: Rect) -> bytes:
    """Bytes that stand for the part of `area` in `rect`, and do not change with the rest."""
    if not meets(area, rect):
        return b"none"
    return b"all" if covers(area, rect) else shapely.normalize(shapely.intersection(area, _outline(rect))).wkb


class AreaKeys:
    """Keys for parts of one area, made of its boundary's segments. For many parts, `shape_in` is slower."""

    def __init__(self, area: Any) -> None:
        rings = shapely.get_rings(polygons_of(shapely.normalize(area)))  # The ground is then on their right.
        self._area = area
        self._segments, _ = segments_of(rings)
        x, y = self._segments[:, ::2].T, self._segments[:, 1::2].T
        self._boxes = np.array([np.minimum(*x), np.minimum(*y), np.maximum(*x), np.maximum(*y)])

    def key(self, rect: Rect) -> bytes:
        """Bytes that change with the part of the area in `rect`, and else only with segments near it."""
        if not meets(self._area, rect):
            return b"none"
        if covers(self._area, rect):
            return b"all"
        near = self._segments[boxes_meeting(self._boxes.T, rect)]
        return near[np.lexsort(near.T)].tobytes()


def _outline(rect: Rect) -> Any:
    """A box, or a line or a point where the rectangle has no area."""
    if rect.width and rect.height:
        return shapely.box(*rect)
    return shapely.MultiPoint([rect[:2], rect[2:]]).convex_hull


_recent_outline = functools.lru_cache(64)(_outline)  # A tile asks about the same few. Use it under the lock.
