"""An asset's paint, worked out a window at a time."""

import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from cook.arrays import Bools, Bytes
from cook.editing.edited import EditedGrid
from cook.editing.paint.coat import Coat
from cook.editing.paint.stored import Stored, blocks_over
from cook.editing.paint.weights import blank
from cook.sources.cache import DECODED
from cook.sources.grid import Window
from cook.sources.pages import hull
from cook.workspace import digest

_PAGE = 256  # Samples across what is painted at once, and kept: a tile asks for its weights several times.


class Paint:
    """The layers, and their weights on each of the asset's grids. Picklable, and safe to share among threads.

    `source` is an index into `Asset.layers`. Samples with no ground are never painted.
    """

    def __init__(
        self, layers: list[dict[str, Any]], grids: Sequence[EditedGrid], coats: Sequence[Coat], stored: Stored
    ) -> None:
        self.layers = layers  # The table: `name`, `overlay` and the keys of a .vxlayer.
        self.base = base_of(layers)
        self.grids, self._coats, self._stored = grids, coats, stored
        self._windows = [np.reshape([grid.window_of(coat.step) for coat in coats], (-1, 4)) for grid in grids]
        self._identity = uuid.uuid4()  # Among the pages in memory; it reaches no file.

    def weights(self, source: int, window: Window) -> Bytes:
        """Any window, as a new array of [layers, rows, columns]."""
        weights = blank(len(self.layers), self.base, window.shape)
        grid = self.grids[source]
        for page in blocks_over(window.clipped(grid.extent), _PAGE):
            page = page.clipped(grid.extent)
            if (painted := DECODED.get(key := (self._identity, source, page))) is None:
                painted = self.compute(source, page)
                DECODED.put(key, painted, painted.nbytes)
            shared = page.clipped(window)
            weights[:, *shared.within(window)] = painted[:, *shared.within(page)]
        return weights

    def has_height(self, source: int, window: Window) -> Bools:
        """Where there is ground. Steps change heights, but never that."""
        return ~np.isnan(self.grids[source].source.read(window))

    def compute(self, source: int, window: Window) -> Bytes:
        """`weights`, from nothing that was kept."""
        tasks, held = self._plan(source, window)
        weights = blank(len(self.layers), self.base, held.shape)
        self._stored.lay(weights, held)
        ground = self.has_height(source, held)
        for coat, part in tasks:
            around = part.grown(coat.pigment.margin, coat.pigment.margin).within(held)
            coat.apply(self.grids[source], part, weights[:, *around], ground[around], self.base)
        return weights[:, *window.within(held)].copy()

    def digest(self, source: int, window: Window) -> str:
        """A key that changes if the window's weights do, and not for a step that does not reach it."""
        grid = self.grids[source]
        tasks, held = self._plan(source, window)
        steps = [coat.digest(grid, part) for coat, part in tasks]
        ground = grid.source.digest(held)
        return digest(len(self.layers), self.base, grid.view, steps, ground, self._stored.digest(held))

    def _plan(self, source: int, window: Window) -> tuple[list[tuple[Coat, Window]], Window]:
        """The coats that make `window`, in order, each with its part; and the window they start from."""
        grid, tasks = self.grids[source], []
        candidates = self._meeting(source, window, len(self._coats))
        while candidates:
            coat = self._coats[position := candidates.pop()]
            part = window.clipped(Window(*self._windows[source][position].tolist()))
            if part.empty or coat.step.digest(grid.box_of(part)) is None:
                continue
            tasks.append((coat, part))
            if (wider := hull([window, part.grown(coat.pigment.margin, coat.pigment.margin)])) != window:
                window, candidates = wider, self._meeting(source, wider, position)
        return tasks[::-1], window

    def _meeting(self, source: int, window: Window, count: int) -> list[int]:
        top, bottom, left, right = self._windows[source][:count].T
        meets = (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        return np.flatnonzero(meets).tolist()


def base_of(layers: list[dict[str, Any]]) -> list[int]:
    """The indices of the layers that are no overlays."""
    return [index for index, layer in enumerate(layers) if not layer["overlay"]]
