"""Where a survey's ground ends: which triangles are kept, and the polygons that they cover."""

import heapq
from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats
from cook.sources.surveys.delaunay import Triangulation
from cook.sources.surveys.tin import LATTICE, on_lattice, sides_of

_CRACK = 0.01  # Cells. A gap or an overlap this thin comes of rounding, as where a corner lies on a side.


class Overlap(Exception):
    """Its argument is the column and row of a point under two triangles."""


def trimmed(mesh: Triangulation, lengths: Floats, max_edge: float, max_gap: float) -> Bools:
    """The triangles that are kept. `lengths` are those of their sides; 0 for one that is not to be crossed.

    A triangle with a side over `max_gap` goes. Then sides over `max_edge` are taken off the outline, the
    longest first, but for the last triangle of a point or of a line.
    """
    kept = lengths.max(axis=1) <= max_gap
    uses = np.bincount(mesh.corners[kept].ravel())
    is_open = (mesh.neighbours < 0) | ~kept[mesh.neighbours]
    long_sides = np.nonzero(kept[:, None] & is_open & (lengths > max_edge))
    heap = list(zip((-lengths[long_sides]).tolist(), long_sides[0].tolist(), strict=True))
    heapq.heapify(heap)
    while heap:
        _, triangle = heapq.heappop(heap)
        corners, neighbours = mesh.corners[triangle], mesh.neighbours[triangle]
        has_neighbour = (neighbours >= 0) & kept[neighbours]
        holds_line = (mesh.segments[triangle] >= 0) & ~has_neighbour
        if not kept[triangle] or uses[corners].min() == 1 or holds_line.any():
            continue
        kept[triangle] = False
        uses[corners] -= 1
        for side in np.flatnonzero(has_neighbour & (lengths[triangle] > max_edge)):
            heapq.heappush(heap, (-lengths[triangle, side], neighbours[side]))
    return kept


def outer_sides(points: Floats, triangles: Array) -> Floats:
    """The sides that no other triangle has the other way round, as [side, end, (column, row)]."""
    column, row = on_lattice(points)
    places, place = np.unique(column + 1j * row, return_inverse=True)
    start, end = sides_of(place[triangles]).reshape(-1, 2).T
    pairs, pair = np.unique(
        np.minimum(start, end) * places.size + np.maximum(start, end), return_inverse=True
    )
    excess = np.bincount(pair, np.sign(end - start)).astype(np.int64)
    ends = np.column_stack(np.divmod(pairs, places.size))
    ends[excess < 0] = ends[excess < 0, ::-1]
    sides = places[np.repeat(ends, np.abs(excess), axis=0)] / LATTICE
    return np.stack([sides.real, sides.imag], axis=-1)


def polygons_within(sides: Floats) -> Any:
    """The area that `outer_sides` go round. Raises `Overlap` if they go round some of it twice."""
    if not len(sides):
        return shapely.Polygon()
    lines = shapely.linestrings(sides)
    parts = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.union_all(lines))))
    inside = shapely.get_coordinates(shapely.point_on_surface(parts))
    far = np.column_stack([np.full(len(parts), sides[..., 0].max() + 1), inside[:, 1]])
    part, side = shapely.STRtree(lines).query(shapely.linestrings(np.stack([inside, far], axis=1)))
    start, end = (sides[side, k] - inside[part] for k in range(2))
    upward = (end[:, 1] > 0).astype(int) - (start[:, 1] > 0)
    is_ahead = upward * (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) > 0
    winding = np.bincount(part, upward * is_ahead, len(parts))
    is_crack = 2 * shapely.area(parts) < _CRACK * shapely.length(parts)
    if (twice := (winding > 1) & ~is_crack).any():
        raise Overlap(inside[twice.argmax()])
    return shapely.normalize(shapely.union_all(parts[(winding > 0) | is_crack]))
