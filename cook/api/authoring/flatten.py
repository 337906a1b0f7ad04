"""An asset as a single grid, which is all that a terrain.json can hold."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Bytes, Floats
from cook.editing.asset import Asset
from cook.editing.paint.stored import BLOCK
from cook.editing.space import GridView, Space, indices
from cook.errors import InputError
from cook.sources import sampling
from cook.sources.grid import Window
from cook.sources.pages import hull
from cook.tiling import Rect
from formats.terrain_json import MAX_SIDE

MAX_SAMPLES = 1 << 33


class Flattened:
    """The asset on the grid of its finest source, with holes and clipping as missing heights.

    Only the other sources of a mosaic are resampled. Column 0 is west and row 0 is north, but a chunked
    record keeps its own indices.
    """

    def __init__(self, asset: Asset, keep_indices: bool) -> None:
        self.asset = asset
        self._finest = min(range(len(asset.layers)), key=lambda i: math.prod(asset.layers[i].grid.spacing))
        grid = asset.layers[self._finest].grid
        self.spacing = grid.spacing
        space = Space.of([layer.grid for layer in asset.layers], asset.crs)
        views = [GridView.of(layer.grid, space) for layer in asset.layers]
        self._view = views[self._finest]
        self._patches = [
            patch if view is self._view else self._view.window(view.box(patch))
            for view, layer in zip(views, asset.layers, strict=True)
            for patch in layer.grid.patches(layer.grid.extent)
        ]
        if asset.clip is not None:
            inside = self._view.window(Rect(*asset.clip.bounds))
            self._patches = [part for patch in self._patches if not (part := patch.clipped(inside)).empty]
        if not self._patches:
            raise InputError(f"{asset.name}: has no ground to bake")
        self._source = hull(self._patches)
        depth, width = self._source.shape
        self.extent = self._source if keep_indices else Window(0, depth, 0, width)
        transform = grid.transform
        southward = transform.down[1] < 0 if transform.crs else transform.down[1] > 0
        turned = transform.upright and not keep_indices
        self._directions = (
            -1 if turned and not southward else 1,
            -1 if turned and transform.across[0] < 0 else 1,
        )

    def check_size(self) -> None:
        depth, width = self.extent.shape
        if min(width, depth) < 2 or max(width, depth) > MAX_SIDE or width * depth > MAX_SAMPLES:
            raise InputError(
                f"{self.asset.name}: would be a grid of {width:,} × {depth:,} samples; a grid has from 2 to "
                f"{MAX_SIDE:,} a side and up to {MAX_SAMPLES:,} in all, so choose an area with tiles.clip"
            )

    @property
    def patches(self) -> list[Window]:
        """Where there may be ground."""
        return [_mapped(patch, self._source, self.extent, self._directions) for patch in self._patches]

    def position(self, column: int, row: int) -> tuple[float, float]:
        """The asset's own coordinates of a sample."""
        window = self._to_source(Window(row, row + 1, column, column + 1))
        x, y = self._view.position(np.array([window.left], float), np.array([window.top], float))
        return float(x[0]), float(y[0])

    def lost_holes(self) -> Iterator[tuple[float, float]]:
        """A point in each hole that holds no sample, and so leaves no trace."""
        for hole in shapely.get_parts(self.asset.holes):
            if hole.area and self._view.box(self._source).meets(hole.bounds):
                window = self._view.window(Rect(*hole.bounds)).clipped(self._source)
                parts = (block.clipped(window) for block in window.squares(BLOCK))
                if not any(self._test(shapely.contains_xy, hole, part).any() for part in parts):
                    yield hole.representative_point().coords[0]

    def read(self, window: Window) -> Floats:
        source = self._to_source(window)
        heights = np.full(source.shape, np.nan)
        for _, found, values, _ in self._winners(source):
            heights[found] = values
        if self.asset.holes is not None:
            heights[self._test(shapely.contains_xy, self.asset.holes, source)] = np.nan
        if self.asset.clip is not None:
            heights[~self._test(shapely.intersects_xy, self.asset.clip, source)] = np.nan
        return heights[:: self._directions[0], :: self._directions[1]]

    def weights(self, window: Window) -> Bytes:
        """Paint as [layers, rows, columns]; another source gives that of its nearest sample."""
        paint, source = self.asset.paint, self._to_source(window)
        assert paint is not None
        weights = paint.weights(self._finest, source)
        for index, found, _, at in self._winners(source) if len(self.asset.layers) > 1 else ():
            if at is not None and found.any():
                columns, rows = np.rint(at).astype(np.int64)
                near = Window(
                    int(rows.min()), int(rows.max()) + 1, int(columns.min()), int(columns.max()) + 1
                )
                weights[:, found] = paint.weights(index, near)[:, rows - near.top, columns - near.left]
        return weights[:, :: self._directions[0], :: self._directions[1]]

    def _winners(self, window: Window) -> Iterator[tuple[int, Bools, Floats, Floats | None]]:
        """For each source: its index, the samples where it wins, their heights, and their indices in it."""
        open_ = np.ones(window.shape, bool)
        for index, layer in enumerate(self.asset.layers):
            if index == self._finest:
                values, at = layer.grid.read(window)[open_], None
            else:
                x, y = sampling.positions(self._view.transform, window, open_)
                at = np.array(sampling.indices(layer.grid, x, y, self._view.transform.crs))
                values = sampling.sample(layer.grid, at[0], at[1])
            known = ~np.isnan(values)
            found = np.zeros(window.shape, bool)
            found[open_] = known
            yield index, found, values[known], None if at is None else at[:, known]
            open_ &= ~found

    def _test(self, predicate: Any, area: Any, window: Window) -> Bools:
        return predicate(area, *np.broadcast_arrays(*self._view.position(*indices(window))))

    def _to_source(self, window: Window) -> Window:
        return _mapped(window, self.extent, self._source, self._directions)


def _mapped(window: Window, old: Window, new: Window, directions: tuple[int, int]) -> Window:
    """A window of `old` as one of `new`, which has the same shape; a direction of −1 mirrors that axis."""
    ends = []
    for (start, end), (first, _), (low, high), direction in zip(
        (window[:2], window[2:]), (old[:2], old[2:]), (new[:2], new[2:]), directions, strict=True
    ):
        ends += (
            [low + start - first, low + end - first]
            if direction > 0
            else [high - end + first, high - start + first]
        )
    return Window(*ends)
