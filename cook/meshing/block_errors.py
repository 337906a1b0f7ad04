"""Measuring a coarse tile at its samples, without reading them all.

The tile's block of the min/max quadtree gives an upper limit on the error in each cell. Where that exceeds
the bound, smaller blocks are tried, and last the samples themselves. Only the triangles that have changed
or missed are measured again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting, rms
from cook.meshing.input import MeshInput
from cook.meshing.misses import Misses
from cook.surface.areas import meets
from cook.surface.patch import Patch
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tin.mesh import NONE
from cook.tin.mesher import Snapshot
from cook.tin.samples import MARGIN
from cook.tin.scan import ON_THE_BORDER, Grid

_NEAR_MISS = 0.85  # Of the bound. Samples further off are added too, or the next change could lose them.
_CELLS_A_TRIANGLE = 16  # With fewer, testing a block's cells takes long and clears few.
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.


class BlockErrors:
    def __init__(self, tile: MeshInput, fitting: Fitting) -> None:
        self._tile, self._fitting, self._quadtree = tile, fitting, tile.context.quadtree
        self._measured: Snapshot | None = None  # The mesh at the last measurement...
        self._missed = np.zeros(0, bool)  # ...and which of its triangles missed a sample.
        self.error = 0.0  # No sample that holds is further from the mesh.

    @property
    def rms(self) -> float:
        """Over a random subset of the samples."""
        assert self._tile.block
        x, y, heights = self._tile.block.subset
        return min(rms(self._fitting.heights(*self._tile.rect.to_uv(x, y)) - heights), self.error)

    def misses(self) -> Misses | None:
        mesher = self._fitting.mesher
        suspect = mesher.changed_since(self._measured)
        suspect[: self._missed.size] |= self._missed & (mesher.corners[: self._missed.size, 0] != NONE)
        self._measured, self._missed = mesher.snapshot(), np.zeros_like(suspect)
        found = [self._scan(*part) for part in self._descend(self._tile.id, np.flatnonzero(suspect))]
        near = ControlPoints.joined(found)
        missed = self._fitting.errors(near) > near.max_error
        return Misses("sample", near.where(missed), near.where(~missed)) if missed.any() else None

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
        self.error = max(self.error, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        return failed

    def _scan(self, rect: Rect, triangles: Ints, limit: float) -> ControlPoints:
        """Some samples in `rect` that the `triangles` miss, or nearly."""
        tile, fitting = self._tile, self._fitting
        patch, margin = tile.terrain.patch(rect), MARGIN * fitting.step
        errors, worst = self._errors_in(patch, triangles)
        near = max(_NEAR_MISS * limit - margin, 0)
        self._missed |= worst > limit - margin
        self.error = max(self.error, min(min(worst.max(), near) + margin, limit))
        if worst.max() <= near:
            return NO_POINTS
        found = patch.samples(rect, errors > near, find_level=tile.keeps_level)
        samples = tile.controls(found, rect).under(fitting.bound)
        # Take the most that each error can be, or the exact error where the scan's rounding could decide.
        errors = errors[found.place] + margin
        doubtful = np.flatnonzero(np.abs(errors - margin - samples.max_error) <= margin)
        errors[doubtful] = fitting.errors(samples.where(doubtful))
        excess = errors / samples.max_error
        self.error = max(self.error, errors.max(where=excess <= 1, initial=0))
        return samples.where(_worst_in_bins(samples, excess))

    def _errors_in(self, patch: Patch, triangles: Ints) -> tuple[Floats, Floats]:
        """The errors under the `triangles`, good to `MARGIN` steps: at each place, and each one's worst.

        They include samples that do not count, and are 0 elsewhere.
        """
        fitting = self._fitting
        errors, worst = np.zeros(patch.size), np.zeros(len(fitting.mesher.corners))
        for x, y, heights, places in patch.grids():
            u, v = self._tile.rect.to_uv(x, y)
            if heights.ndim == 1:  # A survey's points. Any of the triangles may have the worst of them.
                inside = (np.minimum(u, v) >= -ON_THE_BORDER) & (
                    np.maximum(u, v) <= QUANT_MAX + ON_THE_BORDER
                )
                errors[places][inside] = np.abs(fitting.heights(u[inside], v[inside]) - heights[inside])
                worst[triangles] = np.maximum(worst[triangles], errors[places].max(initial=0))
                continue
            u, v = np.atleast_2d(u, v)
            grid = Grid(u, v, heights, errors[places].reshape(heights.shape))
            fitting.mesher.scan_grid(triangles, grid, fitting.low, fitting.step, worst)
        return errors, worst


def _worst_in_bins(samples: ControlPoints, excess: Floats) -> Ints:
    """The index of the worst near miss in each bin, row by row."""
    near = np.flatnonzero(excess > _NEAR_MISS)
    column, row = ((each[near] * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for each in samples[:2])
    rank = np.ceil(2**18 / (1 + excess[near])).astype(np.int64) - (excess[near] > 1)  # A miss comes first.
    # One sort by bin, then worst first. A key is 18 bits of bin, 18 of rank and 27 of index.
    keys = np.sort((row * _BINS + column) << 45 | rank << 27 | near)
    return keys[np.diff(keys >> 45, prepend=-1) > 0] & (1 << 27) - 1
