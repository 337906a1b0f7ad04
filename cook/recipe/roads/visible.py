"""The edges of beds that later beds do not cover."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints


def visible_edges(polygons: Any, gaps: Floats, steps: Callable[[Floats, Ints], Bools]) -> tuple[Any, Ints]:
    """Line strings, and the polygon that each belongs to. Later polygons lie on top.

    Where a later bed makes a step in an earlier one, the earlier also gets an edge along it, at its `gaps`
    (in the polygons' units): with that the mesh keeps both heights. `steps` is given places on such edges
    and the later polygon of each, and says at which there is a step.
    """
    under, over = shapely.STRtree(polygons).query(polygons, "dwithin", gaps)[::-1]
    order = np.lexsort((over, under))
    under, over = (side[order][(over > under)[order]] for side in (under, over))

    fences = np.full(len(polygons), None)
    tops = np.unique(over)
    fences[tops] = shapely.boundary(
        shapely.buffer(polygons[tops], gaps[tops], join_style="mitre", mitre_limit=1.5)
    )
    guards = shapely.intersection(fences[over], polygons[under])
    places, pair = shapely.get_coordinates(guards, return_index=True)
    needed = np.unique(pair[steps(places, over[pair])])

    lines = np.concatenate([shapely.boundary(polygons), shapely.line_merge(guards[needed])])
    owner = np.concatenate([np.arange(len(polygons)), under[needed]])
    first, stop = np.searchsorted(under, owner), np.searchsorted(under, owner, "right")
    left = np.flatnonzero(first < stop)
    while left.size:  # Each round takes one more polygon out of every line that has any left.
        lines[left] = shapely.difference(lines[left], polygons[over[first[left]]])
        first[left] += 1
        left = left[(first[left] < stop[left]) & ~shapely.is_empty(lines[left])]
    parts, line = shapely.get_parts(shapely.line_merge(lines), return_index=True)
    return parts, owner[line]
