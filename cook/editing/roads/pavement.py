"""The beds of one step as a surface, with an exact height at any point."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.nearby import pairs, points_in
from cook.editing.noise import mix_bits
from cook.editing.roads.polylines import Polylines, simplify
from cook.editing.roads.quads import Quads
from cook.editing.roads.routes import Route
from cook.editing.roads.warp import NO_WARP, Warp
from cook.editing.space import TOUCH, Space
from cook.geometry import BoxIndex
from cook.tiling import Rect
from cook.workspace import digest

_EDGE_ERROR = 2e-3  # Metres by which a bank may start above or below a warped edge.


class Areas:
    """Polygons that each belong to one piece."""

    def __init__(self, polygons: Any, piece: Ints) -> None:
        self.polygons, self.piece, self.boxes = polygons, piece, shapely.bounds(polygons)


NO_AREAS = Areas(np.empty(0, object), np.empty(0, np.intp))


class Joins(NamedTuple):
    """How a pavement's pieces meet one another and the beds of earlier steps."""

    warp: Warp
    cutouts: Areas  # Where a piece gives way to an earlier step's bed.
    overpasses: Areas  # Where a piece lies on top of another bed without being joined to it.


class _Hits(NamedTuple):
    """Pairs of a point and a quad near it."""

    point: Ints
    quad: Ints
    height: Floats
    distance: Floats

    def where(self, keep: Any) -> "_Hits":
        return _Hits(*(column[keep] for column in self))


