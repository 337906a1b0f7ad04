"""The volumes between two grounds, by quasi-random sampling.

An area is cut into squares, and each is sampled about once a cell. Those that hold much of the volume are
sampled again, more densely. The points form no rows, so no trench or kerb can hide between them.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats
from cook.tiling import Rect, Tiling

_SIDE = 256  # Cells across a square.
_LEAST = 1 << 12  # Points in a square.
_BATCH = 1 << 18
_STRIDES = 1 / 1.324717957244746 ** np.array([[1], [2]])  # Of Roberts's R2 sequence.


class CutFill(NamedTuple):
    """How one ground differs from another, in a tiling's frame."""

    rise: Callable[[Floats, Floats], Floats]  # In metres; NaN where either has no ground.
    cell: Callable[[Rect], Floats]  # The width and height of the finest cells in a rectangle.
    tiling: Tiling


def cut_and_fill(change: CutFill, area: Any, points: int) -> Floats:
    """The cut and the fill in m³, and the area compared in m². `points` are shared out by volume."""
    parts = list(_squares(change, area))
    counts = [max(_LEAST, part.area / change.cell(Rect(*part.bounds)).prod()) for part in parts]
    found = np.array([_integrate(change, *pair) for pair in zip(parts, counts, strict=True)]).reshape(-1, 3)
    shares = np.divide(found, found.sum(axis=0), out=np.zeros(found.shape), where=found > 0).max(axis=1)
    for k in np.flatnonzero(points * shares > 2 * np.array(counts)):
        found[k] = _integrate(change, parts[k], points * shares[k])
    return found.sum(axis=0)


def _squares(change: CutFill, area: Any) -> Iterator[Any]:
    """Parts of an area that are each few cells across, and fill a fair share of their bounds."""
    if not area.area:
        return
    rect = Rect(*area.bounds)
    across, up = np.array([rect.width, rect.height]) / change.cell(rect)
    is_thin = 16 * area.area < rect.width * rect.height and max(across, up) > 1
    if max(across, up) <= _SIDE and not is_thin:
        yield area
        return
    x, y = rect.centre
    halves = [{"east": x}, {"west": x}] if across > up else [{"north": y}, {"south": y}]
    for half in halves:
        yield from _squares(change, shapely.intersection(area, shapely.box(*rect._replace(**half))))


def _integrate(change: CutFill, area: Any, inside: float) -> Floats:
    """`cut_and_fill`, from about so many points `inside` the area."""
    rect, total = Rect(*area.bounds), np.zeros(3)
    count = math.ceil(inside * min(rect.width * rect.height / area.area, 16))
    shapely.prepare(area)
    for start in range(0, count, _BATCH):
        across, up = (0.5 + _STRIDES * np.arange(start, min(start + _BATCH, count))) % 1
        x, y = rect.west + across * rect.width, rect.south + up * rect.height
        kept = shapely.intersects_xy(area, x, y)
        rise = change.rise(x[kept], y[kept])
        east, north = change.tiling.metres(y[kept])
        total += [
            np.nansum(each * east * north) for each in (-rise.clip(max=0), rise.clip(min=0), ~np.isnan(rise))
        ]
    return total * (rect.width * rect.height / count)
