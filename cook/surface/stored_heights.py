"""The heights of many points along a long line, kept in the store a square at a time."""

from dataclasses import dataclass, field

import numpy as np

from cook.arrays import Floats
from cook.store import Store
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest

_SQUARE = 8192  # Cells across.
_FEW_POINTS = 4096


@dataclass(frozen=True)
class StoredHeights:
    """`Terrain.heights`, which after an edit reads only the squares that it touched."""

    terrain: Terrain
    store: Store
    keys: list[str] = field(default_factory=list)  # Of the entries that were used.

    def __call__(self, x: Floats, y: Floats) -> Floats:
        if x.size < _FEW_POINTS:
            return self.terrain.heights(x, y)
        size = 2 ** np.round(np.log2(_SQUARE * min(min(view.cell) for view in self.terrain.views)))
        column, row, heights = np.floor(x / size), np.floor(y / size), np.empty(x.size)
        order = np.lexsort((column, row))
        ends = np.flatnonzero((np.diff(column[order]) != 0) | (np.diff(row[order]) != 0)) + 1
        for chosen in np.split(order, ends):
            heights[chosen] = self._in_square(x[chosen], y[chosen])
        return heights

    def _in_square(self, x: Floats, y: Floats) -> Floats:
        contents = self.terrain.digests(Rect(x.min(), y.min(), x.max(), y.max()))
        self.keys.append(key := digest("heights", x, y, contents))
        return self.store.fetch(key, lambda: {"heights": self.terrain.heights(x, y)})["heights"]
