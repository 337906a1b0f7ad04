"""Fitting one vertex's height to the samples in its incident triangles, by bounded least squares."""

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, inner, kernel, raw
from cook.jit.simd import (
    LANES,
    fill_lanes,
    greater,
    greatest_lane,
    lane_sum,
    lesser,
    load_lanes,
    load_rows,
    same_lanes,
    store_lanes,
)
from cook.tin.mesh import (
    GROUND_CELLS,
    LOCKED,
    QUANT_MAX,
    SPIKE,
    VERTICES,
    Tin,
    after,
    before,
    next_spoke,
    round_height,
)
from cook.tin.samples import U, V

# A row of `Tin.star`: a triangle, its slopes, and what to add to a gathered sample's place to get its slot.
TRIANGLE, SLOPE_U, SLOPE_V, _OFFSET, STAR_ROW = range(5)

_MIN_WEIGHT = 1e-9
_MIN_LEVER = 0.1  # To fit a sample on which it has less weight, a vertex would have to become a spike.


@inner
def gather(m: Tin, p: int) -> int:
    """List the samples round the inner vertex `p`, and return their count.

    Each gets its `weight`, `error` (its height minus the mesh's), `allowed` and `owner`, a row of `star`.
    The lanes past the last have no weight and no error.
    """
    count = row = 0
    pu, pv, pz, star = float(m.u[p]), float(m.v[p]), m.z[p], m.star
    edge = m.spoke[p]
    while True:
        t, b, c = edge >> 2, m.origin[after(edge)], m.origin[before(edge)]
        bu, bv, bz = m.u[b] - pu, m.v[b] - pv, m.z[b] - pz
        cu, cv, cz = m.u[c] - pu, m.v[c] - pv, m.z[c] - pz
        scale = 1.0 / (bu * cv - bv * cu)
        slope_u, slope_v = (bz * cv - cz * bv) * scale, (cz * bu - bz * cu) * scale
        weight_u, weight_v = (bv - cv) * scale, (cu - bu) * scale
        offset, end = m.first[t] - count, count + m.size[t]
        star[row + TRIANGLE], star[row + _OFFSET] = t, offset
        star[row + SLOPE_U], star[row + SLOPE_V] = slope_u, slope_v
        while True:
            u, v, height, tolerance = load_rows(m.sample, m.slots, offset + count)
            u, v = u - pu, v - pv
            store_lanes(m.weight, count, u * weight_u + v * weight_v + 1.0)
            store_lanes(m.error, count, height - pz - u * slope_u - v * slope_v)
            store_lanes(m.allowed, count, tolerance)
            fill_lanes(m.owner, count, row)
            count += LANES
            if count >= end:
                break
        count, row, edge = end, row + STAR_ROW, next_spoke(m, edge)
        if edge == m.spoke[p]:
            break
    fill_lanes(m.weight, count, 0.0)
    fill_lanes(m.error, count, 0.0)
    fill_lanes(m.allowed, count, 1.0)
    return count


@inline
def gathered(m: Tin, k: int) -> tuple[Floats, Floats, Floats]:
    """The weight, error and tolerance of eight samples from `k`."""
    return load_lanes(m.weight, k), load_lanes(m.error, k), load_lanes(m.allowed, k)


@inner
def height_limits(m: Tin, u: int, v: int) -> tuple[float, float]:
    """The least and greatest z for a vertex at an inner position, so that it is no spike between samples."""
    cells = m.n[GROUND_CELLS]
    if not cells:
        return 0.0, float(QUANT_MAX)
    s, t = u * (cells / QUANT_MAX), v * (cells / QUANT_MAX)
    k = int(t) * (cells + 1) + int(s)
    s, t = s - int(s), t - int(t)
    south = m.ground[k] + (m.ground[k + 1] - m.ground[k]) * s
    north = m.ground[k + cells + 1] + (m.ground[k + cells + 2] - m.ground[k + cells + 1]) * s
    z = south + (north - south) * t
    if np.isnan(z):
        return 0.0, float(QUANT_MAX)
    return round_height(z - m.n[SPIKE]), round_height(z + m.n[SPIKE])


@inline
def held_height(m: Tin, u: int, v: int, z: float) -> float:
    """The nearest whole z within `height_limits`."""
    low, high = height_limits(m, u, v)
    return min(max(np.rint(z), low), high)


@inner
def fit_height(m: Tin, p: int, s: int) -> None:
    """Set the height of `p` to minimise the excess error of the samples that no other vertex could serve.

    Those are the ones within a unit of it, or of the border. Others can get vertices of their own.
    Sample `s` is fitted to its tolerance, and the rest only to their limits.
    """
    count, margin = gather(m, p), np.inf
    for k in range(count):
        other = m.slots[k + int(m.star[m.owner[k] + _OFFSET])]
        u, v = m.sample[4 * other + U], m.sample[4 * other + V]
        is_beside = abs(u - m.u[p]) < 1 and abs(v - m.v[p]) < 1
        if other != s:
            m.allowed[k] = max(m.allowed[k], m.limit[other])
        if (is_beside or min(u, v) < 1 or max(u, v) > QUANT_MAX - 1) and m.weight[k] > _MIN_LEVER:
            margin = min(margin, m.allowed[k] / 4)
        else:
            m.weight[k] = 0
    if margin == np.inf:
        return
    low, high = -m.z[p], QUANT_MAX - m.z[p]
    while low < high:  # The sum of squared excesses is convex: bisect on its slope.
        rise = np.floor((low + high) / 2)
        gain = 0.0
        for k in range(count):
            error, aim = m.error[k] - m.weight[k] * rise, m.allowed[k] - margin
            gain += overshoot(error, aim) ** 2 - overshoot(error - m.weight[k], aim) ** 2
        if gain > 0 or (gain == 0 and rise < 0):
            low = rise + 1
        else:
            high = rise
    m.z[p] += low


@inline
def overshoot(error: float, allowed: float) -> float:
    """The signed part of `error` that lies outside ±`allowed`."""
    return error - min(max(error, -allowed), allowed)


@kernel
def polish(mesh: Tin) -> None:
    """Move each unlocked vertex toward its least-squares height, as far as the tolerances allow."""
    m = raw(mesh)
    for p in range(m.n[VERTICES]):
        if m.kind[p] < LOCKED:
            m.z[p] += _least_squares_rise(m, p, gather(m, p))


@inline
def _least_squares_rise(m: Tin, p: int, count: int) -> float:
    """The steps by which `p` should rise, with all gathered samples in tolerance; 0 if they cannot be."""
    low, high = height_limits(m, m.u[p], m.v[p])
    lows, highs = same_lanes(low - m.z[p]), same_lanes(high - m.z[p])
    pulls = totals = same_lanes(0.0)
    for k in range(0, count, LANES):
        weight, error, allowed = gathered(m, k)
        pulls, totals = pulls + weight * error, totals + weight * weight
        lever = same_lanes(1.0) / greater(weight, _MIN_WEIGHT)
        lows, highs = greater(lows, (error - allowed) * lever), lesser(highs, (error + allowed) * lever)
    low, high = np.ceil(greatest_lane(lows)), np.floor(-greatest_lane(highs * -1.0))
    pull, total = lane_sum(pulls), lane_sum(totals)
    return min(max(np.rint(pull / total), low), high) if low <= high and total > 0.25 else 0.0
