"""Polyline simplification for tile borders, after Imai and Iri, "An optimal algorithm for approximating a
piecewise linear function", 1986.

A breadth-first search over candidate vertices, in which a step is a segment that keeps all heights within
tolerance. Only the few candidates that get farthest are expanded (beam search), so it takes linear time.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import inline, inner, kernel
from cook.tin.mesh import QUANT_MAX

STRIDE = 1 << 16  # Polyline k runs from k times this, for `QUANT_MAX` units.

# The heights tried at each position, as fractions of its slack. Where several fit, the last is taken.
_OFFSETS = np.array([0.9, -0.9, 0.45, -0.45, 0.0])
_BEAM = 12
_NARROW_BEAM = 3  # Without slack, where each position has one height.
_UNREACHED = -1

_POSITION, _HEIGHT, _SLACK, _RANK, _NEXT_SAMPLE, _ROW = range(6)  # A candidate's row.
_FIXED, _NEAREST, _BESIDE = range(3)  # Ranks.


class _Search(NamedTuple):
    """A state is a candidate at one of its heights: `each` times its row of the table, plus the height's."""

    along: Floats
    height: Floats
    tolerance: Floats
    each: int
    table: Floats  # The candidates, by position.
    heights: Floats  # By state.
    parent: Ints
    beam: Ints


def simplify_polylines(
    along: Floats,
    height: Floats,
    tolerance: Floats,
    slack: Floats,
    fixed: Floats,
    fixed_heights: Floats,
    longest: Floats,
) -> Floats:
    """Whole positions, and heights, of polylines within `tolerance` of each `height` at rising `along`.

    They have a vertex at each of the sorted `fixed` positions, which include their ends. Other vertices may
    be up to `slack` off the given heights. No segment is over its polyline's `longest`, if the heights lie
    closer than that.
    """
    most = fixed.size + 3 * along.size
    states = most * _OFFSETS.size
    tables = np.empty((most, _ROW)), np.empty(states), np.empty(states, np.int64), np.empty(_BEAM, np.int64)
    vertices = np.empty((2, most + longest.size * int(QUANT_MAX / longest.min())))
    search = _Search(along, height, tolerance, 0, *tables)
    return vertices[:, _simplify(search, slack, fixed, fixed_heights, longest, vertices) :]


@kernel
def _simplify(
    whole: _Search, slack: Floats, fixed: Floats, fixed_heights: Floats, longest: Floats, vertices: Floats
) -> int:
    """Fill the last columns of `vertices`, and return the index of the first."""
    first = vertices.shape[1]
    for line in range(longest.size - 1, -1, -1):
        own, pins = _part(whole.along, line), _part(fixed, line)
        if _is_level(whole.height[own], fixed_heights[pins]):
            first = _divide(fixed[pins], fixed_heights[pins], longest[line], vertices, first)
            continue
        each, width = (1, _NARROW_BEAM) if _all_are(slack[own], 0.0) else (_OFFSETS.size, _BEAM)
        samples = whole.along[own], whole.height[own], whole.tolerance[own]
        search = _Search(*samples, each, whole.table, whole.heights, whole.parent, whole.beam[:width])
        state = _search(search, slack[own], fixed[pins], fixed_heights[pins], longest[line])
        while state != _UNREACHED:
            first -= 1
            vertices[0, first] = search.table[state // each, _POSITION]
            vertices[1, first], state = search.heights[state], search.parent[state]
    return first


@inline
def _part(positions: Floats, line: int) -> slice:
    return slice(np.searchsorted(positions, line * STRIDE), np.searchsorted(positions, (line + 1) * STRIDE))


@inline
def _is_level(heights: Floats, fixed: Floats) -> bool:
    """Whether there is nothing to follow between the fixed vertices."""
    return not heights.size or (_all_are(heights, fixed[0]) and _all_are(fixed, fixed[0]))


@inline
def _all_are(values: Floats, value: float) -> bool:
    k = 0
    while k < values.size and values[k] == value:
        k += 1
    return k == values.size


@inline
def _divide(fixed: Floats, heights: Floats, longest: float, vertices: Floats, first: int) -> int:
    """Prepend the fixed vertices, and even steps on the level wherever they are over `longest` apart."""
    parts = math.ceil(QUANT_MAX / longest)
    k = fixed.size - 1
    for step in range(parts, -1, -1):
        at = fixed[0] + np.rint(step * (QUANT_MAX / parts))
        while k >= 0 and fixed[k] >= at:
            first -= 1
            vertices[0, first], vertices[1, first] = fixed[k], heights[k]
            k -= 1
        if k >= 0 and at < fixed[k + 1] and fixed[k + 1] - fixed[k] > longest:
            first -= 1
            vertices[0, first], vertices[1, first] = at, heights[k]
    return first


@inline
def _search(search: _Search, slack: Floats, fixed: Floats, fixed_heights: Floats, longest: float) -> int:
    """Returns a state of the last candidate, whose parents lead back to the first."""
    count = _list_candidates(search, slack)
    for k in range(fixed.size):
        count = _insert(search.table, count, fixed[k], fixed_heights[k], 0.0, _FIXED)
    _find_next_samples(search, count)
    _list_choices(search, count)
    return _find_path(search, count, longest)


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
    table, each, low, high = search.table, search.each, np.inf, -np.inf
    for k in range(count):
        low, high = min(low, table[k, _HEIGHT]), max(high, table[k, _HEIGHT])
    for k in range(count):
        for choice in range(each):
            height = table[k, _HEIGHT] + table[k, _SLACK] * _OFFSETS[choice - each]
            search.heights[k * each + choice] = min(max(height, low), high)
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
    parent, beam, each = search.parent, search.beam, search.each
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
    along, height, tolerance, each, table, heights, parent, _ = search
    farthest = state // each
    start, z = table[farthest, _POSITION], heights[state]
    k, low, high = int(table[farthest, _NEXT_SAMPLE]), -np.inf, np.inf
    for candidate in range(farthest + 1, count):
        while k < table[candidate, _NEXT_SAMPLE]:
            low = max(low, (height[k] - tolerance[k] - z) / (along[k] - start))
            high = min(high, (height[k] + tolerance[k] - z) / (along[k] - start))
            k += 1
        run = table[candidate, _POSITION] - start
        if low > high or run > longest:
            break
        for other in range(np.uint64(each * candidate), np.uint64(each * (candidate + 1))):
            rise, reached = heights[other] - z, parent[other]
            fits = (low * run <= rise) & (rise <= high * run)
            farthest = candidate if fits else farthest
            parent[other] = state if fits & (reached == _UNREACHED) else reached
        if table[candidate, _RANK] == _FIXED:
            break
    return farthest
