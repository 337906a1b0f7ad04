"""Fade a layer, inside its edge, into the layers beneath it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats
from cook.sources.crs import metres_between
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import PAGE, Page, hull, pages_in, window_of
from cook.sources.sampling import indices, positions, sample
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

_PROBED = np.zeros((PAGE + 1, PAGE + 1), bool)  # The samples used to find a page's extent in another grid.
_PROBED[::16, ::16] = True


@dataclass(frozen=True)
class Fade:
    """How a grid gives way to the ground beneath it: wholly at its boundary, and not `distance` metres in."""

    transform: GeoTransform
    boundary: Floats  # The columns and rows of the boundary samples, sorted by column.
    distance: float

    @classmethod
    def of(cls, grid: Grid, distance: float) -> "Fade":
        import shapely

        outline = shapely.segmentize(shapely.boundary(grid.ground()), 1.0)
        boundary = np.unique(np.rint(shapely.get_coordinates(outline)), axis=0)
        return cls(grid.transform, np.asfortranarray(boundary), distance)

    def near(self, page: Page) -> Floats:
        """The boundary samples that are within `distance` of a page, and some more."""
        across, down = self._spacing(page)
        reach = math.ceil(self.distance / down), math.ceil(self.distance / across)
        return _within(self.boundary, window_of(page).grown(*reach))

    def share(self, window: Window) -> Floats:
        """The weight of the ground beneath at each sample, from 0 to 1."""
        from scipy.spatial import KDTree

        share = np.zeros(window.shape)
        for page in pages_in(window):
            if len(near := self.near(page)):
                part, spacing = window_of(page).clipped(window), self._spacing(page)
                row, column = np.mgrid[part.top : part.bottom, part.left : part.right]
                samples = np.stack([column, row], axis=-1) * spacing
                metres = KDTree(near * spacing).query(samples, distance_upper_bound=self.distance)[0]
                t = np.minimum(metres / self.distance, 1)
                share[part.within(window)] = 1 - t * t * (3 - 2 * t)
        return share

    def _spacing(self, page: Page) -> tuple[float, float]:
        """It is the page's own, so that a distant sheet cannot change it."""
        return metres_between(self.transform, window_of(page))


@dataclass(frozen=True)
class _Blended:
    grid: Grid
    beneath: tuple[Grid, ...]  # The winner first.
    fade: Fade

    def read(self, window: Window) -> Floats:
        heights, share = self.grid.read(window), self.fade.share(window)
        fading = (share > 0) & ~np.isnan(heights)
        under = np.full(np.count_nonzero(fading), np.nan)
        x, y = positions(self.grid.transform, window, fading)
        for other in self.beneath:
            found = sample(other, *indices(other, x, y, self.grid.transform.crs))
            under = np.where(np.isnan(under), found, under)
        own = heights[fading]
        heights[fading] = np.where(np.isnan(under), own, under + (own - under) * (1 - share[fading]))
        return heights


def blended(grid: Grid, beneath: Sequence[Grid], fade: Fade, name: str) -> Stack:
    """The grid, fading into the heights `beneath`."""
    sheets, samples = [], _Blended(grid, tuple(beneath), fade)
    for page in sorted({page for patch in grid.patches(grid.extent) for page in pages_in(patch)}):
        whole = window_of(page)
        window, near = hull(grid.patches(whole)), fade.near(page)
        key = grid.digest(window)
        if len(near):
            key = digest(key, near, fade.distance, [_digest_under(other, grid, whole) for other in beneath])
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
