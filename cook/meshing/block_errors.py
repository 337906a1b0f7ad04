"""Measuring a coarse tile at its samples, without reading them all.

The tile's block of the min/max quadtree gives an upper limit on the error in each cell. Where that exceeds
the bound, smaller blocks are tried, and last the samples themselves. Only the triangles that have changed
or missed are measured again.
"""

from collections.abc import Iterator

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import kernel
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting, rms
from cook.meshing.input import MeshInput
from cook.meshing.misses import Misses
from cook.surface.areas import meets
from cook.tiling import QUANT_MAX, Rect, TileId
from cook.tin.mesh import NONE
from cook.tin.mesher import Snapshot
from cook.tin.samples import MARGIN
from cook.tin.scan import ON_THE_BORDER, SampleGrid

_NEAR_MISS = 0.85  # Of the bound. Samples further off are added too, or the next change could lose them.
_CELLS_A_TRIANGLE = 16  # With fewer, testing a block's cells takes long and clears few.
_BINS = 512  # Across the tile. A round takes one sample from each, so that its memory is bounded.
_KEPT = 40 << 20  # Bytes of samples that stay in memory from one round to the next.


class _Reading:
    """The samples in part of a leaf of the quadtree, and the tightest bound there."""

    def __init__(self, tile: MeshInput, rect: Rect, limit: float) -> None:
        self.rect, self.limit, self.patch = rect, limit, tile.terrain.patch(rect)
        self.is_taken = np.zeros(self.patch.size, bool)  # Whether a sample is a control point.
        self.grids: list[tuple[SampleGrid, slice]] = []
        self.surveys: list[tuple[Floats, Floats, Floats, slice]] = []
        self.size = self.patch.size  # In bytes, roughly.
        for x, y, heights, places in self.patch.grids():
            u, v = tile.rect.to_uv(x, y)
            self.size += heights.nbytes + 2 * (u.nbytes + v.nbytes)
            if heights.ndim == 1:
                self.surveys.append((u, v, heights, places))
            else:
                self.grids.append((SampleGrid.of(u, v, heights), places))


