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
_CELLS_A_TRIANGLE = 16  # With fewer, testing a block's cells takes long and clears few.
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class ConservativeErrorTest:
    """After `run`, no error exceeds `ceiling`, and `excess` is the largest as a fraction of its limit."""

    def __init__(self, tile: MeshInput, fitting: Fitting) -> None:
        self._tile, self._fitting, self._quadtree = tile, fitting, tile.context.quadtree
        self.ceiling, self.excess = 0.0, 0.0

    def run(self) -> None:
        """Refine until every sample holds. If quantisation prevents that, `excess` ends above 1."""
        mesher = self._fitting.mesher
        suspect = mesher.changed_since(None)
        for _ in range(_MAX_ROUNDS):
            self.excess, missed = 0.0, np.zeros_like(suspect)
            parts = self._descend(self._tile.id, np.flatnonzero(suspect))
            more = [self._scan(*part, missed) for part in parts]
            if self.excess <= 1:
                return
            before = mesher.snapshot()
            self._fitting.add(*more)
            if not (suspect := mesher.changed_since(before)).any():
                return
            suspect[: missed.size] |= missed  # Not all their samples were added.

    def _descend(self, block: TileId, triangles: Ints) -> Iterator[tuple[Rect, Ints, float]]:
        """The part of each leaf where `triangles` may miss a sample.

        Yields its rectangle, the triangles that meet the leaf, and the tightest bound there.
        """
        tile, quadtree = self._tile, self._quadtree
        x, y = quadtree.node_positions(block)
        u, v = tile.rect.to_uv(x, y)
        triangles = self._fitting.mesher.meeting(triangles, (u[0] - 1, v[0] - 1, u[-1] + 1, v[-1] + 1))
        if not (triangles.size and quadtree.has_samples(block)):
            return
        rect = tile.tiling.rect(block)
        limit = min([self._fitting.bound, *(bound for area, bound in tile.zones if meets(area, rect))])
        if not (failed := self._failed_cells(block, u, v, triangles, limit)).any():
            return
        if quadtree.is_readable(block):
            rows, columns = np.flatnonzero(failed.any(axis=1)), np.flatnonzero(failed.any(axis=0))
            east, north = np.minimum((x[columns[-1] + 1], y[rows[-1] + 1]), tile.rect[2:])
            yield Rect(x[columns[0]], y[rows[0]], east, north), triangles, limit
            return
        half = quadtree.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._descend(child, triangles)

    def _failed_cells(self, block: TileId, u: Floats, v: Floats, triangles: Ints, limit: float) -> Bools:
        """The cells of a block, between nodes at `u` and `v`, in which an error may exceed `limit`."""
        fitting, cells = self._fitting, self._quadtree.cells
        if triangles.size * _CELLS_A_TRIANGLE > cells**2:
            return np.ones((cells, cells), bool)
        frame = u[0], v[0], (u[-1] - u[0]) / cells, (v[-1] - v[0]) / cells, fitting.low, fitting.step
        nodes, ranges, _ = self._quadtree.get(block)
        errors = fitting.mesher.bound_errors(triangles, nodes, ranges, np.array(frame))
        margin = MARGIN * fitting.step
        failed = errors > max(limit - margin, 0)
        self.ceiling = max(self.ceiling, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        return failed

    def _scan(self, rect: Rect, triangles: Ints, limit: float, missed: Bools) -> ControlPoints:
        """Some samples in `rect` that the `triangles` miss, or nearly. Flags triangles in `missed`."""
        tile, fitting = self._tile, self._fitting
        patch, margin = tile.terrain.patch(rect), MARGIN * fitting.step
        errors, worst = scan_patch(patch, tile.rect, fitting, triangles)
        near = max(_NEAR_MISS * limit - margin, 0)
        missed |= worst > limit - margin
        self.ceiling = max(self.ceiling, min(min(worst.max(), near) + margin, limit))
        if worst.max() <= near:
            return NO_POINTS
        found = patch.samples(rect, errors > near, find_level=tile.keeps_level)
        samples = tile.controls(found, rect).under(fitting.bound)
        # Take the most that each error can be, or the exact error where the scan's rounding could decide.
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
    rank = (2**18 / (1 + excess[near])).astype(np.int64)
    # One sort by bin, then worst first. A key is 18 bits of bin, 18 of rank and 27 of index.
    keys = np.sort((row * _BINS + column) << 45 | rank << 27 | near)
    return keys[np.diff(keys >> 45, prepend=-1) > 0] & (1 << 27) - 1
