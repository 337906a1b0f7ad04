"""The initial triangulation, and the insertion of constrained edges by flipping the edges that cross them.

Sloan, "A fast algorithm for generating constrained Delaunay triangulations", Computers & Structures,
1993.
"""

import math

from cook.arrays import Array
from cook.jit import inner, kernel, raw
from cook.tin.mesh import (
    LOCKED,
    NONE,
    QUANT_MAX,
    TOUCHED,
    VERTICES,
    Tin,
    after,
    before,
    next_spoke,
    turn,
)
from cook.tin.samples import to_fixed_point
from cook.tin.topology import (
    exit_edge,
    first_spoke,
    fix,
    flip,
    insert,
    is_convex,
    legalise,
    new_triangle,
    queue_edge,
    set_edge,
)

_SNAP = 0.75  # A line snapped to integer points moves by at most √½.


@kernel
def triangulate(mesh: Tin, points: Array, ids: Array, segments: Array) -> bool:
    """Start a mesh from rows of u, v, z and kind, and segments between them; False if two segments cross.

    The tile's corners must be among the points. Of coincident points, the first wins.
    """
    m = raw(mesh)
    _make_square(m)
    last = 0
    for k in range(points.shape[0] - 1, -1, -1):
        last = ids[k] = insert(m, m.spoke[last] >> 2, points[k, 0], points[k, 1], 0.0, LOCKED)
        m.z[last], m.kind[last] = points[k, 2], points[k, 3]
    for k in range(segments.shape[0]):
        if not _join(m, ids[segments[k, 0]], ids[segments[k, 1]]):
            return False
    for k in range(m.n[TOUCHED]):
        m.is_touched[m.touched[k]] = False
    m.n[TOUCHED] = 0
    return True


@inner
def _make_square(m: Tin) -> None:
    m.n[VERTICES] = 4
    for p in range(4):
        m.u[p], m.v[p] = QUANT_MAX * (p & 1), QUANT_MAX * (p >> 1)
    lower, upper = new_triangle(m), new_triangle(m)
    for k in range(3):
        set_edge(m, lower + k, (0, 1, 3)[k], NONE, False)
        set_edge(m, upper + k, (3, 2, 0)[k], NONE, False)
    set_edge(m, lower + 2, 3, upper + 2, False)


@inner
def _join(m: Tin, a: int, b: int) -> bool:
    """Constrain a straight chain of edges from `a` to `b`; False if another constraint crosses it."""
    while a != b and a != NONE:
        a = _constrain(m, a, b)
    return a == b


@inner
def _constrain(m: Tin, a: int, b: int) -> int:
    """Constrain the edge from `a` to the first vertex on the line to `b`. Returns that vertex, or NONE."""
    edge = first_spoke(m, a)
    while True:
        right, left = m.origin[after(edge)], m.origin[before(edge)]
        to_right, to_left = turn(m, a, right, b), turn(m, a, left, b)
        if to_right >= 0 and to_left <= 0:
            break
        edge = next_spoke(m, edge)
    if to_right == 0 or to_left == 0:
        end = right if to_right == 0 else left
        fix(m, edge if to_right == 0 else before(edge), True)
    else:
        end, crossings = _list_crossings(m, a, b, after(edge))
        if end == NONE:
            return NONE
        _flip_crossings(m, a, end, crossings)
        fix(m, _find_edge(m, a, end), True)
        legalise(m)
    m.kind[end] = LOCKED
    return end


@inner
def _list_crossings(m: Tin, a: int, b: int, edge: int) -> tuple[int, int]:
    """List in `scratch` the crossed edges' ends. Returns the next vertex on the line, and their count."""
    count = 0
    while not m.fixed[edge]:
        m.scratch[2 * count], m.scratch[2 * count + 1] = m.origin[edge], m.origin[after(edge)]
        count += 1
        twin = m.twin[edge]
        apex = m.origin[before(twin)]
        where = turn(m, a, b, apex)
        if where == 0:
            return apex, count
        edge = after(twin) if where > 0 else before(twin)
    return NONE, 0


@inner
def _flip_crossings(m: Tin, a: int, b: int, count: int) -> None:
    while count:
        remaining = 0
        for k in range(count):
            p, q = m.scratch[2 * k], m.scratch[2 * k + 1]
            edge = _find_edge(m, p, q)
            if is_convex(m, edge):
                p, q = m.origin[before(edge)], m.origin[before(m.twin[edge])]
                flip(m, edge)
                queue_edge(m, before(edge))
            if turn(m, a, b, p) * turn(m, a, b, q) < 0:
                m.scratch[2 * remaining], m.scratch[2 * remaining + 1] = p, q
                remaining += 1
        count = remaining


@inner
def _find_edge(m: Tin, a: int, b: int) -> int:
    """The half-edge from `a` to `b`, which must not lie on the border."""
    edge = first_spoke(m, a)
    while m.origin[after(edge)] != b:
        edge = next_spoke(m, edge)
    return edge


@inner
def bend(m: Tin, p: int, u: float, v: float, reach: float) -> None:
    """Reroute the constraint that passes (u, v) through interior vertex `p`, if it is within `reach`."""
    near = _blocking_constraint(m, p, u, v)
    if near == NONE and m.kind[p] != LOCKED:
        near = _nearest_constraint(m, p, u, v)
    if near == NONE or not _constraint_distance(m, near, float(m.u[p]), float(m.v[p])) < reach:
        return
    a, b = m.origin[near], m.origin[after(near)]
    if _join(m, a, p) and _join(m, b, p):
        m.kind[p], near = LOCKED, _find_edge(m, a, b)
        fix(m, near, False)
        queue_edge(m, near)
        legalise(m)


@inner
def _blocking_constraint(m: Tin, p: int, u: float, v: float) -> int:
    """The first constrained half-edge near (u, v) on the way from vertex `p` to a little past it; or NONE."""
    du, dv = u - m.u[p], v - m.v[p]
    past = _SNAP / (math.sqrt(du * du + dv * dv) + 1e-9)
    end_u, end_v = to_fixed_point(u + du * past), to_fixed_point(v + dv * past)
    t = m.spoke[p] >> 2
    while True:
        edge = exit_edge(m, t, end_u, end_v)
        if edge == NONE:
            return NONE
        if m.origin[edge] != p and m.origin[after(edge)] != p and _constraint_distance(m, edge, u, v) < _SNAP:
            return edge
        t = m.twin[edge] >> 2


@inner
def _nearest_constraint(m: Tin, p: int, u: float, v: float) -> int:
    """Of the constrained half-edges opposite `p`, the nearest to (u, v); NONE if none is within `_SNAP`."""
    nearest, least, edge = NONE, _SNAP, m.spoke[p]
    while True:
        distance = _constraint_distance(m, after(edge), u, v)
        if distance < least:
            nearest, least = after(edge), distance
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return nearest


@inner
def _constraint_distance(m: Tin, edge: int, u: float, v: float) -> float:
    """Distance from (u, v) to `edge`; infinite unless it is an interior constraint alongside the point."""
    a, b = m.origin[edge], m.origin[after(edge)]
    au, av, bu, bv = m.u[a] - u, m.v[a] - v, m.u[b] - u, m.v[b] - v
    if not (m.fixed[edge] and au * bu + av * bv < 0) or m.twin[edge] == NONE:
        return math.inf
    return abs(au * bv - av * bu) / math.sqrt((bu - au) ** 2 + (bv - av) ** 2)
