"""A change on trial: the vertices it moved, and the triangles that may now miss a sample."""

from cook.jit import inline, inner
from cook.tin.mesh import MOVES, SAVED, SLOTS, SUSPECTS, Mesh
from cook.tin.topology import undo

MOST_MOVES = 256
MOST_SAVED = 2048  # Journal rows after which a trial is given up.

Mark = tuple[int, int, int, int]


@inline
def mark(m: Mesh) -> Mark:
    """A state that `roll_back` can return to."""
    return m.n[SAVED], m.n[MOVES], m.n[SLOTS], m.n[SUSPECTS]


@inner
def roll_back(m: Mesh, to: Mark) -> None:
    saved, moves, m.n[SLOTS], m.n[SUSPECTS] = to
    undo(m, saved)
    while m.n[MOVES] > moves:
        m.n[MOVES] -= 1
        row = 4 * m.n[MOVES]
        p = m.moves[row]
        m.u[p], m.v[p], m.z[p] = m.moves[row + 1], m.moves[row + 2], m.moves[row + 3]


@inline
def move(m: Mesh, p: int, u: int, v: int, z: float) -> None:
    row = 4 * m.n[MOVES]
    m.n[MOVES] += 1
    m.moves[row], m.moves[row + 1], m.moves[row + 2], m.moves[row + 3] = p, m.u[p], m.v[p], int(m.z[p])
    m.u[p], m.v[p], m.z[p] = u, v, z


@inline
def suspect(m: Mesh, t: int) -> None:
    for k in range(m.n[SUSPECTS]):
        if m.suspects[k] == t:
            return
    m.suspects[m.n[SUSPECTS]] = t
    m.n[SUSPECTS] += 1
