"""One constrained Delaunay triangulation of any number of points, made a page at a time.

A triangle with a small circumcircle depends only on the points near it, so each page finds its own. Those are
the *dense* triangles, and nearly all of a point cloud's. The rest are *sparse*: they span gaps, lie along the
outline or touch a line. They are found in one triangulation of the lines and of the points on the dense
triangles' rim, since a Delaunay triangle is still one when other points are left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import kernel
from cook.sources.pages import Page, window_of
from cook.sources.surveys.delaunay import Triangulation, flood, triangulate, z_order
from cook.sources.surveys.linework import Linework
from cook.sources.surveys.outline import outer_sides, trimmed
from cook.sources.surveys.summits import summit_points
from cook.sources.surveys.tin import (
    LATTICE,
    MARGIN,
    NO_PAIRS,
    NO_TIN,
    SAME_HEIGHT,
    SurveyTin,
    on_lattice,
    on_walls,
    sides_of,
    wall_tops,
    within,
)

_DENSE = 8  # Cells: the widest circumcircle of a dense triangle.
_LONG = 4  # Cells. A sparse triangle's side that is longer is held as a line, since no sample is near it.
_CONTOUR_EDGES = 4  # With lines, the default `max_edge` is at least so many times a long side between them.
_GAP_EDGES = 4  # The default `max_gap` is at least so many times `max_edge`.


class Spans(NamedTuple):
    """In cells."""

    max_edge: float | None
    max_gap: float | None
    usual_edge: float
    usual_gap: float

    @property
    def dense(self) -> float:
        return min(filter(None, (_DENSE, self.max_edge or self.usual_edge, self.max_gap)))

    @property
    def halo(self) -> float:
        """How far from a page points may decide its dense triangles."""
        return 2 * self.dense + MARGIN + 1


class Rim(NamedTuple):
    """What a page leaves to the sparse triangulation."""

    points: Floats  # Those of its own that have a sparse triangle.
    is_sample: Bools
    sides: (
        Floats  # [side, end, (column, row, height)], with a dense triangle on the left and none on the right.
    )
    unheld: Array  # How many of its other points stand on a wall, or above a point in the same place.


class Sparse(NamedTuple):
    tin: SurveyTin
    outer_sides: Floats  # Of the whole survey.
    unheld: int  # As for a `Rim`, of the rest.
    lone: int  # Points that are too far from others to have a triangle.


class _Distinct(NamedTuple):
    points: Floats  # In Z order.
    ranks: Ints  # Where each of the given points is among those.
    above: Floats  # The given points that are left out, and are higher.


def _distinct(points: Floats, is_on_line: Bools) -> _Distinct:
    """Of the points in one place, a line's is kept, and then the lowest."""
    codes = z_order(*on_lattice(points))
    order = codes.argsort()
    is_first = np.diff(codes[order], prepend=-1) != 0
    tied = np.flatnonzero(~is_first | np.append(~is_first[1:], False))
    rivals = order[tied]
    order[tied] = rivals[np.lexsort((*points[rivals].T, ~is_on_line[rivals], codes[rivals]))]
    index = np.empty(order.size, np.int64)
    index[order] = np.cumsum(is_first) - 1
    kept, dropped = points.take(order[is_first], axis=0), order[~is_first]
    return _Distinct(
        kept, index, points[dropped[np.abs(points[dropped, 2] - kept[index[dropped], 2]) > SAME_HEIGHT]]
    )


def dense_part(page: Page, cloud: Floats, lines: SurveyTin, spans: Spans) -> tuple[SurveyTin, Rim]:
    """A page's dense triangles. `cloud` and `lines` are all that lies within its halo, or more."""
    window = window_of(page)
    if not len(cloud):
        return NO_TIN, Rim(np.empty((0, 3)), np.empty(0, bool), np.empty((0, 2, 3)), np.array(0))
    is_given = np.arange(len(lines.vertices) + len(cloud)) < len(lines.vertices)
    points, index, above = _distinct(np.vstack([lines.vertices, cloud]), is_given)
    in_cloud = np.ones(len(points), bool)
    in_cloud[index[is_given]] = False
    x, y = on_lattice(points)
    mesh = triangulate(x, y, index[lines.lines])
    is_dense = np.empty(len(mesh.corners) + 1, bool)  # The last stands for the outside.
    _find_dense(x, y, in_cloud, mesh.corners, spans.dense * LATTICE, is_dense)

    is_own = within(points, window) & in_cloud
    triangle, side = np.nonzero(is_dense[:-1, None] & ~is_dense[mesh.neighbours])
    ends = np.column_stack([mesh.corners[triangle, side], mesh.corners[triangle, (side + 1) % 3]])
    triangles = mesh.corners.compress(is_dense[:-1], axis=0)
    is_inner = np.zeros(len(points), bool)
    is_inner[triangles.ravel()] = True
    is_inner[ends] = False
    is_sample, on_rim = ~wall_tops(points), is_own & ~is_inner
    unheld = np.count_nonzero(is_own & is_inner & ~is_sample) + np.count_nonzero(within(above, window))
    rim = Rim(points[on_rim], is_sample[on_rim], points[ends[is_own[ends[:, 0]]]], np.array(unheld))
    return SurveyTin(points, is_own & is_inner & is_sample, triangles, NO_PAIRS), rim


