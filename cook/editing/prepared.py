"""Values that depend on the ground far around, such as erosion: computed once, and stored by page."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats
from cook.editing.edited import EditedGrid
from cook.editing.patch import HeightPatch
from cook.editing.space import TOUCH
from cook.errors import InputError
from cook.sources.cache import DECODED
from cook.sources.grid import Window
from cook.sources.sampling import interpolate
from cook.store import Store
from cook.tiling import Rect
from cook.workspace import digest

MAX_SAMPLES = 8193**2

_PAGE = 256
_COMPUTING = threading.RLock()  # So that threads which miss a page at once compute it once.

Compute = Callable[[Floats, tuple[float, float]], tuple[Floats, ...]]  # From heights and their spacing.


class Domain(NamedTuple):
    """The samples that a computation covers."""

    grid: EditedGrid
    window: Window
    is_whole: bool  # Whether it covers all the ground in the box that was asked for, that of other grids too.

    @classmethod
    def covering(cls, box: Rect, grids: list[EditedGrid]) -> "Domain | None":
        """Choose the grid that covers most of `box`, or the first that nearly does; None if none meets it."""
        windows = [grid.extent.clipped(grid.view.window(grid.view.space.grown(box, TOUCH))) for grid in grids]
        areas = [
            math.prod(window.shape) * math.prod(grid.spacing)
            for grid, window in zip(grids, windows, strict=True)
        ]
        if not max(areas):
            return None
        best = next(k for k, area in enumerate(areas) if area >= 0.9 * max(areas))
        covered = grids[best].view.box(windows[best])
        covered = grids[best].view.space.grown(covered, 2 * max(max(grid.spacing) for grid in grids))
        parts = (
            grid.view.box(window) for grid, window in zip(grids, windows, strict=True) if not window.empty
        )
        return cls(grids[best], windows[best], all(part.clipped(covered) == part for part in parts))

    def check_size(self, what: str, advice: str) -> None:
        if math.prod(self.window.shape) > MAX_SAMPLES:
            rows, columns = self.window.shape
            raise InputError(
                f"{what} covers {columns:,} × {rows:,} samples, over the limit of {MAX_SAMPLES:,}; {advice}"
            )


@dataclass(frozen=True, eq=False)
class Prepared:
    """Channels of 32-bit values over a domain. Only the pages in use are held in memory."""

    grid: EditedGrid  # As it is before the step.
    window: Window
    compute: Compute
    store: Store
    key: str

    @classmethod
    def of(cls, domain: Domain, index: int, compute: Compute, settings: object, store: Store) -> "Prepared":
        """Run `compute` on the ground before step `index`, unless it is stored. `settings` identify it."""
        grid, window = domain.grid.before(index), domain.window
        key = "prepared-" + digest(settings, grid.view.key, grid.spacing, window, grid.digest(window))
        prepared = cls(grid, window, compute, store, key)
        # Every page is asked for, since asking tells the store that it is in use.
        stored = [prepared._key_of(page) in store for page in prepared._pages(window)]
        if not all(stored):
            prepared._store_all()
        return prepared

    @property
    def box(self) -> Rect:
        return self.grid.view.box(self.window.grown(1, 1))

    def at(self, patch: HeightPatch, channel: int) -> Floats:
        """Return a channel at a patch's points, which may be of another grid; 0 where it has no value."""
        if patch.window and patch.view is self.grid.view:
            return self.read(patch.window, channel)
        column, row = self.grid.view.index(patch.x, patch.y)
        padded = self.window.grown(1, 1)
        return np.nan_to_num(interpolate(lambda window: self.read(window, channel), padded, column, row))

    def read(self, window: Window, channel: int) -> Floats:
        values = np.zeros(window.shape)
        for page in self._pages(window):
            part = page.clipped(window)
            values[part.within(window)] = self._page(page)[channel, *part.within(page)]
        return values

    def _pages(self, window: Window) -> list[Window]:
        return [page.clipped(self.window) for page in window.clipped(self.window).squares(_PAGE)]

    def _key_of(self, page: Window) -> str:
        return f"{self.key}-{page.top}_{page.left}"

    def _page(self, page: Window) -> Array:
        key = self._key_of(page)
        if (values := DECODED.get(key)) is None:
            if (entry := self.store.get(key)) is None:
                with _COMPUTING:
                    entry = self.store.get(key) or self._store_all()[page]
            values = DECODED.put(key, entry["values"], entry["values"].nbytes)
        return values

    def _store_all(self) -> dict[Window, dict[str, Array]]:
        channels, entries = self.compute(self.grid.read(self.window), self.grid.spacing), {}
        for page in self._pages(self.window):
            values = np.array([channel[page.within(self.window)] for channel in channels], np.float32)
            entries[page] = {"values": np.nan_to_num(values)}
            self.store.put(self._key_of(page), entries[page])
        return entries
