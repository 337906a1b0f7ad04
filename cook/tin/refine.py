"""Greedy insertion: add a vertex at the worst sample until all fit.

Garland and Heckbert, "Fast polygonal approximation of terrains and height fields", 1995.
"""

import math

import numpy as np

from cook.jit import inline, inner, kernel, raw
from cook.tin.constraints import bend
from cook.tin.heights import fit_height
from cook.tin.mesh import (
    FREE,
    LOCKED,
    MAX_VERTICES,
    NONE,
    QUANT_MAX,
    TOUCHED,
    TRIANGLES,
    VERTICES,
    Mesh,
    inside,
    whole_height,
)
from cook.tin.queue import peek, requeue
from cook.tin.samples import HEIGHT, TOLERANCE, U, V, compact, deal, has_room, worst
from cook.tin.topology import insert, legalise, touch_star

_BEND = 1.42  # A line's vertices each lie within √½ of it, so within this of an edge between two others.
_URGENT_BEND = 0.79  # With √½, no more than the unit and a half that a line may move.
_MOST_ATTEMPTS = 12


@kernel
def refine(mesh: Mesh) -> bool:
    """Satisfy every sample that the lattice can. False if it stopped for want of room for vertices."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        if m.held[t]:
            requeue(m, t)
    while peek(m) != NONE:
        if m.n[VERTICES] + 4 > m.n[MAX_VERTICES]:
            return False
        if not has_room(m, 1):
            compact(m)
        t = peek(m)
        s = worst(m, t)[0]
        known = m.n[VERTICES]
        _add(m, t, s, round(m.sample[4 * s + U]), round(m.sample[4 * s + V]), m.attempts[s] > 1)
        if m.n[VERTICES] == known:
            _insist(m, t, s)
        _settle(m)
    return True


@inner
def _add(m: Mesh, t: int, s: int, u: int, v: int, urgent: bool) -> None:
    """Put a vertex at a place, unless one is there, with the height of sample `s`.

    A constraint beside it bends through it if the sample was taken along one, or if it is `urgent`.
    """
    p = insert(m, t, inside(u), inside(v), whole_height(m.sample[4 * s + HEIGHT]), FREE)
    if m.on_line[s] or urgent:
        bend(m, p, m.sample[4 * s + U], m.sample[4 * s + V], _BEND if m.on_line[s] else _URGENT_BEND)


@inner
def _settle(m: Mesh) -> None:
    for k in range(deal(m)):
        requeue(m, m.touched[k])


@inner
def _insist(m: Mesh, t: int, s: int) -> None:
    """Try ever harder to satisfy a sample whose nearest lattice point is a vertex already.

    That takes a cliff: fit heights, settle for its limit, box it in, then bend constraints and move their
    heights too. What still fails is let go, and shows in the measured error.
    """
    m.attempts[s] += 1
    attempt = m.attempts[s]
    if attempt > _MOST_ATTEMPTS:
        m.sample[4 * s + TOLERANCE] = np.inf
    elif attempt == 2 and m.limit[s] > m.sample[4 * s + TOLERANCE]:
        m.sample[4 * s + TOLERANCE] = m.limit[s]
    elif attempt in (3, 5):
        u, v = math.floor(m.sample[4 * s + U]), math.floor(m.sample[4 * s + V])
        for corner in range(4):
            _add(m, t, s, u + (corner & 1), v + (corner >> 1), attempt > 3)
    elif not m.n[TOUCHED]:  # Else a bend has just changed things, and may be enough.
        a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
        for p in (a, b, c):
            if _is_inner(m, p) and (m.kind[p] != LOCKED or attempt > 6):
                fit_height(m, p)
        for p in (a, b, c):
            if _is_inner(m, p):
                touch_star(m, p)
        legalise(m)
    _settle(m)
    requeue(m, t)


@inline
def _is_inner(m: Mesh, p: int) -> bool:
    return 0 < m.u[p] < QUANT_MAX and 0 < m.v[p] < QUANT_MAX
