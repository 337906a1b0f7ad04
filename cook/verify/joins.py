"""Check where a site meets its base: the borders with the base's tiles, and the copies of those."""

from typing import TYPE_CHECKING

import numpy as np

from cook.tiling import TileId
from cook.verify.findings import Violation, Violations
from cook.verify.listing import ROUNDING, Listing
from cook.verify.seams import Border
from formats import quantized_mesh

if TYPE_CHECKING:
    from cook.runtime.base_tileset import BaseTileset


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
