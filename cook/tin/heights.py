"""The best height for one vertex, given the samples of the triangles round it."""

import numpy as np

from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import LOCKED, QUANT_MAX, VERTICES, Mesh, after, before, next_spoke
from cook.tin.samples import HEIGHT, TOLERANCE, U, V

# What `gather` lists of each sample.
SHARE = 0  # How much of the vertex's rise the mesh makes there.
MISS = 1  # How far it lies above the mesh.
ALLOWED = 2
SLOPE_U = 3
SLOPE_V = 4
TERMS = 5

_LEAST_SHARE = 1e-9


@inner
def gather(m: Mesh, p: int) -> int:
    """List in `terms` the samples round the inner vertex `p`. Returns where the list ends."""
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
        for slot in range(m.first[t], m.first[t] + m.held[t]):
            s = 4 * m.slots[slot]
            u, v = m.sample[s + U] - pu, m.sample[s + V] - pv
            m.terms[end + SHARE] = 1.0 - fade_u * u - fade_v * v
            m.terms[end + MISS] = m.sample[s + HEIGHT] - pz - slope_u * u - slope_v * v
            m.terms[end + ALLOWED] = m.sample[s + TOLERANCE]
            m.terms[end + SLOPE_U], m.terms[end + SLOPE_V] = slope_u, slope_v
            end += TERMS
        edge = next_spoke(m, edge)
        if edge == m.spoke[p]:
            return end


@inner
def _leeway(m: Mesh, p: int, end: int) -> tuple[float, float]:
    """The least and greatest whole rise of `p` that satisfy the gathered samples. They may cross."""
    low, high = -m.z[p], QUANT_MAX - m.z[p]
    for k in range(0, end, TERMS):
        scale = 1.0 / max(m.terms[k + SHARE], _LEAST_SHARE)
        low = max(low, (m.terms[k + MISS] - m.terms[k + ALLOWED]) * scale)
        high = min(high, (m.terms[k + MISS] + m.terms[k + ALLOWED]) * scale)
    return np.ceil(low), np.floor(high)


@inner
def fit_height(m: Mesh, p: int) -> None:
    """Give `p` the height at which the samples right beside it exceed their tolerances least.

    Those further off do not count, since they can have vertices of their own.
    """
    end = gather(m, p)
    edge, k = m.spoke[p], 0
    while k < end:  # The terms are in the order of the spokes.
        for slot in range(m.first[edge >> 2], m.first[edge >> 2] + m.held[edge >> 2]):
            s = 4 * m.slots[slot]
            m.terms[k + SHARE] *= abs(m.sample[s + U] - m.u[p]) < 1 and abs(m.sample[s + V] - m.v[p]) < 1
            k += TERMS
        edge = next_spoke(m, edge)
    low, high = -m.z[p], QUANT_MAX - m.z[p]
    while low < high:  # The sum of squared excesses is convex: bisect on its slope.
        rise = np.floor((low + high) / 2)
        pull = 0.0
        for k in range(0, end, TERMS):
            miss = m.terms[k + MISS] - m.terms[k + SHARE] * (rise + 0.5)
            pull += m.terms[k + SHARE] * beyond(miss, 0.75 * m.terms[k + ALLOWED])
        if pull > 0 or (pull == 0 and rise < 0):
            low = rise + 1
        else:
            high = rise
    m.z[p] += low


@inline
def beyond(miss: float, allowed: float) -> float:
    """The part of `miss` that lies outside ±`allowed`."""
    return miss - min(max(miss, -allowed), allowed)


@kernel
def polish(mesh: Mesh) -> None:
    """Move heights toward their least squares, as far as every tolerance allows."""
    m = raw(mesh)
    for p in range(m.n[VERTICES]):
        if m.kind[p] >= LOCKED:
            continue
        end = gather(m, p)
        pull = weight = 0.0
        for k in range(0, end, TERMS):
            pull += m.terms[k + SHARE] * m.terms[k + MISS]
            weight += m.terms[k + SHARE] ** 2
        low, high = _leeway(m, p, end)
        if low <= high and weight > 0.25:
            m.z[p] += min(max(np.rint(pull / weight), low), high)
