"""Binning of samples by triangle, and their vertical errors.

Samples keep their true positions, so one mesher serves any CRS, holes and mosaics. Each triangle owns a
slice of `slots`. After an edit, the touched triangles get new slices at the end and the old slices stay
intact, which makes undo cheap. Slices are read eight slots at a time, so the eight after the last always name
samples too.

Positions are multiples of 2⁻²⁰ of a unit: every product below is then exact in a float64, and no sample
can fall between two triangles.
"""

import numpy as np

from cook.arrays import Array, Floats
from cook.jit import inline, inner, kernel, raw
from cook.jit.simd import (
    LANES,
    absolute,
    at_least,
    fill_lanes,
    greater,
    greatest_lane,
    lesser,
    load_lanes,
    load_rows,
    load_run,
    lowest_bit,
    same_lanes,
    store_lanes,
    where,
)
from cook.tin.mesh import MAX_SLOTS, NONE, QUANT_MAX, SAMPLES, SLOTS, TOUCHED, TRIANGLES, Tin
from cook.tin.topology import locate

MARGIN = 1 / 32  # Height steps by which rounding a position can change an error, on the steepest face.
LEAST_TOLERANCE = 0.53  # Height steps. A vertex on a sample is within half a step of it.
MIN_TARGET = 0.75  # Height steps. Below this, even a plane needs a vertex at almost every sample.
RESOLUTION = 2.0**-20  # Of a position, in units.
_ROW_BREAK = 1024  # Units. A step back by more is taken for the start of a row.
_WORD = 7 * LANES  # Samples whose flags share an integer.

# A sample's four numbers.
U = 0
V = 1
HEIGHT = 2
TOLERANCE = 3

Plane = tuple[float, float, float, float, float]  # u, v and z of a point on it; its slopes along u and v.
Triangle = tuple[float, float, float, float, float, float, float]  # A corner, two edges, twice the area.


@inline
def plane(m: Tin, t: int) -> Plane:
    return plane_through(m, m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2])


@inline
def plane_through(m: Tin, a: int, b: int, c: int) -> Plane:
    bu, bv, bz = m.u[b] - m.u[a], m.v[b] - m.v[a], m.z[b] - m.z[a]
    cu, cv, cz = m.u[c] - m.u[a], m.v[c] - m.v[a], m.z[c] - m.z[a]
    scale = 1.0 / (bu * cv - bv * cu)
    return float(m.u[a]), float(m.v[a]), m.z[a], (bz * cv - cz * bv) * scale, (cz * bu - bz * cu) * scale


@inline
def residual(m: Tin, s: int, facet: Plane) -> float:
    """How far sample `s` lies above a `plane`."""
    u, v, z, du, dv = facet
    return m.sample[4 * s + HEIGHT] - z - du * (m.sample[4 * s + U] - u) - dv * (m.sample[4 * s + V] - v)


