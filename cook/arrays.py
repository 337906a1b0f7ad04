"""Names for the arrays that pass between modules, and idioms that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Array = NDArray[Any]


def runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each element's run, and its index in that run."""
    run = np.arange(len(lengths)).repeat(lengths)
    return run, np.arange(run.size) - (lengths.cumsum() - lengths).repeat(lengths)


def doubled(grid: Floats) -> Floats:
    """A grid with a row between each two of its rows, and then such columns, interpolated linearly."""
    for _ in range(2):
        rows = np.repeat(grid, 2, axis=0)[:-1]
        rows[1::2] = (grid[:-1] + grid[1:]) / 2
        grid = rows.T
    return grid


def narrowed(values: Floats) -> Array:
    """The values as float32 if that loses nothing, else as they are."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if ((narrow == values) | np.isnan(narrow)).all() else values
