"""Heights for lines that have none: the ground, smoothed and held to a greatest grade.

The lines are graded as one network, so roads that meet do so at one height. Of all profiles within the
grade, the highest that nowhere passes above the ground and the lowest that nowhere passes below it are
shortest-path problems. Their mean shares each obstacle between cut and fill, and is the ground itself
wherever that is gentle enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.editing.roads.junctions import Junctions, find_junctions
from cook.editing.roads.polylines import Lines, lengths, running_sum, simplified, steps_of
from cook.editing.space import Space
from cook.errors import InputError

MAX_STATIONS = 4_000_000  # Points at which one corridor reads the ground.
_SNAP = 0.02  # Metres. Stations are no closer.


class Route(NamedTuple):
    """A bed's centre line."""

    line: Floats  # x, y and, once it has them, heights.
    half_width: float
    cant: float  # Metres that the bed rises for each metre toward the side where y is greater, going along x.
    label: str

    @property
    def has_heights(self) -> bool:
        return self.line.shape[1] == 3


class _Edges(NamedTuple):
    start: Ints
    end: Ints
    metres: Floats


@dataclass(frozen=True)
class Grading:
    """How lines are laid on the ground."""

    ground: Callable[[Floats, Floats], Floats]
    space: Space
    spacing: float  # Metres between the ground's samples.
    max_grade: float
    smoothing: float

    def drape(self, routes: list[Route], fixed: list[Route], spans: list[Floats]) -> list[Floats]:
        """The routes' lines with heights, which are NaN where no ground is linked to a line.

        They meet the `fixed` routes, which have heights, as far as the grade allows. `spans` are bridges and
        tunnels, which carry the grade from one route's end to another's.
        """
        bare = [np.column_stack([route.line, np.zeros(len(route.line))]) for route in routes]
        every = Lines.of(bare + [route.line for route in fixed], self.space)
        half_widths = np.array([route.half_width for route in routes + fixed])
        junctions = find_junctions(every, half_widths, len(routes), self.space)
        stations, nodes = self._stations(every.where(every.owner < len(routes)), half_widths, junctions)
        points = stations.points  # Their heights are filled in, in turn.
        points[:, 2] = self.ground(points[:, 0], points[:, 1])
        wanted = self._smoothed(stations)

        edges = [_along(stations), _across(nodes), self._over(spans, stations)]
        network = _Network(_Edges(*map(np.concatenate, zip(*edges, strict=True))), self.max_grade)
        lowest, highest = network.envelopes(wanted)
        with np.errstate(invalid="ignore"):
            heights = (lowest + highest) / 2
        if fixed:
            floor, ceiling = network.envelopes(_pins(len(points), nodes, junctions, every))
            heights = np.minimum(np.maximum(heights, floor), ceiling)
        points[:, 2] = heights
        joins = np.isin(np.arange(len(points)), nodes)
        return simplified(stations, np.full(len(routes), max(0.01, self.spacing / 500)), self.space, joins)

    def _stations(self, lines: Lines, half_widths: Floats, junctions: Junctions) -> tuple[Lines, Ints]:
        """The points at which lines get a height, and which of them each junction joins, or −1."""
        if lines.along[lines.tips].sum() > MAX_STATIONS * self.spacing / 2:
            limit = MAX_STATIONS * self.spacing / 2000
            raise InputError(f"the lines are longer than the limit of {limit:,.0f} km; use several steps")
        own = junctions.lines <= lines.owner[-1]
        joins = junctions.lines[own], junctions.along[own]
        line, along = lines.between(self.spacing / 2)
        line, along = np.append(line, joins[0]), np.round(np.append(along, joins[1]) / _SNAP) * _SNAP
        a, clear = lines.segment_at(line, along), self._mitres(lines) * half_widths[lines.owner] + _SNAP
        free = (along > lines.along[a] + clear[a]) & (along < lines.along[a + 1] - clear[a + 1])
        stations, _ = lines.with_vertices(line[free], along[free])

        nodes, a = np.full(own.shape, -1), stations.segment_at(*joins)
        nodes[own] = a + (2 * joins[1] > stations.along[a] + stations.along[a + 1])
        return stations, nodes

    def _mitres(self, lines: Lines) -> Floats:
        """The half widths on either side of each vertex that its corner takes up, where no station fits."""
        dx, dy = steps_of(lines.points[:-1], lines.points[1:], self.space)
        mitres = np.pad(np.abs(np.tan(np.diff(np.arctan2(dy, dx)) / 2)), 1)
        return np.where((mitres < 2) & ~lines.tips, mitres, 0) * 1.25

    def _smoothed(self, stations: Lines) -> Floats:
        """A moving mean whose window shrinks at the ends, so that those and even slopes stay as they are."""
        heights = stations.points[:, 2].copy()
        known = np.flatnonzero(~np.isnan(heights))
        lines = stations.where(known)
        if not self.smoothing or not (inner := np.flatnonzero(~lines.tips)).size:
            return heights
        s, z, line = lines.along, heights[known], lines.owner[inner]
        first, last = np.searchsorted(lines.owner, line), np.searchsorted(lines.owner, line, "right") - 1
        half = np.minimum(self.smoothing / 2, np.minimum(s[inner] - s[first], s[last] - s[inner]))
        integral = running_sum(np.diff(s) * (z[1:] + z[:-1]) / 2, lines.owner)

        def up_to(along: Floats) -> Floats:
            a = lines.segment_at(line, along)
            past = along - s[a]
            return integral[a] + past * (z[a] + (z[a + 1] - z[a]) * past / (s[a + 1] - s[a]) / 2)

        heights[known[inner]] = (up_to(s[inner] + half) - up_to(s[inner] - half)) / (2 * half)
        return heights

    def _over(self, spans: list[Floats], stations: Lines) -> _Edges:
        """A span ends at a station, or else at a node of its own, where other spans may go on."""
        if not spans:
            return _Edges(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        node_at = {
            position: node for node, position in enumerate(map(tuple, stations.points[:, :2].tolist()))
        }
        tips = (tuple(line[end, :2].tolist()) for line in spans for end in (0, -1))
        nodes = np.array([node_at.setdefault(tip, len(stations.owner) + n) for n, tip in enumerate(tips)])
        return _Edges(nodes[::2], nodes[1::2], np.array([lengths(line, self.space).sum() for line in spans]))


def _along(stations: Lines) -> _Edges:
    start = stations.segments
    return _Edges(start, start + 1, stations.along[start + 1] - stations.along[start])


def _across(nodes: Ints) -> _Edges:
    start, end = np.unique(np.sort(nodes[(nodes >= 0).all(axis=1)]), axis=0).T
    return _Edges(start, end, np.zeros(len(start)))


def _pins(stations: int, nodes: Ints, junctions: Junctions, lines: Lines) -> Floats:
    """At each station, the height of a fixed route that it meets; else NaN."""
    pins, fixed = np.full(stations, np.nan), (nodes < 0) & (nodes[:, ::-1] >= 0)
    np.fmax.at(
        pins, nodes[:, ::-1][fixed], lines.at(junctions.lines[fixed], junctions.along[fixed]).points[:, 2]
    )
    return pins


class _Network(NamedTuple):
    edges: _Edges
    max_grade: float

    def envelopes(self, heights: Floats) -> tuple[Floats, Floats]:
        """The lowest profile within the grade nowhere under `heights`, and the highest nowhere over."""
        return -self._under(-heights), self._under(heights)

    def _under(self, heights: Floats) -> Floats:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        source = max(len(heights), self.edges.start.max() + 1, self.edges.end.max() + 1)
        known = np.flatnonzero(~np.isnan(heights))
        lift = 2.0**14  # Weights must be positive. A fixed lift keeps far lines from changing the last bits.
        while known.size and heights[known].min() <= -lift:
            lift *= 2**8
        start = np.concatenate([self.edges.start, np.full(known.size, source)]).astype(np.int32)
        end = np.concatenate([self.edges.end, known]).astype(np.int32)
        weights = np.concatenate([self.edges.metres * self.max_grade + 1e-30, heights[known] + lift])
        graph = csr_array((weights, (start, end)), shape=(source + 1, source + 1))
        return dijkstra(graph, directed=False, indices=source)[: len(heights)] - lift
