"""Clips the outlines of beds to what later beds leave visible."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.space import Box

_SHORTEST = 1e-3  # Of a gap. Shorter lines are what rounding leaves of edges that coincide.


class Overlaps:
    """Polygons of which the later lie on top. Each has a gap, in the polygons' units."""

    def __init__(self, polygons: Any, gaps: Floats) -> None:
        self._polygons, self._gaps = polygons, gaps
        boxes = shapely.box(*(shapely.bounds(polygons) + gaps[:, None] * (-1, -1, 1, 1)).T)
        over, under = shapely.STRtree(polygons).query(boxes)
        over, under = over[over > under], under[over > under]
        near = shapely.dwithin(polygons[over], polygons[under], gaps[over])
        order = np.lexsort((over[near], under[near]))
        self._under, self._over = under[near][order], over[near][order]
        tops, self._grown = np.unique(self._over), np.full(len(polygons), None)
        self._grown[tops] = shapely.buffer(polygons[tops], gaps[tops], join_style="mitre", mitre_limit=1.5)

    def guards(self, is_cliff: Callable[[Floats, Ints], Bools]) -> tuple[Any, Ints]:
        """Lines a gap away from where a later bed makes a cliff in an earlier one, and the polygon of each.

        With those the mesh keeps both heights. `is_cliff` is given points on such lines and the later
        polygon of each, and says at which there is a cliff.
        """
        guards = shapely.intersection(shapely.boundary(self._grown)[self._over], self._polygons[self._under])
        xy, pair = shapely.get_coordinates(guards, return_index=True)
        needed = np.unique(pair[is_cliff(xy, self._over[pair])])
        return shapely.line_merge(guards[needed]), self._under[needed]

    def visible(self, lines: Any, owner: Ints, keep_clear: Bools) -> tuple[Any, Ints]:
        """Return what later polygons leave of lines in their `owner`: line strings, and the line of each.

        Lines that `keep_clear` end a gap before a later polygon.
        """
        polygons, lines = self._polygons, lines.copy()
        first = np.searchsorted(self._under, owner)
        line, nth = runs(np.searchsorted(self._under, owner, "right") - first)
        over = self._over[first[line] + nth]
        near = Box(*shapely.bounds(lines)[line].T).meets(shapely.bounds(self._grown)[over])
        line, over = line[near], over[near]
        cut, counts = np.unique(line, return_counts=True)
        rounds = runs(counts)[1]
        for number in range(counts.max(initial=0)):  # Each round takes one more polygon out of every line.
            now = np.flatnonzero(rounds == number)
            now = now[~shapely.is_empty(lines[line[now]])]
            cutters = np.where(keep_clear[line[now]], self._grown[over[now]], polygons[over[now]])
            lines[line[now]] = shapely.difference(lines[line[now]], cutters)
        broken = cut[shapely.get_num_geometries(lines[cut]) > 1]
        lines[broken] = shapely.line_merge(lines[broken])
        parts, line = shapely.get_parts(lines, return_index=True)
        shows = shapely.length(parts) > self._gaps[owner[line]] * _SHORTEST
        return parts[shows], line[shows]
