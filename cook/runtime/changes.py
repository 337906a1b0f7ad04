"""How the ground of one tileset differs from another's.

Two triangle meshes differ most at a vertex of either, or where their edges cross. So following one's edges
over the other, and then the other's vertices, finds the largest change exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.errors import InputError
from cook.geometry import along, shares_in_box
from cook.runtime.frame import Frame
from cook.runtime.mesh_index import MeshIndex
from cook.runtime.quadtree import leaves, source
from cook.runtime.tileset import Tileset
from cook.runtime.tileset_ground import TilesetGround
from cook.tiling import QUANT_MAX, Rect, TileId

_NOISE = 1e-7  # Metres: two ways to compute one height can differ by this much.
_PROBE_OFFSET = 4.0  # Quantisation units: more than rounding can move a boundary between two builds.


class Change(NamedTuple):
    x: float  # The position, in query coordinates.
    z: float
    before: float | None  # The height; None for no ground.
    after: float | None
    tile: str

    @property
    def by(self) -> float:
        return np.inf if self.before is None or self.after is None else self.after - self.before

    def reversed(self) -> "Change":
        return self._replace(before=self.after, after=self.before)


class _Edges(NamedTuple):
    """Each edge of a mesh once, as the indices of its vertices."""

    starts: Ints
    ends: Ints
    is_boundary: Bools  # Whether it has only one triangle.


def compare_ground(
    old: Tileset | None, new: Tileset | None, same: set[TileId]
) -> tuple[Change | None, Change | None]:
    """The largest change of height, and a point that gained or lost ground. `same` tiles have one mesh."""
    if old and new:
        _require_same_frame(old, new)
    before, after = (TilesetGround(tileset, budget=64 << 20) if tileset else None for tileset in (old, new))
    forward = [] if before is None else list(_changes(before, after, same, crossings=True))
    backward = (
        []
        if after is None
        else [change.reversed() for change in _changes(after, before, same, crossings=False)]
    )
    moved = [change for change in forward + backward if _NOISE < abs(change.by) < np.inf]
    outline = next((change for change in forward + backward if change.by == np.inf), None)
    return max(moved, key=lambda change: abs(change.by), default=None), outline


def _require_same_frame(old: Tileset, new: Tileset) -> None:
    if Frame.of_tileset(old).axes != Frame.of_tileset(new).axes:
        raise InputError(f"{old.folder} and {new.folder}: their tilings are of different kinds")
    if not old.tiling.is_globe and old.properties.get("placement") != new.properties.get("placement"):
        raise InputError(f"{old.folder} and {new.folder}: differ in tiles.crs or tiles.origin")


def _changes(
    one: TilesetGround, other: TilesetGround | None, same: set[TileId], *, crossings: bool
) -> Iterator[Change]:
    """Yield the largest gap, and any change of boundary, in each cell of `one` that may differ.

    Without `crossings`, gaps are measured only at its vertices, and where its edges leave a cell.
    """
    tileset = one.tileset
    alike = other is not None and other.tileset.tiling == tileset.tiling
    for cell in leaves(tileset, wanted=lambda cell: _region(tileset, cell) is not None):
        tile, region = source(tileset, cell), _region(tileset, cell)
        assert region is not None
        overlaps = [] if other is None else list(_overlaps(other.tileset, region))
        if alike and tile in same and overlaps == [(tile, region)]:
            continue
        mesh = one.mesh(tile)
        edges = _edges(mesh)
        found = []
        if not (mesh.is_whole and _is_covered(region, other, overlaps)):
            found.append(_compare_outlines(one, other, mesh, edges, region))
        for theirs, shared in overlaps:
            if other is not None and not (alike and theirs == tile and tile in same):
                found.append(_largest_gap(mesh, edges, other.mesh(theirs), shared, crossings))
        for x, y, *heights in filter(None, found):
            point = one.frame.to_query(np.array(x), np.array(y))
            before, after = (None if np.isnan(height) else float(height) for height in heights)
            yield Change(float(point[0]), float(point[1]), before, after, str(tile))


def _region(tileset: Tileset, cell: TileId) -> Rect | None:
    """The part of a cell within the data's bounds, which leaves out the falloff around them."""
    west, south, east, north = tileset.layer.bounds
    bounds = Rect(west, south, east, north) if west < east else Rect(-180.0, south, 180.0, north)
    return _shared(tileset.tiling.rect(cell), bounds)


def _shared(a: Rect, b: Rect) -> Rect | None:
    rect = Rect(max(a.west, b.west), max(a.south, b.south), min(a.east, b.east), min(a.north, b.north))
    return rect if rect.width > 1e-9 * a.width and rect.height > 1e-9 * a.height else None


def _overlaps(tileset: Tileset, region: Rect) -> Iterator[tuple[TileId, Rect]]:
    """The tiles that hold a region's ground, each with its part of the region."""
    rect = tileset.tiling.rect
    for cell in leaves(tileset, wanted=lambda cell: _shared(rect(cell), region) is not None):
        yield source(tileset, cell), _shared(rect(cell), region) or region


