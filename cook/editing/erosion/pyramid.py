"""Halves and doubles grids. Sample (i, j) of a coarse grid lies on sample (2i, 2j) of the finer one."""

import numpy as np

from cook.arrays import Floats
from cook.editing.space import indices
from cook.sources.grid import Window
from cook.sources.sampling import catmull_rom


def halved(grid: Floats) -> Floats:
    """Filter by [1, 2, 1] / 4 along both axes, and keep every other sample."""
    for _ in range(2):
        padded = np.pad(grid, ((1, 1), (0, 0)), "edge")
        grid = ((padded[:-2:2] + 2 * padded[1:-1:2] + padded[2::2]) / 4).T
    return np.ascontiguousarray(grid)


def doubled(coarse: Floats, window: Window, shift: tuple[Floats | float, Floats | float] = (0, 0)) -> Floats:
    """Interpolate a window of the finer grid, with its columns and rows moved by `shift`."""
    columns, rows = (
        np.broadcast_to((index + moved) / 2, window.shape).clip(0, size - 1).ravel()
        for index, moved, size in zip(indices(window), shift, coarse.shape[::-1], strict=True)
    )
    catmull_rom(np.ascontiguousarray(coarse), 0, 0, columns, rows, fine := np.empty(rows.size))
    return fine.reshape(window.shape)


def bands(shape: tuple[int, ...]) -> list[Window]:
    """Divide a grid into windows of whole rows, small enough for temporary arrays to cost little."""
    rows = max(1, 2**16 // shape[1])
    return [Window(top, min(top + rows, shape[0]), 0, shape[1]) for top in range(0, shape[0], rows)]


def extended(grid: Floats) -> Floats:
    """Replace each NaN by a smooth continuation of the values, or by 0 if there are none."""
    known = ~np.isnan(grid)
    if known.all() or not known.any():
        return grid if known.all() else np.zeros(grid.shape)
    whole = np.where(known, grid, 0)
    with np.errstate(invalid="ignore"):
        coarse = extended(halved(whole) / halved(known.astype(np.float32)))
    for band in bands(grid.shape):
        np.copyto(whole[band.top : band.bottom], doubled(coarse, band), where=~known[band.top : band.bottom])
    return whole
