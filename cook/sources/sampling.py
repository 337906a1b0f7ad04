"""Bilinear sampling of a grid at scattered points."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cook.arrays import Bools, Floats
from cook.sources.crs import convert, system_of
from cook.sources.grid import GeoTransform, Window
from cook.sources.pages import PAGE

_ON_A_SAMPLE = 1e-6  # In cells. A point this near a sample ignores its neighbours, which may have no height.

Read = Callable[[Window], Floats]


class Readable(Protocol):
    @property
    def transform(self) -> GeoTransform: ...

    @property
    def extent(self) -> Window: ...

    def read(self, window: Window) -> Floats: ...


def positions(transform: GeoTransform, window: Window, wanted: Bools) -> tuple[Floats, Floats]:
    """Where the `wanted` samples of a window lie."""
    row, column = np.nonzero(wanted)
    return transform.position((column + window.left).astype(float), (row + window.top).astype(float))


def indices(source: Readable, x: Floats, y: Floats, crs: str | None) -> tuple[Floats, Floats]:
    """The source's fractional columns and rows at points in `crs`."""
    own = source.transform
    x, y = convert(x, y, crs, own.crs)
    with np.errstate(invalid="ignore"):
        if own.crs and own.upright and (turn := system_of(own.crs).turn):
            west = own.origin[0] + (source.extent.left - _ON_A_SAMPLE) * own.across[0]
            x = x - turn * np.floor((x - west) / turn)
        column, row = own.index(x, y)
        return _snapped(column), _snapped(row)


def sample(source: Readable, column: Floats, row: Floats, read: Read | None = None) -> Floats:
    """Bilinear heights at fractional indices, which are broadcast together; NaN off the ground.

    `read` replaces `source.read`, to sample other values on the same grid. One page is read at a time.
    """
    top, bottom, left, right = source.extent
    shape = np.broadcast_shapes(np.shape(column), np.shape(row))
    column, row = (_snapped(np.broadcast_to(index, shape).ravel()) for index in (column, row))
    heights = np.full(column.shape, np.nan)
    inside = np.flatnonzero((column >= left) & (column <= right - 1) & (row >= top) & (row <= bottom - 1))
    pages = (row[inside] // PAGE).astype(np.int64) << 32 | (column[inside] - left).astype(np.int64) // PAGE
    order = np.argsort(pages, kind="stable")
    for some in np.split(inside[order], np.flatnonzero(np.diff(pages[order])) + 1):
        if len(some):
            heights[some] = _bilinear(read or source.read, column[some], row[some])
    return heights.reshape(shape)


def _snapped(index: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(abs(index - np.rint(index)) < _ON_A_SAMPLE, np.rint(index), index)


def _bilinear(read: Read, column: Floats, row: Floats) -> Floats:
    # Floor and ceiling agree on a sample, so its neighbours do not count there.
    left, right, top, bottom = (f(a).astype(np.int64) for a in (column, row) for f in (np.floor, np.ceil))
    window = Window(int(top.min()), int(bottom.max()) + 1, int(left.min()), int(right.max()) + 1)
    known = read(window)
    a, b, c, d = (known[i - window.top, j - window.left] for i in (top, bottom) for j in (left, right))
    upper, lower = a + (b - a) * (column - left), c + (d - c) * (column - left)
    return upper + (lower - upper) * (row - top)
