"""Tentative edits: an undo log of moved vertices, and the triangles whose errors must be checked again."""

from cook.arrays import Array, Bools, Floats
from cook.jit import inline, inner, kernel, raw
from cook.tin.mesh import MOVES, SAVED, SLOTS, UNCHECKED, Tin
from cook.tin.topology import undo

MAX_MOVES = 256
MAX_SAVED = 2048  # Journal rows after which a tentative edit is abandoned.

Mark = tuple[int, int, int, int]


@inline
def mark(m: Tin) -> Mark:
    """A state that `roll_back` can return to."""
    return m.n[SAVED], m.n[MOVES], m.n[SLOTS], m.n[UNCHECKED]


@inner
def roll_back(m: Tin, to: Mark) -> None:
    saved, moves, m.n[SLOTS], m.n[UNCHECKED] = to
    undo(m, saved)
    while m.n[MOVES] > moves:
        m.n[MOVES] -= 1
        row = 4 * m.n[MOVES]
        p = m.moves[row]
        m.u[p], m.v[p], m.z[p] = m.moves[row + 1], m.moves[row + 2], m.moves[row + 3]


@inline
def move(m: Tin, p: int, u: int, v: int, z: float) -> None:
    row = 4 * m.n[MOVES]
    m.n[MOVES] += 1
    m.moves[row], m.moves[row + 1], m.moves[row + 2], m.moves[row + 3] = p, m.u[p], m.v[p], int(m.z[p])
    m.u[p], m.v[p], m.z[p] = u, v, z


@inline
def queue_check(m: Tin, t: int) -> None:
    is_new = True
    for k in range(m.n[UNCHECKED]):
        is_new &= m.unchecked[k] != t
    m.unchecked[m.n[UNCHECKED]] = t
    m.n[UNCHECKED] += is_new


@kernel
def find_changes(mesh: Tin, origin: Array, z: Floats, changed: Bools) -> None:
    """Clear `changed` for the triangles that still have the corners and heights of an earlier copy."""
    m = raw(mesh)
    for t in range(origin.size // 4):
        if changed[t]:
            changed[t] = False
            for edge in range(4 * t, 4 * t + 3):
                changed[t] |= m.origin[edge] != origin[edge] or m.z[origin[edge]] != z[origin[edge]]
