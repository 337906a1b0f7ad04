"""A survey's contours, breaklines and spot heights, made fit to triangulate: no two lines cross."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.errors import InputError
from cook.sources.grid import GeoTransform
from cook.sources.surveys.tin import LATTICE, on_lattice

_AGREE = 0.1  # Metres by which two lines may differ where they meet.
_ROUNDS = 16  # Rounding a crossing to the lattice can make another.


class Shape(NamedTuple):
    label: str  # Its file and feature.
    points: Floats  # Rows of x, y and metres of height. With one row it is a spot height.


class Linework(NamedTuple):
    points: Floats  # Rows of column, row and height.
    segments: Ints  # Pairs of them.
    is_contour: Bools  # By segment.
    interval: float  # Metres between contours.


def prepare(shapes: Sequence[Shape], transform: GeoTransform, interval: float | None) -> Linework:
    """Lines that meet or cross share a point there. They are refused if their heights disagree."""
    lines = [shape for shape in shapes if len(shape.points) > 1]
    spots = [shape for shape in shapes if len(shape.points) == 1]
    x, y, heights = np.vstack([np.empty((0, 3)), *(shape.points for shape in (*lines, *spots))]).T
    points = np.column_stack([*transform.index(x, y), heights])
    owner: Ints = np.repeat(np.arange(len(lines)), [len(line.points) for line in lines])
    on_lines, loose = points[: owner.size], points[owner.size :]
    for _ in range(_ROUNDS):
        count = owner.size
        on_lines, owner = _noded(on_lines, owner)
        _refuse_disagreement(on_lines, owner, lines, transform)
        if owner.size == count:
            break
    else:
        raise InputError(f"{lines[0].label}, or another line: runs along a line, crossing it again and again")
    starts = _starts(on_lines, owner)
    levels = np.array([line.points[0, 2] if np.ptp(line.points[:, 2]) < 1e-6 else np.nan for line in lines])
    interval, is_contour = _find_contours(levels, interval)
    segments = np.column_stack([starts, starts + 1])
    return Linework(np.vstack([on_lines, loose]), segments, is_contour[owner[starts]], interval)


def _places(points: Floats) -> np.ndarray:
    column, row = on_lattice(points)
    return column + 1j * row


def _starts(points: Floats, owner: Ints) -> Ints:
    """The first points of the segments that have a length."""
    return np.flatnonzero((np.diff(owner) == 0) & (np.diff(_places(points)) != 0))


def _noded(points: Floats, owner: Ints) -> tuple[Floats, Ints]:
    """With a point added to each segment where another crosses it or ends on it."""
    starts, places = _starts(points, owner), _places(points)
    ends = np.column_stack([places[starts], places[starts + 1]])
    segments = shapely.linestrings(np.stack([ends.real, ends.imag], axis=-1))
    own, other = shapely.STRtree(segments).query(segments)
    apart = (ends[own, :, None] != ends[other, None]).all(axis=(1, 2))
    own, other = own[apart], other[apart]
    meetings = shapely.intersection(segments[np.minimum(own, other)], segments[np.maximum(own, other)])
    at, meeting = shapely.get_coordinates(meetings, return_index=True)
    own, place = own[meeting], np.rint(at) @ (1, 1j)
    inner = (place[:, None] != ends[own]).all(axis=1)
    own, place = own[inner], place[inner]
    share = ((place - ends[own, 0]) / (ends[own, 1] - ends[own, 0])).real
    order = np.lexsort((share, own))
    start, share, place = starts[own[order]], share[order], place[order] / LATTICE
    heights = points[start, 2] + share * (points[start + 1, 2] - points[start, 2])
    added = np.column_stack([place.real, place.imag, heights])
    return np.insert(points, start + 1, added, axis=0), np.insert(owner, start + 1, owner[start])


def _refuse_disagreement(points: Floats, owner: Ints, lines: list[Shape], transform: GeoTransform) -> None:
    places = _places(points)
    order = np.lexsort((points[:, 2], places.imag, places.real))
    clashes = np.flatnonzero((np.diff(places[order]) == 0) & (np.diff(points[order, 2]) > _AGREE))
    if clashes.size:
        low, high = order[clashes[0]], order[clashes[0] + 1]
        x, y = transform.position(*points[low, :2])
        more = f" ({clashes.size - 1:,} more places are like this)" if clashes.size > 1 else ""
        raise InputError(
            f"{lines[owner[low]].label} is at {points[low, 2]:.6g} m where it meets "
            f"{lines[owner[high]].label}, at {points[high, 2]:.6g} m, at {x:.10g},{y:.10g}{more}; "
            "the ground has one height in each place, so correct one, or leave it out with `where`"
        )


def _find_contours(levels: Floats, interval: float | None) -> tuple[float, Bools]:
    """The interval, and which lines are contours. `levels` are their heights; NaN if they are not level.

    A contour is an interval from another. Unless it is given, the interval is the commonest step between
    levels, if that occurs twice. So a pad's or a lake's outline is none, and stays flat within.
    """
    distinct = np.unique(levels[~np.isnan(levels)].round(4))
    if interval is not None:
        return interval, ~np.isnan(levels) & (interval > 0)
    steps = Counter(np.diff(distinct).round(3).tolist()).most_common(1)
    if not steps or steps[0][1] < 2:
        return 0.0, np.zeros(levels.size, bool)
    is_step = np.abs(np.diff(distinct) - steps[0][0]) < 0.002
    return steps[0][0], np.isin(levels.round(4), np.append(distinct[:-1][is_step], distinct[1:][is_step]))
