"""A tileset as a quadtree of *cells*, which covers the ground once at any depth.

A pyramid may be deep only in places, and a tile may lack siblings. A cell is a tile's rectangle whether or
not the tile exists; where it does not, the cell's ground is cut from the nearest ancestor that does.

A site has no ground where it leaves tiles to its `parentUrl`, since no client shows its coarse tiles there.
"""

from collections.abc import Callable, Iterator

from cook.errors import InputError
from cook.runtime.tileset import Tileset
from cook.tiling import TileId


def roots(tileset: Tileset) -> list[TileId]:
    """The tiles of level 0."""
    if not (found := list(tileset.tiles(0))):
        raise InputError(f"{tileset.folder}: lists no tile of level 0, which all others must descend from")
    if _is_over_parent(tileset):
        return [root for root in found if split(tileset, root)] or found
    return found


def split(tileset: Tileset, cell: TileId) -> list[TileId] | None:
    """The children that cover a cell's ground; None if the pyramid goes no deeper there."""
    listed = [child for child in cell.children if tileset.has(child)]
    if not listed:
        return None
    return cell.children if tileset.is_whole_globe and not _is_over_parent(tileset) else listed


def _is_over_parent(tileset: Tileset) -> bool:
    return "site" in tileset.properties and tileset.layer.parent_url is not None


def source(tileset: Tileset, cell: TileId) -> TileId:
    """The tile that holds a cell's ground: its own, or an ancestor's."""
    tile = cell
    while tile.level >= 0 and tileset.tiling.holds(cell):
        if tileset.has(tile):
            return tile
        tile = tile.parent
    raise InputError(f"{tileset.folder}: has no tile at or above {cell}")


def leaves(
    tileset: Tileset, level: int | None = None, wanted: Callable[[TileId], bool] | None = None
) -> Iterator[TileId]:
    """The deepest cells, going no deeper than `level`, and into no cell that is not `wanted`."""
    pending = roots(tileset)[::-1]
    while pending:
        cell = pending.pop()
        if wanted is None or wanted(cell):
            children = None if cell.level == level else split(tileset, cell)
            if children is None:
                yield cell
            else:
                pending += children[::-1]
