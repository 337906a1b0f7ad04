"""Check that tiles meet: neighbours on one level, a leaf and a coarser tile, and a site and its base."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.errors import InputError
from cook.geometry import nearest_turn
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.verify.findings import Violation, Violations, count
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex
from cook.verify.topology import HalfEdges
from cook.verify.volumes import height_step
from formats import quantized_mesh
from formats.quantized_mesh import Tile

if TYPE_CHECKING:
    from cook.runtime.base_tileset import BaseTileset
    from cook.verify.source import Reference

_PROBES = np.linspace(0, QUANT_MAX, 129)  # Along a side, besides both tiles' vertices.
_BESIDE = np.array([0, -1.5, 1.5])[:, None]  # Units by which snapping may move a step in the coarser tile.


class Border(NamedTuple):
    """One side of a tile, kept until its neighbour is read. It is read from u and v, not the edge lists."""

    positions: Ints  # Ascending.
    heights: Floats
    normals: Bytes | None
    ground: Bools  # Entry i is for the stretch that ends at vertex i; one more follows the last vertex.
    step: float

    @classmethod
    def of(cls, tile: Tile, mesh: HalfEdges, side: int) -> "Border":
        along = mesh.u if side % 2 else mesh.v
        vertices = np.flatnonzero(mesh.on_side[side])
        positions, first = np.unique(along[vertices], return_index=True)
        vertices = vertices[first]
        a, b = mesh.ends(mesh.open[mesh.along_side[side]])
        ground = np.zeros(len(positions) + 1, np.bool_)
        ground[np.searchsorted(positions, np.maximum(along[a], along[b]))] = True
        step = height_step(tile.header)
        normals = None if tile.normals is None else tile.normals[vertices]
        return cls(positions, tile.header.min_height + tile.height[vertices] * step, normals, ground, step)


def check_seam(ours: Border, theirs: Border, neighbour: object, *, identical: bool) -> Violations:
    """Heights must meet within the larger height step. If `identical`, vertices and normals must be equal."""
    positions = np.union1d(ours.positions, theirs.positions)
    shared = np.zeros(len(positions), np.bool_)
    for beside in (positions - 0.5, positions + 0.5):
        shared |= (
            ours.ground[ours.positions.searchsorted(beside)]
            & theirs.ground[theirs.positions.searchsorted(beside)]
        )
    positions = positions[shared]
    if not len(positions):
        return
    mine, other = (
        np.interp(positions, ours.positions, ours.heights),
        np.interp(positions, theirs.positions, theirs.heights),
    )
    gap, step = float(np.abs(mine - other).max()), max(ours.step, theirs.step)
    if gap > step + 1e-9:
        yield Violation("seams", f"a gap of {gap:.4g} m to {neighbour}; a height step is {step:.4g} m", gap)
    if not identical:
        return
    i = ours.positions.searchsorted(positions)
    j = theirs.positions.searchsorted(positions)
    if lone := int(np.count_nonzero(ours.positions[i] != theirs.positions[j])):
        yield Violation("seams", f"{count(lone, 'vertex', 'vertices')} not shared with {neighbour}", lone)
    elif ours.normals is not None and theirs.normals is not None:
        unlike = int(np.count_nonzero((ours.normals[i] != theirs.normals[j]).any(axis=1)))
        if unlike:
            yield Violation("seams", f"{count(unlike, 'normal')} unlike those of {neighbour}", unlike)


def check_cliffs(
    listing: Listing, source: "Reference | None", tile: TileId, borders: tuple[Border, ...]
) -> Violations:
    """Compare each side of a tile that has no neighbour on its level with what a client shows across it."""
    tiling = listing.tileset.tiling
    for side, border in enumerate(borders):
        neighbour = tiling.neighbour(tile, side)
        if neighbour is None or listing.tileset.has(neighbour) or not border.positions.size:
            continue
        if source and source.base and source.base.shown(neighbour) not in listing.below:
            continue  # That is a join.
        if (coarser := listing.deepest_over(neighbour)) is None:
            continue
        try:
            bends = _bends_across(listing, coarser, tiling.rect(neighbour), side ^ 2)
            along = np.unique(np.concatenate([border.positions, bends, _PROBES], dtype=float))
            along = along[border.ground[border.positions.searchsorted(along + 0.25)]]
            across = _heights_across(listing, coarser, tiling.rect(neighbour), side ^ 2, along)
        except InputError:
            continue  # That tile's own check reports it.
        heights = np.interp(along, border.positions, border.heights)
        gaps = np.fmax(np.fmin.reduce(across) - heights, heights - np.fmax.reduce(across))
        limit = listing.ground_bound(tile, coarser)
        if source and (off := gaps > limit).any():
            across_side = np.full(off.sum(), 0.0 if side < 2 else QUANT_MAX)
            uv = (along[off], across_side) if side % 2 else (across_side, along[off])
            gaps[off] *= gaps[off] > limit + _allowance(source, tile, coarser, *uv)
        if (gap := np.fmax.reduce(gaps, initial=0)) > limit + ROUNDING:
            yield Violation("cliffs", f"a cliff of {gap:.4g} m to {coarser}; the bound is {limit:.6g} m", gap)


def _allowance(source: "Reference", tile: TileId, coarser: TileId, u: Floats, v: Floats) -> Floats:
    """The relief within one of the coarser tile's units. Each tile also rounds a bed's edge by its own."""
    from cook.surface.ground import TileGround

    ours, theirs = TileGround(source, tile, beds=True), TileGround(source, coarser, beds=True)
    x, y = ours.rect.from_uv(u, v)
    if source.terrain.tiling.is_globe:
        x = nearest_turn(x, theirs.rect.centre[0])
    there = theirs.rect.to_uv(x, y)
    return theirs.relief(*there) + np.abs(theirs.at(*there).height - ours.at(u, v).height)


def _bends_across(listing: Listing, coarser: TileId, missing: Rect, side: int) -> Floats:
    """Where the coarser tile has vertices on one side of a `missing` descendant, in that one's u or v."""
    surface, axis = listing.surface(coarser), side % 2
    places = missing.to_uv(*listing.tileset.tiling.rect(coarser).from_uv(surface.u, surface.v))
    along = places[1 - axis][np.abs(places[axis] - QUANT_MAX * (side >= 2)) < 0.5]
    return along[(along > 0) & (along < QUANT_MAX)]


