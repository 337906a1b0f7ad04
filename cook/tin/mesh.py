"""The arrays that hold a triangulation and its samples, and the exact predicates on them.

Vertices lie on the tile's own 0..32767 lattice, and heights count steps of the tile's own quantisation.
So the mesh that is tested is the mesh that is written, and orientation and in-circle tests are exact
in 64 bits.

Triangle t owns half-edges 4t, 4t + 1 and 4t + 2, counter-clockwise.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array
from cook.jit import inline

QUANT_MAX = 32767
NONE = -1

# What may happen to a vertex.
FREE = 0  # Anything.
PINNED = 1  # Its height may change.
LOCKED = 2  # Nothing.
REMOVED = 3

# The entries of `Mesh.n`.
VERTICES = 0
TRIANGLES = 1
SAMPLES = 2
MAX_VERTICES = 3
SLOTS = 4  # Used in `Mesh.slots`...
MAX_SLOTS = 5  # ...and its size.
TOUCHED = 6
DOUBTED = 7
SAVED = 8  # Rows in the journal, or NONE while changes are final.
TOP_BUCKET = 9
DICE = 10
MOVES = 11
SUSPECTS = 12
COUNTERS = 13


class Mesh(NamedTuple):
    n: Array

    # By vertex.
    u: Array
    v: Array
    z: Array  # A float, but always whole.
    kind: Array
    spoke: Array  # A half-edge that leaves it.

    # By half-edge.
    origin: Array  # NONE in a removed triangle.
    twin: Array  # NONE on the border.
    fixed: Array  # Whether it is a constraint.
    in_doubt: Array  # Whether it is listed in `doubted`.

    # By triangle.
    first: Array  # Its samples are slots[first : first + held].
    held: Array
    is_touched: Array
    links: Array  # Its bucket, and its neighbours there: see queue.py.

    # By sample.
    sample: Array  # u, v, height and tolerance.
    on_line: Array  # Whether it was taken along a constraint.
    limit: Array  # The tolerance that will do where the lattice is too coarse for its own.
    attempts: Array  # How often a vertex has failed to satisfy it.

    # Lists.
    slots: Array
    touched: Array  # Triangles whose samples must be dealt out again.
    doubted: Array  # Half-edges that may not be Delaunay.
    journal: Array  # Triangles as they were, while a change may be undone...
    moves: Array  # ...and vertices.
    suspects: Array  # Triangles that such a change may have pushed out of tolerance.
    buckets: Array
    loose: Array  # Room for an index of every sample, or two of every edge.
    loose_u: Array  # The places of the loose samples...
    loose_v: Array
    unclaimed: Array  # ...and a bit for each.
    terms: Array  # Room for a few numbers of every sample.


@inline
def after(edge: int) -> int:
    return edge + 1 if edge & 3 < 2 else edge - 2


@inline
def before(edge: int) -> int:
    return edge - 1 if edge & 3 else edge + 2


@inline
def next_spoke(m: Mesh, edge: int) -> int:
    """The next half-edge counter-clockwise that leaves the same vertex; NONE at the border."""
    return m.twin[before(edge)]


@inline
def side(m: Mesh, a: int, b: int, u: int, v: int) -> int:
    """Twice the area of a, b and a lattice point: positive if that lies left of a to b."""
    return (m.u[b] - m.u[a]) * (v - m.v[a]) - (m.v[b] - m.v[a]) * (u - m.u[a])


@inline
def turn(m: Mesh, a: int, b: int, c: int) -> int:
    return side(m, a, b, m.u[c], m.v[c])


@inline
def in_circle(m: Mesh, a: int, b: int, c: int, d: int) -> bool:
    """Whether d lies strictly inside the circle through a, b and c, which run counter-clockwise."""
    au, av = m.u[a] - m.u[d], m.v[a] - m.v[d]
    bu, bv = m.u[b] - m.u[d], m.v[b] - m.v[d]
    cu, cv = m.u[c] - m.u[d], m.v[c] - m.v[d]
    return (
        (au * au + av * av) * (bu * cv - bv * cu)
        + (bu * bu + bv * bv) * (cu * av - cv * au)
        + (cu * cu + cv * cv) * (au * bv - av * bu)
    ) > 0


@inline
def inside(coordinate: int) -> int:
    """The nearest coordinate off the border, on which only a tile's shared edges put vertices."""
    return min(max(coordinate, 1), QUANT_MAX - 1)


@inline
def whole_height(z: float) -> float:
    """The nearest height that a tile can hold."""
    return min(max(np.rint(z), 0.0), float(QUANT_MAX))
