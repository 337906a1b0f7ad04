"""Paint weights as an image of a rectangle, at any scale."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Bools, Bytes, Floats, Ints
from cook.editing.paint.step import fibonacci_lattice
from cook.editing.paint.weights import FULL, apportion
from cook.jit import kernel
from cook.sources.grid import Window
from cook.store import Arrays
from cook.surface.bed_paint import exact_weights_at
from cook.surface.materials import PaintedWindow, cells_across, painted_windows, weights_at
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest

Fetch = Callable[[str, Callable[[], Arrays]], Arrays]  # As `Store.fetch`.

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

    @property
    def pixels(self) -> Window:
        return Window(0, self.down + 1, 0, self.across + 1)

    def indices(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The fractional column and row of points."""
        rect = self.rect
        return (x - rect.west) / rect.width * self.across, (rect.north - y) / rect.height * self.down

    def pixels_near(self, area: Rect) -> Window:
        """The pixels around the points of `area`. Some may be outside the image."""
        (left, top), (right, bottom) = (
            self.indices(area.west, area.north),
            self.indices(area.east, area.south),
        )
        return Window(math.floor(top), math.ceil(bottom) + 2, math.floor(left), math.ceil(right) + 2)


def weights_over(terrain: Terrain, rect: Rect, cells: int, least: int, fetch: Fetch) -> Bytes:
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
        _add_means(terrain, image, cells, fetch, sums.reshape(-1, *image.pixels.shape))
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
    return weights.reshape(-1, *image.pixels.shape)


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


def _add_means(terrain: Terrain, image: _Image, cells: int, fetch: Fetch, sums: Ints) -> None:
    """Add the weights of the samples around each pixel to `sums`, of [layers, rows, columns].

    The sums of a large image's pieces are kept apart, so that an edit paints only the pieces that it reaches.
    """
    pixel = image.rect.width / cells, image.rect.height / cells
    pieces = list(terrain.pieces(image.rect.grown(*pixel)))
    for piece in pieces:
        pixels, compute = image.pixels_near(piece), partial(_piece_sums, terrain, image, pixel, piece)
        if len(pieces) > 1:
            kept = fetch(digest("splat sums", image, pixel, piece, terrain.paint_digest(piece)), compute)
        else:
            kept = compute()
        shared = pixels.clipped(image.pixels)
        sums[:, *shared.within(image.pixels)] += kept["sums"][:, *shared.within(pixels)]


def _piece_sums(terrain: Terrain, image: _Image, pixel: tuple[float, float], piece: Rect) -> Arrays:
    """The sums that the samples in `piece` give to the pixels near it."""
    assert terrain.paint is not None
    pixels = image.pixels_near(piece)
    sums = np.zeros((len(terrain.paint.layers), *pixels.shape), np.int64)
    for window in painted_windows(terrain, piece):
        chosen = _enough_samples(window, pixel)
        rows, columns = (
            np.arange(size, dtype=float)[some] for size, some in zip(window.window.shape, chosen, strict=True)
        )
        x, y = window.position(columns, rows[:, None])
        keep = window.has_height[chosen] & window.owns(piece, x, y)
        column, row = image.indices(x, y)
        column, row = (
            np.rint(column * _PARTS) - pixels.left * _PARTS,
            np.rint(row * _PARTS) - pixels.top * _PARTS,
        )
        column, row = np.broadcast_to(column, keep.shape), np.broadcast_to(row, keep.shape)
        _add_tents(column, row, keep, window.weights[:, *chosen].copy(), sums)
    return {"sums": sums}


def _enough_samples(window: PaintedWindow, pixel: tuple[float, float]) -> tuple[slice, slice]:
    """The rows and columns of a window that are enough for pixels of this size."""
    cells = min(size / cell for size, cell in zip(pixel, window.view.cell, strict=True))
    stride = int(np.clip(cells / _ENOUGH + 1e-6, 1, _LONGEST_STRIDE))
    return np.s_[-window.window.top % stride :: stride, -window.window.left % stride :: stride]


@kernel
def _add_tents(column: Floats, row: Floats, keep: Bools, weights: Bytes, sums: Ints) -> None:
    """Add each kept sample's weights to the four pixels around it. Its position is in parts of a pixel."""
    for i in range(keep.shape[0]):
        for j in range(keep.shape[1]):
            if not keep[i, j]:
                continue
            across, down = np.uint32(column[i, j]), np.uint32(row[i, j])
            left, s, top, t = across // _PARTS, across % _PARTS, down // _PARTS, down % _PARTS
            for layer in range(len(weights)):
                weight = weights[layer, i, j]
                if weight:
                    upper, lower = weight * (_PARTS - t), weight * t
                    sums[layer, top, left] += upper * (_PARTS - s)
                    sums[layer, top, left + 1] += upper * s
                    sums[layer, top + 1, left] += lower * (_PARTS - s)
                    sums[layer, top + 1, left + 1] += lower * s
