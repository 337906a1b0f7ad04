"""Fitting one vertex's height to the samples in its incident triangles, by bounded least squares."""

import numpy as np

from cook.jit import inline, inner, kernel, raw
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
from cook.tin.samples import HEIGHT, TOLERANCE, U, V

# The columns that `gather` writes for each sample.
WEIGHT = 0  # The vertex's barycentric weight at the sample.
RESIDUAL = 1  # The sample's height minus the mesh's.
ALLOWED = 2
SLOPE_U = 3
SLOPE_V = 4
TERMS = 5

_MIN_WEIGHT = 1e-9


@inner
def gather(m: Tin, p: int) -> int:
    """Write to `terms` a row for each sample around interior vertex `p`. Returns the index past the last."""
    end = 0
    pu, pv, pz = float(m.u[p]), float(m.v[p]), m.z[p]
    edge = m.spoke[p]
    while True:
        b, c, t = m.origin[after(edge)], m.origin[before(edge)], edge >> 2
        bu, bv, bz = m.u[b] - pu, m.v[b] - pv, m.z[b] - pz
        cu, cv, cz = m.u[c] - pu, m.v[c] - pv, m.z[c] - pz
        scale = 1.0 / (bu * cv - bv * cu)
        slope_u, slope_v = (bz * cv - cz * bv) * scale, (cz * bu - bz * cu) * scale
        fade_u, fade_v = (cv - bv) * scale, (bu - cu) * scale
        for slot in range(m.first[t], m.first[t] + m.size[t]):
            s = 4 * m.slots[slot]
            u, v = m.sample[s + U] - pu, m.sample[s + V] - pv
            m.terms[end + WEIGHT] = 1.0 - fade_u * u - fade_v * v
            m.terms[end + RESIDUAL] = m.sample[s + HEIGHT] - pz - slope_u * u - slope_v * v
            m.terms[end + ALLOWED] = m.sample[s + TOLERANCE]
            m.terms[end + SLOPE_U], m.terms[end + SLOPE_V] = slope_u, slope_v
            end += TERMS
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return end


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
def _feasible_rise(m: Tin, p: int, end: int) -> tuple[float, float]:
    """The range of steps by which `p` can rise with all gathered samples in tolerance. It may be empty."""
    low, high = height_limits(m, m.u[p], m.v[p])
    low, high = low - m.z[p], high - m.z[p]
    for k in range(0, end, TERMS):
        scale = 1.0 / max(m.terms[k + WEIGHT], _MIN_WEIGHT)
        low = max(low, (m.terms[k + RESIDUAL] - m.terms[k + ALLOWED]) * scale)
        high = min(high, (m.terms[k + RESIDUAL] + m.terms[k + ALLOWED]) * scale)
    return np.ceil(low), np.floor(high)


@inner
def fit_height(m: Tin, p: int) -> None:
    """Set the height of `p` to minimise the excess error of the samples within one unit of it.

    Samples further away are ignored, since they can get vertices of their own.
    """
    end = gather(m, p)
    edge, k = m.spoke[p], 0
    while k < end:  # The terms are in the order of the spokes.
        for slot in range(m.first[edge >> 2], m.first[edge >> 2] + m.size[edge >> 2]):
            s = 4 * m.slots[slot]
            m.terms[k + WEIGHT] *= abs(m.sample[s + U] - m.u[p]) < 1 and abs(m.sample[s + V] - m.v[p]) < 1
            k += TERMS
        edge = next_spoke(m, edge)
    low, high = -m.z[p], QUANT_MAX - m.z[p]
    while low < high:  # The sum of squared excesses is convex: bisect on its slope.
        rise = np.floor((low + high) / 2)
        pull = 0.0
        for k in range(0, end, TERMS):
            error = m.terms[k + RESIDUAL] - m.terms[k + WEIGHT] * (rise + 0.5)
            pull += m.terms[k + WEIGHT] * overshoot(error, 0.75 * m.terms[k + ALLOWED])
        if pull > 0 or (pull == 0 and rise < 0):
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
        if m.kind[p] >= LOCKED:
            continue
        end = gather(m, p)
        pull = weight = 0.0
        for k in range(0, end, TERMS):
            pull += m.terms[k + WEIGHT] * m.terms[k + RESIDUAL]
            weight += m.terms[k + WEIGHT] ** 2
        low, high = _feasible_rise(m, p, end)
        if low <= high and weight > 0.25:
            m.z[p] += min(max(np.rint(pull / weight), low), high)
