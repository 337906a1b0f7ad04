"""A tile's edge: the fewest vertices that keep a line within tolerance of a row of heights.

A breadth-first search over candidate vertices, each step a segment that some cone of slopes allows (Imai
and Iri, 1986). Only the few candidates that reach farthest are searched on, so it takes linear time.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inner, kernel

# The heights tried at each place, as shares of its give. Where several will do, the last is taken.
_STRAYS = np.array([0.9, -0.9, 0.45, -0.45, 0.0])
_CHOICES = _STRAYS.size
_BEAM = 12
_UNREACHED = -1

_PLACE, _HEIGHT, _GIVE, _RANK = range(4)  # A candidate's row.
_STOP, _NEAREST, _BESIDE = range(3)  # Ranks.


def simplify_profile(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    stops: Ints,
    stop_heights: Floats,
    give: Floats,
    longest: float,
) -> tuple[Ints, Floats]:
    """Places and heights of the vertices of a line that passes near each of the given heights.

    The line has a vertex at each of the sorted `stops`, which include both ends, and no segment over
    `longest` if the heights lie closer than that. Other vertices stray from the given heights by up to
    their `give`.
    """
    order = np.lexsort((tolerance, height, along))
    along, height, tolerance = along[order], height[order], tolerance[order]
    table = np.empty((stops.size + 3 * along.size, 4))
    table = table[: _list_candidates(along, height, tolerance, give[order], stops, stop_heights, table)]
    place, level = table[:, _PLACE].astype(np.int64), table[:, _HEIGHT]
    choices = np.minimum(
        np.maximum(level[:, None] + table[:, _GIVE, None] * _STRAYS, level.min()), level.max()
    ).ravel()
    parent, kept, beam = (
        np.full(choices.size, _UNREACHED),
        np.zeros(choices.size, bool),
        np.empty(_BEAM, np.int64),
    )
    _search(
        along, height, tolerance, place, choices, table[:, _RANK] == _STOP, float(longest), parent, beam, kept
    )
    chosen = kept.nonzero()[0]
    return place[chosen // _CHOICES], choices[chosen]


@kernel
def _list_candidates(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    give: Floats,
    stops: Array,
    stop_heights: Floats,
    table: Floats,
) -> int:
    """The stops, the lattice point nearest each height and, on a cliff, the one on its other side too."""
    count = start = 0
    for k in range(along.size):
        nearest = np.rint(along[k])
        if k + 1 == along.size or np.rint(along[k + 1]) != nearest:
            low, high, least = height[k], height[k], give[k]
            for j in range(start, k):
                low, high, least = min(low, height[j]), max(high, height[j]), min(least, give[j])
            count, start = _offer(table, count, nearest, (low + high) / 2, least, _NEAREST), k + 1
        if _is_cliff(along, height, tolerance, k) or _is_cliff(along, height, tolerance, k + 1):
            count = _offer(table, count, nearest + np.sign(along[k] - nearest), height[k], give[k], _BESIDE)
    for k in range(stops.size):
        count = _offer(table, count, float(stops[k]), stop_heights[k], 0.0, _STOP)
    return count


@inner
def _is_cliff(along: Floats, height: Floats, tolerance: Floats, k: int) -> bool:
    """Whether half a lattice unit matters between heights k − 1 and k."""
    if not 0 < k < along.size:
        return False
    return (
        abs(height[k] - height[k - 1]) > min(tolerance[k], tolerance[k - 1]) * (along[k] - along[k - 1]) / 2
    )


@inner
def _offer(table: Floats, count: int, place: float, height: float, give: float, rank: int) -> int:
    """Insert a candidate in order, unless one of its rank or better has that place. Returns the new count."""
    k = count
    while k and table[k - 1, _PLACE] >= place:
        k -= 1
    if k == count or table[k, _PLACE] != place:
        for row in range(count, k, -1):
            for column in range(4):
                table[row, column] = table[row - 1, column]
        count += 1
    elif table[k, _RANK] <= rank:
        return count
    table[k, _PLACE], table[k, _HEIGHT], table[k, _GIVE], table[k, _RANK] = place, height, give, rank
    return count


@kernel
def _search(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    place: Array,
    choices: Floats,
    is_stop: Bools,
    longest: float,
    parent: Array,
    beam: Array,
    kept: Bools,
) -> None:
    """Mark in `kept` the chosen states. A state is a candidate's index times `_CHOICES`, plus a choice."""
    beam[0], width, farthest = 0, 1, 0
    while farthest < place.size - 1:
        before = farthest
        for k in range(width):
            farthest = max(
                farthest, _reach(along, height, tolerance, place, choices, is_stop, longest, parent, beam[k])
            )
        if farthest == before:  # The lattice cannot hold this stretch: step over it.
            farthest += 1
            parent[_CHOICES * (farthest + 1) - 1] = beam[0]
        width, state = 0, _CHOICES * (farthest + 1)
        while width < _BEAM and state > _CHOICES * (before + 1):
            state -= 1
            if parent[state] != _UNREACHED:
                beam[width] = state
                width += 1
            if is_stop[farthest] and state == _CHOICES * farthest:
                break
    state = beam[0]
    while state != _UNREACHED:
        kept[state] = True
        state = parent[state]


@inner
def _reach(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    place: Array,
    choices: Floats,
    is_stop: Bools,
    longest: float,
    parent: Array,
    state: int,
) -> int:
    """Make `state` the parent of all that one segment reaches from it. Returns the farthest candidate."""
    farthest = state // _CHOICES
    start, z = place[farthest], choices[state]
    k, end = 0, along.size
    while k < end:
        middle = (k + end) >> 1
        k, end = (middle + 1, end) if along[middle] <= start else (k, middle)
    low, high = -np.inf, np.inf
    for candidate in range(farthest + 1, place.size):
        while k < along.size and along[k] <= place[candidate]:
            low = max(low, (height[k] - tolerance[k] - z) / (along[k] - start))
            high = min(high, (height[k] + tolerance[k] - z) / (along[k] - start))
            k += 1
        run = place[candidate] - start
        if low > high or run > longest:
            break
        for other in range(_CHOICES * candidate, _CHOICES * (candidate + 1)):
            if low * run <= choices[other] - z <= high * run:
                farthest = candidate
                if parent[other] == _UNREACHED:
                    parent[other] = state
        if is_stop[candidate]:
            break
    return farthest