def _is_covered(region: Rect, ground: TilesetGround | None, overlaps: list[tuple[TileId, Rect]]) -> bool:
    """Whether the tiles that overlap a region fill it, and have no holes."""
    area = sum(part.width * part.height for tile, part in overlaps if ground and ground.mesh(tile).is_whole)
    return area >= region.width * region.height * (1 - 1e-12)


def _edges(mesh: MeshIndex) -> _Edges:
    a = mesh.tile.triangles.astype(np.int64)
    b = np.roll(a, -1, axis=1)
    pairs, uses = np.unique(np.minimum(a, b) << 32 | np.maximum(a, b), return_counts=True)
    return _Edges(pairs >> 32, pairs & 0xFFFFFFFF, uses == 1)


def _largest_gap(
    mesh: MeshIndex, edges: _Edges, other: MeshIndex, region: Rect, crossings: bool
) -> tuple[float, ...] | None:
    """The x, y and both heights where `mesh` is farthest from `other`, within a region."""
    tile = mesh.tile
    x, y = mesh.rect.from_uv(tile.u.astype(float), tile.v.astype(float))
    vertices = np.column_stack([x, y, tile.heights()])
    inside = (x >= region.west) & (x <= region.east) & (y >= region.south) & (y <= region.north)
    whole = inside[edges.starts] & inside[edges.ends]
    starts, ends = _clipped(vertices[edges.starts[~whole]], vertices[edges.ends[~whole]], region)
    if crossings:
        starts = np.vstack([starts, vertices.take(edges.starts[whole], axis=0)])
        ends = np.vstack([ends, vertices.take(edges.ends[whole], axis=0)])
    else:
        inside &= np.bincount(tile.triangles.ravel(), minlength=len(x)) > 0
        starts = ends = np.vstack([starts, ends, vertices[inside]])
    if not len(starts):
        return None
    passage = other.follow(starts, ends)
    worst = np.abs(passage.above).argmax()
    x, y, height = starts[worst] + passage.farthest[worst] * (ends[worst] - starts[worst])
    return x, y, height, height - passage.above[worst]


def _clipped(starts: Floats, ends: Floats, region: Rect) -> tuple[Floats, Floats]:
    """The parts of segments that lie in a region."""
    enter, leave = shares_in_box(starts[:, :2], ends[:, :2], np.array(region[:2]), np.array(region[2:]))
    meets = enter <= leave
    starts, ends = starts[meets], ends[meets]
    return along(starts, ends, enter[meets]), along(starts, ends, leave[meets])


def _compare_outlines(
    one: TilesetGround, other: TilesetGround | None, mesh: MeshIndex, edges: _Edges, region: Rect
) -> tuple[float, ...] | None:
    """The x, y and both heights of a point in a tile of `one` at which just one of the two has ground.

    It tries the triangles' centroids, and both sides of each boundary edge.
    """
    vertices = np.column_stack([mesh.tile.u, mesh.tile.v]).astype(float)
    centres = _in_region(mesh, vertices.take(mesh.tile.triangles.T, axis=0).mean(axis=0), region)
    centres = centres[:, np.isnan(_heights(other, *centres))]  # `one` has ground at them all.
    starts, ends = vertices[edges.starts[edges.is_boundary]], vertices[edges.ends[edges.is_boundary]]
    across = (ends - starts)[:, ::-1] * [1, -1]
    across *= _PROBE_OFFSET / np.maximum(np.hypot(*across.T), 1)[:, None]
    middles = (starts + ends) / 2
    x, y = np.hstack([centres, _in_region(mesh, np.vstack([middles + across, middles - across]), region)])
    mine, theirs = _heights(one, x, y), _heights(other, x, y)
    differing = np.flatnonzero(np.isnan(mine) != np.isnan(theirs))
    return next(((x[k], y[k], mine[k], theirs[k]) for k in differing), None)


def _in_region(mesh: MeshIndex, points: Floats, region: Rect) -> Floats:
    """The x and y, as [2, n], of the rows of u and v that are strictly inside the tile and a region."""
    u, v = points.T
    x, y = mesh.rect.from_uv(u, v)
    inside = (x > region.west) & (x < region.east) & (y > region.south) & (y < region.north)
    inside &= (np.minimum(u, v) > 0) & (np.maximum(u, v) < QUANT_MAX)
    return np.array([x[inside], y[inside]])


def _heights(ground: TilesetGround | None, x: Floats, y: Floats) -> Floats:
    """NaN where there is no ground, or no tileset."""
    heights = np.full(len(x), np.nan)
    if ground is not None:
        west, south, east, north = ground.box
        if (inside := (x >= west) & (x <= east) & (y >= south) & (y <= north)).any():
            heights[inside] = ground.heights(x[inside], y[inside])
    return heights
