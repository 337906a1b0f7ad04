"""Holding a coarse tile to its bound without reading all that lies under it.

The tile's summary proves most of its cells. Where it cannot, the summaries of smaller blocks are tried, and
last the samples themselves. Those that miss become demands, and only the triangles that this changes are
proved again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Bytes, Floats
from cook.pipeline.demands import Demands
from cook.pipeline.fitting import Fitting
from cook.pipeline.site import Site
from cook.surface.areas import meets
from cook.surface.gather import CellMask
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tin.samples import MARGIN

_NEAR_MISS = 0.85  # Of the bound. Samples further off become demands too, lest the next change lose them.
_MOST_ROUNDS = 40
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class Proof:
    """`ceiling` is no less than any sample's error, and `excess` is the largest as a share of its promise."""

    def __init__(self, site: Site, fitting: Fitting) -> None:
        self._site, self._fitting, self._summaries = site, fitting, site.kitchen.summaries
        self._unproved: dict[TileId, Bytes] = {}  # Of each leaf, a bit for each cell.
        self.ceiling, self.excess = 0.0, 0.0

    def run(self) -> None:
        """Refine until all is proved. If the lattice cannot hold the bound, `excess` says by what factor."""
        mesher = self._fitting.mesher
        doubted = np.ones(len(mesher.corners), bool)
        for _ in range(_MOST_ROUNDS):
            for leaf, cells in self._descend(self._site.tile, doubted):
                self._unproved[leaf] = np.packbits(cells) | self._unproved.get(leaf, np.uint8(0))
            self.excess = 0.0
            more = [self._open(leaf) for leaf in list(self._unproved)]
            if self.excess <= 1:
                return
            before = mesher.snapshot()
            self._fitting.add(*more)
            if not (doubted := mesher.changed_since(before)).any():
                return

    def _descend(self, block: TileId, doubted: Bools) -> Iterator[tuple[TileId, Bools]]:
        """The leaves under a block, and their cells, where summaries cannot clear the doubted triangles."""
        summaries = self._summaries
        errors = self._cell_errors(block, doubted)
        rect, margin = self._site.tiling.rect(block), MARGIN * self._fitting.step
        limit = min([self._fitting.bound, *(bound for area, bound in self._site.zones if meets(area, rect))])
        failed = errors > max(limit - margin, 0)
        self.ceiling = max(self.ceiling, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        if not failed.any():
            return
        if summaries.is_leaf(block):
            yield block, failed
            return
        half = summaries.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._descend(child, doubted)

    def _cell_errors(self, block: TileId, doubted: Bools) -> Floats:
        fitting, cells = self._fitting, self._summaries.cells
        u, v = self._site.rect.to_uv(*self._summaries.node_places(block))
        frame = np.array(
            [u[0], v[0], (u[-1] - u[0]) / cells, (v[-1] - v[0]) / cells, fitting.low, fitting.step]
        )
        return fitting.mesher.bound_errors(doubted, *self._summaries.get(block), frame)

    def _open(self, leaf: TileId) -> Demands:
        """Measure the samples in a leaf's unproved cells. Returns some that are missed, or nearly."""
        site, fitting, size = self._site, self._fitting, self._summaries.cells
        cells = np.unpackbits(self._unproved.pop(leaf), count=size * size).reshape(size, size).view(bool)
        x, y = self._summaries.node_places(leaf)
        rows, columns = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
        east, north = min(x[columns[-1] + 1], site.rect.east), min(y[rows[-1] + 1], site.rect.north)
        cell_mask = CellMask(Rect(x[0], y[0], x[-1], y[-1]), cells)
        samples = site.samples(Rect(x[columns[0]], y[rows[0]], east, north), cell_mask).under(fitting.bound)
        errors = fitting.errors(samples)
        excess = errors / samples.promise
        self.ceiling = max(self.ceiling, errors.max(where=excess <= 1, initial=0))
        self.excess = max(self.excess, excess.max(initial=0))

        near = np.flatnonzero(excess > _NEAR_MISS)
        near = near[np.argsort(-excess[near], kind="stable")]
        column, row = ((places[near] * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for places in samples[:2])
        if (
            missed := near[excess[near] > 1]
        ).size:  # Not all of them become demands, so look again next time.
            self._unproved[leaf] = np.packbits(
                cell_mask.around(*site.rect.from_uv(*samples.where(missed)[:2]))
            )
        return samples.where(near[np.unique(row * _BINS + column, return_index=True)[1]])
