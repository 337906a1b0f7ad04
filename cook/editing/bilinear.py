"""Values between samples, at scattered points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.sampling import interpolate


class _Reader(NamedTuple):
    transform: GeoTransform
    extent: Window
    read: Callable[[Window], Floats]


def sample(grid: Grid, column: Floats, row: Floats, read: Callable[[Window], Floats] | None = None) -> Floats:
    """A grid's heights, or what `read` gives on its lattice, in bounded memory. NaN off the ground."""
    column, row = np.broadcast_arrays(column, row)
    reader = _Reader(grid.transform, grid.extent, read or grid.read)
    return interpolate(reader, _snapped(column).ravel(), _snapped(row).ravel()).reshape(column.shape)


def _snapped(index: Floats) -> Floats:
    """A point meant to be on a sample must not depend on the samples beside it, which may be no ground."""
    whole = np.round(index)
    return np.where(np.abs(index - whole) < 1e-6, whole, index)
