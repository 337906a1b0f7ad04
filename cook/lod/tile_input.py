"""The ground under one tile, as its stages read it."""

import numpy as np

from cook.arrays import Floats
from cook.lazy import lazy
from cook.lod.context import BuildContext
from cook.lod.quadtree import Block
from cook.surface.areas import covers, meets
from cook.surface.patch import Patch
from cook.surface.stored_reads import StoredReads
from cook.tiling import TileId


class TileInput:
    """The ground under one tile. Nothing is read until it is asked for."""

    def __init__(self, context: BuildContext, tile: TileId) -> None:
        self.context, self.terrain, self.tiling = context, context.terrain, context.terrain.tiling
        self.id, self.rect = tile, self.tiling.rect(tile)
        self.reads = StoredReads(self.terrain, context.store)
        self.cells = context.quadtree.cells  # Of the overview grid, across an unclipped tile.
        # A tile at the edge of a local tiling is clipped to this fraction of its level's width and height.
        width, height = self.tiling.span(tile.level)
        self.fractions = (_fraction(self.rect.width, width), _fraction(self.rect.height, height))

    @lazy
    def patch(self) -> Patch | None:
        """The samples under the tile and its halo; None if they are too many to read at once."""
        quadtree = self.context.quadtree
        return self.terrain.patch(quadtree.with_halo(self.id)) if quadtree.is_readable(self.id) else None

    @lazy
    def block(self) -> Block | None:
        """The tile's block of the min/max quadtree, if it has no `patch`."""
        return None if self.patch else self.context.quadtree.get(self.id)

    @lazy
    def level_height(self) -> float | None:
        """The height of the data, if that is level and fills the tile and its halo, as at sea."""
        if not self.patch or (height := self.patch.level_height()) is None:
            return None
        halo, slivers = self.context.quadtree.with_halo(self.id), self.terrain.slivers
        if not covers(self.terrain.ground, halo) or (slivers and meets(slivers, halo)):
            return None
        return height

    @lazy
    def overview(self) -> Floats:
        """The overview grid: heights at the level's scale, with one more node all round. NaN off the data."""
        if self.level_height is not None:
            return np.full((self.cells + 3, self.cells + 3), self.level_height)
        x, y = self.context.quadtree.node_positions(self.id, margin=1)
        if self.block is None:
            return self.kept_heights(x, y[:, None])
        overview = np.pad(self.block.nodes, 1)
        x, y = np.broadcast_arrays(x, y[:, None])
        for side in (np.s_[0], np.s_[-1], np.s_[1:-1, 0], np.s_[1:-1, -1]):
            overview[side] = self.terrain.clipped(self.reads.heights(x[side], y[side]), x[side], y[side])
        return overview

    def kept_heights(self, x: Floats, y: Floats) -> Floats:
        """`data_heights`, but NaN in holes and outside the clip too."""
        return self.terrain.clipped(self.data_heights(x, y), x, y)

    def data_heights(self, x: Floats, y: Floats) -> Floats:
        """The bilinear surface of the samples, in holes too; NaN off the data."""
        return (self.patch or self.terrain).heights(x, y)


def _fraction(part: float, whole: float) -> float:
    """`part` over `whole`, but exactly 1 where they differ only by rounding."""
    return 1.0 if part > whole * (1 - 1e-6) else part / whole
