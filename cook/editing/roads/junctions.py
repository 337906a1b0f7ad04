"""Finds where centre lines cross or touch, where one ends on another's bed, and where their beds overlap."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.editing.roads.polylines import Polylines, offsets_of
from cook.editing.segments import nearest_on
from cook.editing.space import Space
from cook.geometry import boxes_of

AT_GRADE = 0.5  # Metres. Beds that come this close in height are joined; others cross apart.
_CONTACT = 0.02  # Metres.
_GORE_GRADE = 1.5  # Times the greatest grade, across a gore.


class Junctions(NamedTuple):
    """Each is a point on one line and a point on another, or elsewhere on the same."""

    lines: Ints  # [n, 2]
    along: Floats  # [n, 2] chainages
    metres: Floats  # [n]: the distance between the two points; 0 where the lines meet.

    def where(self, keep: Bools) -> "Junctions":
        return Junctions._make(column[keep] for column in self)

    def followed_by(self, more: "Junctions") -> "Junctions":
        return Junctions._make(map(np.concatenate, zip(self, more, strict=True)))


def find_junctions(lines: Polylines, half_widths: Floats, count: int, space: Space) -> Junctions:
    """Return the junctions of the first `count` lines, with one another and with the rest."""
    points, owner, along, first = lines.points[:, :2], lines.owner, lines.along, lines.segments
    boxes = space.grow(boxes_of(points[first], points[first + 1]), _CONTACT)
    tree = shapely.STRtree(shapely.box(*boxes.T))
    a, b = first[tree.query(tree.geometries[owner[first] < count])]
    a, b = a[b > a + 1], b[b > a + 1]

    ends = np.flatnonzero(lines.tips)
    near, segment = tree.query(shapely.box(*space.grow(np.tile(points[ends], 2), half_widths.max()).T))
    found = [
        _crossings(points, a, b),
        _touches(points, np.concatenate([a, a + 1, b, b + 1]), np.concatenate([b, b, a, a]), space),
        _landings(points, owner, ends[near], first[segment], half_widths, space),
    ]
    vertices, fractions = (np.concatenate(arrays, axis=1).T for arrays in zip(*found, strict=True))
    following = np.minimum(vertices + 1, len(along) - 1)
    chainages = along[vertices] + fractions * (along[following] - along[vertices])
    return Junctions(owner[vertices], chainages, np.zeros(len(vertices)))


def find_overlaps(lines: Polylines, half_widths: Floats, space: Space) -> Junctions:
    """Pair points a width apart with the nearest point of each line whose bed overlaps theirs, as at a fork.

    The pairs of one point are consecutive.
    """
    first = lines.segments
    start, end, line = lines.points[first], lines.points[first + 1], lines.owner[first]
    points, owner, along = lines.subdivided(2 * np.maximum(half_widths[line], 0.5))
    tree = shapely.STRtree(shapely.box(*space.grow(boxes_of(start, end), half_widths[line]).T))
    i, j = tree.query(shapely.box(*space.grow(boxes_of(points, points), half_widths[owner]).T))
    metres, fraction = nearest_on(points[i, 0], points[i, 1], start[j], end[j], space)
    chainage = lines.along[first[j]] + fraction * np.diff(lines.along)[first[j]]
    elsewhere = (owner[i] != line[j]) | (np.abs(chainage - along[i]) > 1.5 * metres + _CONTACT)
    found = np.flatnonzero(elsewhere & (metres < half_widths[owner[i]] + half_widths[line[j]]))
    found = found[np.lexsort((j[found], metres[found], line[j[found]], i[found]))]
    found = found[np.diff(i[found] * len(half_widths) + line[j[found]], prepend=-1) != 0]
    i, j = i[found], j[found]
    return Junctions(
        np.column_stack([owner[i], line[j]]), np.column_stack([along[i], chainage[found]]), metres[found]
    )


def find_near_misses(lines: Polylines, half_widths: Floats, clearance: float, space: Space) -> Junctions:
    """Pair points whose beds are under `clearance` metres apart, which is too little to hold a bank."""
    return _across_strips(find_overlaps(lines, half_widths + clearance / 2, space), half_widths)


def find_gores(
    overlaps: Junctions, lines: Polylines, half_widths: Floats, rank: Ints, space: Space
) -> Junctions:
    """Pair the points of two main roads between whose beds only a strip of a side road's shows.

    That strip takes up their whole difference in height, so their `metres` come from its width.
    """
    pair, along, _ = overlaps.where(rank[overlaps.lines[:, 0]] < rank[overlaps.lines[:, 1]])
    a = np.tile(np.arange(len(pair)), 3)
    b = a + np.repeat([1, 2, 3], len(pair))
    a, b = a[b < len(pair)], b[b < len(pair)]
    same = (pair[a, 0] == pair[b, 0]) & (along[a, 0] == along[b, 0])
    mains, along = (np.column_stack([each[a[same], 1], each[b[same], 1]]) for each in (pair, along))
    first, second = (lines.at(mains[:, side], along[:, side]).points for side in (0, 1))
    apart = np.hypot(*offsets_of(first, second, space))
    return _across_strips(Junctions(mains, along, apart), half_widths)


def _across_strips(pairs: Junctions, half_widths: Floats) -> Junctions:
    """Return the pairs with a strip between their beds, with `metres` that mostly come from its width."""
    strip = pairs.metres - half_widths[pairs.lines].sum(axis=1)
    return pairs._replace(metres=_GORE_GRADE * strip + pairs.metres / 10).where(strip > 0)


def _crossings(points: Floats, a: Ints, b: Ints) -> tuple[Ints, Floats]:
    """Return, for both lines, the vertex before each crossing and the fraction of the segment to it."""
    (ux, uy), (vx, vy), (wx, wy) = ((points[q] - points[p]).T for p, q in ((a, a + 1), (b, b + 1), (a, b)))
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = np.stack([wx * vy - wy * vx, wx * uy - wy * ux]) / (ux * vy - uy * vx)
    cross = ((fractions > 0) & (fractions < 1)).all(axis=0)
    return np.stack([a, b])[:, cross], fractions[:, cross]


def _touches(points: Floats, vertex: Ints, segment: Ints, space: Space) -> tuple[Ints, Floats]:
    distance, fraction = nearest_on(
        points[vertex, 0], points[vertex, 1], points[segment], points[segment + 1], space
    )
    touch = distance <= _CONTACT
    return np.stack([vertex, segment])[:, touch], np.stack([0 * fraction, fraction])[:, touch]


def _landings(
    points: Floats, owner: Ints, end: Ints, segment: Ints, half_widths: Floats, space: Space
) -> tuple[Ints, Floats]:
    """For each end of a line that lies on other lines' beds, the nearest place on those."""
    distance, fraction = nearest_on(
        points[end, 0], points[end, 1], points[segment], points[segment + 1], space
    )
    lands = np.flatnonzero((distance <= half_widths[owner[segment]]) & (owner[segment] != owner[end]))
    lands = lands[np.lexsort((segment[lands], distance[lands], end[lands]))]
    nearest = lands[np.diff(end[lands], prepend=-1) != 0]
    return np.stack([end, segment])[:, nearest], np.stack([0 * fraction, fraction])[:, nearest]
