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
from cook.errors import InputError
from cook.recipe.roads.junctions import Junctions, find_junctions
from cook.recipe.roads.polylines import at_chainage, chainage, joined, parted, steps_of, subdivided, thinned
from cook.recipe.space import Space

MAX_STATIONS = 4_000_000  # Places at which one corridor reads the ground.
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
        everything = routes + fixed
        chainages = [chainage(route.line, self.space) for route in everything]
        if sum(along[-1] for along in chainages[: len(routes)]) > MAX_STATIONS * self.spacing / 2:
            limit = MAX_STATIONS * self.spacing / 2000
            raise InputError(f"the lines are longer than the limit of {limit:,.0f} km; use several steps")
        half_widths = np.array([route.half_width for route in everything])
        junctions = find_junctions([route.line for route in everything], chainages, half_widths, self.space)
        stations, nodes = self._stations(routes, chainages, junctions)
        points, owner = joined(
            [at_chainage(r.line, *s) for r, *s in zip(routes, chainages, stations, strict=False)]
        )
        grounds = parted(self.ground(points[:, 0], points[:, 1]), owner)
        wanted = np.concatenate([self._smoothed(*line) for line in zip(stations, grounds, strict=True)])

        edges = [_along(np.concatenate(stations), owner), _across(nodes), self._over(spans, points)]
        network = _Network(_Edges(*map(np.concatenate, zip(*edges, strict=True))), self.max_grade)
        lowest, highest = network.envelopes(wanted)
        with np.errstate(invalid="ignore"):
            heights = (lowest + highest) / 2
        if fixed:
            floor, ceiling = network.envelopes(_pins(len(points), nodes, junctions, everything, chainages))
            heights = np.minimum(np.maximum(heights, floor), ceiling)
        return self._thinned(np.column_stack([points, heights]), owner, nodes)

    def _stations(
        self, routes: list[Route], chainages: list[Floats], junctions: Junctions
    ) -> tuple[list[Floats], Ints]:
        """The chainages at which each route gets a height, and each junction's indices among them all."""
        lines, along = junctions.lines.ravel(), junctions.along.ravel()
        order = np.argsort(lines, kind="stable")
        bounds = np.searchsorted(lines[order], np.arange(len(routes) + 1))
        stations, nodes, count = [], np.full(lines.size, -1), 0
        for index, route in enumerate(routes):
            own, vertices = order[bounds[index] : bounds[index + 1]], chainages[index]
            extra = np.concatenate([subdivided(vertices, self.spacing / 2), along[own]])
            extra = np.unique(np.round(extra / _SNAP)) * _SNAP
            after = np.searchsorted(vertices, extra).clip(1, len(vertices) - 1)
            clear = self._mitres(route) + _SNAP
            free = (extra > vertices[after - 1] + clear[after - 1]) & (extra < vertices[after] - clear[after])
            stations.append(chosen := np.sort(np.concatenate([vertices, extra[free]])))
            nodes[own] = count + np.searchsorted((chosen[1:] + chosen[:-1]) / 2, along[own])
            count += len(chosen)
        return stations, nodes.reshape(-1, 2)

    def _mitres(self, route: Route) -> Floats:
        """The metres on either side of each vertex that its corner takes up, and where no station fits."""
        dx, dy = steps_of(route.line[:-1], route.line[1:], self.space)
        mitres = np.zeros(len(route.line))
        mitres[1:-1] = np.abs(np.tan(np.diff(np.arctan2(dy, dx)) / 2))
        return np.where(mitres < 2, mitres, 0) * 1.25 * route.half_width

    def _smoothed(self, along: Floats, heights: Floats) -> Floats:
        """A moving mean whose window shrinks at the ends, so that those and even slopes stay as they are."""
        known = ~np.isnan(heights)
        s, z = along[known], heights[known]
        if not self.smoothing or len(s) < 3:
            return heights
        half = np.minimum(self.smoothing / 2, np.minimum(s - s[0], s[-1] - s))[1:-1]
        integral = np.concatenate([[0], np.cumsum(np.diff(s) * (z[1:] + z[:-1]) / 2)])
        ends = s[1:-1] + np.stack([-half, half])
        before = np.maximum(np.searchsorted(s, ends, "right") - 1, 0)
        start, stop = integral[before] + (ends - s[before]) * (z[before] + np.interp(ends, s, z)) / 2
        smoothed = heights.copy()
        smoothed[np.flatnonzero(known)[1:-1]] = (stop - start) / (2 * half)
        return smoothed

    def _over(self, spans: list[Floats], points: Floats) -> _Edges:
        node_at = {place: node for node, place in enumerate(map(tuple, points.tolist()))} if spans else {}
        ends = [(node_at.get(tuple(line[0, :2]), -1), node_at.get(tuple(line[-1, :2]), -1)) for line in spans]
        start, end = np.array(ends, dtype=np.intp).reshape(-1, 2).T
        metres, lands = (
            np.array([chainage(line, self.space)[-1] for line in spans]),
            (start >= 0) & (end >= 0),
        )
        return _Edges(start[lands], end[lands], metres[lands])

    def _thinned(self, points: Floats, owner: Ints, nodes: Ints) -> list[Floats]:
        keep = np.zeros(len(points), bool)
        keep[nodes[nodes >= 0]] = True
        tolerance = np.full(owner[-1] + 1, max(0.01, self.spacing / 500))
        return thinned(parted(points, owner), tolerance, self.space, keep)


def _along(chainages: Floats, owner: Ints) -> _Edges:
    start = np.flatnonzero(owner[1:] == owner[:-1])
    return _Edges(start, start + 1, chainages[start + 1] - chainages[start])


def _across(nodes: Ints) -> _Edges:
    start, end = np.unique(np.sort(nodes[(nodes >= 0).all(axis=1)]), axis=0).T
    return _Edges(start, end, np.zeros(len(start)))


def _pins(
    count: int, nodes: Ints, junctions: Junctions, routes: list[Route], chainages: list[Floats]
) -> Floats:
    """At each station, the height of a fixed route that it meets; else NaN."""
    pins = np.full(count, np.nan)
    for row, side in zip(*np.nonzero((nodes < 0) & (nodes[:, ::-1] >= 0)), strict=True):
        line, node = junctions.lines[row, side], nodes[row, 1 - side]
        pins[node] = np.fmax(
            pins[node], np.interp(junctions.along[row, side], chainages[line], routes[line].line[:, 2])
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

        source, known = len(heights), np.flatnonzero(~np.isnan(heights))
        lift = (
            2.0**14
        )  # Weights must be positive. One fixed lift keeps far lines from changing the last bits.
        while known.size and heights[known].min() <= -lift:
            lift *= 2**8
        start = np.concatenate([self.edges.start, np.full(known.size, source)]).astype(np.int32)
        end = np.concatenate([self.edges.end, known]).astype(np.int32)
        weights = np.concatenate([self.edges.metres * self.max_grade + 1e-30, heights[known] + lift])
        graph = csr_array((weights, (start, end)), shape=(source + 1, source + 1))
        return dijkstra(graph, directed=False, indices=source)[:source] - lift
