"""A half-edge triangulation and its samples as flat arrays, with exact orientation and in-circle tests.

Vertices use the tile format's own quantisation: u and v are integers from 0 to 32767 ("units"), and z
counts height steps. So the mesh that is tested is the mesh that is written, and the predicates are exact
in 64-bit integers.

Triangle t owns half-edges 4t, 4t + 1 and 4t + 2, counter-clockwise.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array
from cook.jit import inline

QUANT_MAX = 32767
NONE = -1

# Kinds of vertex.
FREE = 0  # May be moved or removed.
PINNED = 1  # Only its height may change.
LOCKED = 2  # May not change.
REMOVED = 3

# The counters in `Tin.n`.
VERTICES = 0
TRIANGLES = 1
SAMPLES = 2
MAX_VERTICES = 3
SLOTS = 4  # Entries of `Tin.slots` in use.
MAX_SLOTS = 5
TOUCHED = 6
PENDING = 7
SAVED = 8  # Rows in the journal, or NONE while changes are final.
TOP_BUCKET = 9
RANDOM = 10  # The state of the point-location walk's random generator.
MOVES = 11
UNCHECKED = 12
GROUND_CELLS = 13  # Across `Tin.ground`; 0 if there is none.
SPIKE = 14  # The height steps by which a moved vertex may leave that ground.
COUNTERS = 15

BUCKETS = 256  # Of the queue. Each has a row of `Tin.links`, and the triangles' rows follow.
LINKS = 4


class Tin(NamedTuple):
    n: Array

    # By vertex.
    u: Array
    v: Array
    z: Array  # Whole numbers, stored as floats.
    kind: Array
    spoke: Array  # A half-edge that leaves it.

    # By half-edge.
    origin: Array  # NONE in a removed triangle.
    twin: Array  # NONE on the border.
    fixed: Array  # Whether it is a constraint.
    is_pending: Array  # Whether it is listed in `pending`.

    # By triangle.
    first: Array  # Its samples are slots[first : first + held].
    size: Array
    is_touched: Array
    links: Array  # Its neighbours in the queue, and its worst sample: see queue.py.

    # By sample.
    sample: Array  # u, v, height and tolerance.
    on_line: Array  # Whether it lies on a breakline.
    limit: Array  # The maximum error: the fallback where quantisation cannot meet the tolerance.
    attempts: Array  # How often a vertex has failed to satisfy it.

    looseness: Array  # One number, by which insertion multiplies the tolerances.
    ground: Array  # Optional: z on a square grid over the tile, south row first. NaN where there is none.

    # Lists.
    slots: Array  # Sample indices, grouped by triangle.
    touched: Array  # Triangles whose samples must be binned again.
    pending: Array  # Half-edges that may not be Delaunay.
    journal: Array  # The undo log of triangles.
    moves: Array  # The undo log of vertices.
    unchecked: Array  # Triangles that a tentative change may have put out of tolerance.
    cavity: Array  # Tables of integers and of floats: see cavity.py.
    fan: Array
    star: Array  # A row for each triangle round a vertex: see heights.py.
    scratch: Array  # Holds two indices for every sample or every edge.

    # By sample in `scratch`.
    owner: Array  # Its triangle's place in a fan or a star.
    scratch_u: Array
    scratch_v: Array
    unbinned: Array  # A bit for each, set until a triangle takes it.
    weight: Array  # A vertex's barycentric weight there.
    error: Array
    allowed: Array


@inline
def after(edge: int) -> int:
    return edge + 1 - 3 * (edge >> 1 & 1)


@inline
def before(edge: int) -> int:
    return edge - 1 + 3 * (edge & 3 == 0)


@inline
def next_spoke(m: Tin, edge: int) -> int:
    """The next half-edge counter-clockwise that leaves the same vertex; NONE at the border."""
    return m.twin[before(edge)]


@inline
def side(m: Tin, a: int, b: int, u: int, v: int) -> int:
    """Twice the area of a, b and the point (u, v): positive if that lies left of a to b."""
    return (m.u[b] - m.u[a]) * (v - m.v[a]) - (m.v[b] - m.v[a]) * (u - m.u[a])


@inline
def turn(m: Tin, a: int, b: int, c: int) -> int:
    return side(m, a, b, m.u[c], m.v[c])


@inline
def in_circle(m: Tin, a: int, b: int, c: int, d: int) -> bool:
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
def interior(coordinate: int) -> int:
    """Clamp a coordinate off the border, whose vertices are shared with a neighbour and so are fixed."""
    return min(max(coordinate, 1), QUANT_MAX - 1)


@inline
def is_inner(m: Tin, p: int) -> bool:
    return 0 < m.u[p] < QUANT_MAX and 0 < m.v[p] < QUANT_MAX


@inline
def round_height(z: float) -> float:
    """The nearest height that a tile can hold."""
    return min(max(np.rint(z), 0.0), float(QUANT_MAX))
