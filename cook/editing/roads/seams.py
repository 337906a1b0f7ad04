"""Joins overlapping beds into one continuous surface.

Where two beds overlap at grade, the main one keeps its shape. The part of its edge that lies in the side
road's bed is their *seam*, and the side road is warped to have the main road's height all along it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.editing.roads.junctions import AT_GRADE
from cook.editing.roads.pavement import NO_AREAS, Areas, Joins, Pavement
from cook.editing.roads.polylines import Polylines, simplify
from cook.editing.roads.warp import NO_WARP, Warp
from cook.geometry import ring_segments

_CONTACT = 1e-3  # Metres. Beds this close count as touching.
_SLACK = 0.02  # Metres outside a bed at which its height may be asked for.
_SEAM_ERROR = 5e-4  # Metres by which the two beds may differ along a seam.
_ADDED_GRADE = 0.03  # A warp is long enough to add no more than this to the side road's grade...
_LONGEST_WARP = 8  # ...unless that takes more than this many widths.
_SHORTEST_WARP = 2.5  # Widths. A gentle line then gains only a third of its own grade.
_SLIGHT = 0.02  # Metres. A smaller correction fades within one width.


class EarlierBed(NamedTuple):
    """The part of an earlier step's beds that is near a new pavement."""

    polygons: Any
    labels: list[str]
    heights: Callable[[Floats, Floats, float], Floats]
    at_grade: float  # Metres of height difference up to which it is joined; negative for never.


class Crossing(NamedTuple):
    """An overlap of two beds that are too far apart in height to join."""

    piece: int
    other: str  # The label of the other bed.
    x: float
    y: float
    gap: float  # Metres.


class _Surfaces:
    """The pavement's own pieces and then the earlier beds' polygons, in one numbering."""

    def __init__(self, pavement: Pavement, earlier: Sequence[EarlierBed]) -> None:
        self.pavement, self.earlier, self.own = pavement, earlier, len(pavement.polygons)
        counts = [self.own, *(len(bed.polygons) for bed in earlier)]
        self.polygons = np.concatenate([pavement.polygons, *(bed.polygons for bed in earlier)])
        self.labels = pavement.labels + [label for bed in earlier for label in bed.labels]
        self.at_grade = np.repeat([AT_GRADE, *(bed.at_grade for bed in earlier)], counts)
        self._bed = np.repeat(np.arange(len(counts)) - 1, counts)

    def rise(self, xy: Floats, side: Ints, main: Ints) -> Floats:
        """Return how far each `main` lies above each `side` at points on both, before any new warp."""
        (x, y), heights = xy.T, np.empty(len(xy))
        for bed in np.unique(self._bed[main]):
            some = self._bed[main] == bed
            if bed < 0:
                heights[some] = self.pavement.on_piece(x[some], y[some], main[some], _SLACK)[0]
            else:
                heights[some] = self.earlier[bed].heights(x[some], y[some], _SLACK)
        return np.nan_to_num(heights - self.pavement.on_piece(x, y, side, _SLACK)[0])


def join(pavement: Pavement, earlier: Sequence[EarlierBed]) -> tuple[Joins, list[Crossing]]:
    """Return what joins a pavement's pieces to one another and to earlier beds, and what cannot be joined."""
    surfaces = _Surfaces(pavement, earlier)
    overlaps, side, main = _overlaps(surfaces)
    if not len(overlaps):
        return Joins(NO_WARP, NO_AREAS, NO_AREAS), []
    xy, overlap = shapely.get_coordinates(overlaps, return_index=True)
    rise = surfaces.rise(xy, side[overlap], main[overlap])
    first = np.flatnonzero(np.diff(overlap, prepend=-1))
    gaps = np.maximum(np.minimum.reduceat(rise, first), -np.maximum.reduceat(rise, first)).clip(0)
    own = main < surfaces.own
    both_draped = own & pavement.draped[side] & pavement.draped[np.where(own, main, 0)]
    joined = both_draped | (gaps <= surfaces.at_grade[main])

    joins = Joins(
        _warp(surfaces, overlaps[joined], side[joined], main[joined]),
        Areas(overlaps[joined & ~own], side[joined & ~own]),
        Areas(overlaps[~joined], np.where(own, main, side)[~joined]),
    )
    apart = np.flatnonzero(~joined & (surfaces.at_grade[main] >= 0))
    points = shapely.get_coordinates(shapely.point_on_surface(overlaps[apart]))
    gaps = np.abs(surfaces.rise(points, side[apart], main[apart]))
    return joins, [
        Crossing(side[i], surfaces.labels[main[i]], x, y, gap)
        for i, (x, y), gap in zip(apart, points.tolist(), gaps.tolist(), strict=True)
    ]


