"""Stations: the points along centre lines at which heights are solved, and the graph that links them."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.ground import EditedSurface
from cook.editing.roads.junctions import Junctions
from cook.editing.roads.polylines import Polylines, lengths, offsets_of
from cook.editing.space import Space
from cook.errors import InputError
from cook.jit import kernel
from cook.jit.heap import Heap, pop, push

MAX_STATIONS = 4_000_000  # In one step.
_SNAP = 0.02  # Metres. Stations are no closer.


class Links(NamedTuple):
    """Weighted edges between stations."""

    start: Ints
    end: Ints
    weight: Floats

    @classmethod
    def all_of(cls, *groups: "Links") -> "Links":
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def reversed(self) -> "Links":
        return Links(self.end, self.start, self.weight)

    def lower_envelope(self, heights: Floats) -> Floats:
        """Return the highest values, nowhere above `heights`, that rise along no link by over its weight.

        It is Dijkstra's algorithm from all stations at once. A height of NaN sets no limit. scipy's cannot
        start from heights below 0, and shifting them would let a distant station change every last bit.
        """
        count = max(len(heights), self.start.max() + 1, self.end.max() + 1)
        known = np.flatnonzero(~np.isnan(heights))
        envelope = np.full(count, np.inf)
        envelope[known] = heights[known]
        order = np.argsort(self.start)
        first = np.searchsorted(self.start[order], np.arange(count + 1))
        room = count + len(order)
        heap = Heap(np.empty(room), np.empty(room, int))
        _shorten(envelope, first, self.end[order], self.weight[order], heap)
        return envelope[: len(heights)]


def place_stations(
    lines: Polylines, half_cells: tuple[Ints, Floats], half_widths: Floats, junctions: Junctions, space: Space
) -> tuple[Polylines, Ints]:
    """Return stations at `every_half_cell` and at junctions, and the two that each junction joins.

    A junction's line that is not among `lines` gets the station −1.
    """
    line, along = half_cells
    own = junctions.lines <= lines.owner[-1]
    joins = junctions.lines[own], junctions.along[own]
    line, along = np.append(line, joins[0]), np.round(np.append(along, joins[1]) / _SNAP) * _SNAP
    a, clear = lines.segment_at(line, along), _mitres(lines, space) * half_widths[lines.owner] + _SNAP
    free = (along > lines.along[a] + clear[a]) & (along < lines.along[a + 1] - clear[a + 1])
    stations, _ = lines.with_vertices(line[free], along[free])

    nodes, a = np.full(own.shape, -1), stations.segment_at(*joins)
    nodes[own] = a + (2 * joins[1] > stations.along[a] + stations.along[a + 1])
    return stations, nodes


def links_along(stations: Polylines) -> Links:
    """Return links from each station to the next on its line, weighted by their metres."""
    start = stations.segments
    return Links(start, start + 1, stations.along[start + 1] - stations.along[start])


def links_across(nodes: Ints, metres: Floats) -> Links:
    """Return a link for each junction of two stations."""
    both = (nodes >= 0).all(axis=1)
    return Links(nodes[both, 0], nodes[both, 1], metres[both])


def links_over(spans: list[Floats], stations: Polylines, space: Space) -> Links:
    """A link for each bridge or tunnel. It ends at a station, or at a new node shared with other spans."""
    points = stations.points[:, :2].tolist() if spans else []
    node_at = {tuple(point): node for node, point in enumerate(points)}
    tips = (tuple(line[end, :2].tolist()) for line in spans for end in (0, -1))
    nodes = np.array(
        [node_at.setdefault(tip, len(stations.owner) + n) for n, tip in enumerate(tips)], np.intp
    )
    return Links(nodes[::2], nodes[1::2], np.array([lengths(line, space).sum() for line in spans]))


def pinned_heights(count: int, nodes: Ints, junctions: Junctions, lines: Polylines) -> Floats:
    """Return, for each of `count` stations, the height of a line without stations that it meets; else NaN."""
    pins, fixed = np.full(count, np.nan), (nodes < 0) & (nodes[:, ::-1] >= 0)
    heights = lines.at(junctions.lines[fixed], junctions.along[fixed]).points[:, 2]
    np.fmax.at(pins, nodes[:, ::-1][fixed], heights)
    return pins


def every_half_cell(lines: Polylines, ground: EditedSurface) -> tuple[Ints, Floats]:
    """Return lines and chainages half a cell apart, by the cells of the finest source at each.

    It refuses lines that are too long, so it comes before the search for junctions, which takes more memory.
    """
    found = []
    for spacing in sorted({min(grid.spacing) for grid in ground.grids}, reverse=True):
        fine = ground.spacing_at(*lines.middles.T) <= spacing
        if np.diff(lines.along)[lines.segments[fine]].sum() > MAX_STATIONS * spacing / 2:
            limit = MAX_STATIONS * spacing / 2000
            raise InputError(f"the lines are longer than the limit of {limit:,.0f} km; use several steps")
        found.append(lines.between(np.where(fine, spacing / 2, np.inf)))
        lines, _ = lines.with_vertices(*found[-1])
    line, along = zip(*found, strict=True)
    return np.concatenate(line), np.concatenate(along)


def _mitres(lines: Polylines, space: Space) -> Floats:
    """The half widths on either side of each vertex that its corner takes up, where no station fits."""
    dx, dy = offsets_of(lines.points[:-1], lines.points[1:], space)
    mitres = np.pad(np.abs(np.tan(np.diff(np.arctan2(dy, dx)) / 2)), 1)
    return np.where((mitres < 2) & ~lines.tips, mitres, 0) * 1.25


@kernel
def _shorten(distances: Floats, first: Ints, ends: Ints, weights: Floats, heap: Heap) -> None:
    """Lower each node's distance to the least that any path gives it.

    Node n's links are those from `first[n]` to `first[n + 1]`. `heap` has room for all nodes and links.
    """
    size = 0
    for node in range(len(distances)):
        if distances[node] < np.inf:
            push(heap, size, distances[node], node)
            size += 1
    while size:
        size -= 1
        distance, node = heap.keys[0], pop(heap, size)
        if distance > distances[node]:
            continue
        for link in range(first[node], first[node + 1]):
            further = distance + weights[link]
            if further < distances[ends[link]]:
                distances[ends[link]] = further
                push(heap, size, further, ends[link])
                size += 1
