"""A spatial index over one tile's triangles."""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.runtime import kernels
from cook.runtime.loader import memory_of
from cook.tiling import QUANT_MAX, Rect
from formats.quantized_mesh import Tile

_BINS_PER_TRIANGLE = 1.0
_MAX_ENTRIES_PER_TRIANGLE = 32  # Long or overlapping triangles get coarser bins, not more memory.


class SegmentResult(NamedTuple):
    """Segments compared with a mesh. Positions along a segment are parameters from 0 to 1."""

    hit: Floats  # Where it first meets the mesh; infinite if it does not.
    farthest: Floats  # Where it is farthest above or below the mesh...
    above: Floats  # ...and its height above it there: 0 if no triangle lies under it.


class MeshIndex:
    """Point and segment queries, in the frame, on a tile that spans `rect`."""

    def __init__(self, tile: Tile, rect: Rect) -> None:
        self.tile, self.rect = tile, rect
        self._bins, area = _make_bins(tile)
        self.is_whole = area == QUANT_MAX**2  # Whether it has ground all over the tile.
        added = (self._bins.heights, self._bins.starts, self._bins.entries)
        self.bytes = memory_of(tile) + sum(array.nbytes for array in added)

    def find(self, x: Floats, y: Floats) -> tuple[Ints, Floats]:
        """The triangle and the height at each finite point; −1 and NaN where there is none."""
        triangles, heights = np.empty(len(x), np.int32), np.empty(len(x))
        kernels.locate_points(self._bins, *self.rect.to_uv(x, y), triangles, heights)
        return triangles, heights

    def vertex_materials(self, triangles: Ints, x: Floats, y: Floats) -> Ints:
        """The material with most weight among the corners of each point's triangle; ties go to the lowest."""
        tile = self.tile
        if tile.materials is None:
            return np.zeros(len(x), np.uint8)
        corners = tile.triangles[triangles]
        u, v = self.rect.to_uv(x[:, None], y[:, None])
        du, dv = np.roll(tile.u[corners] - u, -1, axis=1), np.roll(tile.v[corners] - v, -1, axis=1)
        weights = np.abs(du * np.roll(dv, -1, axis=1) - dv * np.roll(du, -1, axis=1))
        kinds = tile.materials[corners]
        sums = ((kinds[:, :, None] == kinds[:, None, :]) * weights[:, None, :]).sum(axis=2)
        return np.where(sums == sums.max(axis=1, keepdims=True), kinds, 255).min(axis=1)

    def follow(self, starts: Floats, ends: Floats) -> SegmentResult:
        """Compare segments within the tile, whose ends are rows of x, y and height, with the mesh."""
        results = np.empty((len(starts), 3))
        p, q = (np.column_stack([*self.rect.to_uv(a[:, 0], a[:, 1]), a[:, 2]]) for a in (starts, ends))
        scratch = np.zeros((2, len(self.tile.triangles) + 1), np.int32)
        kernels.follow_segments(self._bins, p, q, scratch, results)
        return SegmentResult(*results.T)


def _make_bins(tile: Tile) -> tuple[kernels.Bins, float]:
    """The bins, and the triangles' total area in u and v."""
    count, nothing = len(tile.triangles), np.empty(0, np.int32)
    side = min(1024, math.ceil(math.sqrt(_BINS_PER_TRIANGLE * count + 1)))
    while True:
        bins = kernels.Bins(tile.u, tile.v, tile.heights(), tile.triangles.ravel(), side, nothing, nothing)
        steps = np.zeros(side * side + 1, np.int32)
        kernels.bin_triangles(bins, steps, True)
        sizes = np.cumsum(steps)
        if sizes.sum() <= _MAX_ENTRIES_PER_TRIANGLE * count:
            break
        side //= 2
    starts = (np.cumsum(sizes) - sizes).astype(np.int32)
    bins = bins._replace(starts=starts, entries=np.empty(starts[-1], np.int32))
    return bins, kernels.bin_triangles(bins, starts.copy(), False)
