"""Decides which of two roads is the main one, from their geometry and not from their order in the file.

Lines that continue one another form a *stroke* (Thomson and Richardson, 1999). A stroke that ends on another
is its side road. Otherwise the main road is the one with its own heights, then the wider, then the longer.
"""

import heapq
from collections import defaultdict
from itertools import combinations

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.editing.roads.junctions import AT_GRADE, find_junctions
from cook.editing.roads.polylines import Polylines, offsets_of
from cook.editing.roads.routes import Route, lines_with_heights
from cook.editing.space import Space

_STRAIGHT_ON = -0.5  # The cosine between two lines that leave a point: they may turn by up to 60°.


def ranking(routes: list[Route], space: Space) -> list[int]:
    """Return the routes' indices, each before those of the routes that lie on top of it."""
    if len(routes) == 1:
        return [0]
    lines = lines_with_heights(routes, space)
    tips = np.flatnonzero(lines.tips).reshape(-1, 2)
    stroke, continued = _strokes(lines, tips, space)
    lengths = lines.along[tips[:, 1]]

    members = defaultdict(list)
    for index in sorted(range(len(routes)), key=lambda index: routes[index].line.tolist()):
        members[int(stroke[index])].append(index)
    importance = {
        number: (
            any(not routes[index].draped for index in own),
            max(routes[index].half_width for index in own),
            round(float(lengths[own].sum()), 1),
            routes[own[0]].line.tolist(),
        )
        for number, own in members.items()
    }
    order = sorted(members, key=importance.__getitem__)
    rank = np.argsort(order)[stroke]
    under_over = rank[_precedence(routes, lines, lengths, continued, space)]
    return [index for number in _layered(len(order), under_over) for index in members[order[number]]]


def _strokes(lines: Polylines, tips: Ints, space: Space) -> tuple[Ints, Bools]:
    """Return each line's stroke, and whether another line continues each of its two ends."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    points, inward = lines.points[tips.ravel()], lines.points[(tips + np.array([1, -1])).ravel()]
    directions = np.column_stack(offsets_of(points, inward, space))
    directions /= np.hypot(*directions.T)[:, None]
    ends_at = defaultdict(list)
    for end, point in enumerate(points[:, :2].tolist()):
        ends_at[tuple(point)].append(end)
    continued, links = np.zeros(len(points), bool), np.zeros((len(points), 2), np.int32)
    for ends in ends_at.values():
        ends.sort(key=lambda end: directions[end].tolist())
        for a, b in sorted(combinations(ends, 2), key=lambda pair: directions[pair[0]] @ directions[pair[1]]):
            straight = len(ends) == 2 or directions[a] @ directions[b] < _STRAIGHT_ON
            if straight and not continued[[a, b]].any():
                continued[[a, b]], links[a] = True, (a // 2, b // 2)
    graph = csr_array((np.ones(len(links)), tuple(links.T)), shape=(len(tips), len(tips)))
    return connected_components(graph, directed=False)[1], continued.reshape(-1, 2)


def _precedence(
    routes: list[Route], lines: Polylines, lengths: Floats, continued: Bools, space: Space
) -> Ints:
    """Return (under, over) pairs of lines: side and main road, or earlier and later if they cross apart."""
    half_widths = np.array([route.half_width for route in routes])
    pair, along, _ = find_junctions(lines, half_widths, len(routes), space)
    margin = half_widths[pair[:, ::-1]]  # A side road may overshoot the main road's centre line.
    ends = (along <= margin) & ~continued[pair, 0] | (along >= lengths[pair] - margin) & ~continued[pair, 1]
    heights = lines.at(pair.ravel(), along.ravel()).points[:, 2].reshape(-1, 2)
    apart = np.abs(heights[:, 0] - heights[:, 1]) > AT_GRADE
    side_first = np.where(ends[:, :1], pair, pair[:, ::-1])
    return np.vstack([np.sort(pair[apart]), side_first[~apart & (ends[:, 0] != ends[:, 1])]])


def _layered(count: int, under_over: Ints) -> list[int]:
    """Sort 0..count topologically, else keeping their order. A cycle is broken at its greatest member."""
    unders, waiting = defaultdict(list), [0] * count
    for under, over in {(under, over) for under, over in under_over.tolist() if under != over}:
        unders[over].append(under)
        waiting[under] += 1
    depth, done = [0] * count, [False] * count
    queue = sorted((waiting[node] > 0, -node) for node in range(count))
    while queue:
        if not done[node := -heapq.heappop(queue)[1]]:
            done[node] = True
            for under in (under for under in unders[node] if not done[under]):
                depth[under], waiting[under] = max(depth[under], depth[node] + 1), waiting[under] - 1
                if not waiting[under]:
                    heapq.heappush(queue, (False, -under))
    return sorted(range(count), key=lambda node: -depth[node])
