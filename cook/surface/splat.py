"""Paint weights as an image of a rectangle, at any scale."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bytes, Floats, Ints
from cook.editing.paint.weights import FULL, apportion
from cook.surface.materials import PaintedWindow, cells_across, painted_windows, weights_at
from cook.surface.terrain import Terrain
from cook.tiling import Rect

_PARTS = 256  # Filters work in whole parts of this many, so that no sum depends on its order.
_ENOUGH = 8  # Samples across a pixel. Where there are more, some are skipped...
_LONGEST_STRIDE = 8  # ...but never so many that a small terrain is missed.


class _Image(NamedTuple):
    """`across` + 1 by `down` + 1 pixels, corner to corner over `rect`, north row first."""

    rect: Rect
    across: int
    down: int

    def positions(self) -> tuple[Floats, Floats]:
        west, south, east, north = self.rect
        x, y = np.meshgrid(np.linspace(west, east, self.across + 1), np.linspace(north, south, self.down + 1))
        return x.ravel(), y.ravel()


def weights_over(terrain: Terrain, rect: Rect, cells: int) -> Bytes:
    """A painted terrain's weights as [layers, rows, columns], corner to corner, north row first.

    There are `cells` + 1 pixels a side, or one for each sample if those are fewer. A pixel larger than a cell
    is a mean of the samples around it, up to `rect`'s size over `cells` outside. The base layers sum to 255.
    """
    paint = terrain.paint
    assert paint is not None
    across, down = cells_across(terrain, rect)
    image = _Image(rect, min(across, cells), min(down, cells))
    x, y = image.positions()
    sums = np.zeros((len(paint.layers), x.size), np.int64)
    if max(across, down) > cells:
        for piece in terrain.pieces(rect.grown(rect.width / cells, rect.height / cells)):
            for window in painted_windows(terrain, piece):
                _spread(*_samples(window, piece, rect.width / cells, rect.height / cells), image, sums)
    open_ = ~sums.any(axis=0)
    sums[:, open_] = np.rint(weights_at(terrain, x[open_], y[open_]) * _PARTS)

    base = list(paint.base)
    total = sums[base].sum(axis=0)
    weights = np.minimum((2 * FULL * sums + total) // (2 * total), FULL).astype(np.uint8)
    weights[base] = apportion(sums[base], FULL)
    return weights.reshape(-1, image.down + 1, image.across + 1)


def _samples(window: PaintedWindow, piece: Rect, *pixel: float) -> tuple[Floats, Floats, Bytes]:
    """The places and weights of enough of the samples in `piece` for pixels of this size."""
    cells = min(size / cell for size, cell in zip(pixel, window.view.cell, strict=True))
    stride = int(np.clip(cells / _ENOUGH + 1e-6, 1, _LONGEST_STRIDE))
    top, left = -window.window.top % stride, -window.window.left % stride
    rows, columns = np.nonzero(window.has_height[top::stride, left::stride])
    rows, columns = rows * stride + top, columns * stride + left
    x, y = window.position(columns.astype(float), rows.astype(float))
    keep = window.owns(piece, x, y)
    return x[keep], y[keep], window.weights[:, rows[keep], columns[keep]]


def _spread(x: Floats, y: Floats, weights: Bytes, image: _Image, sums: Ints) -> None:
    """Add each sample's weights to the four pixels around it, by a tent filter."""
    rect, across, down = image
    columns = _tent((x - rect.west) / rect.width * across, across)
    for row, row_share in _tent((rect.north - y) / rect.height * down, down):
        for column, column_share in columns:
            pixel, share = row * (across + 1) + column, row_share * column_share
            for layer_sums, layer in zip(sums, weights, strict=True):
                if layer.any():
                    layer_sums += np.bincount(pixel, share * layer, layer_sums.size).astype(np.int64)


def _tent(position: Floats, last: int) -> list[tuple[Ints, Floats]]:
    """The pixel before each position and the one after, each with its share; none goes off the image."""
    before, part = np.divmod(np.rint(position * _PARTS).astype(np.int64), _PARTS)
    return [
        (pixel.clip(0, last), np.where((pixel >= 0) & (pixel <= last), share, 0.0))
        for pixel, share in ((before, _PARTS - part), (before + 1, part))
    ]
