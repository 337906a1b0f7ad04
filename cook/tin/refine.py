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
    LATTICE,
    LOCKED,
    MAX_VERTICES,
    NONE,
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
_MOST_ATTEMPTS = 12


@kernel
def refine(mesh: Mesh) -> bool:
    """Satisfy every sample that the lattice can. False if it stopped for want of room for vertices."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        if m.count[t]:
            requeue(m, t)
    while peek(m) != NONE:
        if m.n[VERTICES] + 4 > m.n[MAX_VERTICES]:
            return False
        if not has_room(m, 1):
            compact(m)
        t = peek(m)
        s = worst(m, t)[0]
        known = m.n[VERTICES]
        _add(m, t, s, round(m.sample[4 * s + U]), round(m.sample[4 * s + V]), m.on_line[s])
        if m.n[VERTICES] == known:
            _insist(m, t, s)
        _settle(m)
    return True


@inner
def _add(m: Mesh, t: int, s: int, u: int, v: int, on_line: bool) -> int:
    """The vertex at a place; if it is new, it takes the height of sample `s`."""
    known = m.n[VERTICES]
    p = insert(m, t, inside(u), inside(v), whole_height(m.sample[4 * s + HEIGHT]), FREE)
    if on_line and p >= known:
        bend(m, p, _BEND)
    return p


@inner
def _settle(m: Mesh) -> None:
    for k in range(deal(m)):
        requeue(m, m.touched[k])


@inner
def _insist(m: Mesh, t: int, s: int) -> None:
    """Try ever harder to satisfy a sample whose nearest lattice point is a vertex already.

    That takes a cliff: fit heights, then box the sample in, then bend constraints and move their heights too.
    What still fails is let go, and shows in the measured error.
    """
    m.attempts[s] += 1
    attempt = m.attempts[s]
    if attempt > _MOST_ATTEMPTS:
        m.sample[4 * s + TOLERANCE] = np.inf
    elif attempt == 2 or attempt == 4:
        u, v = math.floor(m.sample[4 * s + U]), math.floor(m.sample[4 * s + V])
        for corner in range(4):
            p = _add(m, t, s, u + (corner & 1), v + (corner >> 1), m.on_line[s])
            if attempt == 4:
                bend(m, p, 1.0)
    else:
        a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
        for p in (a, b, c):
            if _is_inner(m, p) and (m.kind[p] != LOCKED or attempt > 5):
                fit_height(m, p)
        for p in (a, b, c):
            if _is_inner(m, p):
                touch_star(m, p)
        legalise(m)
    _settle(m)
    requeue(m, t)


@inline
def _is_inner(m: Mesh, p: int) -> bool:
    return 0 < m.u[p] < LATTICE and 0 < m.v[p] < LATTICE
