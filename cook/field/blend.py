"""Fade a layer, inside its edge, into the layers beneath it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.field.grid import Grid, Window
from cook.field.pages import PAGE, hull, pages_in, window_of
from cook.field.sampling import indices, interpolate
from cook.field.sheet import Sheet, Stack
from cook.workspace import digest

_PROBED = np.zeros((PAGE + 1, PAGE + 1), bool)  # The samples that show where a page lies on another lattice.
_PROBED[::16, ::16] = True


@dataclass(frozen=True)
class _Fade:
    grid: Grid
    beneath: tuple[Grid, ...]  # The winner first.
    rim: Floats  # The samples of the grid's edge that are within reach, in metres along its rows and columns.
    distance: float

    def read(self, window: Window) -> Floats:
        from scipy.spatial import KDTree

        heights = self.grid.read(window)
        row, column = np.mgrid[window.top : window.bottom, window.left : window.right]
        samples = np.stack([column, row], axis=-1) * self.grid.spacing
        t = KDTree(self.rim).query(samples, distance_upper_bound=self.distance)[0] / self.distance
        fading = (t < 1) & ~np.isnan(heights)
        under = np.full(np.count_nonzero(fading), np.nan)
        for other in self.beneath:
            found = interpolate(other, *indices(other, self.grid.lattice, window, fading))
            under = np.where(np.isnan(under), found, under)
        own, t = heights[fading], t[fading]
        heights[fading] = np.where(np.isnan(under), own, under + (own - under) * t * t * (3 - 2 * t))
        return heights


def blended(grid: Grid, beneath: Sequence[Grid], distance: float, name: str) -> Stack:
    """The grid, with the heights of what lies beneath at its edge and its own from `distance` metres in."""
    import shapely

    rim = np.rint(shapely.get_coordinates(shapely.segmentize(shapely.boundary(grid.ground()), 1.0)))
    rim *= grid.spacing
    patches = grid.patches(grid.extent)
    sheets = []
    for page in sorted({page for patch in patches for page in pages_in(patch)}):
        window = hull(grid.patches(window_of(page)))
        low = np.array([window.left, window.top]) * grid.spacing - distance
        high = np.array([window.right, window.bottom]) * grid.spacing + distance
        near = rim[((rim >= low) & (rim <= high)).all(axis=1)]
        key = grid.digest(window)
        if len(near):
            below = [_digest_under(other, grid, window_of(page)) for other in beneath]
            key = digest(key, np.unique(near, axis=0), distance, grid.spacing, below)
        samples = _Fade(grid, tuple(beneath), near, distance) if len(near) else grid
        sheets.append(Sheet(name, key, grid.lattice, window, samples))
    return Stack(grid.lattice, sheets)


def _digest_under(other: Grid, grid: Grid, page: Window) -> str:
    column, row = indices(other, grid.lattice, page, _PROBED)
    if not (np.isfinite(column).all() and np.isfinite(row).all()):
        return other.digest(other.extent)
    under = Window(int(row.min()), int(row.max()) + 1, int(column.min()), int(column.max()) + 1)
    margin = 2 + max(under.shape) // 16  # Lines bend between the probes.
    return other.digest(under.grown(margin, margin))