class Pavement:
    """Quads with bilinear heights, grouped in *pieces*: runs of quads that do not overlap themselves.

    Where pieces overlap, the later one gives the height. `joined` makes that surface continuous.
    """

    def __init__(self, quads: Quads, routes: Sequence[Route], space: Space) -> None:
        self.corners, self.space = quads.corners, space
        self.starts, self.polygons = _simple_pieces(quads.corners, quads.starts)
        self.pieces = np.cumsum(self.starts) - 1  # Of each quad.
        own = [routes[index] for index in quads.route[self.starts]]
        self.labels = [route.label for route in own]  # Of each piece, as are the next two.
        self.widths = np.array([2 * route.half_width for route in own])
        self.draped = np.array([route.draped for route in own])
        boxes = np.hstack([self.corners[:, :, :2].min(axis=1), self.corners[:, :, :2].max(axis=1)])
        self.box, self.boxes = Rect.around(boxes[:, ::2], boxes[:, 1::2]), BoxIndex(boxes)
        self.joins = Joins(NO_WARP, NO_AREAS, NO_AREAS)

        ends, every = np.append(self.starts[1:], True), np.ones(len(boxes), bool)
        self._hashes = _hashes(np.column_stack([self.corners.reshape(-1, 12), self.starts, ends]))
        outer = np.column_stack([every, ends, every, self.starts])
        start, end = self.corners[outer], np.roll(self.corners, -1, axis=1)[outer]
        quad, _ = np.nonzero(outer)
        self.all_edges: tuple[Floats, Floats, Ints] = start, end, quad

    def joined(self, joins: Joins) -> "Pavement":
        """Return a copy with the warp applied and the cutouts removed."""
        joined = copy.copy(self)
        joined.joins, joined.polygons = joins, self.polygons.copy()
        for cutout, piece in zip(joins.cutouts.polygons, joins.cutouts.piece, strict=True):
            joined.polygons[piece] = shapely.difference(joined.polygons[piece], cutout)
        joined.all_edges = joined._warped_edges()
        return joined

    @property
    def warp_boxes(self) -> Floats:
        """Boxes outside which the quads keep their own heights."""
        warp = self.joins.warp
        return warp.boxes[(warp.start[:, 2] != 0) | (warp.end[:, 2] != 0)]

    def near(self, box: Rect, metres: float) -> Ints:
        """Return the quads that may lie within `metres` of a box."""
        return self.boxes.meeting(self.space.grown(box, metres))

    def digest(self, box: Rect) -> str:
        """Return a content hash of the surface and the edges in a box; "" if no quad is there."""
        if not (near := self.boxes.meeting(box)).size:
            return ""
        warp, *areas = self.joins
        start, end = self.edges(near)
        segments = np.flatnonzero(box.meets(warp.boxes))
        outlines = [shapely.get_coordinates(each.polygons[box.meets(each.boxes)]) for each in areas]
        return digest(self._hashes[near], *(column[segments] for column in warp[:3]), *outlines, start, end)

    def locate(self, x: Floats, y: Floats, slack: float) -> tuple[Floats, Floats]:
        """As `Bed.locate`, for flat arrays. The nearest piece gives the height; of several, the latest."""
        hits = self._hits(x, y, slack)
        warp, cutouts, overpasses = self.joins
        if hits.point.size and cutouts.piece.size:
            hit, cutout = points_in(cutouts.polygons, cutouts.boxes, x[hits.point], y[hits.point])
            is_cut = self.pieces[hits.quad[hit]] == cutouts.piece[cutout]
            hits = hits.where(np.delete(np.arange(hits.point.size), hit[is_cut]))
        piece, distance = self.pieces[hits.quad], np.where(hits.distance > TOUCH, hits.distance, 0)
        if slack and overpasses.piece.size:
            for hit, area in pairs(x[hits.point], y[hits.point], self.space.grow(overpasses.boxes, slack)):
                distance[hit[piece[hit] == overpasses.piece[area]]] = 0
        order = np.lexsort((hits.quad, -hits.distance, piece, -distance, hits.point))
        best = order[np.diff(hits.point[order], append=-1) != 0]
        heights, distances, i = np.full(x.size, np.nan), np.full(x.size, np.inf), hits.point[best]
        heights[i] = hits.height[best] + warp.at(x[i], y[i], piece[best], self.space)
        distances[i] = distance[best]
        return heights, distances

    def on_piece(self, x: Floats, y: Floats, piece: Ints, slack: float) -> tuple[Floats, Floats]:
        """Return the unwarped height of each point's own piece, and the metres to it, up to `slack`."""
        hits = self._hits(x, y, slack, piece)
        hits = hits.where(np.lexsort((hits.quad, -hits.distance, hits.point)))
        hits = hits.where(np.diff(hits.point, append=-1) != 0)
        heights, distances = np.full(x.size, np.nan), np.full(x.size, np.inf)
        heights[hits.point], distances[hits.point] = hits.height, hits.distance
        return heights, distances

    def edges(self, quads: Ints) -> tuple[Floats, Floats]:
        """Return the starts and ends of the outer edges of some quads, anticlockwise around each piece."""
        start, end, quad = self.all_edges
        first = np.searchsorted(quad, quads)
        run, nth = runs(np.searchsorted(quad, quads, "right") - first)
        return start[first[run] + nth], end[first[run] + nth]

    def _hits(self, x: Floats, y: Floats, slack: float, piece: Ints | None = None) -> _Hits:
        found = [_Hits(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))]
        if (quads := self.near(Rect.around_known(x, y), slack)).size:
            for i, j in pairs(x, y, self.space.grow(self.boxes.each[quads], slack)):
                j = quads[j]
                if piece is not None:
                    own = self.pieces[j] == piece[i]
                    i, j = i[own], j[own]
                hits = _Hits(i, j, *_locate(x[i], y[i], self.corners[j], slack + TOUCH, self.space))
                found.append(hits.where(hits.distance <= slack + TOUCH))
        return _Hits(*map(np.concatenate, zip(*found, strict=True)))

    def _warped_edges(self) -> tuple[Floats, Floats, Ints]:
        """Return the edges with the warp added, split wherever it bends them."""
        start, end, quad = self.all_edges
        if not len(boxes := self.warp_boxes):
            return self.all_edges
        bent = np.flatnonzero(Polylines.of_segments(start, end, self.space).meeting(boxes))
        piece = self.pieces[quad[bent]]
        lines = Polylines.of_segments(start[bent], end[bent], self.space).subdivided(self.widths[piece] / 4)
        x, y, heights = lines.points.T
        heights += self.joins.warp.at(x, y, piece[lines.owner], self.space)
        lines = lines.where(simplify(lines, _EDGE_ERROR, self.space))
        a = lines.segments
        quad = np.append(np.delete(quad, bent), quad[bent[lines.owner[a]]])
        start = np.vstack([np.delete(start, bent, axis=0), lines.points[a]])
        end = np.vstack([np.delete(end, bent, axis=0), lines.points[a + 1]])
        order = np.argsort(quad, kind="stable")
        return start[order], end[order], quad[order]


def is_paved(pavements: Sequence[Pavement], x: Floats, y: Floats, slack: float) -> Bools:
    """Which points are within `slack` metres of any of them. Asking each in turn is slow if they are many."""
    space, paved = pavements[0].space, np.zeros(x.size, bool)
    boxes = np.concatenate([pavement.boxes.each for pavement in pavements])
    near = space.grown(Rect.around_known(x, y), slack).meets(boxes)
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
        halve = invalid & (counts > 1)
        first, counts = first[halve], counts[halve]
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
