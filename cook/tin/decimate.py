"""Decimation by half-edge collapse and local optimisation, after Hoppe et al., "Mesh optimization", 1993.

Each vertex is removed and its neighbours are moved until every sample fits; failing that, it is restored.
"""

from typing import NamedTuple

import numpy as np

from cook.jit import inline, inner, kernel, raw
from cook.tin.heights import held_height
from cook.tin.mesh import (
    FREE,
    LOCKED,
    MOVES,
    NONE,
    SAVED,
    UNCHECKED,
    VERTICES,
    Tin,
    after,
    before,
    interior,
    next_spoke,
)
from cook.tin.relocate import optimise_height, relocate
from cook.tin.rollback import MAX_MOVES, MAX_SAVED, mark, move, roll_back
from cook.tin.samples import U, V, compact, excess_of, has_room, rebin, triangle_of, worst
from cook.tin.topology import can_move, collapse, legalise, touch_star

_PROGRESS = 0.9  # A repair step must shrink the squared excess by this much to count.
_MIN_LEVER = 0.17  # The height of a corner with less weight at a sample seldom mends it.

_Corner = tuple[float, int]


class DecimationPass(NamedTuple):
    """How hard one pass over the vertices tries."""

    prominence: float  # Pass over a vertex that stands this many bounds off the surface of its neighbours.
    give_up: float  # Give up at once if removal leaves a root-sum-square excess of this many bounds.
    steps: int  # The most repair steps for one removal.
    patience: int  # The most steps in a row without progress.
    relocates: bool  # Whether neighbours may move sideways too.
    midpoint: bool  # Whether the edge collapses to its midpoint rather than onto the neighbour.


@kernel
def decimate(mesh: Tin, effort: DecimationPass, bound: float) -> None:
    """One pass, last inserted first. Samples that were within tolerance stay so."""
    m = raw(mesh)
    for p in range(m.n[VERTICES] - 1, -1, -1):
        if m.kind[p] != FREE or _prominence(m, p) > effort.prominence * bound:
            continue
        spoke = _shortest_collapse(m, p)
        if spoke == NONE:
            continue
        if not has_room(m, 5):
            compact(m)
        m.n[SAVED] = m.n[MOVES] = m.n[UNCHECKED] = 0
        start = mark(m)
        _remove(m, spoke, effort.midpoint)
        if not _repair(m, effort, bound):
            roll_back(m, start)
            m.kind[p] = FREE
    m.n[SAVED] = NONE


@inline
def _prominence(m: Tin, p: int) -> float:
    """How far `p` is from the mean of its neighbours with cotangent weights, which is 0 on any plane."""
    total = weights = 0.0
    edge = m.spoke[p]
    while True:
        a, b = m.origin[after(edge)], m.origin[before(edge)]
        au, av, bu, bv = m.u[a] - m.u[p], m.v[a] - m.v[p], m.u[b] - m.u[p], m.v[b] - m.v[p]
        scale, shared = 1 / (au * bv - av * bu), au * bu + av * bv
        of_a, of_b = (bu * bu + bv * bv - shared) * scale, (au * au + av * av - shared) * scale
        total, weights = total + of_a * m.z[a] + of_b * m.z[b], weights + of_a + of_b
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return abs(total / weights - m.z[p])


@inner
def _shortest_collapse(m: Tin, p: int) -> int:
    """The shortest spoke along which `p` can collapse; NONE if there is none."""
    spoke, length = _shortest_spoke(m, p, 0)
    while spoke != NONE:
        q = m.origin[after(spoke)]
        if can_move(m, p, m.u[q], m.v[q], q):
            break
        spoke, length = _shortest_spoke(m, p, length)
    return spoke


@inline
def _shortest_spoke(m: Tin, p: int, above: int) -> tuple[int, int]:
    """The shortest spoke whose squared length is `above` some figure, and that length; or NONE."""
    found, shortest, edge = NONE, 1 << 32, m.spoke[p]
    while True:
        q = m.origin[after(edge)]
        length = (m.u[q] - m.u[p]) ** 2 + (m.v[q] - m.v[p]) ** 2
        is_shorter = (above < length) & (length < shortest)
        found, shortest = found + (edge - found) * is_shorter, shortest + (length - shortest) * is_shorter
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return found, shortest


@inner
def _remove(m: Tin, spoke: int, midpoint: bool) -> None:
    p, q = m.origin[spoke], m.origin[after(spoke)]
    collapse(m, spoke)
    u, v = interior((m.u[p] + m.u[q]) >> 1), interior((m.v[p] + m.v[q]) >> 1)
    if midpoint and m.kind[q] == FREE and can_move(m, q, u, v, NONE):
        touch_star(m, q)
        move(m, q, u, v, held_height(m, u, v, (m.z[p] + m.z[q]) / 2))
        legalise(m)
    m.n[UNCHECKED] = rebin(m)
    for k in range(m.n[UNCHECKED]):
        m.unchecked[k] = m.touched[k]


@inner
def _repair(m: Tin, effort: DecimationPass, bound: float) -> bool:
    """Repeatedly optimise the worst triangle's corners. True once every sample is within tolerance."""
    least, idle = np.inf, 0
    for step in range(effort.steps + 1):
        t, excess = _recheck(m)
        if t == NONE:
            return True
        if step == 0 and excess > (effort.give_up * bound) ** 2:
            break
        least, idle = (excess, 0) if excess < _PROGRESS * least else (least, idle + 1)
        exhausted = m.n[SAVED] > MAX_SAVED or m.n[MOVES] + 3 > MAX_MOVES or not has_room(m, 3)
        if step == effort.steps or idle == effort.patience or exhausted:
            break
        for weight, p in _corners_by_weight(m, t):
            if weight < _MIN_LEVER and not effort.relocates:
                break
            if m.kind[p] == LOCKED or m.n[SAVED] > MAX_SAVED:
                continue
            if effort.relocates and m.kind[p] == FREE and relocate(m, p, bound):
                fits = excess_of(m, t) == 0
            else:
                fits = optimise_height(m, p, t)
            if fits:
                break
    return False


@inline
def _corners_by_weight(m: Tin, t: int) -> tuple[_Corner, _Corner, _Corner]:
    """The corners of `t`, each after its barycentric weight at the worst sample, the greatest first."""
    s = worst(m, t)[0]
    au, av, bu, bv, cu, cv, area = triangle_of(m, t)
    u, v = m.sample[4 * s + U] - au, m.sample[4 * s + V] - av
    of_b, of_c = (u * cv - v * cu) / area, (v * bu - u * bv) / area
    a, b, c = (1 - of_b - of_c, m.origin[4 * t]), (of_b, m.origin[4 * t + 1]), (of_c, m.origin[4 * t + 2])
    a, b = _heavier_first(a, b)
    b, c = _heavier_first(b, c)
    a, b = _heavier_first(a, b)
    return a, b, c


@inline
def _heavier_first(a: _Corner, b: _Corner) -> tuple[_Corner, _Corner]:
    return (b, a) if b[0] > a[0] else (a, b)


@inner
def _recheck(m: Tin) -> tuple[int, float]:
    """Drop the `unchecked` triangles that fit. Returns the worst one left, and the summed squared excess."""
    found, most, total, kept = NONE, 0.0, 0.0, 0
    for k in range(m.n[UNCHECKED]):
        t = m.unchecked[k]
        excess = excess_of(m, t)
        m.unchecked[kept], found = t, t if excess > most else found
        kept, total, most = kept + (excess > 0), total + excess * excess, max(most, excess)
    m.n[UNCHECKED] = kept
    return found, total
