"""Check that the pyramid is as deep as the source needs. Only this finds a tile that was never listed."""

from collections.abc import Iterator
from typing import Any

import shapely

from cook.tiling import Rect, TileId
from cook.verify.findings import Violation, count
from cook.verify.listing import Listing, Located
from cook.verify.source import Reference, boundary_slack


def check_depth(source: Reference, listing: Listing) -> Located:
    tileset = listing.tileset
    last = len(tileset.levels) - 1
    if not tileset.tiling.is_globe:
        yield from _check_bounds(source, tileset.tiling.bounds, tileset.index_file.name)
    areas = list(_won_areas(source, last))
    for tile in (child for parent in listing.present if parent.level < last for child in parent.children):
        if tile not in listing.below and tileset.tiling.holds(tile) and not tileset.has(tile):
            due = [(area, depth) for area, depth in areas if depth >= tile.level]
            if lost := _count_samples(source, tile, tileset.tiling.rect(tile), due):
                yield tile, Violation("uncovered", f"no such tile, for {count(lost, 'sample')}", lost)


def _check_bounds(source: Reference, bounds: Rect, index: str) -> Located:
    west, south, east, north = source.terrain.box
    beyond = max(bounds.west - west, bounds.south - south, east - bounds.east, north - bounds.north)
    if beyond > 1e-6 * max(bounds.width, bounds.height):
        yield index, Violation("uncovered", f"the ground reaches {beyond:.6g} m beyond `bounds`", beyond)


def _won_areas(source: Reference, last: int) -> Iterator[tuple[Any, int]]:
    """The area in which each grid of a mosaic is used, and the level it needs if the finest needs `last`."""
    terrain = source.terrain
    taken = shapely.Polygon()
    won = []
    for view, footprint in zip(terrain.views, terrain.footprints, strict=True):
        area = shapely.intersection(shapely.difference(footprint, taken), terrain.ground)
        taken = shapely.union(taken, footprint)
        if area.area:
            shapely.prepare(area)
            won.append((area, terrain.finest_level(view)))
    finest = max((level for _, level in won), default=0)
    if source.base:  # That may make the pyramid deeper in places.
        last = min(last, finest)
    return ((area, last - (finest - level)) for area, level in won)


def _count_samples(source: Reference, tile: TileId, rect: Rect, due: list[tuple[Any, int]]) -> int:
    """How many samples lie in a missing tile. Only the first piece that has any is counted."""
    inside = rect.grown(-1e-6 * rect.width, -1e-6 * rect.height)  # Its neighbours cover its borders.
    for area, depth in due:
        for piece in source.terrain.pieces(inside) if area.intersects(shapely.box(*inside)) else ():
            x, y, *_ = source.terrain.samples(piece)
            own, slack = shapely.contains_xy(area, x, y), boundary_slack(depth - tile.level)
            if lost := int(source.is_interior(x[own], y[own], rect, slack).sum()):
                return lost
    return 0
