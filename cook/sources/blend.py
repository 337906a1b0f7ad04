"""Fade a layer, inside its edge, into the layers beneath it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.sources.crs import metres_between
from cook.sources.grid import Grid, Window
from cook.sources.pages import PAGE, hull, pages_in, window_of
from cook.sources.sampling import indices, positions, sample
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

_PROBED = np.zeros((PAGE + 1, PAGE + 1), bool)  # The samples used to find a page's extent in another grid.
_PROBED[::16, ::16] = True


@dataclass(frozen=True)
class _Fade:
    grid: Grid
    beneath: tuple[Grid, ...]  # The winner first.
    boundary: Floats  # The columns and rows of the boundary samples within `distance` of this page.
    spacing: tuple[float, float]
    distance: float

    def read(self, window: Window) -> Floats:
        from scipy.spatial import KDTree

        heights = self.grid.read(window)
        row, column = np.mgrid[window.top : window.bottom, window.left : window.right]
        samples = np.stack([column, row], axis=-1) * self.spacing
        t = KDTree(self.boundary * self.spacing).query(samples, distance_upper_bound=self.distance)[0]
        t /= self.distance
        fading = (t < 1) & ~np.isnan(heights)
        under = np.full(np.count_nonzero(fading), np.nan)
        x, y = positions(self.grid.transform, window, fading)
        for other in self.beneath:
            found = sample(other, *indices(other, x, y, self.grid.transform.crs))
            under = np.where(np.isnan(under), found, under)
        own, t = heights[fading], t[fading]
        heights[fading] = np.where(np.isnan(under), own, under + (own - under) * t * t * (3 - 2 * t))
        return heights


def blended(grid: Grid, beneath: Sequence[Grid], distance: float, name: str) -> Stack:
    """The grid, fading from the heights `beneath` at its boundary to its own `distance` metres inside."""
    import shapely

    boundary = np.rint(shapely.get_coordinates(shapely.segmentize(shapely.boundary(grid.ground()), 1.0)))
    boundary = np.asfortranarray(np.unique(boundary, axis=0))  # Sorted by column, and quick to search so.
    sheets = []
    for page in sorted({page for patch in grid.patches(grid.extent) for page in pages_in(patch)}):
        whole = window_of(page)
        window = hull(grid.patches(whole))
        spacing = metres_between(grid.transform, whole)  # Per page, so that a distant sheet cannot change it.
        near = _within(boundary, window.grown(*(math.ceil(distance / step) for step in spacing[::-1])))
        key, samples = grid.digest(window), _Fade(grid, tuple(beneath), near, spacing, distance)
        if len(near):
            key = digest(key, near, distance, [_digest_under(other, grid, whole) for other in beneath])
        sheets.append(Sheet(name, key, grid.transform, window, samples if len(near) else grid))
    return Stack(grid.transform, sheets)


def _within(boundary: Floats, window: Window) -> Floats:
    near = boundary[slice(*np.searchsorted(boundary[:, 0], [window.left, window.right]))]
    return near[(near[:, 1] >= window.top) & (near[:, 1] < window.bottom)]


def _digest_under(other: Grid, grid: Grid, page: Window) -> str:
    """The digest of the part of `other` that lies under a page of `grid`."""
    column, row = indices(other, *positions(grid.transform, page, _PROBED), grid.transform.crs)
    if not (np.isfinite(column).all() and np.isfinite(row).all()):
        return other.digest(other.extent)
    under = Window(int(row.min()), int(row.max()) + 1, int(column.min()), int(column.max()) + 1)
    margin = 2 + max(under.shape) // 16  # A reprojected edge curves between the probed samples.
    return other.digest(under.grown(margin, margin))
