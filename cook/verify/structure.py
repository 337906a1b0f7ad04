"""Checks that need nothing but the tile: its encoding, vertex order, edge lists and triangulation."""

import importlib.util

import numpy as np

from cook.arrays import Ints
from cook.errors import InputError
from cook.tiling import QUANT_MAX, Rect
from cook.verify.findings import Violation, Violations, count
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.topology import HalfEdges
from formats.errors import FormatError
from formats.quantized_mesh import EDGE_NAMES, Tile, decompress, encode

UV_RECT = Rect(0, 0, QUANT_MAX, QUANT_MAX)
_WHOLE_AREA = 2 * QUANT_MAX**2  # Doubled, like `HalfEdges.areas`.


def check_encoding(tile: Tile, data: bytes) -> Violations:
    """Check that `tile`, decoded from `data`, encodes to the same bytes."""
    try:
        again = encode(tile)
    except FormatError as error:
        yield Violation("decode", str(error))
        return
    if again != (plain := decompress(data)):
        at = next((i for i, (a, b) in enumerate(zip(again, plain, strict=False)) if a != b), len(again))
        yield Violation("decode", f"encoding it again gives other bytes from byte {at:,}", at)


def check_order(tile: Tile) -> Violations:
    """High-water-mark coding needs vertices numbered by first use."""
    highest = np.maximum.accumulate(tile.triangles.ravel()).astype(np.int64)
    if early := int(np.count_nonzero(np.diff(highest, prepend=-1) > 1)):
        yield Violation("order", f"{count(early, 'vertex', 'vertices')} not numbered by first use", early)
    elif unused := len(tile.u) - 1 - int(highest[-1]):
        yield Violation("order", f"{count(unused, 'vertex', 'vertices')} in no triangle", unused)


def check_winding(mesh: HalfEdges) -> Violations:
    if clockwise := int(np.count_nonzero(mesh.areas < 0)):
        yield Violation("winding", f"{clockwise:,} of {len(mesh.areas):,} triangles clockwise", clockwise)
    if flat := int(np.count_nonzero(mesh.areas == 0)):
        yield Violation("winding", f"{flat:,} of {len(mesh.areas):,} triangles without area", flat)


def check_coverage(tile: Tile, mesh: HalfEdges, *, holes: bool, welded: bool) -> Violations:
    """Check that triangles cover the tile once, or at most once if it may have `holes`.

    Counter-clockwise triangles cover a point as often as their open edges wind round it. So if those all lie
    on the border, the sum of areas settles the matter. A mesh that need not be `welded` may repeat vertices.
    """
    area = int(np.abs(mesh.areas).sum())
    share = area / _WHOLE_AREA
    if area > _WHOLE_AREA or (area < _WHOLE_AREA and not holes):
        yield Violation("coverage", f"the triangles add up to {100 * share:.9g}% of the tile", share)
    elif mesh.areas.min() <= 0 or not welded:
        return
    elif mesh.repeats:
        yield Violation("coverage", f"triangles overlap at {count(mesh.repeats, 'edge')}", mesh.repeats)
    elif boundary := len(mesh.inner_boundary()):
        if not holes:
            yield Violation("coverage", f"{count(boundary, 'open edge')} inside the tile", boundary)
        elif not _is_single_cover(tile, mesh):
            message = f"triangles overlap or leave a crack along {count(boundary, 'open edge')}"
            yield Violation("coverage", message, boundary)


def _is_single_cover(tile: Tile, mesh: HalfEdges) -> bool:
    """Whether open edges meet only at their ends, and the covered faces add up to the triangles."""
    import shapely

    edges = shapely.linestrings(mesh.segments(mesh.open).reshape(-1, 2, 2))
    if not shapely.multilinestrings(edges).is_simple:
        return False
    faces = shapely.get_parts(shapely.polygonize(edges))
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T
    covered = np.isfinite(PointIndex(x, y).heights(TileArrays.of(tile), UV_RECT))
    return round(2 * shapely.area(faces[covered]).sum()) == mesh.areas.sum()


def check_edge_lists(tile: Tile, mesh: HalfEdges) -> Violations:
    for side, listed in enumerate(tile.edges):
        there = np.flatnonzero(mesh.on_side[side])
        if not np.array_equal(np.sort(listed), there):
            missing = len(np.setdiff1d(there, listed))
            extra = len(listed) - (len(there) - missing)
            message = f"the {EDGE_NAMES[side]} list lacks {missing} of {len(there)} vertices"
            yield Violation("edges", f"{message} and names {extra} too many", missing + extra)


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
