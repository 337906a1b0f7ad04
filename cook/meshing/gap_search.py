"""Finding where triangles miss the ground between the samples, by adaptive subdivision.

A triangle is probed at its corners and the middles of its sides. A crease between those, such as the foot of
the falloff, shows as a bend at a middle, and rises at most twice as high. Where that could miss, the
triangle's four quarters are probed in turn. A hash table keeps each probe for the neighbours that share it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inline, kernel
from cook.tiling import QUANT_MAX

_MAX_DEPTH = 8
_SCALE = 2**_MAX_DEPTH  # Every probe is at a whole number of these parts of a quantisation unit.
_LEAST_SIDE = 4  # Quantisation units.
_QUARTERS = np.array([(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)])  # Of three corners, then three middles.
_OWNER = 6  # A part of a triangle is a row of its six probes, and then the triangle.
_U, _V, _HEIGHT, _TOLERANCE, _IN_GAP = range(5)

Ground = Callable[[Floats, Floats], tuple[Floats, Floats, Bools]]  # From u and v to the other three.


class _Probes(NamedTuple):
    used: Ints  # One number: how many probes there are.
    rows: Floats  # [(u, v, height, tolerance, whether it is in a gap), probe]
    buckets: Array  # Twice as many as `rows` can hold, and a power of two. -1 is empty.


class GapSearch:
    def __init__(self, ground: Ground, doubt: float) -> None:
        """A triangle may go unprobed where it could exceed the tolerance by up to `doubt` metres."""
        self._ground, self._doubt, self._known = ground, doubt, 0
        self._probes = _Probes(np.zeros(1, np.int64), np.empty((5, 0)), np.empty(0, np.int32))

    def misses(self, u: Ints, v: Ints, heights: Floats) -> Floats:
        """Inner points where triangles, given as [triangle, corner], miss: u, v, height and tolerance."""
        self._reserve(2 * u.size)
        parts, planes = np.empty((len(u), _OWNER + 1), np.int32), np.empty((len(u), 3))
        _start(self._probes, u, v, heights, parts, planes)
        found, clear = [np.empty(0, np.int32)], np.ones(len(u), bool)
        for depth in range(_MAX_DEPTH):
            if not len(parts):
                break
            self._read_ground()
            self._reserve(12 * len(parts))
            missed, risks = np.empty(6 * len(parts), np.int32), np.empty(len(parts))
            found.append(missed[: _measure(self._probes.rows, parts, planes, clear, missed, risks)])
            if depth + 1 < _MAX_DEPTH:
                quarters = np.empty((4 * len(parts), _OWNER + 1), np.int32)
                doubt = self._doubt if depth else -np.inf
                # Divide each triangle once even if it has a miss: refining by the worst of several misses
                # takes fewer vertices.
                clear |= not depth
                parts = quarters[: _divide(self._probes, parts, clear, risks, doubt, quarters)]
        return self._probes.rows[:_IN_GAP, np.concatenate(found)]

    def _read_ground(self) -> None:
        new = self._probes.rows[:, self._known : self._probes.used[0]]
        if new.size:
            new[_HEIGHT], new[_TOLERANCE], new[_IN_GAP] = self._ground(new[_U], new[_V])
            self._known += new.shape[1]

    def _reserve(self, more: int) -> None:
        """Make room for `more` probes. A new table starts empty, which only costs some probes made twice."""
        count, rows, _ = self._probes
        if (needed := int(count[0]) + more) > rows.shape[1]:
            size = max(2 << needed.bit_length(), 1 << 14)
            self._probes = _Probes(count, np.empty((5, size)), np.full(2 * size, -1, np.int32))
            self._probes.rows[:, : count[0]] = rows[:, : count[0]]


@kernel
def _start(probes: _Probes, u: Array, v: Array, heights: Floats, parts: Array, planes: Floats) -> None:
    """Make each triangle a part, and find its height at u = v = 0 and its slopes."""
    for t in range(len(parts)):
        for k in range(3):
            parts[t, k] = _probe_at(probes, float(u[t, k]), float(v[t, k]))
        parts[t, _OWNER] = t
        _add_middles(probes, parts, t)
        bu, bv, bz = u[t, 1] - u[t, 0], v[t, 1] - v[t, 0], heights[t, 1] - heights[t, 0]
        cu, cv, cz = u[t, 2] - u[t, 0], v[t, 2] - v[t, 0], heights[t, 2] - heights[t, 0]
        du, dv = (bz * cv - cz * bv) / (bu * cv - bv * cu), (cz * bu - bz * cu) / (bu * cv - bv * cu)
        planes[t, 0], planes[t, 1], planes[t, 2] = heights[t, 0] - du * u[t, 0] - dv * v[t, 0], du, dv


@kernel
def _measure(rows: Floats, parts: Array, planes: Floats, clear: Bools, missed: Array, risks: Floats) -> int:
    """List the `missed` probes, whose triangles are then not `clear`, and return their count.

    A part's risk is how far it could exceed the tolerance between its probes; −∞ if none is in a gap.
    """
    count = 0
    for n in range(len(parts)):
        t, in_gap = parts[n, _OWNER], False
        worst = risk = -np.inf
        for k in range(3):
            a, b, middle = parts[n, k], parts[n, (k + 1) % 3], parts[n, k + 3]
            (a_high, a_low), (b_high, b_low) = _excess(rows, planes, t, a), _excess(rows, planes, t, b)
            middle_high, middle_low = _excess(rows, planes, t, middle)
            worst = max(worst, max(max(a_high, middle_high), max(a_low, middle_low)))
            risk = max(risk, max(_peak(a_high, middle_high, b_high), _peak(a_low, middle_low, b_low)))
            in_gap |= rows[_IN_GAP, a] + rows[_IN_GAP, middle] > 0
        risks[n] = risk if in_gap else -np.inf
        for k in range(6 if worst > 0 else 0):
            p = parts[n, k]
            high, low = _excess(rows, planes, t, p)
            if max(high, low) > 0 and rows[_IN_GAP, p] and _is_inner(rows[_U, p]) and _is_inner(rows[_V, p]):
                missed[count], clear[t] = p, False
                count += 1
    return count


@kernel
def _divide(probes: _Probes, parts: Array, clear: Bools, risks: Floats, doubt: float, quarters: Array) -> int:
    """List the quarters of the doubtful parts, and return their count."""
    count = 0
    for n in range(len(parts)):
        if not (
            clear[parts[n, _OWNER]] and risks[n] > doubt and _extent(probes.rows, parts, n) > _LEAST_SIDE
        ):
            continue
        for quarter in range(4):
            for k in range(3):
                quarters[count, k] = parts[n, _QUARTERS[quarter, k]]
            quarters[count, _OWNER] = parts[n, _OWNER]
            _add_middles(probes, quarters, count)
            count += 1
    return count


@inline
def _excess(rows: Floats, planes: Floats, t: int, p: int) -> tuple[float, float]:
    """By how much triangle `t` is too high at probe `p`, and by how much too low."""
    above = planes[t, 0] + planes[t, 1] * rows[_U, p] + planes[t, 2] * rows[_V, p] - rows[_HEIGHT, p]
    return above - rows[_TOLERANCE, p], -above - rows[_TOLERANCE, p]


@inline
def _peak(start: float, middle: float, end: float) -> float:
    """The most that a function can reach along a side, if it has one crease there. A sag may hide a ridge."""
    return max(start, end) + max(2 * middle - start - end, (start + end) / 2 - middle)


@inline
def _is_inner(at: float) -> bool:
    return 0 < np.rint(at) < QUANT_MAX


@inline
def _extent(rows: Floats, parts: Array, n: int) -> float:
    extent = 0.0
    for k in range(3):
        a, b = parts[n, k], parts[n, (k + 1) % 3]
        extent = max(extent, max(abs(rows[_U, a] - rows[_U, b]), abs(rows[_V, a] - rows[_V, b])))
    return extent


@inline
def _add_middles(probes: _Probes, parts: Array, n: int) -> None:
    rows = probes.rows
    for k in range(3):
        a, b = parts[n, k], parts[n, (k + 1) % 3]
        parts[n, k + 3] = _probe_at(probes, (rows[_U, a] + rows[_U, b]) / 2, (rows[_V, a] + rows[_V, b]) / 2)


@inline
def _probe_at(probes: _Probes, u: float, v: float) -> int:
    """The index of the probe at a position, which is added if it is new. Collisions go to the next bucket."""
    count, rows, buckets = probes
    bucket = (int(u * _SCALE) * 0x1E3779B97 + int(v * _SCALE) * 0x2545F4915) >> 24
    while True:
        bucket = bucket + 1 & buckets.size - 1
        p = buckets[bucket]
        if p < 0:
            p = buckets[bucket] = count[0]
            rows[_U, p], rows[_V, p] = u, v
            count[0] += 1
            return p
        if rows[_U, p] == u and rows[_V, p] == v:
            return p
