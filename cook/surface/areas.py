"""Questions about large polygons that many threads ask.

A prepared GEOS geometry builds its indices on first use, and keeps state while it compares segments.
Testing points is safe once `prepare` has run; testing rectangles takes a lock.
"""

import threading
from typing import Any

import shapely

from cook.tiling import Rect

_LOCK = threading.Lock()


def prepare(area: Any) -> None:
    shapely.prepare(area)
    inside = area.representative_point()
    for _ in range(2):  # GEOS indexes on the second test.
        shapely.intersects_xy(area, inside.x, inside.y)


def covers(area: Any, rect: Rect) -> bool:
    with _LOCK:
        return area.covers(_outline(rect))


def meets(area: Any, rect: Rect) -> bool:
    with _LOCK:
        return area.intersects(_outline(rect))


def shape_in(area: Any, rect: Rect) -> bytes:
    """Bytes that stand for the part of `area` in `rect`, and do not change with the rest."""
    if not meets(area, rect):
        return b"none"
    return b"all" if covers(area, rect) else shapely.normalize(shapely.intersection(area, _outline(rect))).wkb


def _outline(rect: Rect) -> Any:
    """A box, or a line or a point where the rectangle has no area."""
    return (
        shapely.box(*rect)
        if rect.width and rect.height
        else shapely.MultiPoint([rect[:2], rect[2:]]).convex_hull
    )
