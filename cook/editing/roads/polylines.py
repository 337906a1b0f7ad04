"""Measures, clips and simplifies polylines. A line is an array of x, y and optionally a height."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints, runs
from cook.editing.space import TOUCH, Space
from cook.geometry import boxes_of, shares_in_box
from cook.tiling import Rect

_STRAIGHT = 2e-4  # Metres. A vertex this near the line through its neighbours is no corner.
_FAIR_ROUNDS = 16  # After this many rounds a span is split in the middle, which bounds the worst case.


def offsets_of(start: Floats, end: Floats, space: Space) -> tuple[Floats, Floats]:
    """The metres along x and along y of each segment."""
    kx, ky = space.scale((start[:, 1] + end[:, 1]) / 2)
    return (end[:, 0] - start[:, 0]) * kx, (end[:, 1] - start[:, 1]) * ky


def lengths(line: Floats, space: Space) -> Floats:
    return np.hypot(*offsets_of(line[:-1], line[1:], space))


class Polylines(NamedTuple):
    """Many lines in flat arrays. No result for one line depends on another, even in its last bit."""

    points: Floats
    owner: Ints  # The line of each vertex, in order.
    along: Floats  # Its chainage: the metres from the line's start.

    @classmethod
    def of(cls, lines: list[Floats], space: Space) -> "Polylines":
        return cls.of_arrays(*joined(lines), space)

    @classmethod
    def of_arrays(cls, points: Floats, owner: Ints, space: Space) -> "Polylines":
        return cls(points, owner, running_sum(lengths(points, space), owner))

    @classmethod
    def of_segments(cls, start: Floats, end: Floats, space: Space) -> "Polylines":
        """Return a line for each segment."""
        along = np.column_stack([np.zeros(len(start)), np.hypot(*offsets_of(start, end, space))])
        points = np.stack([start, end], axis=1).reshape(along.size, start.shape[1])
        return cls(points, np.arange(along.size) // 2, along.ravel())

    @property
    def segments(self) -> Ints:
        """The index of each segment's first vertex."""
        return np.flatnonzero(self.owner[1:] == self.owner[:-1])

    @property
    def tips(self) -> Bools:
        """Which vertices start or end a line."""
        return (np.diff(self.owner, prepend=-1) != 0) | (np.diff(self.owner, append=-1) != 0)

    @property
    def middles(self) -> Floats:
        """The x and y of the middle of each segment."""
        return (self.points[self.segments, :2] + self.points[self.segments + 1, :2]) / 2

    def meeting(self, boxes: Floats) -> Bools:
        """Return which segments have bounds that meet any of the boxes."""
        a = self.segments
        meets = np.zeros(len(a), bool)
        if len(boxes):
            own = shapely.box(*boxes_of(self.points[a], self.points[a + 1]).T)
            meets[shapely.STRtree(shapely.box(*boxes.T)).query(own)[0]] = True
        return meets

    def subdivided(self, longest: Floats | float) -> "Polylines":
        """Return the lines with each segment cut evenly into parts of at most `longest` metres."""
        return self.with_vertices(*self.between(longest))[0]

    def where(self, keep: Array) -> "Polylines":
        return Polylines(self.points[keep], self.owner[keep], self.along[keep])

    def segment_at(self, line: Ints, along: Floats) -> Ints:
        """The segments that hold chainages, or are nearest to them."""
        first = self.segments
        starts = np.where(self.tips[first], -1, self.along[first])
        return first[np.searchsorted(_keys(self.owner[first], starts), _keys(line, along), "right") - 1]

    def at(self, line: Ints, along: Floats) -> "Polylines":
        """The points at these chainages."""
        a = self.segment_at(line, along)
        t = ((along - self.along[a]) / np.maximum(self.along[a + 1] - self.along[a], 1e-12))[:, None]
        start, end = self.points[a], self.points[a + 1]
        return Polylines(np.where(t < 1, start + t * (end - start), end), line, along)

    def between(self, longest: Floats | float) -> tuple[Ints, Floats]:
        """Lines and chainages that cut each segment evenly into parts of at most `longest`."""
        a = self.segments
        metres = self.along[a + 1] - self.along[a]
        parts = np.maximum(np.ceil(metres / longest), 1).astype(np.int64)
        segment, nth = runs(parts - 1)
        return self.owner[a[segment]], self.along[a[segment]] + (nth + 1) * (metres / parts)[segment]

    def with_vertices(self, line: Ints, along: Floats) -> tuple["Polylines", Bools]:
        """With vertices added at chainages, and which of the vertices are the old ones."""
        more = self.at(*unique_chainages(line, along))
        before = self.segment_at(more.owner, more.along) + 1
        columns = (np.insert(old, before, new, axis=0) for old, new in zip(self, more, strict=True))
        return Polylines(*columns), np.insert(np.ones(len(self.owner), bool), before, False)


