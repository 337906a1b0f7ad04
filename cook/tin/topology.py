"""Edits to a constrained Delaunay triangulation: flip, insert, collapse and undo.

The Delaunay property is restored by flips (Lawson, "Software for C¹ surface interpolation", 1977). Each
edit lists the triangles it alters in `touched`; `samples.rebin` then reassigns their samples.
"""

from cook.jit import inline, inner
from cook.tin.mesh import (
    BUCKETS,
    LINKS,
    LOCKED,
    NONE,
    PENDING,
    RANDOM,
    REMOVED,
    SAVED,
    TOUCHED,
    TRIANGLES,
    VERTICES,
    Tin,
    after,
    before,
    in_circle,
    next_spoke,
    side,
    turn,
)

JOURNAL_ROW = 12


@inner
def touch(m: Tin, t: int) -> None:
    """Mark triangle `t` as about to change, and log it for `undo` if the journal is on."""
    if m.is_touched[t]:
        return
    m.is_touched[t] = True
    m.touched[m.n[TOUCHED]] = t
    m.n[TOUCHED] += 1
    if m.n[SAVED] != NONE:
        row = JOURNAL_ROW * m.n[SAVED]
        m.n[SAVED] += 1
        m.journal[row], m.journal[row + 1], m.journal[row + 2] = t, m.first[t], m.size[t]
        for k in range(3):
            m.journal[row + 3 + k] = m.origin[4 * t + k]
            m.journal[row + 6 + k] = m.twin[4 * t + k]
            m.journal[row + 9 + k] = m.fixed[4 * t + k]


@inner
def undo(m: Tin, saved: int) -> None:
    """Restore the triangles to when the journal had `saved` rows. Vertices are the caller's to restore."""
    while m.n[SAVED] > saved:
        m.n[SAVED] -= 1
        row = JOURNAL_ROW * m.n[SAVED]
        t = m.journal[row]
        m.first[t], m.size[t] = m.journal[row + 1], m.journal[row + 2]
        for k in range(3):
            set_edge(
                m, 4 * t + k, m.journal[row + 3 + k], m.journal[row + 6 + k], m.journal[row + 9 + k] != 0
            )


@inline
def set_edge(m: Tin, edge: int, origin: int, twin: int, fixed: bool) -> None:
    m.origin[edge], m.twin[edge], m.fixed[edge] = origin, twin, fixed
    m.spoke[origin] = edge
    if twin != NONE:
        m.twin[twin] = edge


@inline
def fix(m: Tin, edge: int, fixed: bool) -> None:
    m.fixed[edge] = fixed
    if m.twin[edge] != NONE:
        m.fixed[m.twin[edge]] = fixed


@inline
def queue_edge(m: Tin, edge: int) -> None:
    if not m.is_pending[edge]:
        m.is_pending[edge] = True
        m.pending[m.n[PENDING]] = edge
        m.n[PENDING] += 1


@inner
def flip(m: Tin, ab: int) -> None:
    """Replace the edge between triangles abc and bad by the one from c to d."""
    ba = m.twin[ab]
    bc, ca, ad, db = after(ab), before(ab), after(ba), before(ba)
    a, b, c, d = m.origin[ab], m.origin[ba], m.origin[ca], m.origin[db]
    touch(m, ab >> 2)
    touch(m, ba >> 2)
    set_edge(m, ab, d, m.twin[db], m.fixed[db])  # Triangle dbc.
    set_edge(m, ba, c, m.twin[ca], m.fixed[ca])  # Triangle cad.
    set_edge(m, ca, c, db, False)
    set_edge(m, db, d, ca, False)
    m.spoke[a], m.spoke[b] = ad, bc
    queue_edge(m, ab)
    queue_edge(m, bc)
    queue_edge(m, ba)
    queue_edge(m, ad)


@inner
def legalise(m: Tin) -> None:
    """Flip until no pending edge breaks the Delaunay condition."""
    while m.n[PENDING]:
        m.n[PENDING] -= 1
        edge = m.pending[m.n[PENDING]]
        m.is_pending[edge] = False
        twin = m.twin[edge]
        if twin == NONE or m.fixed[edge]:
            continue
        if in_circle(m, m.origin[edge], m.origin[twin], m.origin[before(edge)], m.origin[before(twin)]):
            flip(m, edge)


@inline
def locate(m: Tin, t: int, u: float, v: float) -> int:
    """Walk from triangle `t` to the one that contains (u, v)."""
    while True:
        edge = exit_edge(m, t, u, v)
        if edge == NONE:
            return t
        t = m.twin[edge] >> 2


@inline
def exit_edge(m: Tin, t: int, u: float, v: float) -> int:
    """The edge from `t` toward (u, v); NONE if it is inside. Ties are random, or a walk could cycle."""
    a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
    ways = _is_right(m, a, b, u, v) + 2 * _is_right(m, b, c, u, v) + 4 * _is_right(m, c, a, u, v)
    if ways & (ways - 1):
        m.n[RANDOM] = (m.n[RANDOM] * 1103515245 + 12345) & 0x7FFFFFFF
        ways &= ways - 1 if m.n[RANDOM] >> 30 else -ways
    return 4 * t + (ways >> 1) if ways else NONE


@inline
def _is_right(m: Tin, a: int, b: int, u: float, v: float) -> bool:
    return (m.u[b] - m.u[a]) * (v - m.v[a]) < (m.v[b] - m.v[a]) * (u - m.u[a])


