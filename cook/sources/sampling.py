"""Heights of one source at the samples of another."""

from typing import Protocol

import numpy as np

from cook.arrays import Bools, Floats
from cook.sources.crs import convert, system_of
from cook.sources.grid import GeoTransform, Window
from cook.sources.pages import PAGE

_ON_A_SAMPLE = 1e-6  # In cells.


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
    """The source's fractional columns and rows at places in `crs`."""
    own = source.transform
    x, y = convert(x, y, crs, own.crs)
    with np.errstate(invalid="ignore"):
        if own.crs and own.upright and (turn := system_of(own.crs).turn):
            west = own.origin[0] + (source.extent.left - _ON_A_SAMPLE) * own.across[0]
            x = x - turn * np.floor((x - west) / turn)
        column, row = own.index(x, y)
        column, row = (np.where(abs(a - np.rint(a)) < _ON_A_SAMPLE, np.rint(a), a) for a in (column, row))
    return column, row


def interpolate(source: Readable, column: Floats, row: Floats) -> Floats:
    """Bilinear heights at fractional indices, NaN off the ground. It reads a page at a time."""
    top, bottom, left, right = source.extent
    heights = np.full(column.shape, np.nan)
    inside = np.flatnonzero((column >= left) & (column <= right - 1) & (row >= top) & (row <= bottom - 1))
    pages = (row[inside] // PAGE).astype(np.int64) << 32 | (column[inside] - left).astype(np.int64) // PAGE
    order = np.argsort(pages, kind="stable")
    for some in np.split(inside[order], np.flatnonzero(np.diff(pages[order])) + 1):
        if len(some):
            heights[some] = _bilinear(source, column[some], row[some])
    return heights


def _bilinear(source: Readable, column: Floats, row: Floats) -> Floats:
    # Floor and ceiling agree on a sample, so its neighbours do not count there.
    left, right, top, bottom = (f(a).astype(np.int64) for a in (column, row) for f in (np.floor, np.ceil))
    window = Window(int(top.min()), int(bottom.max()) + 1, int(left.min()), int(right.max()) + 1)
    known = source.read(window)
    a, b, c, d = (known[i - window.top, j - window.left] for i in (top, bottom) for j in (left, right))
    upper, lower = a + (b - a) * (column - left), c + (d - c) * (column - left)
    return upper + (lower - upper) * (row - top)
