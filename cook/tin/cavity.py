"""Insertion by the Bowyer-Watson algorithm (both in The Computer Journal 24, 1981), with its samples.

The cavity is the triangles whose circumcircles hold the new vertex, and a fan from that vertex replaces it.
This is the common case of `topology.insert`, `samples.rebin` and `queue.requeue` in one pass. On rough ground
a triangle holds a few samples, so mispredicted branches cost more than arithmetic, and few are left here.
"""

from cook.jit import inline
from cook.jit.simd import LANES, at_least, load_lanes, lowest_bit
from cook.tin.mesh import FREE, NONE, SLOTS, TRIANGLES, VERTICES, Tin, after, before, in_circle
from cook.tin.queue import priority, push, unlink
from cook.tin.samples import HEIGHT, TOLERANCE, U, V, collect, end_slots

_SIDE_BITS = 6
MAX_SIDES = 1 << _SIDE_BITS
_ROW = 2 * MAX_SIDES + LANES

# The rows of `Tin.cavity`.
_EDGES = 0 * _ROW  # Half-edges to look across.
TRIANGLE = 1 * _ROW  # Those of the cavity, which the fan takes over, and two new ones.
_SIDES = 2 * _ROW  # The half-edges round the cavity. The other rows have an entry for each side.
_START, _END, _TWIN, _FIXED = 3 * _ROW, 4 * _ROW, 5 * _ROW, 6 * _ROW
_COUNT, _WORST = 7 * _ROW, 8 * _ROW  # Of the samples in the side's triangle of the fan.
TABLES = 9 * _ROW

# The rows of `Tin.fan`: the ends of each side, relative to the new vertex, and its triangle's slopes.
AU, AV, BU, BV, SLOPE_U, SLOPE_V = range(0, 6 * _ROW, _ROW)


@inline
def insert_in_cavity(m: Tin, t: int, u: int, v: int, z: float) -> bool:
    """Insert a free vertex in or beside triangle `t`. False, with nothing changed, if it has no cavity."""
    p, count = m.n[VERTICES], 0
    sides = _open_cavity(m, t, u, v, z)
    if sides == NONE:
        return False
    for k in range(sides - 2):
        count = collect(m, m.cavity[TRIANGLE + k], count, 0)
    _write_fan(m, p, sides)
    _measure_samples(m, p, count)
    _store_samples(m, sides, count)
    return True


@inline
def _open_cavity(m: Tin, t: int, u: int, v: int, z: float) -> int:
    """Fill the tables for the next vertex, take its cavity off the queue, and return the number of sides.

    Returns NONE if it would lie on a vertex or a constraint, or has too many sides.
    """
    p = m.n[VERTICES]
    m.u[p], m.v[p], m.z[p], m.kind[p] = u, v, z, FREE
    if not in_circle(m, m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2], p):
        return NONE
    sides = _find_cavity(m, t, p)
    if sides == NONE or not _find_planes(m, p, sides):
        return NONE
    for k in range(sides - 2):
        unlink(m, m.cavity[TRIANGLE + k])
    return sides


@inline
def _find_cavity(m: Tin, t: int, p: int) -> int:
    """List the cavity's triangles and sides, breadth first. Returns how many sides there are, or NONE."""
    table = m.cavity
    table[TRIANGLE] = t
    table[_EDGES], table[_EDGES + 1], table[_EDGES + 2] = 4 * t, 4 * t + 1, 4 * t + 2
    triangles, k = 1, 0
    while k <= 2 * triangles:
        edge = table[_EDGES + k]
        twin = m.twin[edge]
        table[_SIDES + k + 1 - triangles] = edge
        k += 1
        if twin == NONE or m.fixed[edge]:
            continue
        table[TRIANGLE + triangles] = twin >> 2
        table[_EDGES + 2 * triangles + 1], table[_EDGES + 2 * triangles + 2] = after(twin), before(twin)
        triangles += in_circle(m, m.origin[twin], m.origin[edge], m.origin[before(twin)], p)
        if triangles + 2 > MAX_SIDES:
            return NONE
    return triangles + 2


