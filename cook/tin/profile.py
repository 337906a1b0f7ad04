"""Polyline simplification for tile borders, after Imai and Iri, "An optimal algorithm for approximating a
piecewise linear function", 1986.

A breadth-first search over candidate vertices, in which a step is a segment that keeps all heights within
tolerance. Only the few candidates that get farthest are expanded (beam search), so it takes linear time.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.jit import inline, inner, kernel

# The heights tried at each position, as fractions of its slack. Where several fit, the last is taken.
_OFFSETS = np.array([0.9, -0.9, 0.45, -0.45, 0.0])
_BEAM = 12
_NARROW_BEAM = 3  # Without slack, where each position has one height.
_UNREACHED = -1

_POSITION, _HEIGHT, _SLACK, _RANK, _NEXT_SAMPLE, _ROW = range(6)  # A candidate's row.
_FIXED, _NEAREST, _BESIDE = range(3)  # Ranks.


class _Search(NamedTuple):
    """A state is a candidate at one of its heights: an index in the flattened `choices`."""

    along: Floats
    height: Floats
    tolerance: Floats
    table: Floats  # The candidates, by position.
    choices: Floats  # [candidate, offset]
    parent: Ints  # By state.
    beam: Ints


def simplify_profile(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    fixed: Ints,
    fixed_heights: Floats,
    slack: Floats,
    longest: float,
) -> Floats:
    """Whole positions, and heights, of a polyline within `tolerance` of each `height` at rising `along`.

    It has a vertex at each of the sorted `fixed` positions, which include both ends, and no segment over
    `longest` if the heights lie closer than that. Other vertices may be up to `slack` off the given heights.
    """
    most = fixed.size + 3 * along.size
    each, width = (_OFFSETS.size, _BEAM) if np.count_nonzero(slack) else (1, _NARROW_BEAM)
    tables = np.empty((most, _ROW)), np.empty((most, each)), np.empty(most * each, int), np.empty(width, int)
    vertices, search = np.empty((2, most)), _Search(along, height, tolerance, *tables)
    return vertices[:, _simplify(search, slack, fixed, fixed_heights, float(longest), vertices) :]


@kernel
def _simplify(
    search: _Search, slack: Floats, fixed: Array, fixed_heights: Floats, longest: float, vertices: Floats
) -> int:
    """Fill the last columns of `vertices`, and return the index of the first."""
    count = _list_candidates(search, slack)
    for k in range(fixed.size):
        count = _insert(search.table, count, float(fixed[k]), fixed_heights[k], 0.0, _FIXED)
    _find_next_samples(search, count)
    _list_choices(search, count)
    state, first, each = _find_path(search, count, longest), vertices.shape[1], search.choices.shape[1]
    while state != _UNREACHED:
        first -= 1
        vertices[0, first] = search.table[state // each, _POSITION]
        vertices[1, first] = search.choices[state // each, state % each]
        state = search.parent[state]
    return first


@inline
def _list_candidates(search: _Search, slack: Floats) -> int:
    """Put in the table the integer nearest each sample and, on cliffs, the next too. Returns their count."""
    along, height, tolerance, table = search.along, search.height, search.tolerance, search.table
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
    return count


@inline
def _find_next_samples(search: _Search, count: int) -> None:
    sample = 0
    for k in range(count):
        while sample < search.along.size and search.along[sample] <= search.table[k, _POSITION]:
            sample += 1
        search.table[k, _NEXT_SAMPLE] = sample


@inline
def _list_choices(search: _Search, count: int) -> None:
    """Give each candidate its heights, none outside the range of them all, and mark them unreached."""
    table, each, low, high = search.table, search.choices.shape[1], np.inf, -np.inf
    for k in range(count):
        low, high = min(low, table[k, _HEIGHT]), max(high, table[k, _HEIGHT])
    for k in range(count):
        for choice in range(each):
            height = table[k, _HEIGHT] + table[k, _SLACK] * _OFFSETS[choice - each]
            search.choices[k, choice] = min(max(height, low), high)
            search.parent[k * each + choice] = _UNREACHED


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


@inline
def _find_path(search: _Search, count: int, longest: float) -> int:
    """Returns a state of the last candidate, whose parents lead back to the first."""
    parent, beam, each = search.parent, search.beam, search.choices.shape[1]
    beam[0], width, farthest = 0, 1, 0
    while farthest < count - 1:
        before = farthest
        for k in range(width):
            farthest = max(farthest, _extend(search, count, longest, beam[k]))
        if farthest == before:  # Quantisation cannot represent this stretch: skip it.
            farthest += 1
            parent[each * (farthest + 1) - 1] = beam[0]
        width, state = 0, each * (farthest + 1)
        while width < beam.size and state > each * (before + 1):
            state -= 1
            if parent[state] != _UNREACHED:
                beam[width] = state
                width += 1
            if search.table[farthest, _RANK] == _FIXED and state == each * farthest:
                break
    return int(beam[0])


@inline
def _extend(search: _Search, count: int, longest: float, state: int) -> int:
    """Make `state` the parent of all that one segment reaches from it. Returns the farthest candidate."""
    along, height, tolerance, table, choices, parent, _ = search
    each = choices.shape[1]
    farthest = state // each
    start, z = table[farthest, _POSITION], choices[farthest, state % each]
    k, low, high = int(table[farthest, _NEXT_SAMPLE]), -np.inf, np.inf
    for candidate in range(farthest + 1, count):
        while k < table[candidate, _NEXT_SAMPLE]:
            low = max(low, (height[k] - tolerance[k] - z) / (along[k] - start))
            high = min(high, (height[k] + tolerance[k] - z) / (along[k] - start))
            k += 1
        run = table[candidate, _POSITION] - start
        if low > high or run > longest:
            break
        for choice in range(each):
            rise, reached = choices[candidate, choice] - z, parent[each * candidate + choice]
            fits = (low * run <= rise) & (rise <= high * run)
            farthest = candidate if fits else farthest
            parent[each * candidate + choice] = state if fits & (reached == _UNREACHED) else reached
        if table[candidate, _RANK] == _FIXED:
            break
    return farthest
