"""Polyline simplification for tile borders, after Imai and Iri, "An optimal algorithm for approximating a
piecewise linear function", 1986.

A breadth-first search over candidate vertices, in which a step is a segment that keeps all heights within
tolerance. Only the few candidates that get farthest are expanded (beam search), so it takes linear time.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inner, kernel

# The heights tried at each position, as fractions of its slack. Where several fit, the last is taken.
_OFFSETS = np.array([0.9, -0.9, 0.45, -0.45, 0.0])
_BEAM = 12
_NARROW_BEAM = 3  # Without slack, where each position has one height.
_UNREACHED = -1

_POSITION, _HEIGHT, _SLACK, _RANK = range(4)  # A candidate's row.
_FIXED, _NEAREST, _BESIDE = range(3)  # Ranks.


def simplify_profile(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    fixed: Ints,
    fixed_heights: Floats,
    slack: Floats,
    longest: float,
) -> tuple[Ints, Floats]:
    """Positions and heights of a polyline within `tolerance` of each `height`, which lies at `along`.

    It has a vertex at each of the sorted `fixed` positions, which include both ends, and no segment over
    `longest` if the heights lie closer than that. Other vertices may be up to `slack` off the given heights.
    """
    order = np.lexsort((tolerance, height, along))
    along, height, tolerance = along[order], height[order], tolerance[order]
    table = np.empty((fixed.size + 3 * along.size, 4))
    table = table[: _list_candidates(along, height, tolerance, slack[order], fixed, fixed_heights, table)]
    at, level = table[:, _POSITION].astype(np.int64), table[:, _HEIGHT]
    choices, width = level[:, None].copy(), _NARROW_BEAM
    if slack.any():
        choices, width = np.clip(choices + table[:, _SLACK, None] * _OFFSETS, level.min(), level.max()), _BEAM
    parent, kept = np.full(choices.size, _UNREACHED), np.zeros(choices.shape, bool)
    beam, is_fixed = np.empty(width, np.int64), table[:, _RANK] == _FIXED
    _search(along, height, tolerance, at, choices, is_fixed, float(longest), parent, beam, kept)
    return at[kept.nonzero()[0]], choices[kept]


@kernel
def _list_candidates(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    slack: Floats,
    fixed: Array,
    fixed_heights: Floats,
    table: Floats,
) -> int:
    """Fill `table` with the fixed vertices, the integer nearest each sample and, on cliffs, the next too."""
    count = start = 0
    for k in range(along.size):
        nearest = np.rint(along[k])
        if k + 1 == along.size or np.rint(along[k + 1]) != nearest:
            low, high, least = height[k], height[k], slack[k]
            for j in range(start, k):
                low, high, least = min(low, height[j]), max(high, height[j]), min(least, slack[j])
            count, start = _insert(table, count, nearest, (low + high) / 2, least, _NEAREST), k + 1
        if _is_cliff(along, height, tolerance, k) or _is_cliff(along, height, tolerance, k + 1):
            count = _insert(table, count, nearest + np.sign(along[k] - nearest), height[k], slack[k], _BESIDE)
    for k in range(fixed.size):
        count = _insert(table, count, float(fixed[k]), fixed_heights[k], 0.0, _FIXED)
    return count


@inner
def _is_cliff(along: Floats, height: Floats, tolerance: Floats, k: int) -> bool:
    """Whether the slope between samples k − 1 and k is so steep that rounding a position matters."""
    if not 0 < k < along.size:
        return False
    return (
        abs(height[k] - height[k - 1]) > min(tolerance[k], tolerance[k - 1]) * (along[k] - along[k - 1]) / 2
    )


@inner
def _insert(table: Floats, count: int, at: float, height: float, slack: float, rank: int) -> int:
    """Insert a candidate in order, unless one of its rank or better is at `at`. Returns the new count."""
    k = count
    while k and table[k - 1, _POSITION] >= at:
        k -= 1
    if k == count or table[k, _POSITION] != at:
        for row in range(count, k, -1):
            for column in range(4):
                table[row, column] = table[row - 1, column]
        count += 1
    elif table[k, _RANK] <= rank:
        return count
    table[k, _POSITION], table[k, _HEIGHT], table[k, _SLACK], table[k, _RANK] = at, height, slack, rank
    return count


@kernel
def _search(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    at: Array,
    choices: Floats,
    is_fixed: Bools,
    longest: float,
    parent: Array,
    beam: Array,
    kept: Bools,
) -> None:
    """Mark in `kept` the chosen states. A state is an index in the flattened `choices`."""
    beam[0], width, farthest, each = 0, 1, 0, choices.shape[1]
    while farthest < at.size - 1:
        before = farthest
        for k in range(width):
            farthest = max(
                farthest, _extend(along, height, tolerance, at, choices, is_fixed, longest, parent, beam[k])
            )
        if farthest == before:  # Quantisation cannot represent this stretch: skip it.
            farthest += 1
            parent[each * (farthest + 1) - 1] = beam[0]
        width, state = 0, each * (farthest + 1)
        while width < beam.size and state > each * (before + 1):
            state -= 1
            if parent[state] != _UNREACHED:
                beam[width] = state
                width += 1
            if is_fixed[farthest] and state == each * farthest:
                break
    state = beam[0]
    while state != _UNREACHED:
        kept[state // each, state % each] = True
        state = parent[state]


@inner
def _extend(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    at: Array,
    choices: Floats,
    is_fixed: Bools,
    longest: float,
    parent: Array,
    state: int,
) -> int:
    """Make `state` the parent of all that one segment reaches from it. Returns the farthest candidate."""
    each = choices.shape[1]
    farthest = state // each
    start, z = at[farthest], choices[farthest, state % each]
    k, end = 0, along.size
    while k < end:
        middle = (k + end) >> 1
        k, end = (middle + 1, end) if along[middle] <= start else (k, middle)
    low, high = -np.inf, np.inf
    for candidate in range(farthest + 1, at.size):
        while k < along.size and along[k] <= at[candidate]:
            low = max(low, (height[k] - tolerance[k] - z) / (along[k] - start))
            high = min(high, (height[k] + tolerance[k] - z) / (along[k] - start))
            k += 1
        run = at[candidate] - start
        if low > high or run > longest:
            break
        for choice in range(each):
            if low * run <= choices[candidate, choice] - z <= high * run:
                farthest = candidate
                if parent[each * candidate + choice] == _UNREACHED:
                    parent[each * candidate + choice] = state
        if is_fixed[candidate]:
            break
    return farthest
