"""Check that the deepest surface has no cliff where a leaf borders a coarser tile."""

from typing import TYPE_CHECKING

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.verify.findings import Violation, Violations
from cook.verify.listing import ROUNDING, Listing
from cook.verify.point_index import PointIndex
from cook.verify.seams import Border

if TYPE_CHECKING:
    from cook.verify.source import Reference

_PROBES = np.linspace(0, QUANT_MAX, 129)  # Along a side, besides both tiles' vertices.
_BESIDE = np.array([0, -1.5, 1.5])[:, None]  # Units by which snapping may move a step in the coarser tile.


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
    turns = np.round((x - theirs.rect.west - theirs.rect.width / 2) / 360) * source.terrain.tiling.is_globe
    there = theirs.rect.to_uv(x - 360 * turns, y)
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
