"""The beds of one corridor as a surface: their exact height at any place."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.recipe.nearby import neighbourhoods, pairs
from cook.recipe.roads.quads import Quads
from cook.recipe.space import TOUCH, Box, Space
from cook.workspace import digest


class Pavement:
    """Quads, each bilinear in height, in *pieces*: runs that do not overlap themselves. The later wins."""

    def __init__(self, quads: Quads, space: Space) -> None:
        self.corners, self.space = quads.corners, space
        self.starts, self.polygons = _simple_pieces(quads.corners, quads.starts)
        self.ends = np.append(self.starts[1:], True)
        self.routes = quads.route[self.starts]  # Of each piece, as are the `polygons`.
        self.boxes = np.hstack([self.corners[:, :, :2].min(axis=1), self.corners[:, :, :2].max(axis=1)])
        self.box = Box.around(self.boxes[:, ::2], self.boxes[:, 1::2])
        self._pieces = np.cumsum(self.starts)

    def near(self, box: Box, metres: float) -> Ints:
        """The quads that may lie within `metres` of a box."""
        box = self.space.grown(box, metres)
        return np.flatnonzero(box.meets(self.boxes)) if box.meets(self.box) else np.empty(0, np.intp)

    def digest(self, box: Box, metres: float) -> str:
        """A key of the quads `near` a box; empty if there are none."""
        near = self.near(box, metres)
        return digest(self.corners[near], self.starts[near], self.ends[near]) if near.size else ""

    def heights(self, x: Floats, y: Floats, slack: float = 0) -> Floats:
        """At flat arrays of places, the height of the last piece within `slack` metres; else NaN."""
        heights = np.full(x.size, np.nan)
        if not (known := np.isfinite(x + y)).any():
            return heights
        quads = self.near(Box.around(x[known], y[known]), slack)
        boxes = self.space.grow(self.boxes[quads], slack)
        for places, near in neighbourhoods(x, y, boxes):
            i, j = pairs(x[places], y[places], boxes[near])
            i, j = places[i], quads[near[j]]
            height, distance = _locate(x[i], y[i], self.corners[j], slack + TOUCH, self.space)
            hits = np.flatnonzero(distance <= slack + TOUCH)
            hits = hits[np.lexsort((-distance[hits], self._pieces[j[hits]], i[hits]))]
            best = hits[np.diff(i[hits], append=-1) != 0]
            heights[i[best]] = height[best]
        return heights

    def edges(self, quads: Ints) -> tuple[Floats, Floats]:
        """The starts and ends of the segments that border some quads: both sides, and the ends of pieces."""
        corners = self.corners[quads]
        every = np.ones(len(quads), bool)
        outer = np.column_stack([every, self.ends[quads], every, self.starts[quads]])
        return corners[outer], np.roll(corners, -1, axis=1)[outer]


def _locate(x: Floats, y: Floats, corners: Floats, slack: float, space: Space) -> tuple[Floats, Floats]:
    """For each place and its own quad: the height, with the quad extended by `slack`, and the metres off it.

    The quad is origin + t·ahead + s·(across + t·skew). The place is on the line across it at t, which makes
    a quadratic in t.
    """
    origin, right_end, left_end, left_start = corners.transpose(1, 2, 0)
    ahead, across = right_end - origin, left_start - origin
    skew = left_end - right_end - across
    place, (kx, ky) = np.stack([x - origin[0], y - origin[1]]), space.scale(y)

    def cross(u: Floats, v: Floats) -> Floats:
        return u[0] * v[1] - u[1] * v[0]

    def metres(u: Floats) -> Floats:
        return np.sqrt((u[0] * kx) ** 2 + (u[1] * ky) ** 2)

    a, b, c = cross(skew, ahead), cross(place, skew) - cross(ahead, across), cross(place, across)
    with np.errstate(all="ignore"):
        t = np.nan_to_num(2 * c / (np.sqrt(np.maximum(b * b - 4 * a * c, 0)) - b))
    inner = t.clip(0, 1)
    rung, rest = across + inner * skew, place - inner * ahead[:2]
    width = metres(rung)
    s = (rest[0] * rung[0] * kx * kx + rest[1] * rung[1] * ky * ky) / (width * width)
    distance = metres(rest - s.clip(0, 1) * rung[:2])
    overhang = np.minimum(distance, slack) / np.maximum(metres(ahead + skew / 2), TOUCH)
    t = t.clip(-overhang, 1 + overhang)
    return origin[2] + t * ahead[2] + s * (across[2] + t * skew[2]), distance


def _simple_pieces(corners: Floats, starts: Bools) -> tuple[Bools, Any]:
    """Halve runs of quads until none overlaps itself. Returns where the runs start, and their polygons."""
    starts = starts.copy()
    while True:
        first = np.flatnonzero(starts)
        counts = np.diff(first, append=len(starts))
        polygons = np.array(
            [shapely.Polygon(_ring(corners[a : a + n])) for a, n in zip(first, counts, strict=True)]
        )
        invalid = ~shapely.is_valid(polygons)
        if not (halve := invalid & (counts > 1)).any():
            polygons[invalid] = shapely.make_valid(
                polygons[invalid], method="structure", keep_collapsed=False
            )
            return starts, polygons
        starts[(first + counts // 2)[halve]] = True


def _ring(run: Floats) -> Floats:
    return np.concatenate([run[:1, 0], run[:, 1], run[::-1, 2], run[:1, 3]])[:, :2]
