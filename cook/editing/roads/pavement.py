"""The beds of one corridor as a surface: their exact height at any point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.nearby import Boxes, pairs
from cook.editing.noise import mix_bits
from cook.editing.roads.quads import Quads
from cook.editing.space import TOUCH, Box, Space
from cook.workspace import digest


class Pavement:
    """Quads with bilinear heights, grouped in *pieces*: runs of quads that do not overlap themselves.

    Where pieces overlap, the later one gives the height.
    """

    def __init__(self, quads: Quads, space: Space) -> None:
        self.corners, self.space = quads.corners, space
        self.starts, self.polygons = _simple_pieces(quads.corners, quads.starts)
        self.ends = np.append(self.starts[1:], True)
        self.routes = quads.route[self.starts]  # Of each piece, as are the `polygons`.
        boxes = np.hstack([self.corners[:, :, :2].min(axis=1), self.corners[:, :, :2].max(axis=1)])
        self.box = Box.around(boxes[:, ::2], boxes[:, 1::2])
        self.pieces = np.cumsum(self.starts) - 1  # Of each quad.
        self.boxes = Boxes(boxes)
        self._hashes = _hashes(np.column_stack([self.corners.reshape(-1, 12), self.starts, self.ends]))

    def near(self, box: Box, metres: float) -> Ints:
        """The quads that may lie within `metres` of a box."""
        return self.boxes.meeting(self.space.grown(box, metres))

    def digest(self, box: Box) -> str:
        """A content hash of the quads that may meet a box; empty if there are none."""
        near = self.boxes.meeting(box)
        return digest(self._hashes[near]) if near.size else ""

    def heights(self, x: Floats, y: Floats, slack: float = 0) -> Floats:
        """At flat arrays of points, the height of the last piece within `slack` metres; else NaN."""
        heights, found = np.full(x.size, np.nan), []
        if not (quads := self.near(Box.around_known(x, y), slack)).size:
            return heights
        for i, j in pairs(x, y, self.space.grow(self.boxes.each[quads], slack)):
            height, distance = _locate(x[i], y[i], self.corners[j := quads[j]], slack + TOUCH, self.space)
            hits = np.flatnonzero(distance <= slack + TOUCH)
            found.append([column[hits] for column in (i, j, height, distance)])
        if found:
            i, j, height, distance = map(np.concatenate, zip(*found, strict=True))
            order = np.lexsort((j, -distance, self.pieces[j], i))
            best = order[np.diff(i[order], append=-1) != 0]
            heights[i[best]] = height[best]
        return heights

    def edges(self, quads: Ints) -> tuple[Floats, Floats]:
        """The starts and ends of the segments that border some quads: both sides, and the ends of pieces."""
        corners = self.corners[quads]
        every = np.ones(len(quads), bool)
        outer = np.column_stack([every, self.ends[quads], every, self.starts[quads]])
        return corners[outer], np.roll(corners, -1, axis=1)[outer]


def is_paved(pavements: Sequence[Pavement], x: Floats, y: Floats, slack: float) -> Bools:
    """Which points are within `slack` metres of any of them. Asking each in turn is slow if they are many."""
    space, paved = pavements[0].space, np.zeros(x.size, bool)
    boxes = np.concatenate([pavement.boxes.each for pavement in pavements])
    near = space.grown(Box.around_known(x, y), slack).meets(boxes)
    if near.any():
        corners = np.concatenate([pavement.corners for pavement in pavements])[near]
        for i, j in pairs(x, y, space.grow(boxes[near], slack)):
            paved[i[_locate(x[i], y[i], corners[j], slack + TOUCH, space)[1] <= slack + TOUCH]] = True
    return paved


def _locate(x: Floats, y: Floats, corners: Floats, slack: float, space: Space) -> tuple[Floats, Floats]:
    """For each point and its own quad: the height, with the quad extended by `slack`, and the metres off it.

    The quad is origin + t·ahead + s·(across + t·skew). The place is on the line across it at t, which makes
    a quadratic in t.
    """
    origin, right_end, left_end, left_start = np.ascontiguousarray(corners.transpose(1, 2, 0))
    ahead, across = right_end - origin, left_start - origin
    skew = left_end - right_end - across
    position, (kx, ky) = np.stack([x - origin[0], y - origin[1]]), space.scale(y)

    def cross(u: Floats, v: Floats) -> Floats:
        return u[0] * v[1] - u[1] * v[0]

    def metres(u: Floats) -> Floats:
        return np.sqrt((u[0] * kx) ** 2 + (u[1] * ky) ** 2)

    a, b, c = cross(skew, ahead), cross(position, skew) - cross(ahead, across), cross(position, across)
    with np.errstate(all="ignore"):
        t = np.nan_to_num(2 * c / (np.sqrt(np.maximum(b * b - 4 * a * c, 0)) - b))
    inner = t.clip(0, 1)
    section, rest = across + inner * skew, position - inner * ahead[:2]
    width = metres(section)
    s = (rest[0] * section[0] * kx * kx + rest[1] * section[1] * ky * ky) / (width * width)
    distance = metres(rest - s.clip(0, 1) * section[:2])
    overhang = np.minimum(distance, slack) / np.maximum(metres(ahead + skew / 2), TOUCH)
    t = t.clip(-overhang, 1 + overhang)
    return origin[2] + t * ahead[2] + s * (across[2] + t * skew[2]), distance


def _hashes(rows: Floats) -> Ints:
    """64 bits for each row, so that a key of many quads is quick to make."""
    hashes: Ints = np.zeros(len(rows), np.uint64)
    for column in rows.view(np.uint64).T:
        hashes = mix_bits(hashes ^ column)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _simple_pieces(corners: Floats, starts: Bools) -> tuple[Bools, Any]:
    """Halve runs of quads until none overlaps itself. Returns where the runs start, and their polygons."""
    starts, polygons = starts.copy(), np.full(len(starts), None)
    first = np.flatnonzero(starts)
    counts = np.diff(first, append=len(starts))
    while first.size:
        polygons[first] = _outlines(corners, first, counts)
        invalid = ~shapely.is_valid(polygons[first])
        lone = first[invalid & (counts == 1)]
        polygons[lone] = shapely.make_valid(polygons[lone], method="structure", keep_collapsed=False)
        first, counts = first[halve := invalid & (counts > 1)], counts[halve]
        first, counts = np.append(first, first + counts // 2), np.append(counts // 2, counts - counts // 2)
        starts[first] = True
    return starts, polygons[starts]


def _outlines(corners: Floats, first: Ints, counts: Ints) -> Any:
    """The polygons of runs: along the right side, and back along the left."""
    run, nth = runs(2 * counts + 2)
    left = nth > counts[run]
    section = np.where(left, 2 * counts[run] + 1 - nth, nth)
    corner = np.where(section == 0, 3 * left, 1 + left)
    xy = corners[first[run] + np.maximum(section - 1, 0), corner, :2]
    return shapely.polygons(shapely.linearrings(xy, indices=run))
