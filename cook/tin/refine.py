"""Greedy insertion: add a vertex at the worst sample until all fit.

Garland and Heckbert, "Fast polygonal approximation of terrains and height fields", 1995.
"""

import math

import numpy as np

from cook.jit import inner, kernel, raw
from cook.tin.cavity import insert_in_cavity
from cook.tin.constraints import bend
from cook.tin.heights import fit_height
from cook.tin.mesh import (
    FREE,
    LOCKED,
    MAX_VERTICES,
    NONE,
    TOUCHED,
    VERTICES,
    Tin,
    interior,
    is_inner,
    round_height,
)
from cook.tin.queue import peek, queue_all, requeue
from cook.tin.samples import HEIGHT, TOLERANCE, U, V, compact, has_room, rebin
from cook.tin.topology import insert, legalise, touch_star

_BEND = 1.42  # A line's vertices each lie within √½ of it, so within this of an edge between two others.
_FORCED_BEND = 0.79  # Plus √½, this stays under the 1.5 units that a line may move.
_MAX_ATTEMPTS = 12


@kernel
def refine(mesh: Tin, looseness: float) -> bool:
    """Insert vertices until all samples fit, as far as quantisation allows. False if the arrays are full."""
    m = raw(mesh)
    m.looseness[0] = looseness
    queue_all(m)
    while True:
        t, s = peek(m)
        if t == NONE or m.n[VERTICES] + 4 > m.n[MAX_VERTICES]:
            m.looseness[0] = 1.0
            return t == NONE
        if not has_room(m, 1):
            compact(m)
        u, v = int(np.rint(m.sample[4 * s + U])), int(np.rint(m.sample[4 * s + V]))
        z = round_height(m.sample[4 * s + HEIGHT])
        if not (m.on_line[s] or m.attempts[s]) and insert_in_cavity(m, t, interior(u), interior(v), z):
            continue
        known = m.n[VERTICES]
        _add(m, t, s, u, v, m.attempts[s] > 1)
        if m.n[VERTICES] == known:
            _fit_cliff_sample(m, t, s)
        _requeue_touched(m)


@inner
def _add(m: Tin, t: int, s: int, u: int, v: int, forced: bool) -> None:
    """Insert a vertex at (u, v), unless one is there, with the height of sample `s`.

    A constraint beside it is rerouted through it if the sample lies on a breakline, or if `forced`.
    """
    p = insert(m, t, interior(u), interior(v), round_height(m.sample[4 * s + HEIGHT]), FREE)
    if m.on_line[s] or forced:
        beside_border = m.u[p] != u or m.v[p] != v  # The constraint is then between that and the vertex.
        reach = _BEND if m.on_line[s] or beside_border else _FORCED_BEND
        bend(m, p, m.sample[4 * s + U], m.sample[4 * s + V], reach)


@inner
def _requeue_touched(m: Tin) -> None:
    for k in range(rebin(m)):
        requeue(m, m.touched[k])


@inner
def _fit_cliff_sample(m: Tin, t: int, s: int) -> None:
    """Take the next measure for a sample that is out of tolerance though a vertex is at its nearest point.

    In order: fit the heights around it, relax its tolerance to its limit, surround it with vertices, then
    reroute constraints and change their heights. A sample that still fails shows in the measured error.
    """
    m.attempts[s] += 1
    attempt = m.attempts[s]
    if attempt > _MAX_ATTEMPTS:
        m.sample[4 * s + TOLERANCE] = np.inf
    elif attempt == 2 and m.limit[s] > m.sample[4 * s + TOLERANCE]:
        m.sample[4 * s + TOLERANCE] = m.limit[s]
    elif attempt in (3, 5):
        u, v = math.floor(m.sample[4 * s + U]), math.floor(m.sample[4 * s + V])
        for corner in range(4):
            _add(m, t, s, u + (corner & 1), v + (corner >> 1), attempt > 3)
    elif not m.n[TOUCHED]:  # Otherwise a constraint was just rerouted, which may be enough.
        a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
        for p in (a, b, c):
            if is_inner(m, p) and (m.kind[p] != LOCKED or attempt > 6):
                fit_height(m, p, s)
        for p in (a, b, c):
            if is_inner(m, p):
                touch_star(m, p)
        legalise(m)
    _requeue_touched(m)
    requeue(m, t)
