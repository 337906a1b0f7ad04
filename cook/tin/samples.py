"""Which samples lie in which triangle, and how far they are from it.

Samples keep their true places, so one mesher serves any CRS, holes and mosaics. Each triangle owns a slice
of `slots`. A change deals the samples of the triangles it touched into new slices at the end, and leaves
the old ones as they were, which makes undoing it cheap.

Places are multiples of 2⁻²⁰ of a lattice unit: every product below is then exact in a float64, and no
sample can fall between two triangles.
"""

import numpy as np

from cook.arrays import Array
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import MAX_SLOTS, NONE, QUANT_MAX, SAMPLES, SLOTS, TOUCHED, TRIANGLES, Mesh
from cook.tin.simd import LANES, at_least, load_lanes, lowest_bit
from cook.tin.topology import locate

MARGIN = 1 / 32  # Steps by which a place's rounding can change its error, on the steepest face there can be.
LEAST_TOLERANCE = 0.53  # Steps. A vertex at a sample is within half a step of it...
_LEAST_WISH = 0.75  # ...but near that, a plane takes a vertex at almost every sample.
_GRAIN = 2.0**-20
_WORD = 7 * LANES  # Samples whose flags share an integer.

# A sample's four numbers.
U = 0
V = 1
HEIGHT = 2
TOLERANCE = 3

Plane = tuple[float, float, float, float, float]  # u, v and z of a point on it; its slopes along u and v.
Outline = tuple[
    float, float, float, float, float, float, float
]  # A corner, the ways to the others, twice the area.


@inline
def plane(m: Mesh, t: int) -> Plane:
    return plane_through(m, m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2])


@inline
def plane_through(m: Mesh, a: int, b: int, c: int) -> Plane:
    bu, bv, bz = m.u[b] - m.u[a], m.v[b] - m.v[a], m.z[b] - m.z[a]
    cu, cv, cz = m.u[c] - m.u[a], m.v[c] - m.v[a], m.z[c] - m.z[a]
    scale = 1.0 / (bu * cv - bv * cu)
    return float(m.u[a]), float(m.v[a]), m.z[a], (bz * cv - cz * bv) * scale, (cz * bu - bz * cu) * scale


@inline
def residual(m: Mesh, s: int, facet: Plane) -> float:
    """How far sample `s` lies above a `plane`."""
    u, v, z, du, dv = facet
    return m.sample[4 * s + HEIGHT] - z - du * (m.sample[4 * s + U] - u) - dv * (m.sample[4 * s + V] - v)


@inline
def worst(m: Mesh, t: int) -> tuple[int, float]:
    """The sample of `t` that most exceeds its tolerance, and by how much; NONE if all fit."""
    facet = plane(m, t)
    found, most = NONE, 0.0
    for slot in range(m.first[t], m.first[t] + m.held[t]):
        s = m.slots[slot]
        excess = abs(residual(m, s, facet)) - m.sample[4 * s + TOLERANCE]
        found = s if excess > most else found
        most = max(most, excess)
    return found, most


