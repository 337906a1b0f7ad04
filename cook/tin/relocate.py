"""Vertex optimisation by Newton and Gauss-Newton steps: of the height alone, or of u, v and z together.

Both lower a penalty: the sum of squares by which errors exceed some share of their tolerance. Aiming below
the full tolerance leaves room for the neighbours to move.
"""

from cook.jit import inline, inner, kernel, raw
from cook.jit.simd import LANES, absolute, at_least, greater, lane_sum, lesser, lowest_bit, same_lanes, where
from cook.tin.heights import SLOPE_U, SLOPE_V, TRIANGLE, gather, gathered, held_height, overshoot
from cook.tin.mesh import (
    LOCKED,
    NONE,
    QUANT_MAX,
    SAVED,
    VERTICES,
    Tin,
    after,
    before,
    interior,
    next_spoke,
    turn,
)
from cook.tin.rollback import mark, move, queue_check, roll_back
from cook.tin.samples import Plane, errors_from, first_lanes, plane, plane_through, rebin
from cook.tin.topology import JOURNAL_ROW, can_move, legalise, touch_star

_AIM = 0.7  # That share, in a relocation...
_HEIGHT_AIM = 0.9  # ...in a change of height alone...
_RELAXED_AIM = 0.4  # ...and in `relax`.
_DAMPING = 0.01
_SLACK_WEIGHT = 0.1  # How much a sample within tolerance damps a relocation.


@kernel
def relax(mesh: Tin) -> None:
    """Optimise the height of each unlocked vertex in turn, whether or not its samples then fit."""
    m = raw(mesh)
    for p in range(m.n[VERTICES]):
        if m.kind[p] < LOCKED:
            m.z[p] += _best_rise(m, p, gather(m, p), _RELAXED_AIM)


@inline
def _best_rise(m: Tin, p: int, count: int, share: float) -> float:
    """The whole steps by which `p` should rise, from three Newton steps on the gathered samples' penalty."""
    rise = 0.0
    for _ in range(3):
        pulls = totals = same_lanes(0.0)
        for k in range(0, count, LANES):
            weight, error, allowed = gathered(m, k)
            error, aim = error - weight * rise, allowed * share
            pulls = pulls + weight * (error - lesser(greater(error, aim * -1.0), aim))
            totals = totals + where(at_least(aim, absolute(error)), 0.0, weight * weight)
        rise += lane_sum(pulls) / (lane_sum(totals) + _DAMPING)
    return held_height(m, m.u[p], m.v[p], m.z[p] + rise) - m.z[p]


@inner
def optimise_height(m: Tin, p: int, t: int) -> bool:
    """Change the height of `p`, tentatively. True if that makes triangle `t` fit."""
    count = gather(m, p)
    rise = _best_rise(m, p, count, _HEIGHT_AIM)
    if rise == 0:
        return False
    move(m, p, m.u[p], m.v[p], m.z[p] + rise)
    return _check_star(m, count, rise, t)


@inline
def _check_star(m: Tin, count: int, rise: float, t: int) -> bool:
    """Queue the triangles in which a gathered sample is out of tolerance after a `rise`. True if not `t`."""
    fits = True
    for k in range(0, count, LANES):
        weight, error, allowed = gathered(m, k)
        exceeded = at_least(allowed, absolute(error - weight * rise)) ^ (1 << LANES) - 1
        while exceeded:
            triangle = int(m.star[m.owner[k + lowest_bit(exceeded)] + TRIANGLE])
            queue_check(m, triangle)
            fits, exceeded = fits & (triangle != t), exceeded & exceeded - 1
    return fits


