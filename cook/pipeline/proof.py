"""Holding a coarse tile to its bound without reading all that lies under it.

The tile's summary proves most of its cells. Where it cannot, the summaries of smaller blocks are tried, and
last the samples themselves. Those that miss become demands, and only the triangles that this changes are
proved again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Floats
from cook.pipeline.demands import Demands
from cook.pipeline.fitting import MARGIN, Fitting
from cook.pipeline.site import Site
from cook.surface.areas import meets
from cook.tiling import LATTICE, Rect, TileId
from cook.tin.cells import HIGH, LOW

_NEAR_MISS = 0.9  # Of the bound. Samples further off become demands too, lest the next change lose them.
_MOST_ROUNDS = 40
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class Proof:
    """`ceiling` is no less than any sample's error, and `excess` is the largest as a share of its promise."""

    def __init__(self, site: Site, fitting: Fitting) -> None:
        self._site, self._fitting, self._summaries = site, fitting, site.kitchen.summaries
        self.ceiling, self.excess = 0.0, 0.0

    def run(self) -> None:
        """Refine until all is proved. If the lattice cannot hold the bound, `excess` says by what factor."""
        fitting = self._fitting
        doubted = np.ones(len(fitting.mesher.corners), bool)
        missed: dict[TileId, Rect] = {}  # Around the samples that the last round found out of bounds.
        for _ in range(_MOST_ROUNDS):
            for leaf, rect in self._unproved(self._site.tile, doubted):
                missed[leaf] = rect.joined(missed.get(leaf, rect))
            self.excess = 0.0
            opened = {leaf: self._open(rect) for leaf, rect in missed.items()}
            if self.excess <= 1:
                return
            missed = {leaf: rect for leaf, (_, rect) in opened.items() if rect}
            before = fitting.mesher.snapshot()
            fitting.aim_at(Demands.join(fitting.demands, *(more for more, _ in opened.values())))
            fitting.refine()
            if not (doubted := fitting.mesher.changed_since(before)).any():
                return

    def _unproved(self, block: TileId, doubted: Bools) -> Iterator[tuple[TileId, Rect]]:
        """The leaves under a block, and the part of each, where summaries cannot clear the doubted triangles."""
        summaries = self._summaries
        errors = self._cell_errors(block, doubted)
        rect = self._site.tiling.rect(block)
        limit = min([self._fitting.bound, *(bound for area, bound in self._site.zones if meets(area, rect))])
        failed = errors > limit
        self.ceiling = max(self.ceiling, errors.max(where=~failed, initial=0))
        if not failed.any():
            return
        if summaries.is_leaf(block):
            x, y = summaries.node_places(block)
            rows, columns = np.flatnonzero(failed.any(axis=1)), np.flatnonzero(failed.any(axis=0))
            east, north = min(x[columns[-1] + 1], rect.east), min(y[rows[-1] + 1], rect.north)
            yield block, Rect(x[columns[0]], y[rows[0]], east, north)
            return
        half = summaries.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._unproved(child, doubted)

    def _cell_errors(self, block: TileId, doubted: Bools) -> Floats:
        fitting, summaries = self._fitting, self._summaries
        nodes, ranges = summaries.get(block)
        ranges[HIGH] -= fitting.low
        ranges[LOW] += fitting.low
        u, v = self._site.rect.to_lattice(*summaries.node_places(block))
        frame = np.array([u[0], v[0], (u[-1] - u[0]) / summaries.cells, (v[-1] - v[0]) / summaries.cells])
        nodes = np.nan_to_num(fitting.to_steps(nodes))
        errors = fitting.mesher.bound_errors(doubted, nodes, ranges / fitting.step, frame)
        return np.where(errors > 0, (errors + MARGIN) * fitting.step, 0)

    def _open(self, rect: Rect) -> tuple[Demands, Rect | None]:
        """Measure samples. Returns some that are missed or nearly, and a rectangle round all that are missed."""
        site, fitting = self._site, self._fitting
        samples = site.samples(rect)
        errors, promise = fitting.errors(samples), np.minimum(samples.promise, fitting.bound)
        self.ceiling = max(self.ceiling, errors.max(where=errors <= promise, initial=0))
        excess = errors / promise
        self.excess = max(self.excess, excess.max(initial=0))

        near = np.flatnonzero(excess > _NEAR_MISS)
        near = near[np.argsort(-excess[near], kind="stable")]
        column, row = ((places[near] * (_BINS / (LATTICE + 1))).astype(np.int64) for places in samples[:2])
        worst = samples.where(near[np.unique(row * _BINS + column, return_index=True)[1]]).under(
            fitting.bound
        )
        missed = near[excess[near] > 1]
        x, y = site.rect.from_lattice(samples.u[missed], samples.v[missed])
        return worst, Rect(x.min(), y.min(), x.max(), y.max()) if missed.size else None
