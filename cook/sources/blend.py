"""Fade a layer, inside its edge, into the layers beneath it or beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cook.arrays import Floats, Ints
from cook.sources.crs import metres_between
from cook.sources.grid import GeoTransform, Grid, Window
from cook.sources.pages import Page, hull, pages_in, window_of
from cook.sources.sampling import indices, positions, sample
from cook.sources.sheet import Sheet, Stack
from cook.workspace import digest

_PROBES = 17  # Across a window, to find its extent in another grid.


@dataclass(frozen=True)
class Fade:
    """How a grid gives way to the ground beneath it: wholly at its boundary, and not `distance` metres in."""

    transform: GeoTransform
    boundary: Floats  # The columns and rows of the boundary samples, sorted by column.
    distance: float
    inset: float  # Metres from the boundary samples within which it still gives way wholly.

    @classmethod
    def of(cls, grid: Grid, distance: float, *, is_survey: bool = False) -> "Fade":
        """A survey's outline runs through cells, so all four corners of those must give way."""
        import shapely

        outline = shapely.segmentize(shapely.boundary(grid.ground()), 1.0)
        boundary = np.unique(np.rint(shapely.get_coordinates(outline)), axis=0)
        inset = min(math.hypot(*grid.spacing), distance / 2) if is_survey else 0.0
        return cls(grid.transform, np.asfortranarray(boundary), distance, inset)

    def near(self, page: Page) -> Floats:
        """The boundary samples that are within `distance` of a page, and some more."""
        across, down = self.spacing(page)
        reach = math.ceil(self.distance / down), math.ceil(self.distance / across)
        return _within(self.boundary, window_of(page).grown(*reach))

    def share(self, window: Window) -> Floats:
        """The weight of the ground beneath at each sample, from 0 to 1."""
        from scipy.spatial import KDTree

        share = np.zeros(window.shape)
        for page in pages_in(window):
            if len(near := self.near(page)):
                part, spacing = window_of(page).clipped(window), self.spacing(page)
                row, column = np.mgrid[part.top : part.bottom, part.left : part.right]
                samples = np.stack([column, row], axis=-1) * spacing
                metres = KDTree(near * spacing).query(samples, distance_upper_bound=self.distance)[0]
                share[part.within(window)] = self.at(metres)
        return share

    def at(self, metres: Floats) -> Floats:
        """The weight of the ground beneath, so far from the boundary samples. It falls smoothly."""
        t = ((metres - self.inset) / (self.distance - self.inset)).clip(0, 1)
        return 1 - t * t * (3 - 2 * t)

    def spacing(self, page: Page) -> tuple[float, float]:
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
        under = self._under(*positions(self.grid.transform, window, fading))
        own = heights[fading]
        blend = under + (own - under) * (1 - share[fading])
        if (bare := np.isnan(under)).any():
            row, column = np.nonzero(fading)
            blend[bare] = own[bare] + self._toward_seam(
                window, column[bare] + window.left, row[bare] + window.top
            )
        heights[fading] = blend
        return heights

    def _under(self, x: Floats, y: Floats) -> Floats:
        under = np.full(x.size, np.nan)
        for other in self.beneath:
            found = sample(other, *indices(other, x, y, self.grid.transform.crs))
            under = np.where(np.isnan(under), found, under)
        return under

    def _toward_seam(self, window: Window, column: Ints, row: Ints) -> Floats:
        """What to add to samples with no ground beneath: the step at the nearest seam with some, faded."""
        from scipy.spatial import KDTree

        change = np.zeros(column.size)
        for page in pages_in(window):
            part, seam, spacing = window_of(page), self.fade.near(page), self.fade.spacing(page)
            here = (part.left <= column) & (column < part.right) & (part.top <= row) & (row < part.bottom)
            steps = self._under(*self.grid.transform.position(*seam.T)) - sample(self.grid, *seam.T)
            if (known := ~np.isnan(steps)).any():
                samples = np.column_stack([column[here], row[here]]) * spacing
                metres, nearest = KDTree(seam[known] * spacing).query(samples)
                change[here] = steps[known][nearest] * self.fade.at(metres)
        return change


def blended(grid: Grid, beneath: Sequence[Grid], fade: Fade, name: str) -> Stack:
    """The grid, fading into the heights `beneath`."""
    sheets, samples = [], _Blended(grid, tuple(beneath), fade)
    for page in sorted({page for patch in grid.patches(grid.extent) for page in pages_in(patch)}):
        whole = window_of(page)
        window, near = hull(grid.patches(whole)), fade.near(page)
        key = grid.digest(window)
        if len(near):
            (left, top), (right, bottom) = near.min(axis=0).astype(int), near.max(axis=0).astype(int)
            around = hull([whole, Window(int(top), int(bottom) + 1, int(left), int(right) + 1)])
            under = [_digest_under(other, grid, around) for other in beneath]
            key = digest(grid.digest(around.clipped(grid.extent)), key, near, fade.distance, under)
        sheets.append(Sheet(name, key, grid.transform, window, samples if len(near) else grid))
    return Stack(grid.transform, sheets)


def _within(boundary: Floats, window: Window) -> Floats:
    near = boundary[slice(*np.searchsorted(boundary[:, 0], [window.left, window.right]))]
    return near[(near[:, 1] >= window.top) & (near[:, 1] < window.bottom)]


def _digest_under(other: Grid, grid: Grid, window: Window) -> str:
    """The digest of the part of `other` that lies under a window of `grid`."""
    probes = np.meshgrid(np.linspace(window.left, window.right, _PROBES), np.linspace(*window[:2], _PROBES))
    x, y = grid.transform.position(probes[0].ravel(), probes[1].ravel())
    column, row = indices(other, x, y, grid.transform.crs)
    if not (np.isfinite(column).all() and np.isfinite(row).all()):
        return other.digest(other.extent)
    under = Window(int(row.min()), int(row.max()) + 1, int(column.min()), int(column.max()) + 1)
    margin = 2 + max(under.shape) // 16  # A reprojected edge curves between the probed samples.
    return other.digest(under.grown(margin, margin))
