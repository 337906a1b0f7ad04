"""Where lines cross or touch, and where one ends on another's bed."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.roads.polylines import Lines
from cook.editing.segments import boxes_of, nearest_on
from cook.editing.space import Space

_CONTACT = 0.02  # Metres.


class Junctions(NamedTuple):
    """Each is a point on one line and a point on another, or elsewhere on the same."""

    lines: Ints  # [n, 2]
    along: Floats  # [n, 2] chainages


def find_junctions(lines: Lines, half_widths: Floats, count: int, space: Space) -> Junctions:
    """Those of the first `count` lines, with one another and with the rest."""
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
    return Junctions(owner[vertices], along[vertices] + fractions * (along[following] - along[vertices]))


def _crossings(points: Floats, a: Ints, b: Ints) -> tuple[Ints, Floats]:
    """As for the two below: the vertex before the point on each side, and how far past it the point is."""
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