@inner
def insert(m: Tin, near: int, u: int, v: int, z: float, kind: int) -> int:
    """The vertex at (u, v): a new one, unless it is there already. `near` is any live triangle."""
    t = locate(m, near, float(u), float(v))
    on_edge = NONE
    for edge in range(4 * t, 4 * t + 3):
        a = m.origin[edge]
        if m.u[a] == u and m.v[a] == v:
            return a
        if side(m, a, m.origin[after(edge)], u, v) == 0:
            on_edge = edge
    p = m.n[VERTICES]
    m.n[VERTICES] += 1
    m.u[p], m.v[p], m.z[p], m.kind[p] = u, v, z, kind
    if on_edge == NONE:
        _split_triangle(m, t, p)
    else:
        _split_edge(m, on_edge, p)
    legalise(m)
    return p


@inner
def new_triangle(m: Tin) -> int:
    """The first half-edge of a triangle that has no corners and no samples yet."""
    t = m.n[TRIANGLES]
    m.n[TRIANGLES] += 1
    m.first[t] = m.size[t] = 0
    row = LINKS * (BUCKETS + t)
    m.links[row] = m.links[row + 1] = row  # It is in no bucket.
    touch(m, t)
    return 4 * t


@inner
def _fan(m: Tin, edge: int, p: int) -> int:
    """Move `edge` into a new triangle whose third corner is `p`; its other sides are left unlinked."""
    new = new_triangle(m)
    set_edge(m, new, m.origin[edge], m.twin[edge], m.fixed[edge])
    set_edge(m, new + 1, m.origin[after(edge)], NONE, False)
    set_edge(m, new + 2, p, NONE, False)
    queue_edge(m, new)
    return new


@inner
def _split_triangle(m: Tin, t: int, p: int) -> None:
    touch(m, t)
    ab = 4 * t
    bc, ca = _fan(m, ab + 1, p), _fan(m, ab + 2, p)
    set_edge(m, ab + 1, m.origin[bc], bc + 2, False)
    set_edge(m, ab + 2, p, ca + 1, False)
    set_edge(m, bc + 1, m.origin[ca], ca + 2, False)
    queue_edge(m, ab)


@inner
def _split_edge(m: Tin, ab: int, p: int) -> None:
    ba = m.twin[ab]
    if m.fixed[ab]:
        m.kind[p] = LOCKED
    pb = _split_side(m, ab, p)
    if ba != NONE:
        pa = _split_side(m, ba, p)
        m.twin[ab], m.twin[pa], m.twin[ba], m.twin[pb] = pa, ab, pb, ba


@inner
def _split_side(m: Tin, ab: int, p: int) -> int:
    """Split triangle abc into apc and pbc. Returns the half-edge from p to b."""
    touch(m, ab >> 2)
    bc = _fan(m, after(ab), p)
    set_edge(m, after(ab), p, bc + 1, False)
    m.fixed[bc + 2] = m.fixed[ab]
    queue_edge(m, before(ab))
    return bc + 2


@inner
def can_move(m: Tin, p: int, u: int, v: int, merge: int) -> bool:
    """Whether no triangle round the inner vertex `p` is inverted if it moves to (u, v).

    `merge` is the neighbour that lies there, or NONE.
    """
    edge = m.spoke[p]
    while True:
        a, b = m.origin[after(edge)], m.origin[before(edge)]
        if a != merge and b != merge and side(m, a, b, u, v) <= 0:
            return False
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return True


@inner
def touch_star(m: Tin, p: int) -> None:
    """Touch the triangles round an inner vertex, and queue their edges for `legalise`."""
    edge = m.spoke[p]
    while True:
        touch(m, edge >> 2)
        queue_edge(m, edge)
        queue_edge(m, after(edge))
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return


@inner
def collapse(m: Tin, pq: int) -> None:
    """Remove the free vertex p by merging it into its neighbour q, where `can_move` allows."""
    qp = m.twin[pq]
    p, q = m.origin[pq], m.origin[qp]
    touch(m, pq >> 2)
    edge = next_spoke(m, pq)
    while edge != pq:  # Only the spokes can have become illegal: removing a vertex makes no other edge so.
        touch(m, edge >> 2)
        queue_edge(m, edge)
        m.origin[edge] = q
        edge = next_spoke(m, edge)
    _remove_triangle(m, after(pq), m.twin[before(pq)])
    _remove_triangle(m, before(qp), m.twin[after(qp)])
    m.kind[p] = REMOVED
    legalise(m)


@inner
def _remove_triangle(m: Tin, outer: int, kept: int) -> None:
    """Remove the triangle of half-edge `outer`, and link `kept` to the twin of `outer`."""
    set_edge(m, kept, m.origin[kept], m.twin[outer], m.fixed[outer])
    m.spoke[m.origin[after(kept)]] = after(kept)
    queue_edge(m, kept)
    for edge in range(outer & ~3, (outer & ~3) + 3):
        m.origin[edge], m.twin[edge] = NONE, NONE


@inner
def first_spoke(m: Tin, p: int) -> int:
    """The half-edge from which `next_spoke` reaches all that leave `p`, even on the border."""
    edge = m.spoke[p]
    while m.twin[edge] != NONE:
        edge = after(m.twin[edge])
        if edge == m.spoke[p]:
            break
    return edge


@inline
def is_convex(m: Tin, edge: int) -> bool:
    """Whether `edge` can be flipped."""
    twin = m.twin[edge]
    c, d = m.origin[before(edge)], m.origin[before(twin)]
    return turn(m, c, m.origin[edge], d) > 0 and turn(m, d, m.origin[twin], c) > 0
