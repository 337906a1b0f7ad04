"""Thinning: take each vertex out, move its neighbours until every sample fits again, or else put it back."""

from typing import NamedTuple

import numpy as np

from cook.jit import inner, kernel, raw
from cook.tin.mesh import (
    FREE,
    LOCKED,
    MOVES,
    NONE,
    SAVED,
    SUSPECTS,
    VERTICES,
    Mesh,
    after,
    inside,
    next_spoke,
)
from cook.tin.moves import lift, slide
from cook.tin.samples import compact, deal, has_room, worst
from cook.tin.topology import can_move, collapse, legalise, touch_star
from cook.tin.trial import MOST_MOVES, MOST_SAVED, mark, move, roll_back, suspect

_PROGRESS = 0.9  # A repair step must shrink the squared excess by this much to count.


class Pass(NamedTuple):
    """How hard one pass over the vertices tries."""

    hopeless: float  # Give up at once if removal leaves a root-sum-square excess of this many bounds.
    steps: int  # Repair steps at most...
    patience: int  # ...and in a row without progress.
    slides: bool  # Whether neighbours may move sideways too.
    midpoint: bool  # Whether the neighbour that takes the vertex's place meets it halfway.


@kernel
def thin(mesh: Mesh, effort: Pass, bound: float) -> None:
    """One pass, last inserted first. Samples that were within tolerance stay so."""
    m = raw(mesh)
    for p in range(m.n[VERTICES] - 1, -1, -1):
        if m.kind[p] != FREE:
            continue
        spoke = _shortest_collapse(m, p)
        if spoke == NONE:
            continue
        if not has_room(m, 5):
            compact(m)
        m.n[SAVED] = m.n[MOVES] = m.n[SUSPECTS] = 0
        start = mark(m)
        _remove(m, spoke, effort.midpoint)
        if not _repair(m, effort, bound):
            roll_back(m, start)
            m.kind[p] = FREE
    m.n[SAVED] = NONE


@inner
def _shortest_collapse(m: Mesh, p: int) -> int:
    """The shortest spoke along which `p` can collapse; NONE if there is none."""
    found, shortest = NONE, np.inf
    edge = m.spoke[p]
    while True:
        q = m.origin[after(edge)]
        length = float((m.u[q] - m.u[p]) ** 2 + (m.v[q] - m.v[p]) ** 2)
        if length < shortest and can_move(m, p, m.u[q], m.v[q], q):
            found, shortest = edge, length
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return found


@inner
def _remove(m: Mesh, spoke: int, midpoint: bool) -> None:
    p, q = m.origin[spoke], m.origin[after(spoke)]
    collapse(m, spoke)
    u, v = inside((m.u[p] + m.u[q]) >> 1), inside((m.v[p] + m.v[q]) >> 1)
    if midpoint and m.kind[q] == FREE and can_move(m, q, u, v, NONE):
        touch_star(m, q)
        move(m, q, u, v, np.rint((m.z[p] + m.z[q]) / 2))
        legalise(m)
    for k in range(deal(m)):
        suspect(m, m.touched[k])


@inner
def _repair(m: Mesh, effort: Pass, bound: float) -> bool:
    """Move the corners of the worst triangle, again and again. True once no sample is missed."""
    least, idle = np.inf, 0
    for step in range(effort.steps + 1):
        t, excess = _review(m)
        if t == NONE:
            return True
        if step == 0 and excess > (effort.hopeless * bound) ** 2:
            break
        least, idle = (excess, 0) if excess < _PROGRESS * least else (least, idle + 1)
        exhausted = m.n[SAVED] > MOST_SAVED or m.n[MOVES] + 3 > MOST_MOVES or not has_room(m, 3)
        if step == effort.steps or idle == effort.patience or exhausted:
            break
        for p in (m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]):
            if m.kind[p] == LOCKED or m.n[SAVED] > MOST_SAVED:
                continue
            if not (effort.slides and m.kind[p] == FREE and slide(m, p, bound)):
                lift(m, p)
            if worst(m, t)[0] == NONE:
                break
    return False


@inner
def _review(m: Mesh) -> tuple[int, float]:
    """Clear the suspects that fit. Returns the worst of the rest, and their summed squared excess."""
    found, most, total, kept = NONE, 0.0, 0.0, 0
    for k in range(m.n[SUSPECTS]):
        t = m.suspects[k]
        excess = worst(m, t)[1]
        if excess > 0:
            m.suspects[kept] = t
            kept += 1
            total += excess * excess
            if excess > most:
                found, most = t, excess
    m.n[SUSPECTS] = kept
    return found, total
