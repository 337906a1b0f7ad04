"""Holding a coarse tile to its bound without reading every sample under it.

The tile's block of the min/max quadtree gives an upper limit on the error in each cell. Where that exceeds
the bound, smaller blocks are tried, and last the samples themselves. Samples that the mesh misses become
control points, and only the triangles that this changes are tested again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.grid_scan import scan_patch
from cook.meshing.input import MeshInput
from cook.surface.areas import meets
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tin.samples import MARGIN

_NEAR_MISS = 0.85  # Of the bound. Samples further off are added too, or the next change could lose them.
_MAX_ROUNDS = 40
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class ConservativeErrorTest:
    """After `run`, no error exceeds `ceiling`, and `excess` is the largest as a fraction of its limit."""

    def __init__(self, tile: MeshInput, fitting: Fitting) -> None:
        self._tile, self._fitting, self._quadtree = tile, fitting, tile.context.quadtree
        self.ceiling, self.excess = 0.0, 0.0

    def run(self) -> None:
        """Refine until every sample holds. If quantisation prevents that, `excess` ends above 1."""
        mesher = self._fitting.mesher
        suspect = np.ones(len(mesher.corners), bool)
        for _ in range(_MAX_ROUNDS):
            self.excess, missed = 0.0, np.zeros_like(suspect)
            more = [self._scan(*part, suspect, missed) for part in self._descend(self._tile.id, suspect)]
            if self.excess <= 1:
                return
            before = mesher.snapshot()
            self._fitting.add(*more)
            if not (suspect := mesher.changed_since(before)).any():
                return
            suspect[: missed.size] |= missed  # Not all their samples were added.

    def _descend(self, block: TileId, suspect: Bools) -> Iterator[tuple[Rect, float]]:
        """The part of each leaf where the `suspect` triangles may miss a sample, and its least bound."""
        quadtree = self._quadtree
        errors = self._cell_errors(block, suspect)
        rect, margin = self._tile.tiling.rect(block), MARGIN * self._fitting.step
        limit = min([self._fitting.bound, *(bound for area, bound in self._tile.zones if meets(area, rect))])
        failed = errors > max(limit - margin, 0)
        self.ceiling = max(self.ceiling, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        if not failed.any():
            return
        if quadtree.is_readable(block):
            x, y = quadtree.node_positions(block)
            rows, columns = np.flatnonzero(failed.any(axis=1)), np.flatnonzero(failed.any(axis=0))
            east, north = np.minimum((x[columns[-1] + 1], y[rows[-1] + 1]), self._tile.rect[2:])
            yield Rect(x[columns[0]], y[rows[0]], east, north), limit
            return
        half = quadtree.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._descend(child, suspect)

    def _cell_errors(self, block: TileId, suspect: Bools) -> Floats:
        fitting, cells = self._fitting, self._quadtree.cells
        u, v = self._tile.rect.to_uv(*self._quadtree.node_positions(block))
        cell, box = (
            ((u[-1] - u[0]) / cells, (v[-1] - v[0]) / cells),
            (u[0] - 1, u[-1] + 1, v[0] - 1, v[-1] + 1),
        )
        frame = np.array([u[0], v[0], *cell, fitting.low, fitting.step, *box])
        nodes, ranges, _ = self._quadtree.get(block)
        return fitting.mesher.bound_errors(suspect, nodes, ranges, frame)

    def _scan(self, rect: Rect, limit: float, suspect: Bools, missed: Bools) -> ControlPoints:
        """Some samples in `rect` that the `suspect` triangles miss, or nearly. Marks those that may miss."""
        tile, fitting = self._tile, self._fitting
        patch, margin = tile.terrain.patch(rect), MARGIN * fitting.step
        (errors, worst), near = (
            scan_patch(patch, tile.rect, fitting, suspect),
            max(_NEAR_MISS * limit - margin, 0),
        )
        missed |= worst > limit - margin
        self.ceiling = max(self.ceiling, min(min(worst.max(), near) + margin, limit))
        if worst.max() <= near:
            return NO_POINTS
        found = patch.samples(rect, errors > near, find_level=tile.keeps_level)
        samples = tile.controls(found, rect).under(fitting.bound)
        errors = errors[found.place] + margin
        doubtful = np.flatnonzero(np.abs(errors - margin - samples.max_error) <= margin)
        errors[doubtful] = fitting.errors(samples.where(doubtful))
        excess = errors / samples.max_error
        self.ceiling = max(self.ceiling, errors.max(where=excess <= 1, initial=0))
        self.excess = max(self.excess, excess.max(initial=0))
        return samples.where(_worst_in_bins(samples, excess))


def _worst_in_bins(samples: ControlPoints, excess: Floats) -> Ints:
    """The index of the worst near miss in each bin, row by row."""
    near = np.flatnonzero(excess > _NEAR_MISS)
    column, row = ((each[near] * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for each in samples[:2])
    order = np.argsort((bins := row * _BINS + column) + 1 / (2 + excess[near]), kind="stable")
    return near[order[np.diff(bins[order], prepend=-1) > 0]]
