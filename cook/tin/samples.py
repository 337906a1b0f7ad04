"""Which samples lie in which triangle, and how far they are from it.

Samples keep their true places, so one mesher serves any CRS, holes and mosaics. Each triangle owns a slice
of `slots`. A change deals the samples of the triangles it touched into new slices at the end, and leaves
the old ones as they were, which makes undoing it cheap.

Places are multiples of 2⁻²⁰ of a lattice unit: every product below is then exact in a float64, and no
sample can fall between two triangles.
"""

from cook.arrays import Array
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import MAX_SLOTS, NONE, SAMPLES, SLOTS, TOUCHED, TRIANGLES, Mesh
from cook.tin.simd import LANES, at_least, load, lowest_bit
from cook.tin.topology import locate

PLACE_GRAIN = 2.0**-20
_WORD = 7 * LANES  # Samples whose flags share an integer.

# A sample's four numbers.
U = 0
V = 1
HEIGHT = 2
TOLERANCE = 3

Plane = tuple[float, float, float, float, float]  # u, v and z of a point on it; its slopes along u and v.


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
    for slot in range(m.first[t], m.first[t] + m.count[t]):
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
        for slot in range(m.first[t], m.first[t] + m.count[t]):
            s = m.slots[slot]
            m.loose[held], m.loose_u[held], m.loose_v[held] = s, m.sample[4 * s + U], m.sample[4 * s + V]
            held += 1
        m.is_touched[t], m.count[t] = False, 0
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
    a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
    au, av = float(m.u[a]), float(m.v[a])
    bu, bv, cu, cv = m.u[b] - au, m.v[b] - av, m.u[c] - au, m.v[c] - av
    area = bu * cv - bv * cu
    m.first[t] = end = m.n[SLOTS]
    word = start = 0
    while start < held:
        mine = lane = 0
        while lane < min(held - start, _WORD):
            u, v = load(m.loose_u, start + lane) - au, load(m.loose_v, start + lane) - av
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
    m.count[t], m.n[SLOTS] = end - m.first[t], end


@inline
def has_room(m: Mesh, deals: int) -> bool:
    """Whether `slots` can take that many deals of every sample."""
    return m.n[SLOTS] + deals * m.n[SAMPLES] < m.n[MAX_SLOTS]


@inner
def compact(m: Mesh) -> None:
    """Drop the slices that no triangle owns. Nothing can be undone across this."""
    end = 0
    for t in range(m.n[TRIANGLES]):
        for k in range(m.count[t]):
            m.loose[end + k] = m.slots[m.first[t] + k]
        m.first[t] = end
        end += m.count[t]
    for slot in range(end):
        m.slots[slot] = m.loose[slot]
    m.n[SLOTS] = end


@kernel
def deal_all(mesh: Mesh) -> None:
    """Find every sample's triangle. Quick if each sample lies near the one before."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        m.count[t] = 0
    t = m.spoke[0] >> 2
    for s in range(m.n[SAMPLES]):
        t = m.loose[s] = locate(m, t, m.sample[4 * s + U], m.sample[4 * s + V])
        m.count[t] += 1
    end = 0
    for t in range(m.n[TRIANGLES]):
        end += m.count[t]
        m.first[t] = end
    for s in range(m.n[SAMPLES] - 1, -1, -1):
        m.first[m.loose[s]] -= 1
        m.slots[m.first[m.loose[s]]] = s
    m.n[SLOTS] = end


@kernel
def measure(mesh: Mesh, residuals: Array) -> None:
    """Write how far each sample lies above the mesh."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        if m.count[t]:
            facet = plane(m, t)
            for slot in range(m.first[t], m.first[t] + m.count[t]):
                s = m.slots[slot]
                residuals[s] = residual(m, s, facet)
