"""The ground and the mesh along lines, exactly.

Within one cell of a source the bilinear ground is quadratic along a line, and within one triangle the mesh is
linear. So on a piece of line that is within both, three values give the largest error. A piece that passes
from one surface to another, as at the edge of a bed, is probed at every whole u and v instead.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats
from cook.geometry import points_along
from cook.lines.crossings import divide, find_crossings
from cook.meshing.fitting import Fitting
from cook.surface.ground import BED, TileGround

_THIRDS = np.array([[0.0], [0.5], [1.0]])


class _Probes(NamedTuple):
    """The start, middle and end of each piece, as three rows."""

    u: Floats
    v: Floats
    height: Floats
    is_mixed: Bools  # For each piece: whether they lie on different surfaces.
    on_bed: Bools  # For each piece: whether its middle does.


def profile(ground: TileGround, pieces: Floats, chord: float) -> Floats:
    """Rows of u and v, such that the ground between two points of a piece is within `chord` of straight."""
    probes = _probe(ground, pieces)
    start, middle, end = probes.height
    parts = np.ceil(np.sqrt(np.abs(middle - (start + end) / 2) / chord)).astype(np.int64)
    is_broken = probes.is_mixed | (probes.on_bed & (parts > 1))  # One bed may end in a wall on another.
    parts = np.where(is_broken, 1, np.maximum(parts, 1))
    starts = divide(pieces, parts)[:, :2]
    is_last = np.append((pieces[:-1, 2:] != pieces[1:, :2]).any(axis=1), True)
    return np.hstack([starts.T, pieces[is_last, 2:].T, lattice_points(pieces[is_broken])])


def suspects(ground: TileGround, fitting: Fitting, pieces: Floats, limit: float) -> tuple[Floats, Floats]:
    """The pieces, cut at the mesh's edges, on which its error may exceed `limit`.

    Also returns rows of u and v: their ends and middles, and where that error is largest.
    """
    pieces = fitting.mesher.cut_at_edges(pieces)
    probes = _probe(ground, pieces)
    errors = fitting.heights(probes.u.T.ravel(), probes.v.T.ravel()).reshape(-1, 3).T - probes.height
    start, middle, end = errors
    a = 2 * (start - 2 * middle + end)
    b = end - start - a
    t = np.divide(-b, 2 * a, out=np.zeros(a.size), where=a != 0).clip(0, 1)
    peak = np.abs(start + t * (b + t * a))
    chosen = probes.is_mixed | (peak > limit) | (np.abs(errors) > limit).any(axis=0)
    pieces = pieces[chosen]
    probed = np.array([probes.u[:, chosen].ravel(), probes.v[:, chosen].ravel()])
    return pieces, np.hstack([probed, points_along(pieces, t[chosen])])


def lattice_points(pieces: Floats) -> Floats:
    """Rows of u and v: where the pieces cross a whole u or a whole v."""
    found = []
    for axis in range(2):
        piece, share, number = find_crossings(pieces[:, axis], pieces[:, axis + 2])
        points = np.array(points_along(pieces[piece], share))
        points[axis] = number
        found.append(points)
    return np.hstack(found)


def _probe(ground: TileGround, pieces: Floats) -> _Probes:
    u, v = points_along(pieces, _THIRDS)
    height, surface, _ = ground.at(u.ravel(), v.ravel())
    start, middle, end = surface.reshape(3, -1)
    return _Probes(u, v, height.reshape(3, -1), (start != middle) | (middle != end), middle == BED)