@inline
def first_lanes(count: int) -> int:
    """A bit for each of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


@inline
def errors_from(m: Tin, slot: int, facet: Plane) -> tuple[Floats, Floats]:
    """How far the samples in eight slots lie from a `plane`, and their tolerances."""
    u0, v0, z0, du, dv = facet
    u, v, height, tolerance = load_rows(m.sample, m.slots, slot)
    return absolute(height - z0 - (u - u0) * du - (v - v0) * dv), tolerance


@inline
def excess_of(m: Tin, t: int) -> float:
    """The most by which a sample of `t` exceeds its tolerance; 0 if all fit."""
    facet, most = plane(m, t), same_lanes(0.0)
    slot, end = m.first[t], m.first[t] + m.size[t]
    while True:
        error, tolerance = errors_from(m, slot, facet)
        most = greater(where(first_lanes(end - slot), error - tolerance, 0.0), most)
        slot += LANES
        if slot >= end:
            return greatest_lane(most)


@inline
def end_slots(m: Tin, end: int) -> None:
    m.n[SLOTS] = end
    fill_lanes(m.slots, end, 0)


@inline
def worst(m: Tin, t: int) -> tuple[int, float]:
    """The sample of `t` that most exceeds its tolerance, and by how much; NONE if all fit."""
    facet, looseness = plane(m, t), m.looseness[0]
    found, most = NONE, 0.0
    for slot in range(m.first[t], m.first[t] + m.size[t]):
        s = m.slots[slot]
        excess = abs(residual(m, s, facet)) - looseness * m.sample[4 * s + TOLERANCE]
        found = s if excess > most else found
        most = max(most, excess)
    return found, most


@inline
def collect(m: Tin, t: int, count: int, owner: int) -> int:
    """Append the samples of `t` to the `count` in `scratch`, and return the new count.

    Whole lanes are copied, since most triangles have fewer samples and the loop is then predictable.
    """
    first, size, copied = m.first[t], m.size[t], 0
    while True:
        store_lanes(m.scratch, count + copied, load_lanes(m.slots, first + copied))
        fill_lanes(m.owner, count + copied, owner)
        copied += LANES
        if copied >= size:
            return count + size


@inner
def rebin(m: Tin) -> int:
    """Reassign the touched triangles' samples. Returns how many triangles remain; they lead `touched`."""
    total = live = 0
    for k in range(m.n[TOUCHED]):
        t = m.touched[k]
        total = collect(m, t, total, 0)
        m.is_touched[t], m.size[t], m.touched[live] = False, 0, t
        live += m.origin[4 * t] != NONE
    m.n[TOUCHED] = 0
    fill_lanes(m.scratch, total, 0)
    for k in range(0, total, LANES):
        u, v, _, _ = load_rows(m.sample, m.scratch, k)
        store_lanes(m.scratch_u, k, u)
        store_lanes(m.scratch_v, k, v)
    for start in range(0, total, _WORD):
        m.unbinned[start // _WORD] = (1 << min(total - start, _WORD)) - 1
    for k in range(live):
        _fill_bin(m, m.touched[k], total)
    end_slots(m, m.n[SLOTS])
    return live


@inline
def _fill_bin(m: Tin, t: int, total: int) -> None:
    """Give `t` a new slice with those of the `total` scratch samples that are unbinned and lie in it."""
    triangle = triangle_of(m, t)
    m.first[t] = end = m.n[SLOTS]
    word = start = 0
    while start < total:
        mine = lane = 0
        while lane < min(total - start, _WORD):
            u, v = load_lanes(m.scratch_u, start + lane), load_lanes(m.scratch_v, start + lane)
            mine |= _lanes_in(triangle, u, v) << lane
            lane += LANES
        mine &= m.unbinned[word]
        m.unbinned[word] ^= mine
        while mine:
            m.slots[end] = m.scratch[start + lowest_bit(mine)]
            end += 1
            mine &= mine - 1
        word, start = word + 1, start + _WORD
    m.size[t], m.n[SLOTS] = end - m.first[t], end


@inline
def has_room(m: Tin, times: int) -> bool:
    """Whether `slots` has space to bin every sample that many more `times`."""
    return m.n[SLOTS] + times * m.n[SAMPLES] + LANES < m.n[MAX_SLOTS]


@inner
def compact(m: Tin) -> None:
    """Drop the slices that no triangle owns. Nothing can be undone across this."""
    end = 0
    for t in range(m.n[TRIANGLES]):
        m.first[t], end = end, collect(m, t, end, 0)
    for slot in range(end):
        m.slots[slot] = m.scratch[slot]
    end_slots(m, end)


@kernel
def load(
    mesh: Tin,
    u: Array,
    v: Array,
    height: Array,
    target: Array,
    limit: Array,
    on_line: Array,
    low: float,
    step: float,
) -> None:
    """Append samples, converting metres to steps. Each of the last three arrays may be one value for all.

    A sample is fitted within `target`, or on a cliff at least within `limit`. If one that is `on_line`
    becomes a vertex, the constraint beside it is rerouted through it.
    """
    m, first, scale = raw(mesh), mesh.n[SAMPLES], 1 / step
    for k in range(u.size):
        s = first + k
        most = m.limit[s] = limit[min(k, limit.size - 1)] * scale - MARGIN
        least = min(max(most, LEAST_TOLERANCE), MIN_TARGET)
        m.sample[4 * s + U], m.sample[4 * s + V] = to_fixed_point(u[k]), to_fixed_point(v[k])
        m.sample[4 * s + HEIGHT] = (height[k] - low) * scale
        m.sample[4 * s + TOLERANCE] = max(target[min(k, target.size - 1)] * scale - MARGIN, least)
        m.on_line[s] = on_line[min(k, on_line.size - 1)]
    m.n[SAMPLES] += u.size


@inline
def to_fixed_point(at: float) -> float:
    return np.rint(min(max(at, 0.0), QUANT_MAX) * (1 / RESOLUTION)) * RESOLUTION


@inline
def triangle_of(m: Tin, t: int) -> Triangle:
    a, b, c = m.origin[4 * t], m.origin[4 * t + 1], m.origin[4 * t + 2]
    au, av = float(m.u[a]), float(m.v[a])
    bu, bv, cu, cv = m.u[b] - au, m.v[b] - av, m.u[c] - au, m.v[c] - av
    return au, av, bu, bv, cu, cv, bu * cv - bv * cu


@inline
def contains(triangle: Triangle, u: float, v: float) -> bool:
    au, av, bu, bv, cu, cv, area = triangle
    of_b, of_c = (u - au) * cv - (v - av) * cu, (v - av) * bu - (u - au) * bv
    return min(of_b, of_c, area - (of_b + of_c)) >= 0


@inline
def _lanes_in(triangle: Triangle, u: Floats, v: Floats) -> int:
    """A bit for each of eight points that it `contains`."""
    au, av, bu, bv, cu, cv, area = triangle
    u, v = u - au, v - av
    of_b, of_c = u * cv - v * cu, v * bu - u * bv
    return at_least(lesser(lesser(of_b, of_c), same_lanes(area) - (of_b + of_c)), 0.0)


@kernel
def bin_from(mesh: Tin, first: int) -> None:
    """Bin the samples from index `first` on. A triangle that gains any gets a new slice at the end."""
    m = raw(mesh)
    for t in range(0 if first else m.n[TRIANGLES]):
        m.first[t] = m.size[t] = 0
    if not (first and has_room(m, 1)):
        compact(m)
    runs, gained = _find_runs(m, first), m.unchecked
    for k in range(m.n[TOUCHED]):
        t, end = m.touched[k], m.n[SLOTS]
        for slot in range(m.size[t]):
            m.slots[end + slot] = m.slots[m.first[t] + slot]
        m.first[t], m.n[SLOTS], m.is_touched[t] = end, end + m.size[t] + gained[t], False
    end_slots(m, m.n[SLOTS])
    m.n[TOUCHED], start = 0, first
    for run in range(runs):
        t, end = m.scratch[2 * run], m.scratch[2 * run + 1]
        for s in range(start, end):
            m.slots[m.first[t] + m.size[t] + s - start] = s
        m.size[t], start = m.size[t] + end - start, end


@inline
def _find_runs(m: Tin, s: int) -> int:
    """List in `scratch` each run of samples from `s` on that share a triangle: that, and the run's end.

    The triangles are listed in `touched`, and `unchecked` counts their new samples. Samples should come in
    rows of rising u, since each walk starts from the sample before or from the start of the row before.
    """
    t = row_start = m.spoke[0] >> 2
    runs, previous = 0, np.inf
    while s < m.n[SAMPLES]:
        start, u, v = s, m.sample[4 * s + U], m.sample[4 * s + V]
        is_new_row = u < previous - _ROW_BREAK
        t = locate(m, row_start if is_new_row else t, u, v)
        triangle, row_start = triangle_of(m, t), t if is_new_row else row_start
        s, length = s + 1, LANES
        while length == LANES:
            us, vs, _, _ = load_run(m.sample, s)
            length = lowest_bit(~(_lanes_in(triangle, us, vs) & first_lanes(m.n[SAMPLES] - s)))
            s += length
        m.scratch[2 * runs], m.scratch[2 * runs + 1], previous = t, s, m.sample[4 * s - 4 + U]
        m.unchecked[t] = m.unchecked[t] * m.is_touched[t] + s - start
        if not m.is_touched[t]:
            m.touched[m.n[TOUCHED]], m.is_touched[t] = t, True
            m.n[TOUCHED] += 1
        runs += 1
    return runs


@kernel
def measure(mesh: Tin, step: float, errors: Array) -> None:
    """Write how far each sample lies from the mesh, in metres."""
    m = raw(mesh)
    for t in range(m.n[TRIANGLES]):
        if m.size[t]:
            facet = plane(m, t)
            for slot in range(m.first[t], m.first[t] + m.size[t]):
                s = m.slots[slot]
                errors[np.uint64(s)] = abs(residual(m, s, facet)) * step
