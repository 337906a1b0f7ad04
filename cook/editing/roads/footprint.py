"""Where a step's banks move the ground. That is seldom as far out as `bank_width` lets them reach."""

import math
from functools import partial

import numpy as np

from cook.arrays import Floats
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.patch import HeightPatch
from cook.editing.roads.banks import Banks
from cook.editing.roads.pavement import Pavement
from cook.editing.space import Box, blocks_over
from cook.sources.grid import Window
from cook.store import Arrays, Store
from cook.workspace import digest

_PAGE = 128
_WIDE = 16  # Cells. Narrower banks spare too few tiles.
_MOST_SAMPLES = 2048**2  # Around one step's beds. Every build hashes them.


def bank_footprint(
    banks: Banks, pavement: Pavement, ground: EditedSurface, index: int, store: Store
) -> Floats | None:
    """Boxes, as rows, around every sample that step `index`'s banks move; None if not worth finding."""
    around = pavement.space.grown(pavement.box, banks.width)
    windows = [grid.view.window(around).clipped(grid.extent) for grid in ground.grids]
    is_large = sum(math.prod(window.shape) for window in windows) > _MOST_SAMPLES
    if is_large or banks.width < _WIDE * ground.coarsest_spacing:
        return None
    boxes = [np.empty((0, 4))]
    for grid, window in zip((grid.before(index) for grid in ground.grids), windows, strict=True):
        for page in (page.clipped(grid.extent) for page in blocks_over(window, _PAGE)):
            if not (beds := pavement.digest(pavement.space.grown(grid.box_of(page), banks.width))):
                continue
            if grid.is_crowded(page):
                boxes.append(_moved(banks, pavement, grid, page.clipped(window))["box"])
            else:
                key = digest("banks", banks, beds, grid.view.key, grid.digest(page))
                boxes.append(store.fetch(key, partial(_moved, banks, pavement, grid, page))["box"])
    return np.concatenate(boxes)


def _moved(banks: Banks, pavement: Pavement, grid: EditedGrid, page: Window) -> Arrays:
    """The bounds of the samples that the banks move in a page, as one row or none."""
    patch = HeightPatch.of(grid.view, page, page, grid.read(page))
    x, y = patch.positions
    moved = np.abs(banks.shape(pavement, x, y, patch.heights) - patch.heights) > 0
    return {"box": np.reshape(Box.around(x[moved], y[moved]) if moved.any() else (), (-1, 4))}
