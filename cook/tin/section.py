"""Interpolation and cross-sections of the mesh, by walking from triangle to triangle."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import Tin, after
from cook.tin.samples import contains, plane, to_fixed_point, triangle_of
from cook.tin.topology import locate

_NUDGE = 1e-3  # Units past an edge at which a walk looks for its next triangle.


@kernel
def interpolate(mesh: Tin, u: Floats, v: Floats, z: Floats) -> None:
    """Write the mesh's z at each point. It is fastest if each point lies near the one before."""
    m = raw(mesh)
    t = m.spoke[0] >> 2
    triangle, (u0, v0, z0, du, dv) = triangle_of(m, t), plane(m, t)
    for k in range(np.uint64(u.size)):
        if not contains(triangle, u[k], v[k]):
            t = _find(m, t, u[k], v[k])
            triangle, (u0, v0, z0, du, dv) = triangle_of(m, t), plane(m, t)
        z[k] = z0 + du * (u[k] - u0) + dv * (v[k] - v0)


@kernel
def cut_at_edges(mesh: Tin, segments: Floats, pieces: Floats) -> int:
    """Cut rows of u0, v0, u1, v1 at the mesh's edges. Counts the pieces, and lists as many as fit."""
    m = raw(mesh)
    t, count = m.spoke[0] >> 2, 0
    for k in range(segments.shape[0]):
        u, v = segments[k, 0], segments[k, 1]
        du, dv = segments[k, 2] - u, segments[k, 3] - v
        start, nudge = 0.0, _NUDGE
        while start < 1:
            inside = start + nudge / (abs(du) + abs(dv) + _NUDGE)
            t = _find(m, t, u + du * inside, v + dv * inside)
            ahead = _steps_to_exit(m, t, u + du * inside, v + dv * inside, du, dv)
            end = min(inside + ahead, 1.0)
            if count < len(pieces):
                pieces[count, 0], pieces[count, 1] = u + du * start, v + dv * start
                pieces[count, 2], pieces[count, 3] = u + du * end, v + dv * end
            count += 1
            start, nudge = end, _NUDGE if ahead else 2 * nudge  # Do not crawl along an edge.
    return count


@inner
def _find(m: Tin, t: int, u: float, v: float) -> int:
    return locate(m, t, to_fixed_point(u), to_fixed_point(v))


@inline
def _steps_to_exit(m: Tin, t: int, u: float, v: float, du: float, dv: float) -> float:
    """How many steps of (du, dv) lead from a point in `t` to its boundary."""
    steps = np.inf
    for edge in range(4 * t, 4 * t + 3):
        a, b = m.origin[edge], m.origin[after(edge)]
        eu, ev = m.u[b] - m.u[a], m.v[b] - m.v[a]
        depth, speed = eu * (v - m.v[a]) - ev * (u - m.u[a]), ev * du - eu * dv
        if speed > 0:
            steps = min(steps, max(depth, 0.0) / speed)
    return steps
