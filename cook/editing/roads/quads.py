"""From centre lines to the quads that pave their beds.

Each segment gets one quad, mitred to its neighbours. Where a turn is too sharp or too tight for a mitre, the
quads end square and a fan of triangles rounds the outside.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.roads.polylines import joined, offsets_of
from cook.editing.roads.routes import Route
from cook.editing.space import TOUCH, Space

_SHARPEST_MITRE = math.radians(121)
_FAN_ANGLE = math.radians(22.5)


class Quads(NamedTuple):
    corners: Floats  # [n, 4, 3]: x, y, height of right start, right end, left end and left start.
    route: Ints
    starts: Bools  # Whether it does not join the quad before it.


class _Legs(NamedTuple):
    """The segments of all routes."""

    start: Floats
    end: Floats
    route: Ints
    half_width: Floats
    cant: Floats
    length: Floats
    heading: Floats
    previous: Ints  # The leg that leads into it; itself if there is none.
    following: Ints

    @classmethod
    def of(cls, points: Floats, owner: Ints, routes: list[Route], space: Space) -> "_Legs":
        first = np.flatnonzero(owner[1:] == owner[:-1])
        start, end, route = points[first], points[first + 1], owner[first]
        heads, tails = np.flatnonzero(np.diff(route, prepend=-1)), np.flatnonzero(np.diff(route, append=-1))
        loops = np.isclose(start[heads], end[tails], rtol=0, atol=(0, 0, 1e-6)).all(axis=1)
        previous, following = np.arange(len(first)) - 1, np.arange(len(first)) + 1
        previous[heads], following[tails] = np.where(loops, tails, heads), np.where(loops, heads, tails)
        half_width, cant = np.array([(each.half_width, each.cant) for each in routes])[route].T
        dx, dy = offsets_of(start, end, space)
        return cls(
            start, end, route, half_width, cant, np.hypot(dx, dy), np.arctan2(dy, dx), previous, following
        )

    @property
    def turn(self) -> Floats:
        """Radians turned to the left where each begins."""
        return (self.heading - self.heading[self.previous] + math.pi) % math.tau - math.pi

    def mitres(self) -> tuple[Floats, Floats, Bools]:
        """The metres that each left edge loses at its start and at its end, and if the start is mitred."""
        own = np.arange(len(self.route))
        mitred = (self.previous != own) & (np.abs(self.turn) < _SHARPEST_MITRE)
        full = self.half_width * np.tan(self.turn / 2)
        while True:
            head = np.where(mitred, full, 0)
            tail = np.where(self.following != own, head[self.following], 0)
            if not (folds := np.abs(head + tail) > 0.9 * self.length).any():
                return head, tail, mitred
            mitred[np.where(np.abs(head) >= np.abs(tail), own, self.following)[folds]] = False


def pave(routes: list[Route], twist: Floats, space: Space) -> Quads:
    """The quads of routes that have heights. A corner may tilt each by `twist` metres."""
    points, owner = joined([route.line for route in routes])
    legs = _Legs.of(points, owner, routes, space)
    legs = _Legs.of(*_squared(legs, twist[legs.route], points, owner), routes, space)
    head, tail, mitred = legs.mitres()
    starts, ends = _cross_section(legs, legs.start, head, space), _cross_section(legs, legs.end, -tail, space)
    ends[legs.previous[mitred]] = starts[mitred]  # The same but for rounding.
    strip = np.stack([starts[:, 0], ends[:, 0], ends[:, 1], starts[:, 1]], axis=1)

    fans, leg = _fans(legs, np.flatnonzero(~mitred), starts, ends, space)
    order = np.argsort(np.concatenate([leg, np.arange(len(strip))]), kind="stable")
    breaks = np.concatenate([np.diff(leg, prepend=-1) != 0, ~mitred | (np.diff(legs.route, prepend=-1) != 0)])
    return Quads(
        np.concatenate([fans, strip])[order],
        np.concatenate([legs.route[leg], legs.route])[order],
        breaks[order],
    )


def _squared(legs: _Legs, twist: Floats, points: Floats, owner: Ints) -> tuple[Floats, Ints]:
    """Add a vertex beside each corner of a long, sloping leg, or the mitre would tilt the whole leg."""
    mitres = np.abs(legs.mitres()[:2])
    grade = np.abs(legs.end[:, 2] - legs.start[:, 2]) / legs.length
    fractions = (1.25 * mitres + legs.half_width / 2) / legs.length
    long = (legs.length > 4 * legs.half_width) & (fractions.sum(axis=0) < 0.9)
    leg, side = np.nonzero((long & (mitres * grade > twist)).T)
    t = np.where(side, 1 - fractions[1, leg], fractions[0, leg])[:, None]
    before = leg + legs.route[leg] + 1
    added = legs.start[leg] + t * (legs.end[leg] - legs.start[leg])
    return np.insert(points, before, added, axis=0), np.insert(owner, before, legs.route[leg])


def _cross_section(legs: _Legs, centre: Floats, mitre: Floats, space: Space) -> Floats:
    """The right and left ends of a line across each leg."""
    offset = _offset(centre, legs.heading, legs.half_width, mitre, legs.cant, space)
    return np.stack([centre - offset, centre + offset], axis=1)


def _offset(
    centre: Floats, heading: Floats, left: Floats, ahead: Floats | float, cant: Floats, space: Space
) -> Floats:
    (kx, ky), cos, sin = space.scale(centre[:, 1]), np.cos(heading), np.sin(heading)
    cos, sin = (np.where(np.abs(part) < 1e-15, 0, part) for part in (cos, sin))  # Exact along the axes.
    return np.column_stack([(ahead * cos - left * sin) / kx, (ahead * sin + left * cos) / ky, left * cant])


def _fans(legs: _Legs, square: Ints, starts: Floats, ends: Floats, space: Space) -> tuple[Floats, Ints]:
    """Triangles, as quads, around the outside of the turns into the `square` legs; and the leg of each."""
    turns = legs.turn
    square = square[np.abs(turns[square]) * legs.half_width[square] > TOUCH]
    counts = np.ceil(np.abs(turns[square]) / _FAN_ANGLE).astype(np.intp)
    fan, number = runs(counts)
    leg, count = square[fan], counts[fan]
    centre, turn = legs.start[leg], turns[leg]
    outer = (turn < 0).astype(np.intp)  # Which end of a cross-section.

    def outer_point(spoke: Ints) -> Floats:
        heading, left = legs.heading[leg] - turn * (1 - spoke / count), legs.half_width[leg] * (2 * outer - 1)
        xy = centre + _offset(centre, heading, left, 0.0, legs.cant[leg], space)
        xy[spoke == 0] = ends[legs.previous[leg], outer][spoke == 0]
        xy[spoke == count] = starts[leg, outer][spoke == count]
        return xy

    a, b = outer_point(number), outer_point(number + 1)
    on_left, on_right = np.stack([centre, centre, b, a], axis=1), np.stack([a, b, centre, centre], axis=1)
    return np.where(outer[:, None, None], on_left, on_right), leg
