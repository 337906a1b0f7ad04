"""Holding a coarse tile to its bound without reading every sample under it.

The tile's block of the min/max quadtree gives an upper limit on the error in each cell. Where that exceeds
the bound, smaller blocks are tried, and last the samples themselves. Samples that the mesh misses become
control points, and only the triangles that this changes are tested again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Bytes, Floats
from cook.meshing.control_points import ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.surface.areas import meets
from cook.surface.gather import CellMask
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tin.samples import MARGIN

_NEAR_MISS = 0.85  # Of the bound. Samples further off are added too, or the next change could lose them.
_MAX_ROUNDS = 40
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class ConservativeErrorTest:
    """After `run`, no error exceeds `ceiling`, and `excess` is the largest as a fraction of its limit."""

    def __init__(self, tile: MeshInput, fitting: Fitting) -> None:
        self._tile, self._fitting, self._quadtree = tile, fitting, tile.context.quadtree
        self._uncleared: dict[TileId, Bytes] = {}  # Of each leaf, a bit for each cell.
        self.ceiling, self.excess = 0.0, 0.0

    def run(self) -> None:
        """Refine until every sample holds. If quantisation prevents that, `excess` ends above 1."""
        mesher = self._fitting.mesher
        suspect = np.ones(len(mesher.corners), bool)
        for _ in range(_MAX_ROUNDS):
            for leaf, cells in self._descend(self._tile.id, suspect):
                self._uncleared[leaf] = np.packbits(cells) | self._uncleared.get(leaf, np.uint8(0))
            self.excess = 0.0
            more = [self._measure_samples(leaf) for leaf in list(self._uncleared)]
            if self.excess <= 1:
                return
            before = mesher.snapshot()
            self._fitting.add(*more)
            if not (suspect := mesher.changed_since(before)).any():
                return

    def _descend(self, block: TileId, suspect: Bools) -> Iterator[tuple[TileId, Bools]]:
        """The leaves under a block, each with the cells where the `suspect` triangles may miss a sample."""
        quadtree = self._quadtree
        errors = self._cell_errors(block, suspect)
        rect, margin = self._tile.tiling.rect(block), MARGIN * self._fitting.step
        limit = min([self._fitting.bound, *(bound for area, bound in self._tile.zones if meets(area, rect))])
        failed = errors > max(limit - margin, 0)
        self.ceiling = max(self.ceiling, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        if not failed.any():
            return
        if quadtree.is_readable(block):
            yield block, failed
            return
        half = quadtree.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._descend(child, suspect)

    def _cell_errors(self, block: TileId, suspect: Bools) -> Floats:
        fitting, cells = self._fitting, self._quadtree.cells
        u, v = self._tile.rect.to_uv(*self._quadtree.node_positions(block))
        frame = np.array(
            [u[0], v[0], (u[-1] - u[0]) / cells, (v[-1] - v[0]) / cells, fitting.low, fitting.step]
        )
        nodes, ranges, _ = self._quadtree.get(block)
        return fitting.mesher.bound_errors(suspect, nodes, ranges, frame)

    def _measure_samples(self, leaf: TileId) -> ControlPoints:
        """Measure the samples in a leaf's uncleared cells. Returns some that are missed, or nearly."""
        tile, fitting, size = self._tile, self._fitting, self._quadtree.cells
        cells = np.unpackbits(self._uncleared.pop(leaf), count=size * size).reshape(size, size).view(bool)
        x, y = self._quadtree.node_positions(leaf)
        rows, columns = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
        east, north = min(x[columns[-1] + 1], tile.rect.east), min(y[rows[-1] + 1], tile.rect.north)
        cell_mask = CellMask(Rect(x[0], y[0], x[-1], y[-1]), cells)
        samples = tile.samples(Rect(x[columns[0]], y[rows[0]], east, north), cell_mask).under(fitting.bound)
        errors = fitting.errors(samples)
        excess = errors / samples.max_error
        self.ceiling = max(self.ceiling, errors.max(where=excess <= 1, initial=0))
        self.excess = max(self.excess, excess.max(initial=0))

        near = np.flatnonzero(excess > _NEAR_MISS)
        near = near[np.argsort(-excess[near], kind="stable")]
        column, row = (
            (positions[near] * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for positions in samples[:2]
        )
        if (missed := near[excess[near] > 1]).size:  # Not all are returned, so measure these cells again.
            self._uncleared[leaf] = np.packbits(
                cell_mask.around(*tile.rect.from_uv(*samples.where(missed)[:2]))
            )
        return samples.where(near[np.unique(row * _BINS + column, return_index=True)[1]])
