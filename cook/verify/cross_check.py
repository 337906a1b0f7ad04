"""Compare each triangulation with that of Shewchuk's Triangle."""

import importlib.util

import numpy as np

from cook.arrays import Ints
from cook.errors import InputError
from cook.verify.findings import Violation, Violations, count
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.structure import UV_RECT
from cook.verify.topology import HalfEdges
from formats.quantized_mesh import Tile


def require_triangle() -> None:
    if importlib.util.find_spec("triangle") is None:
        raise InputError("--cross-check needs the extra `triangle`; get it with: pip install triangle")


def cross_check(tile: Tile, mesh: HalfEdges, constraints: Ints) -> Violations:
    """Compare a valid mesh with Triangle's, of the same points, open edges and `constraints`.

    Lift the points onto a paraboloid: the constrained Delaunay triangulations are exactly those with the
    least volume beneath them. So two that differ only in cocircular ties have equal volumes; no others do.
    """
    import triangle

    if twice := len(mesh.u) - len(np.unique(mesh.u << 16 | mesh.v)):
        yield Violation("cross-check", f"{count(twice, 'vertex', 'vertices')} on top of another", twice)
        return
    points = np.column_stack([mesh.u, mesh.v]).astype(np.float64)
    segments = np.column_stack(mesh.ends(np.concatenate([mesh.open, constraints])))
    theirs = triangle.triangulate({"vertices": points, "segments": segments}, "pQ")["triangles"]
    if theirs.max() >= len(points):
        yield Violation("cross-check", "Triangle finds edges that cross")
        return
    x, y = points[theirs].mean(axis=1).T
    theirs = theirs[np.isfinite(PointIndex(x, y).heights(TileArrays.of(tile), UV_RECT))]  # Not in holes.
    if len(theirs) != len(tile.triangles) or _volume(mesh, theirs) != _volume(mesh, tile.triangles):
        unlike = len(_as_set(tile.triangles) - _as_set(theirs))
        yield Violation("cross-check", f"{count(unlike, 'triangle')} unlike Triangle's, beyond ties", unlike)


def _volume(mesh: HalfEdges, triangles: Ints) -> int:
    u, v = mesh.u[triangles] - 16384, mesh.v[triangles] - 16384  # Centred, the sum stays below 2**62.
    areas = (u[:, 1] - u[:, 0]) * (v[:, 2] - v[:, 0]) - (v[:, 1] - v[:, 0]) * (u[:, 2] - u[:, 0])
    return int((areas * (u * u + v * v).sum(axis=1)).sum())


def _as_set(triangles: Ints) -> set[frozenset[int]]:
    return set(map(frozenset, triangles.tolist()))