class BlockErrors:
    def __init__(self, tile: MeshInput, fitting: Fitting) -> None:
        self._tile, self._fitting, self._quadtree = tile, fitting, tile.context.quadtree
        self._measured: Snapshot | None = None  # The mesh at the last measurement...
        self._missed = np.zeros(0, bool)  # ...and which of its triangles missed a sample.
        self._kept: dict[TileId, _Reading] = {}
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
        missed, near = [], []
        for reading, triangles in self._descend(self._tile.id, np.flatnonzero(suspect)):
            samples, is_missed = self._measure(reading, triangles)
            missed.append(samples.where(is_missed))
            near.append(samples.where(~is_missed))
        points = ControlPoints.joined(missed)
        return Misses("sample", points, ControlPoints.joined(near)) if points.u.size else None

    def _descend(self, block: TileId, triangles: Ints) -> Iterator[tuple[_Reading, Ints]]:
        """The part of each leaf where `triangles` may miss a sample, and those of them that meet the leaf."""
        tile, quadtree = self._tile, self._quadtree
        rect = tile.tiling.rect(block)
        (west, east), (south, north) = tile.rect.to_uv(np.array(rect[::2]), np.array(rect[1::2]))
        triangles = self._fitting.mesher.meeting(triangles, (west - 1, south - 1, east + 1, north + 1))
        if not triangles.size:
            return
        if (reading := self._kept.get(block)) and reading.rect == rect:
            yield reading, triangles
            return
        if not quadtree.has_samples(block):
            return
        limit = min([self._fitting.bound, *(bound for area, bound in tile.zones if meets(area, rect))])
        if not (failed := self._failed_cells(block, triangles, limit)).any():
            return
        if quadtree.is_readable(block):
            yield self._read(block, failed, limit), triangles
            return
        half = quadtree.cells // 2
        for quarter, child in enumerate(block.children):
            row, column = half * (quarter >> 1), half * (quarter & 1)
            if failed[row : row + half, column : column + half].any():
                yield from self._descend(child, triangles)

    def _failed_cells(self, block: TileId, triangles: Ints, limit: float) -> Bools:
        """The cells of a block in which an error may exceed `limit`."""
        fitting, cells = self._fitting, self._quadtree.cells
        is_at_hand = any(child in self._kept for child in block.children)
        if is_at_hand or triangles.size * _CELLS_A_TRIANGLE > cells**2:
            return np.ones((cells, cells), bool)
        u, v = self._tile.rect.to_uv(*self._quadtree.node_positions(block))
        frame = u[0], v[0], (u[-1] - u[0]) / cells, (v[-1] - v[0]) / cells, fitting.low, fitting.step
        nodes, ranges, _ = self._quadtree.get(block)
        errors = fitting.mesher.bound_errors(triangles, nodes, ranges, np.array(frame))
        margin = MARGIN * fitting.step
        failed = errors > max(limit - margin, 0)
        self.error = max(self.error, min(errors.max(where=~failed, initial=-margin) + margin, limit))
        return failed

    def _read(self, block: TileId, failed: Bools, limit: float) -> _Reading:
        """The box round the `failed` cells of a leaf; or all of it, if that is not many more."""
        whole, (x, y) = self._tile.tiling.rect(block), self._quadtree.node_positions(block)
        rows, columns = np.flatnonzero(failed.any(axis=1)), np.flatnonzero(failed.any(axis=0))
        rect = Rect(x[columns[0]], y[rows[0]], x[columns[-1] + 1], y[rows[-1] + 1]).clipped(whole)
        room = _KEPT - sum(each.size for each in self._kept.values())
        if room <= 0 or 4 * self._tile.terrain.cost(rect) < self._tile.terrain.cost(whole):
            return _Reading(self._tile, rect, limit)
        self._kept[block] = _Reading(self._tile, whole, limit)
        return self._kept[block]

    def _measure(self, reading: _Reading, triangles: Ints) -> tuple[ControlPoints, Bools]:
        """Some samples that the `triangles` miss or nearly miss, and which of them they do miss."""
        tile, fitting = self._tile, self._fitting
        margin = MARGIN * fitting.step
        thresholds = _NEAR_MISS * reading.limit - margin, reading.limit - margin
        grades, worst = self._grade(reading, triangles, thresholds)
        self._missed |= worst > thresholds[1]
        self.error = max(self.error, min(worst.max() + margin, fitting.bound))
        if not (wanted := grades > reading.is_taken).any():
            return NO_POINTS, np.zeros(0, bool)
        found = reading.patch.samples(reading.rect, wanted, find_level=tile.keeps_level)
        samples = tile.controls(found, reading.rect).under(fitting.bound)
        excess = fitting.errors(samples) / samples.max_error
        chosen = _worst_in_bins(
            samples, np.where(excess > 1, excess, excess * ~reading.is_taken[found.place])
        )
        reading.is_taken[found.place[chosen]] = True
        return samples.where(chosen), excess[chosen] > 1

    def _grade(
        self, reading: _Reading, triangles: Ints, thresholds: tuple[float, float]
    ) -> tuple[Array, Floats]:
        """How many `thresholds` the error exceeds at each place under the `triangles`, and each one's worst.

        The errors are good to `MARGIN` steps, and include those of samples that do not count.
        """
        fitting = self._fitting
        grades, worst = np.zeros(reading.patch.size, np.uint8), np.zeros(self._missed.size)
        for grid, places in reading.grids:
            fitting.mesher.scan_grid(
                triangles, grid, fitting.low, fitting.step, thresholds, grades[places], worst
            )
        for u, v, heights, places in reading.surveys:  # Any of the triangles may have the worst point.
            inside = (np.minimum(u, v) >= -ON_THE_BORDER) & (np.maximum(u, v) <= QUANT_MAX + ON_THE_BORDER)
            errors = np.nan_to_num(np.abs(fitting.heights(u[inside], v[inside]) - heights[inside]))
            grades[places][inside] = np.searchsorted(thresholds, errors)
            worst[triangles] = np.maximum(worst[triangles], errors.max(initial=0))
        return grades, worst


def _worst_in_bins(samples: ControlPoints, excess: Floats) -> Ints:
    """The index of the worst near miss in each bin, row by row."""
    if not excess.size:
        return np.empty(0, np.int64)
    column, row = ((each * (_BINS / (QUANT_MAX + 1))).astype(np.int64) for each in samples[:2])
    column, row = column - column.min(), row - row.min()
    worst = np.full((row.max() + 1, column.max() + 1), NONE)
    _keep_worst(row, column, excess, worst)
    return worst[worst != NONE]


@kernel
def _keep_worst(row: Ints, column: Ints, excess: Floats, worst: Ints) -> None:
    for k in range(excess.size):
        rival = worst[row[k], column[k]]
        if excess[k] > (_NEAR_MISS if rival == NONE else excess[rival]):
            worst[row[k], column[k]] = k
