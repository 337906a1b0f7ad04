"""Fill nodes: the points at which a mesh is held to ground that has few samples or none.

Continue the tiling's levels below the tiles, and the corners of each level's tiles form a lattice. A point of
a lattice is a node if it is within `NODE_REACH` pitches of the boundary of a source whose samples are no
further apart than that pitch. So nodes are as dense as the samples beside a boundary, and thin out with
distance. They depend on position alone, so both sides of a seam find the same ones, on any level.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.lod.tile_input import TileInput
from cook.surface.falloff import NODE_LEVELS, NODE_REACH
from cook.surface.ground import FALLOFF, TileGround
from cook.tiling import QUANT_MAX

_SPARSE_LEVELS = 5  # The lattices of a tile that has children, counted from its own level.
_EAST, _NORTH = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
_SIDE_CORNERS = [0, 2], [0, 1], [1, 3], [2, 3]  # West, south, east and north, as indices of those.


class Nodes(NamedTuple):
    u: Floats
    v: Floats
    height: Floats
    slack: Floats  # See `GroundPoints`.

    def where(self, keep: Array) -> "Nodes":
        return Nodes._make(column[keep] for column in self)


NO_NODES = Nodes(*np.empty((4, 0)))


def fill_nodes(tile: TileInput, ground: TileGround, *, dense: bool, side: int | None = None) -> Nodes:
    """The nodes of a tile, or of one `side`, that are on the falloff or finer than the source there."""
    u, v, depth, pitches = _lattice_points(tile, NODE_LEVELS if dense else _SPARSE_LEVELS, side)
    if not u.size:
        return NO_NODES
    height, surface, slack = ground.at(u, v)
    is_off_data = surface == FALLOFF
    # Half a pitch is left clear beside a boundary, in which the mesh climbs the step between two sources.
    on_coarse_data = (surface >= 0) & (depth > tile.terrain.lattice_depths[surface.clip(0)])
    wanted = (is_off_data & tile.terrain.has_falloff) | (on_coarse_data & (pitches > NODE_REACH / 16))
    return Nodes(u, v, height, slack).where(wanted)


def _lattice_points(tile: TileInput, levels: int, side: int | None) -> tuple[Floats, ...]:
    """Each point's u and v, the level of its lattice, and its distance to a boundary in pitches."""
    boundary = tile.context.falloff.boundary
    corners = slice(None) if side is None else _SIDE_CORNERS[side]
    column, row = _EAST[corners], _NORTH[corners]
    east, north = np.minimum((column.max(), row.max()), tile.fractions)
    found = [np.empty((4, 0))]
    for below in range(1, levels + 1):
        depth, across = tile.id.level + below, 2**below
        if not (column.size and boundary.depths and depth <= boundary.depths[-1]):
            break
        column, row = (2 * column[:, None] + _EAST).ravel(), (2 * row[:, None] + _NORTH).ravel()
        inside = (column <= east * across) & (row <= north * across)
        column, row = column[inside], row[inside]
        u = column * (QUANT_MAX / across / tile.fractions[0])
        v = row * (QUANT_MAX / across / tile.fractions[1])
        pitch = tile.tiling.unit_metres(depth) * QUANT_MAX
        pitches = boundary.nearest(*tile.rect.from_uv(u, v), depth, (NODE_REACH + 1) * pitch)[0] / pitch
        is_new = (pitches < NODE_REACH) & ((column | row) & 1 == 1)
        found.append(np.array([u, v, np.full(u.size, depth), pitches])[:, is_new])
        may_lead_to_more = pitches < NODE_REACH / 2 + 1.5  # Its descendants lie within √2 pitches of it.
        column, row = column[may_lead_to_more], row[may_lead_to_more]
    return tuple(np.hstack(found))