@inline
def _find_planes(m: Tin, p: int, sides: int) -> bool:
    """Fill in the tables for each side. False unless all the fan's triangles are counter-clockwise."""
    table, fan = m.cavity, m.fan
    u, v, z, least = m.u[p], m.v[p], m.z[p], 1
    for k in range(sides):
        edge = table[_SIDES + k]
        a, b = m.origin[edge], m.origin[after(edge)]
        table[_START + k], table[_END + k] = a, b
        table[_TWIN + k], table[_FIXED + k] = m.twin[edge], m.fixed[edge]
        table[_COUNT + k] = table[_WORST + k] = 0
        au, av, az, bu, bv, bz = m.u[a] - u, m.v[a] - v, m.z[a] - z, m.u[b] - u, m.v[b] - v, m.z[b] - z
        fan[AU + k], fan[AV + k], fan[BU + k], fan[BV + k] = au, av, bu, bv
        area = au * bv - av * bu
        least, scale = min(least, area), 1.0 / area
        fan[SLOPE_U + k], fan[SLOPE_V + k] = (az * bv - bz * av) * scale, (bz * au - az * bu) * scale
    return least > 0


@inline
def _write_fan(m: Tin, p: int, sides: int) -> None:
    table = m.cavity
    table[TRIANGLE + sides - 2], table[TRIANGLE + sides - 1] = m.n[TRIANGLES], m.n[TRIANGLES] + 1
    m.n[TRIANGLES] += 2
    m.n[VERTICES] += 1
    for k in range(sides):
        edge, a, twin = 4 * table[TRIANGLE + k], table[_START + k], table[_TWIN + k]
        m.origin[edge], m.origin[edge + 1], m.origin[edge + 2] = p, a, table[_END + k]
        m.fixed[edge], m.fixed[edge + 1], m.fixed[edge + 2] = False, table[_FIXED + k], False
        m.twin[edge + 1] = twin
        if twin != NONE:
            m.twin[twin] = edge + 1
        m.spoke[a] = edge + 1
    for k in range(sides):
        inward, outward = 4 * table[TRIANGLE + k] + 2, m.spoke[table[_END + k]] - 1
        m.twin[inward], m.twin[outward] = outward, inward
    m.spoke[p] = 4 * table[TRIANGLE]


@inline
def _measure_samples(m: Tin, p: int, count: int) -> None:
    """For each sample in `scratch`, find the wedge that owns it, and its error less its tolerance."""
    fan, pu, pv, pz = m.fan, float(m.u[p]), float(m.v[p]), m.z[p]
    looseness = m.looseness[0]
    for i in range(count):
        s = m.scratch[i]
        u, v = m.sample[4 * s + U] - pu, m.sample[4 * s + V] - pv
        k, found = 0, _wedges_holding(m, 0, u, v)
        while not found:
            k += LANES
            found = _wedges_holding(m, k, u, v)
        k += lowest_bit(found)
        error = m.sample[4 * s + HEIGHT] - pz - fan[SLOPE_U + k] * u - fan[SLOPE_V + k] * v
        m.owner[i], m.error[i] = k, abs(error) - looseness * m.sample[4 * s + TOLERANCE]


@inline
def _wedges_holding(m: Tin, k: int, u: float, v: float) -> int:
    """A bit for each of eight sides from `k`. Those past the last side mean nothing."""
    left_of_start = at_least(load_lanes(m.fan, AU + k) * v, load_lanes(m.fan, AV + k) * u)
    return left_of_start & at_least(load_lanes(m.fan, BV + k) * u, load_lanes(m.fan, BU + k) * v)


@inline
def _store_samples(m: Tin, sides: int, count: int) -> None:
    """Give each triangle of the fan its slice of `slots`, by counting sort, and queue it."""
    table, end = m.cavity, m.n[SLOTS]
    for i in range(count):  # A loop of its own, so that these addresses are known early.
        k = m.owner[i]
        table[_WORST + k] = max(table[_WORST + k], priority(m.scratch[i], m.error[i]))
        m.owner[i] = table[_COUNT + k] << _SIDE_BITS | k
        table[_COUNT + k] += 1
    for k in range(sides):
        t, size = table[TRIANGLE + k], table[_COUNT + k]
        m.first[t], m.size[t], table[_COUNT + k] = end, size, end
        end += size
        push(m, t, table[_WORST + k])
    end_slots(m, end)
    for i in range(count):
        rank, k = m.owner[i] >> _SIDE_BITS, m.owner[i] & MAX_SIDES - 1
        m.slots[table[_COUNT + k] + rank] = m.scratch[i]