def _heights_across(listing: Listing, coarser: TileId, missing: Rect, side: int, along: Floats) -> Floats:
    """The coarser tile's heights on one side of a `missing` descendant: a row for each of `_BESIDE`."""
    rect, surface = listing.tileset.tiling.rect(coarser), listing.surface(coarser)
    axis, middle = side % 2, np.array([QUANT_MAX / 2])
    covers = not np.isnan(PointIndex(*missing.from_uv(middle, middle)).heights(surface, rect)[0])
    if not along.size or (listing.below[coarser] and not covers):  # A child is left out for lack of ground.
        return np.full((1, along.size), np.nan)
    first, last = (missing[1 - axis + end] for end in (0, 2))
    unit = (rect.height, rect.width)[axis] / QUANT_MAX
    moving = (first + (last - first) * along / QUANT_MAX + unit * _BESIDE).ravel()
    fixed = np.full(moving.size, missing[side])
    index = PointIndex(moving, fixed) if axis else PointIndex(fixed, moving)
    return index.heights(surface, rect).reshape(len(_BESIDE), -1)


def check_joins(
    listing: Listing, base: "BaseTileset", tile: TileId, borders: tuple[Border, ...]
) -> Violations:
    """No child is hidden by the base's, and each border with one of its tiles has no step.

    Corners are left to the check of vertices, since the base's own tiles may disagree there.
    """
    for child in filter(base.has, tile.children):
        if not (listing.tileset.layer.parent_url or listing.tileset.has(child)):
            yield Violation("joins", f"its child {child} is in the base, but not here")
    for side, border in enumerate(borders):
        neighbour = listing.tileset.tiling.neighbour(tile, side)
        if neighbour is None or (theirs := base.shown(neighbour)) in listing.below:
            continue
        positions, heights = base.profile(neighbour, side ^ 2)
        along = np.union1d(positions, border.positions)[1:-1]
        gaps = np.interp(along, border.positions, border.heights) - np.interp(along, positions, heights)
        if (gap := float(np.abs(gaps).max(initial=0))) > border.step + ROUNDING:
            message = f"a step of {gap:.4g} m to the base's {theirs}; a height step is {border.step:.4g} m"
            yield Violation("joins", message, gap)


def check_copy(base: "BaseTileset", tile: TileId, data: bytes) -> Violations:
    if base.shown(tile) != tile or base.copy(tile, gzip=False)[1] != quantized_mesh.decompress(data):
        yield Violation("joins", "it is not the base's tile; if the base has changed, build again")