def _overlaps(surfaces: _Surfaces) -> tuple[Any, Ints, Ints]:
    """Return each connected overlap of two surfaces, the piece that yields there, and the main surface."""
    pavement = surfaces.pavement
    contact = _CONTACT / min(pavement.space.scale(pavement.box.centre[1]))
    contact = 2.0 ** np.ceil(np.log2(contact))  # Rounded, so that a far edit does not change it.
    side, main = shapely.STRtree(surfaces.polygons).query(pavement.polygons, "dwithin", contact / 2)
    order = np.lexsort((main, side))
    side, main = (each[order][main[order] > side[order]] for each in (side, main))
    pieces, piece = np.unique(side, return_inverse=True)
    grown = shapely.buffer(pavement.polygons[pieces], contact, join_style="mitre", mitre_limit=1.5)
    parts, pair = shapely.get_parts(
        shapely.intersection(grown[piece], surfaces.polygons[main]), return_index=True
    )
    solid = shapely.area(parts) > 0
    return parts[solid], side[pair[solid]], main[pair[solid]]


def _warp(surfaces: _Surfaces, overlaps: Any, side: Ints, main: Ints) -> Warp:
    pavement, space = surfaces.pavement, surfaces.pavement.space
    start, end, overlap = _seams(pavement, overlaps, side)
    if not overlap.size:
        return NO_WARP
    widths = pavement.widths[side[overlap]]
    seams = Polylines.of_segments(start, end, space).subdivided(widths / 16)
    side, main = side[overlap[seams.owner]], main[overlap[seams.owner]]
    unwarped = surfaces.rise(seams.points, side, main)

    # A main road may itself be warped, as the side road of another. Repeat until no correction changes.
    warp, corrections, stale = NO_WARP, np.zeros(len(side)), np.ones(len(side), bool)
    while stale.any():
        x, y = seams.points[stale].T
        new = np.round(unwarped[stale] + warp.at(x, y, main[stale], space), 4)
        changed = side[stale][new != corrections[stale]]
        corrections[stale] = new
        warp = _interpolating(seams, corrections, side, overlap[seams.owner], pavement)
        stale = np.isin(main, changed)
    return warp


def _seams(pavement: Pavement, overlaps: Any, side: Ints) -> tuple[Floats, Floats, Ints]:
    """The segments of the overlaps' outlines that lie on the side road's bed, and the overlap of each."""
    start, end, overlap = ring_segments(overlaps)
    x, y = ((start + end) / 2).T
    on_bed: Bools = pavement.on_piece(x, y, side[overlap], _SLACK)[1] < _CONTACT / 2
    return start[on_bed], end[on_bed], overlap[on_bed]


def _interpolating(
    seams: Polylines, corrections: Floats, side: Ints, overlap: Ints, pavement: Pavement
) -> Warp:
    """Return the warp that has these corrections at the seams' vertices."""
    largest = np.zeros(overlap.max() + 1)
    np.maximum.at(largest, overlap, np.abs(corrections))
    widths = pavement.widths[side]
    shortest = np.where(largest[overlap] > _SLIGHT, _SHORTEST_WARP, 1) * widths
    gentle = 1.5 * largest[overlap] / _ADDED_GRADE  # At its steepest, the fade is 1.5 times its mean grade.
    radius = np.clip(gentle, shortest, _LONGEST_WARP * widths)
    needed = np.flatnonzero(np.isin(side, side[np.abs(corrections) > _SEAM_ERROR]))
    if not needed.size:
        return NO_WARP
    lines = seams._replace(points=np.column_stack([seams.points, corrections])).where(needed)
    kept = simplify(lines, _SEAM_ERROR, pavement.space)
    lines, vertex = lines.where(kept), needed[kept]
    a = lines.segments
    return Warp.of(lines.points[a], lines.points[a + 1], radius[vertex[a]], side[vertex[a]], pavement.space)
