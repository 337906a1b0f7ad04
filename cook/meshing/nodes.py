"""Fill nodes: the points at which a mesh is held to ground that has few samples or none.

Continue the tiling's levels below the tiles, and the corners of each level's tiles form a lattice. A point of
a lattice is a node if it is within `NODE_REACH` pitches of the boundary of a source whose samples are no
further apart than that pitch. So nodes are as dense as the samples beside a boundary, and thin out with
distance. They depend on position alone, so both sides of a seam find the same ones, on any level.
"""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inline, kernel
from cook.lod.tile_input import TileInput
from cook.surface.falloff import NODE_LEVELS, NODE_REACH
from cook.surface.ground import FALLOFF, TileGround
from cook.surface.nearest import STACK, SegmentTree, crossing, find_nearest, meridian, parallel
from cook.tiling import QUANT_MAX

_SPARSE_LEVELS = 5  # The lattices of a tile that has children, counted from its own level.
_ROOM = 4096  # Cells that a walk is given room for at first.

# A cell is the column and row of its south-west corner, and how many levels it is below the tile.
_CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
_SIDE_CORNERS = [0, 2], [0, 1], [1, 3], [2, 3]  # West, south, east and north, as indices of those.


class _Walk(NamedTuple):
    west: float
    south: float
    east: float
    north: float
    width: float  # This and the next three are fractions of an unclipped tile.
    height: float
    last_column: float
    last_row: float
    metres: float  # Of an unclipped tile's side.
    level: int
    levels: int  # Below that.


class Nodes(NamedTuple):
    u: Floats
    v: Floats
    height: Floats
    slack: Floats  # See `GroundPoints`.

    def where(self, keep: Array) -> "Nodes":
        return Nodes._make(column[keep] for column in self)


NO_NODES = Nodes(*np.empty((4, 0)))


def fill_nodes(tile: TileInput, ground: TileGround, *, dense: bool) -> Nodes:
    """The nodes of a tile that are on the falloff or finer than the source there."""
    points = _lattice_points(tile, NODE_LEVELS if dense else _SPARSE_LEVELS, None)
    u, v, depth, pitches = points if tile.patch else points[:, ~_is_on_fine_data(tile, *points[:3])]
    if not u.size:
        return NO_NODES
    height, surface, slack = ground.at(u, v)
    is_off_data = surface == FALLOFF
    # Half a pitch is left clear beside a boundary, in which the mesh climbs the step between two sources.
    on_coarse_data = (surface >= 0) & (depth > tile.terrain.lattice_depths[surface.clip(0)])
    wanted = (is_off_data & tile.terrain.has_falloff) | (on_coarse_data & (pitches > NODE_REACH / 16))
    return Nodes(u, v, height, slack).where(wanted)


def _is_on_fine_data(tile: TileInput, u: Floats, v: Floats, depth: Floats) -> Bools:
    """Some of the points that are no nodes, found without reading a sample."""
    terrain, (x, y) = tile.terrain, tile.rect.from_uv(u, v)
    on_data = shapely.intersects_xy(terrain.ground, x, y) & ~shapely.intersects_xy(terrain.slivers, x, y)
    return on_data & (depth <= terrain.lattice_depths.min())


def lattice_on_side(tile: TileInput, side: int) -> Floats:
    """The u or v of all that could be a leaf's nodes on one of `SIDES`, whatever the ground is there."""
    return _lattice_points(tile, NODE_LEVELS, side)[1 - side % 2]


def _lattice_points(tile: TileInput, levels: int, side: int | None) -> Floats:
    """Rows of each point's u and v, the level of its lattice, and its distance to a boundary in pitches."""
    boundary, level = tile.context.falloff.boundary, tile.id.level
    levels = min(levels, max(boundary.depths, default=0) - level)
    roots = _CORNERS if side is None else _CORNERS[_SIDE_CORNERS[side]]
    east, north = map(min, roots[-1, :2].tolist(), tile.fractions)
    side_metres = tile.tiling.unit_metres(level) * QUANT_MAX
    sizes = map(float, (*tile.rect, *tile.fractions, east, north, side_metres))
    walk = _Walk._make([*sizes, level, levels])
    room, stack = _ROOM, np.empty(STACK, np.int64)
    while True:
        cells, found = np.empty((room, 3), np.int64), np.empty((4, 4 * room))
        cells[: len(roots)] = roots
        if (count := _walk(boundary.tree, walk, cells, len(roots), stack, found)) >= 0:
            return found[:, :count]
        room *= 8


@kernel
def _walk(tree: SegmentTree, walk: _Walk, cells: Ints, queued: int, stack: Ints, found: Floats) -> int:
    """Split the `queued` cells, breadth first. Counts the points that are `found`; −1 if there is no room."""
    count = done = 0
    while done < queued and cells[done, 2] < walk.levels:
        below = cells[done, 2] + 1
        across, depth = float(1 << below), walk.level + below
        pitch = walk.metres / across
        first_column, first_row = 2 * cells[done, 0], 2 * cells[done, 1]
        per_column, per_row = QUANT_MAX / across / walk.width, QUANT_MAX / across / walk.height
        meridians = (
            meridian(tree, _from_units(first_column * per_column, walk.west, walk.east)),
            meridian(tree, _from_units((first_column + 1) * per_column, walk.west, walk.east)),
        )
        parallels = (
            parallel(tree, _from_units(first_row * per_row, walk.south, walk.north)),
            parallel(tree, _from_units((first_row + 1) * per_row, walk.south, walk.north)),
        )
        for quarter in range(4):
            column, row = first_column + (quarter & 1), first_row + (quarter >> 1)
            if column > walk.last_column * across or row > walk.last_row * across:
                continue
            u, v = column * per_column, row * per_row
            point = crossing(tree, meridians[quarter & 1], parallels[quarter >> 1])
            pitches = find_nearest(tree, point, depth, (NODE_REACH + 1) * pitch, stack)[0] / pitch
            if quarter and pitches < NODE_REACH:
                found[0, count], found[1, count], found[2, count], found[3, count] = u, v, depth, pitches
                count += 1
            may_lead_to_more = pitches < NODE_REACH / 2 + 1.5  # Its descendants lie within √2 pitches of it.
            if may_lead_to_more and below < walk.levels:
                if queued == len(cells):
                    return -1
                cells[queued, 0], cells[queued, 1], cells[queued, 2] = column, row, below
                queued += 1
        done += 1
    return count


@inline
def _from_units(at: float, start: float, end: float) -> float:
    """As `Rect.from_uv` does."""
    return start * (1 - at / QUANT_MAX) + end * (at / QUANT_MAX)
