"""The starting mesh, and the edges that it must keep.

A segment is forced in by flipping the edges that cross it: Sloan, "A fast algorithm for generating
constrained Delaunay triangulations", 1993.
"""

import math

from cook.arrays import Array
from cook.jit import inner, kernel, raw
from cook.tin.mesh import (
    LATTICE,
    LOCKED,
    NONE,
    TOUCHED,
    VERTICES,
    Mesh,
    after,
    before,
    next_spoke,
    turn,
)
from cook.tin.topology import (
    doubt,
    first_spoke,
    fix,
    flip,
    insert,
    is_convex,
    legalise,
    new_triangle,
    set_edge,
    way_to,
)


@kernel
def triangulate(mesh: Mesh, points: Array, ids: Array, segments: Array) -> bool:
    """Start a mesh from rows of u, v, z and kind, and segments between them; False if two segments cross.

    The tile's corners must be among the points. Of points at one place, the first counts.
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
def _make_square(m: Mesh) -> None:
    m.n[VERTICES] = 4
    for p in range(4):
        m.u[p], m.v[p] = LATTICE * (p & 1), LATTICE * (p >> 1)
    lower, upper = new_triangle(m), new_triangle(m)
    for k in range(3):
        set_edge(m, lower + k, (0, 1, 3)[k], NONE, False)
        set_edge(m, upper + k, (3, 2, 0)[k], NONE, False)
    set_edge(m, lower + 2, 3, upper + 2, False)


@inner
def _join(m: Mesh, a: int, b: int) -> bool:
    """Fix a straight chain of edges from `a` to `b`; False if a constraint is in the way."""
    while a != b and a != NONE:
        a = _constrain(m, a, b)
    return a == b


@inner
def _constrain(m: Mesh, a: int, b: int) -> int:
    """Fix an edge from `a` to the first vertex on the way to `b`, and return that vertex."""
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
def _list_crossings(m: Mesh, a: int, b: int, edge: int) -> tuple[int, int]:
    """List in `loose` the ends of the edges crossed, up to the next vertex on the line."""
    count = 0
    while not m.fixed[edge]:
        m.loose[2 * count], m.loose[2 * count + 1] = m.origin[edge], m.origin[after(edge)]
        count += 1
        twin = m.twin[edge]
        apex = m.origin[before(twin)]
        where = turn(m, a, b, apex)
        if where == 0:
            return apex, count
        edge = after(twin) if where > 0 else before(twin)
    return NONE, 0


@inner
def _flip_crossings(m: Mesh, a: int, b: int, count: int) -> None:
    while count:
        remaining = 0
        for k in range(count):
            p, q = m.loose[2 * k], m.loose[2 * k + 1]
            edge = _find_edge(m, p, q)
            if is_convex(m, edge):
                p, q = m.origin[before(edge)], m.origin[before(m.twin[edge])]
                flip(m, edge)
                doubt(m, before(edge))
            if turn(m, a, b, p) * turn(m, a, b, q) < 0:
                m.loose[2 * remaining], m.loose[2 * remaining + 1] = p, q
                remaining += 1
        count = remaining


@inner
def _find_edge(m: Mesh, a: int, b: int) -> int:
    """The half-edge from `a` to `b`, which must not lie on the border."""
    edge = first_spoke(m, a)
    while m.origin[after(edge)] != b:
        edge = next_spoke(m, edge)
    return edge


@inner
def bend(m: Mesh, p: int, u: float, v: float, reach: float) -> None:
    """Lead a constraint through the inner vertex `p`: one within `reach` that hides a place from it, or faces it."""
    wall = _wall_before(m, p, u, v, reach)
    if wall == NONE:
        wall = _nearest_wall(m, p, reach)
    if wall == NONE:
        return
    a, b = m.origin[wall], m.origin[after(wall)]
    if _join(m, a, p) and _join(m, b, p):
        m.kind[p], wall = LOCKED, _find_edge(m, a, b)
        fix(m, wall, False)
        doubt(m, wall)
        legalise(m)


@inner
def _wall_before(m: Mesh, p: int, u: float, v: float, reach: float) -> int:
    """The first constraint within `reach` of `p` on a walk from there to a place near by."""
    t = m.spoke[p] >> 2
    while True:
        edge = way_to(m, t, u, v)
        if edge == NONE or _distance_to_wall(m, p, edge) < reach:
            return edge
        t = m.twin[edge] >> 2


@inner
def _nearest_wall(m: Mesh, p: int, reach: float) -> int:
    nearest, edge = NONE, m.spoke[p]
    while True:
        distance = _distance_to_wall(m, p, after(edge))
        if distance < reach and not (m.fixed[edge] or m.fixed[before(edge)]):
            nearest, reach = after(edge), distance
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return nearest


@inner
def _distance_to_wall(m: Mesh, p: int, edge: int) -> float:
    """Infinite unless `edge` is an inner constraint that passes by `p`."""
    a, b = m.origin[edge], m.origin[after(edge)]
    between = (m.u[a] - m.u[p]) * (m.u[b] - m.u[p]) + (m.v[a] - m.v[p]) * (m.v[b] - m.v[p]) < 0
    if not (between and m.fixed[edge]) or m.twin[edge] == NONE:
        return math.inf
    return abs(turn(m, a, b, p)) / math.sqrt((m.u[b] - m.u[a]) ** 2 + (m.v[b] - m.v[a]) ** 2)
