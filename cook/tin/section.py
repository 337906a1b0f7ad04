"""The mesh at places that are not its samples."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import Mesh, after
from cook.tin.samples import holds, on_grain, outline, plane
from cook.tin.topology import locate

_NUDGE = 1e-3  # Lattice units past an edge at which a walk looks for its next triangle.


@kernel
def interpolate(mesh: Mesh, u: Floats, v: Floats, z: Floats) -> None:
    """Write the mesh's heights. Quick if each place lies near the one before."""
    m = raw(mesh)
    t = m.spoke[0] >> 2
    triangle, (u0, v0, z0, du, dv) = outline(m, t), plane(m, t)
    for k in range(np.uint64(u.size)):
        if not holds(triangle, u[k], v[k]):
            t = _find(m, t, u[k], v[k])
            triangle, (u0, v0, z0, du, dv) = outline(m, t), plane(m, t)
        z[k] = z0 + du * (u[k] - u0) + dv * (v[k] - v0)


@kernel
def cross_edges(mesh: Mesh, segments: Floats, places: Floats) -> int:
    """Count where rows of u0, v0, u1, v1 cross the mesh's edges, listing as many as `places` holds."""
    m = raw(mesh)
    t, count = m.spoke[0] >> 2, 0
    for k in range(segments.shape[0]):
        u, v = segments[k, 0], segments[k, 1]
        du, dv = segments[k, 2] - u, segments[k, 3] - v
        share, nudge = 0.0, _NUDGE
        while share < 1:
            share += nudge / (abs(du) + abs(dv))
            t = _find(m, t, u + du * share, v + dv * share)
            ahead = _way_out(m, t, u + du * share, v + dv * share, du, dv)
            share, nudge = share + ahead, _NUDGE if ahead else 2 * nudge  # Do not crawl along an edge.
            if share < 1:
                if count < places.shape[1]:
                    places[0, count], places[1, count] = u + du * share, v + dv * share
                count += 1
    return count


@inner
def _find(m: Mesh, t: int, u: float, v: float) -> int:
    return locate(m, t, on_grain(u), on_grain(v))


@inline
def _way_out(m: Mesh, t: int, u: float, v: float, du: float, dv: float) -> float:
    """How many steps of (du, dv) lead from a place in `t` to its boundary."""
    steps = np.inf
    for edge in range(4 * t, 4 * t + 3):
        a, b = m.origin[edge], m.origin[after(edge)]
        eu, ev = m.u[b] - m.u[a], m.v[b] - m.v[a]
        depth, speed = eu * (v - m.v[a]) - ev * (u - m.u[a]), ev * du - eu * dv
        if speed > 0:
            steps = min(steps, max(depth, 0.0) / speed)
    return steps