@inner
def relocate(m: Tin, p: int, bound: float) -> bool:
    """Move the free vertex `p` in all three directions, if that lowers the penalty. True if it moved."""
    count = gather(m, p)
    du, dv, dz = _best_step(m, count, 0.5 * bound * bound / _mean_area(m, p))
    if not (abs(du) < QUANT_MAX and abs(dv) < QUANT_MAX):
        return False
    u, v = interior(m.u[p] + round(du)), interior(m.v[p] + round(dv))
    if (u == m.u[p] and v == m.v[p]) or not can_move(m, p, u, v, NONE):
        return False

    start = mark(m)
    touch_star(m, p)
    first_flipped = m.n[SAVED]
    move(m, p, u, v, held_height(m, u, v, m.z[p] + dz))
    legalise(m)
    change = 0.0
    for k in range(count):
        change -= overshoot(m.error[k], _AIM * m.allowed[k]) ** 2
    for row in range(JOURNAL_ROW * first_flipped, JOURNAL_ROW * m.n[SAVED], JOURNAL_ROW):
        was = plane_through(m, m.journal[row + 3], m.journal[row + 4], m.journal[row + 5])
        change -= _penalty(m, was, m.journal[row + 1], m.journal[row + 2])[0]
    for k in range(rebin(m)):
        t = m.touched[k]
        penalty, exceeded = _penalty(m, plane(m, t), m.first[t], m.size[t])
        change += penalty
        if exceeded:
            queue_check(m, t)
    if change >= 0:
        roll_back(m, start)
    return change < 0


@inline
def _mean_area(m: Tin, p: int) -> float:
    """Twice the mean area of the triangles round `p`."""
    total = count = 0
    edge = m.spoke[p]
    while count == 0 or edge != m.spoke[p]:
        total += turn(m, p, m.origin[after(edge)], m.origin[before(edge)])
        count += 1
        edge = next_spoke(m, edge)
    return total / count


@inner
def _best_step(m: Tin, count: int, stiffness: float) -> tuple[float, float, float]:
    """Two damped Gauss-Newton steps in u, v and z. Moving a vertex uphill lowers its triangles."""
    du = dv = dz = 0.0
    for _ in range(2):
        zz, uu, vv = _DAMPING, stiffness, stiffness
        zu = zv = uv = 0.0
        pull_z, pull_u, pull_v = -zz * dz, -uu * du, -vv * dv
        for k in range(count):
            z = m.weight[k]
            u, v = -z * m.star[m.owner[k] + SLOPE_U], -z * m.star[m.owner[k] + SLOPE_V]
            offset = overshoot(m.error[k] - z * dz - u * du - v * dv, _AIM * m.allowed[k])
            pull_z, pull_u, pull_v = pull_z + z * offset, pull_u + u * offset, pull_v + v * offset
            weight = 1.0 if offset != 0 else _SLACK_WEIGHT
            zz, zu, zv = zz + weight * z * z, zu + weight * z * u, zv + weight * z * v
            uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
        # Eliminate z, then solve the 2×2 system.
        per_u, per_v = zu / zz, zv / zz
        uu, uv, vv = uu - per_u * zu, uv - per_u * zv, vv - per_v * zv
        pull_u, pull_v = pull_u - per_u * pull_z, pull_v - per_v * pull_z
        scale = 1.0 / (uu * vv - uv * uv)
        step_u, step_v = (pull_u * vv - pull_v * uv) * scale, (pull_v * uu - pull_u * uv) * scale
        du, dv, dz = du + step_u, dv + step_v, dz + pull_z / zz - per_u * step_u - per_v * step_v
    return du, dv, dz


@inner
def _penalty(m: Tin, facet: Plane, first: int, count: int) -> tuple[float, bool]:
    """The penalty of a slice of samples against a plane, and whether any is out of tolerance."""
    penalties, exceeded = same_lanes(0.0), 0
    for k in range(0, count, LANES):
        error, allowed = errors_from(m, first + k, facet)
        held, over = first_lanes(count - k), greater(error - allowed * _AIM, 0.0)
        penalties = penalties + where(held, over * over, 0.0)
        exceeded |= held & ~at_least(allowed, error)
    return lane_sum(penalties), exceeded != 0