def _keys(line: Ints, along: Floats) -> Array:
    """Return sort keys for (line, chainage): complex numbers sort by their real part first."""
    return line + 1j * along


def unique_chainages(line: Ints, along: Floats) -> tuple[Ints, Floats]:
    keys = np.sort(_keys(line, along), kind="stable")
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys.real.astype(np.intp), keys.imag


def running_sum(steps: Floats, owner: Ints) -> Floats:
    """At each vertex, the sum of the steps from the start of its line."""
    steps = np.append(0, np.where(owner[1:] == owner[:-1], steps, 0))
    return np.concatenate([part.cumsum() for part in split_by_owner(steps, owner)])


def parts_within(lines: list[Floats], boxes: Floats, space: Space) -> list[list[Floats]]:
    """For each line, its parts that lie in its own box and have any length, without repeated points."""
    points, owner = joined([line[:, :2] for line in lines])
    outside = ~Rect(*boxes[owner].T).holds(points[:, 0], points[:, 1])
    repeats = np.append((lengths(points, space) <= TOUCH) & (owner[1:] == owner[:-1]), False)
    parts = [[line] for line in lines]
    for index in np.unique(owner[outside | repeats]):
        tidy = (_without_repeats(part, space) for part in _clipped(lines[index], Rect(*boxes[index])))
        parts[index] = [part for part in tidy if len(part) > 1]
    return parts


def _clipped(line: Floats, box: Rect) -> list[Floats]:
    start, end = line[:-1], line[1:]
    enter, leave = shares_in_box(start[:, :2], end[:, :2], box[:2], box[2:])
    inside = np.flatnonzero(enter <= leave)
    stays = np.split(inside, np.flatnonzero((np.diff(inside) > 1) | (leave[inside[:-1]] < 1)) + 1)
    entries = start + np.minimum(enter, 1)[:, None] * (end - start)
    exits = end + (1 - np.maximum(leave, 0))[:, None] * (start - end)
    return [np.vstack([entries[stay[0]], exits[stay]]) for stay in stays if stay.size]


def _without_repeats(line: Floats, space: Space) -> Floats:
    while not (moves := lengths(line, space) > TOUCH).all():
        line = line[np.append(True, moves)]
    return line


def joined(lines: list[Floats]) -> tuple[Floats, Ints]:
    """All vertices in one array, and the line that each is of."""
    return np.concatenate(lines), np.repeat(np.arange(len(lines)), [len(line) for line in lines])


def split_by_owner(points: Floats, owner: Ints) -> list[Floats]:
    """The inverse of `joined`."""
    ends = [0, *(np.flatnonzero(np.diff(owner)) + 1).tolist(), len(owner)]
    return [points[a:b] for a, b in pairwise(ends)]


def simplified(
    lines: Polylines, tolerance: Floats | float, space: Space, keep: Bools | None = None
) -> list[Floats]:
    """Return each line with only the vertices that `simplify` keeps."""
    return split_by_owner(*lines.where(simplify(lines, tolerance, space, keep))[:2])


def simplify(lines: Polylines, tolerance: Floats | float, space: Space, keep: Bools | None = None) -> Bools:
    """Return which vertices the Douglas-Peucker algorithm keeps, of lines with heights.

    No vertex's height moves by more than its `tolerance` in metres, nor its position by more than
    `_STRAIGHT`. `keep` marks vertices that must stay.
    """
    points, _, along = lines
    scale = np.column_stack(np.broadcast_arrays(*space.scale(points[:, 1]), _STRAIGHT / tolerance, along)[:3])

    def error(i: Ints, a: Ints, b: Ints) -> Floats:
        t = (along[i] - along[a]) / np.maximum(along[b] - along[a], 1e-12)
        offset = points[i] - points[a] - t[:, None] * (points[b] - points[a])
        return np.abs(offset * scale[i]).max(axis=1)

    kept = lines.tips if keep is None else lines.tips | keep
    undecided = np.flatnonzero(~kept)
    kept[undecided] = error(undecided, undecided - 1, undecided + 1) > _STRAIGHT
    rounds = 0
    while (undecided := undecided[~kept[undecided]]).size:
        ends = np.flatnonzero(kept)
        span = np.searchsorted(ends, undecided)
        errors = error(undecided, ends[span - 1], ends[span])
        order = np.lexsort((errors, span))
        worst = order[np.diff(span[order], append=-1) != 0]
        worst = worst[errors[worst] > _STRAIGHT]
        middles = (ends[span[worst] - 1] + ends[span[worst]]) // 2
        rounds += 1
        kept[undecided[worst] if rounds <= _FAIR_ROUNDS else middles] = True
        undecided = undecided[np.isin(span, span[worst])]
    return kept