@inner
def deal(m: Mesh) -> int:
    """Give the touched triangles their samples. Returns how many are live; they lead `touched`."""
    held = live = 0
    for k in range(m.n[TOUCHED]):
        t = m.touched[k]
        for slot in range(m.first[t], m.first[t] + m.held[t]):
            s = m.slots[slot]
            m.loose[held], m.loose_u[held], m.loose_v[held] = s, m.sample[4 * s + U], m.sample[4 * s + V]
            held += 1
        m.is_touched[t], m.held[t] = False, 0
        if m.origin[4 * t] != NONE:
            m.touched[live] = t
            live += 1
    m.n[TOUCHED] = 0
    for start in range(0, held, _WORD):
        m.unclaimed[start // _WORD] = (1 << min(held - start, _WORD)) - 1
    for k in range(live):
        _claim(m, m.touched[k], held)
    return live


@inline
def _claim(m: Mesh, t: int, held: int) -> None:
    """Give `t` a new slice with the unclaimed loose samples that lie in it."""
    au, av, bu, bv, cu, cv, area = outline(m, t)
    m.first[t] = end = m.n[SLOTS]
    word = start = 0
    while start < held:
        mine = lane = 0
        while lane < min(held - start, _WORD):
            u, v = load_lanes(m.loose_u, start + lane) - au, load_lanes(m.loose_v, start + lane) - av
            of_b, of_c = u * cv - v * cu, v * bu - u * bv
            mine |= (
                at_least(of_b, 0.0) & at_least(of_c, 0.0) & at_least((of_b + of_c) * -1.0, -area)
            ) << lane
            lane += LANES
        mine &= m.unclaimed[word]
        m.unclaimed[word] ^= mine
        while mine:
            m.slots[end] = m.loose[start + lowest_bit(mine)]
            end += 1
            mine &= mine - 1
        word, start = word + 1, start + _WORD
    m.held[t], m.n[SLOTS] = end - m.first[t], end


@inline
def has_room(m: Mesh, deals: int) -> bool:
    """Whether `slots` can take that many deals of every sample."""
    return m.n[SLOTS] + deals * m.n[SAMPLES] < m.n[MAX_SLOTS]


@inner
def compact(m: Mesh) -> None:
    """Drop the slices that no triangle owns. Nothing can be undone across this."""
    end = 0
    for t in range(m.n[TRIANGLES]):
        for k in range(m.held[t]):
            m.loose[end + k] = m.slots[m.first[t] + k]
        m.first[t] = end
        end += m.held[t]
    for slot in range(end):
        m.slots[slot] = m.loose[slot]
    m.n[SLOTS] = end


@kernel
def load(
    mesh: Mesh,
    u: Array,
    v: Array,
    height: Array,
    wish: Array,
    limit: Array,
    on_line: Array,
    low: float,
    step: float,
) -> None:
    """Append samples, converting metres to steps. Each of the last three arrays may be one value for all.

    A sample is fitted within its `wish`, or on a cliff at least its `limit`. One that is `on_line` bends the
    constraint beside it if it becomes a vertex.
    """
    m, first, scale = raw(mesh), mesh.n[SAMPLES], 1 / step
    for k in range(u.size):
        s = first + k
        most = m.limit[s] = limit[min(k, limit.size - 1)] * scale - MARGIN
        least = min(max(most, LEAST_TOLERANCE), _LEAST_WISH)
        m.sample[4 * s + U], m.sample[4 * s + V] = on_grain(u[k]), on_grain(v[k])
        m.sample[4 * s + HEIGHT] = (height[k] - low) * scale
        m.sample[4 * s + TOLERANCE] = max(wish[min(k, wish.size - 1)] * scale - MARGIN, least)
        m.on_line[s] = on_line[min(k, on_line.size - 1)]
    m.n[SAMPLES] += u.size


@inline
def on_grain(place: float) -> float:
    return np.rint(min(max(place, 0.0), QUANT_MAX) * (1 / _GRAIN)) * _GRAIN


@inline
def outline(m: Mesh, t: int) -> Outline:
    a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
    au, av = float(m.u[a]), float(m.v[a])
    bu, bv, cu, cv = m.u[b] - au, m.v[b] - av, m.u[c] - au, m.v[c] - av
    return au, av, bu, bv, cu, cv, bu * cv - bv * cu


@inline
def holds(triangle: Outline, u: float, v: float) -> bool:
    au, av, bu, bv, cu, cv, area = triangle
    of_b, of_c = (u - au) * cv - (v - av) * cu, (v - av) * bu - (u - au) * bv
    return min(of_b, of_c, area - (of_b + of_c)) >= 0


@kernel
def deal_all(mesh: Mesh) -> None:
    """Find every sample's triangle. Quick if each sample lies near the one before."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        m.held[t] = 0
    t = m.spoke[0] >> 2
    triangle = outline(m, t)
    for s in range(m.n[SAMPLES]):
        if not holds(triangle, m.sample[4 * s + U], m.sample[4 * s + V]):
            t = locate(m, t, m.sample[4 * s + U], m.sample[4 * s + V])
            triangle = outline(m, t)
        m.loose[s] = t
        m.held[t] += 1
    end = 0
    for t in range(m.n[TRIANGLES]):
        end += m.held[t]
        m.first[t] = end
    for s in range(m.n[SAMPLES] - 1, -1, -1):
        m.first[m.loose[s]] -= 1
        m.slots[m.first[m.loose[s]]] = s
    m.n[SLOTS] = end


@kernel
def deal_from(mesh: Mesh, first: int) -> None:
    """Give each of the latest samples to its triangle, whose slice moves to the end to take it."""
    m = raw(mesh)
    t = m.spoke[0] >> 2
    for s in range(first, m.n[SAMPLES]):
        if not has_room(m, 1):
            compact(m)
        t = locate(m, t, m.sample[4 * s + U], m.sample[4 * s + V])
        end = m.n[SLOTS]
        for k in range(m.held[t]):
            m.slots[end + k] = m.slots[m.first[t] + k]
        m.slots[end + m.held[t]] = s
        m.first[t], m.held[t], m.n[SLOTS] = end, m.held[t] + 1, end + m.held[t] + 1


@kernel
def measure(mesh: Mesh, step: float, errors: Array) -> None:
    """Write how far each sample lies from the mesh, in metres."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        if m.held[t]:
            facet = plane(m, t)
            for slot in range(m.first[t], m.first[t] + m.held[t]):
                s = m.slots[slot]
                errors[np.uint64(s)] = abs(residual(m, s, facet)) * step
