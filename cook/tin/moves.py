"""Two ways to ease the samples round a vertex: lift it, or slide it.

Both lower the *strain*: the sum of squares by which samples stray past most of their tolerance. Aiming short
of the whole tolerance leaves room for the neighbours' moves.
"""

from cook.jit import inline, inner
from cook.tin.heights import ALLOWED, MISS, SHARE, SLOPE_U, SLOPE_V, TERMS, beyond, gather
from cook.tin.mesh import NONE, QUANT_MAX, SAVED, Mesh, after, before, inside, next_spoke, turn, whole_height
from cook.tin.samples import TOLERANCE, Plane, deal, plane, plane_through, residual
from cook.tin.topology import JOURNAL_ROW, can_move, legalise, touch_star
from cook.tin.trial import mark, move, roll_back, suspect

_AIM = 0.7
_DAMPING = 0.01
_SLACK_WEIGHT = 0.1  # How much a sample that fits holds a slide back.


@inner
def lift(m: Mesh, p: int) -> None:
    """Change the height of `p` by two Newton steps on the strain."""
    end = gather(m, p)
    rise = 0.0
    for _ in range(2):
        pull, weight = 0.0, _DAMPING
        for k in range(0, end, TERMS):
            share = m.terms[k + SHARE]
            stray = beyond(m.terms[k + MISS] - share * rise, _AIM * m.terms[k + ALLOWED])
            pull += share * stray
            weight += share * share * (stray != 0)
        rise += pull / weight
    rise = whole_height(m.z[p] + rise) - m.z[p]
    if rise == 0:
        return
    move(m, p, m.u[p], m.v[p], m.z[p] + rise)
    edge, k = m.spoke[p], 0
    while k < end:  # The terms are in the order of the spokes.
        missed = False
        for _ in range(m.held[edge >> 2]):
            missed |= abs(m.terms[k + MISS] - m.terms[k + SHARE] * rise) > m.terms[k + ALLOWED]
            k += TERMS
        if missed:
            suspect(m, edge >> 2)
        edge = next_spoke(m, edge)


@inner
def slide(m: Mesh, p: int, bound: float) -> bool:
    """Move the free vertex `p` in all three directions, if that lowers the strain."""
    end = gather(m, p)
    du, dv, dz = _best_step(m, end, 0.5 * bound * bound / _mean_area(m, p))
    if not (abs(du) < QUANT_MAX and abs(dv) < QUANT_MAX):
        return False
    u, v = inside(m.u[p] + round(du)), inside(m.v[p] + round(dv))
    if (u == m.u[p] and v == m.v[p]) or not can_move(m, p, u, v, NONE):
        return False

    start = mark(m)
    touch_star(m, p)
    first_flipped = m.n[SAVED]
    move(m, p, u, v, whole_height(m.z[p] + dz))
    legalise(m)
    change = 0.0
    for k in range(0, end, TERMS):
        change -= beyond(m.terms[k + MISS], _AIM * m.terms[k + ALLOWED]) ** 2
    for row in range(JOURNAL_ROW * first_flipped, JOURNAL_ROW * m.n[SAVED], JOURNAL_ROW):
        was = plane_through(m, m.journal[row + 3], m.journal[row + 4], m.journal[row + 5])
        change -= _strain(m, was, m.journal[row + 1], m.journal[row + 2])[0]
    for k in range(deal(m)):
        t = m.touched[k]
        strain, missed = _strain(m, plane(m, t), m.first[t], m.held[t])
        change += strain
        if missed:
            suspect(m, t)
    if change >= 0:
        roll_back(m, start)
    return change < 0


@inline
def _mean_area(m: Mesh, p: int) -> float:
    """Twice the mean area of the triangles round `p`."""
    total = count = 0
    edge = m.spoke[p]
    while count == 0 or edge != m.spoke[p]:
        total += turn(m, p, m.origin[after(edge)], m.origin[before(edge)])
        count += 1
        edge = next_spoke(m, edge)
    return total / count


@inner
def _best_step(m: Mesh, end: int, stiffness: float) -> tuple[float, float, float]:
    """Two damped Gauss-Newton steps in u, v and z. Sliding a vertex uphill lowers its triangles."""
    du = dv = dz = 0.0
    for _ in range(2):
        zz, uu, vv = _DAMPING, stiffness, stiffness
        zu = zv = uv = 0.0
        pull_z, pull_u, pull_v = -zz * dz, -uu * du, -vv * dv
        for k in range(0, end, TERMS):
            z = m.terms[k + SHARE]
            u, v = -z * m.terms[k + SLOPE_U], -z * m.terms[k + SLOPE_V]
            stray = beyond(m.terms[k + MISS] - z * dz - u * du - v * dv, _AIM * m.terms[k + ALLOWED])
            pull_z, pull_u, pull_v = pull_z + z * stray, pull_u + u * stray, pull_v + v * stray
            weight = 1.0 if stray != 0 else _SLACK_WEIGHT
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
def _strain(m: Mesh, facet: Plane, first: int, count: int) -> tuple[float, bool]:
    """The strain of a slice of samples against a plane, and whether any is out of tolerance."""
    strain, missed = 0.0, False
    for slot in range(first, first + count):
        s = m.slots[slot]
        miss, allowed = abs(residual(m, s, facet)), m.sample[4 * s + TOLERANCE]
        strain += max(miss - _AIM * allowed, 0.0) ** 2
        missed |= miss > allowed
    return strain, missed
