"""A tile's edge: the fewest vertices that keep a line within tolerance of a row of heights.

A breadth-first search over candidate vertices, each step a segment that some cone of slopes allows (Imai
and Iri, 1986). Only the few candidates that reach farthest are searched on, so it takes linear time.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inner, kernel

_CHOICES = 5  # Heights tried at each place: its own, and two each side.
_BEAM = 12
_UNREACHED = -1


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
    place, level, stray = _candidates(along, height, tolerance, give[order])
    place, first = np.unique(np.concatenate([stops, place]), return_index=True)
    level = np.concatenate([stop_heights, level])[first]
    stray = np.concatenate([np.zeros(stops.size), stray])[first]
    choices = level[:, None] + stray[:, None] * np.array([0.0, 0.45, -0.45, 0.9, -0.9])
    choices = np.clip(choices, level.min(), level.max()).ravel()
    parent = np.full(choices.size, _UNREACHED)
    kept = np.zeros(choices.size, bool)
    _search(
        along,
        height,
        tolerance,
        place,
        choices,
        first < stops.size,
        longest,
        parent,
        np.empty(_BEAM, int),
        kept,
    )
    return place[np.flatnonzero(kept) // _CHOICES], choices[kept]


def _candidates(
    along: Floats, height: Floats, tolerance: Floats, give: Floats
) -> tuple[Ints, Floats, Floats]:
    """The lattice point nearest each height and, on a cliff, the one on its other side too."""
    nearest = np.rint(along)
    starts = np.flatnonzero(np.diff(nearest, prepend=-1))
    middle = (np.minimum.reduceat(height, starts) + np.maximum.reduceat(height, starts)) / 2
    cliff = np.abs(np.diff(height)) > np.minimum(tolerance[1:], tolerance[:-1]) * np.diff(along) / 2
    steep = np.flatnonzero(np.append(cliff, False) | np.append(False, cliff))
    other = nearest[steep] + np.sign(along[steep] - nearest[steep])
    return (
        np.concatenate([nearest[starts], other]).astype(np.int64),
        np.concatenate([middle, height[steep]]),
        np.concatenate([np.minimum.reduceat(give, starts), give[steep]]),
    )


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
            parent[_CHOICES * farthest] = beam[0]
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