@kernel
def _find_dense(x: Ints, y: Ints, in_cloud: Bools, corners: Array, diameter: float, is_dense: Bools) -> None:
    is_dense[-1] = False
    for t in range(len(corners)):
        a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
        ab = float((x[b] - x[a]) ** 2 + (y[b] - y[a]) ** 2)
        bc = float((x[c] - x[b]) ** 2 + (y[c] - y[b]) ** 2)
        ca = float((x[a] - x[c]) ** 2 + (y[a] - y[c]) ** 2)
        product = min(ab * bc * ca, bc * ca * ab, ca * ab * bc)  # The same from any first corner.
        twice_area = float((x[b] - x[a]) * (y[c] - y[a]) - (y[b] - y[a]) * (x[c] - x[a]))
        is_dense[t] = product <= (diameter * twice_area) ** 2 and in_cloud[a] and in_cloud[b] and in_cloud[c]


def sparse_part(lines: Linework, rims: Sequence[Rim], spans: Spans) -> Sparse:
    """The triangles that are not dense, within the outline."""
    sides = np.vstack([np.empty((0, 3)), *(rim.sides.reshape(-1, 3) for rim in rims)])
    given = np.vstack([lines.points, sides, *(rim.points for rim in rims)])
    segments = np.vstack([lines.segments, len(lines.points) + np.arange(len(sides)).reshape(-1, 2)])
    first_rim = len(lines.segments)

    def triangulated(given: Floats) -> tuple[_Distinct, Triangulation]:
        found = _distinct(given, _flags(lines.segments, given))
        return found, triangulate(*on_lattice(found.points), found.ranks[segments])

    (points, index, above), mesh = triangulated(given)
    touches_line = _flags(index[lines.segments], points)[mesh.corners].any(axis=1)
    max_edge, max_gap = _limits(_lengths(points, mesh)[touches_line], spans)
    is_covered, kept = _choose(points, mesh, index[segments], first_rim, max_edge, max_gap)
    on_contour = _flags(index[lines.segments[lines.is_contour]], points)
    if len(added := summit_points(points, mesh, kept, on_contour, lines.interval)):
        (points, index, _), mesh = triangulated(np.vstack([given, added]))
        is_covered, kept = _choose(points, mesh, index[segments], first_rim, max_edge, max_gap)

    # A wall's foot is a sample only if no line holds it. A page may know of walls that have no foot here.
    is_wall = np.where(_flags(index[lines.segments], points), on_walls(points), wall_tops(points))
    of_rims = np.concatenate([np.empty(0, bool), *(rim.is_sample for rim in rims)])
    is_wall[index[len(lines.points) + len(sides) + np.flatnonzero(~of_rims)]] = True
    is_used, is_own = _flags(mesh.corners[kept], points), kept & ~is_covered
    is_held = ((mesh.segments >= 0) & (mesh.segments < first_rim)) | (_lengths(points, mesh) > _LONG)
    held = np.unique(np.sort(sides_of(mesh.corners[is_own])[is_held[is_own]], axis=1), axis=0)
    return Sparse(
        SurveyTin(points, is_used & ~is_wall, mesh.corners[is_own], held),
        outer_sides(points, mesh.corners[kept]),
        unheld=int(np.count_nonzero(is_used & is_wall)) + len(above),
        lone=int(np.count_nonzero(~is_used)),
    )


def _flags(indices: Ints, points: Floats) -> Bools:
    """For each point: whether it is among the `indices`."""
    return np.bincount(indices.ravel(), minlength=len(points)) > 0


def _lengths(points: Floats, mesh: Triangulation) -> Floats:
    """Of each side, but 0 on a segment."""
    corners = (points[:, 0] + 1j * points[:, 1])[mesh.corners]
    return np.where(mesh.segments < 0, np.abs(corners - np.roll(corners, -1, axis=1)), 0)


def _limits(between_lines: Floats, spans: Spans) -> tuple[float, float]:
    """`max_edge` and `max_gap`, given the sides of the triangles that touch a line."""
    long_side = np.quantile(between_lines.max(axis=1), 0.9) if between_lines.size else 0
    max_edge = spans.max_edge or max(spans.usual_edge, _CONTOUR_EDGES * float(long_side))
    return max_edge, spans.max_gap or max(spans.usual_gap, _GAP_EDGES * max_edge)


def _choose(
    points: Floats, mesh: Triangulation, segments: Ints, first_rim: int, max_edge: float, max_gap: float
) -> tuple[Bools, Bools]:
    """The triangles that lie over dense ones, and all those that are kept. Segments end with the rim's."""
    on_rim = mesh.segments >= first_rim
    triangle, side = np.nonzero(on_rim)
    is_left = mesh.corners[triangle, side] == segments[mesh.segments[triangle, side], 0]
    is_covered = flood(mesh, np.unique(triangle[is_left]), on_rim)
    lengths = _lengths(points, mesh)
    lengths[is_covered] = 0
    mesh = mesh._replace(segments=np.where(on_rim, -1, mesh.segments))
    return is_covered, trimmed(mesh, lengths, max_edge, max_gap)
