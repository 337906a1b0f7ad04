"""Paint weights as an image of a rectangle, at any scale."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bytes, Floats, Ints
from cook.editing.paint.along import fibonacci_lattice
from cook.editing.paint.weights import FULL, apportion
from cook.jit import kernel
from cook.surface.bed_paint import exact_weights_at
from cook.surface.materials import PaintedWindow, cells_across, painted_windows, weights_at
from cook.surface.terrain import Terrain
from cook.tiling import Rect

_PARTS = 256  # The filter works in whole parts of this many, so that no sum depends on its order.
_ENOUGH = 8  # Samples across a pixel. Where there are more, some are skipped...
_LONGEST_STRIDE = 8  # ...but never so many that a small terrain is missed.
_SUBPIXELS = fibonacci_lattice(13, 8)


class _Image(NamedTuple):
    """`across` + 1 by `down` + 1 pixels, corner to corner over `rect`, north row first."""

    rect: Rect
    across: int
    down: int

    def positions(self) -> tuple[Floats, Floats]:
        west, south, east, north = self.rect
        x, y = np.meshgrid(np.linspace(west, east, self.across + 1), np.linspace(north, south, self.down + 1))
        return x.ravel(), y.ravel()


def weights_over(terrain: Terrain, rect: Rect, cells: int, least: int = 0) -> Bytes:
    """A painted terrain's weights as [layers, rows, columns], corner to corner, north row first.

    There are `cells` + 1 pixels a side, or one for each sample if those are fewer, but at `least` so many. A
    pixel larger than a cell is a mean of the samples around it, up to `rect`'s size over `cells` outside. The
    base layers sum to 255.
    """
    paint = terrain.paint
    assert paint is not None
    across, down = cells_across(terrain, rect)
    image = _Image(rect, *(max(min(count, cells), least - 1) for count in (across, down)))
    cells = max(cells, least - 1)
    x, y = image.positions()
    sums = np.zeros((len(paint.layers), x.size), np.int64)
    if max(across, down) > cells:
        for piece in terrain.pieces(rect.grown(rect.width / cells, rect.height / cells)):
            for window in painted_windows(terrain, piece):
                _spread(*_samples(window, piece, rect.width / cells, rect.height / cells), image, sums)
    if (empty := ~sums.any(axis=0)).all():
        sums = np.rint(weights_at(terrain, x, y) * _PARTS).astype(np.int64)
    elif empty.any():
        sums[:, empty] = np.rint(weights_at(terrain, x[empty], y[empty]) * _PARTS)
    if paint.has_bed_paint and image.across * image.down > across * down:
        _sharpen_beds(terrain, image, x, y, sums)

    base = list(paint.base)
    total = sums[base].sum(axis=0)
    weights = np.minimum((2 * FULL * sums + total) // (2 * total), FULL).astype(np.uint8)
    weights[base] = apportion(sums[base], FULL)
    return weights.reshape(-1, image.down + 1, image.across + 1)


def _sharpen_beds(terrain: Terrain, image: _Image, x: Floats, y: Floats, sums: Ints) -> None:
    """Paint the pixels near beds' edges by their own coverage, in place of the larger cells'."""
    assert terrain.paint is not None
    east, north = terrain.tiling.metres(min(abs(image.rect.south), abs(image.rect.north)))
    width, height = image.rect.width / image.across, image.rect.height / image.down
    own_x, own_y = terrain.to_own(x, y)
    reach = float(np.hypot(width * east, height * north)) / 2
    sums[:] = np.rint(exact_weights_at(terrain, x, y) * _PARTS)
    edge = np.flatnonzero(terrain.paint.near_bed_edges(own_x, own_y, reach))
    total = sum(exact_weights_at(terrain, x[edge] + s * width, y[edge] + t * height) for s, t in _SUBPIXELS.T)
    sums[:, edge] = np.rint(total * (_PARTS / _SUBPIXELS.shape[1]))


def _samples(window: PaintedWindow, piece: Rect, *pixel: float) -> tuple[Floats, Floats, Bytes]:
    """The positions and weights of enough of the samples in `piece` for pixels of this size."""
    cells = min(size / cell for size, cell in zip(pixel, window.view.cell, strict=True))
    stride = int(np.clip(cells / _ENOUGH + 1e-6, 1, _LONGEST_STRIDE))
    chosen = np.s_[-window.window.top % stride :: stride, -window.window.left % stride :: stride]
    rows, columns = (
        np.arange(size, dtype=float)[each] for size, each in zip(window.window.shape, chosen, strict=True)
    )
    x, y = (each.ravel() for each in np.broadcast_arrays(*window.position(columns, rows[:, None])))
    keep = window.has_height[chosen].ravel() & window.owns(piece, x, y)
    return (
        x[keep],
        y[keep],
        window.weights[:, *chosen].reshape(len(window.weights), -1).compress(keep, axis=1),
    )


def _spread(x: Floats, y: Floats, weights: Bytes, image: _Image, sums: Ints) -> None:
    """Add each sample's weights to the four pixels around it, by a tent filter."""
    rect, across, down = image
    column, row = (x - rect.west) / rect.width * across, (rect.north - y) / rect.height * down
    _add_tents(column, row, np.ascontiguousarray(weights), sums.reshape(-1, down + 1, across + 1))


@kernel
def _add_tents(column: Floats, row: Floats, weights: Bytes, sums: Ints) -> None:
    for k in range(column.size):
        left, s = divmod(int(np.rint(column[k] * _PARTS)), _PARTS)
        top, t = divmod(int(np.rint(row[k] * _PARTS)), _PARTS)
        for i in range(max(top, 0), min(top + 2, sums.shape[1])):
            for j in range(max(left, 0), min(left + 2, sums.shape[2])):
                share = (t if i > top else _PARTS - t) * (s if j > left else _PARTS - s)
                for layer in range(len(weights)):
                    sums[layer, i, j] += share * weights[layer, k]
