"""What is read along a long line, kept in the store by the ground under it.

The boundary of the data and the border of a coarse tile cross many sheets, and an update changes few of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cook.arrays import Floats, Ints
from cook.store import Arrays, Store
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.workspace import digest

_SQUARE = 1024  # Cells across.
_FEW_POINTS = 4096


@dataclass(frozen=True)
class StoredReads:
    terrain: Terrain
    store: Store
    whole_pages: bool = False  # See `Terrain.digests`.
    keys: set[str] = field(default_factory=set)  # Of the entries that were used.

    def fetch(self, name: object, rect: Rect, read: Callable[["StoredReads"], Arrays]) -> Arrays:
        """What `read` returns, which must depend only on `name` and on the ground in `rect`.

        It may fetch its own parts from the object that it is given. They stay in the store with the whole.
        """

        def compute() -> Arrays:
            arrays = read(parts := StoredReads(self.terrain, self.store, self.whole_pages))
            return arrays | {"parts": np.frombuffer(" ".join(sorted(parts.keys)).encode(), np.uint8)}

        key = digest(name, np.array(rect), self.terrain.digests(rect, whole_pages=self.whole_pages))
        arrays = self.store.fetch(key, compute)
        self.keys.update([key, *arrays["parts"].tobytes().decode().split()])
        return arrays

    def heights(self, x: Floats, y: Floats) -> Floats:
        return self.surface(x, y)[0]

    def surface(self, x: Floats, y: Floats) -> tuple[Floats, Ints]:
        """`Terrain.surface` of points that lie close together, or along a straight line."""
        rect = Rect(x.min(), y.min(), x.max(), y.max())
        # An entry names a source by its rank in this list, since its index changes if a distant one is added.
        sources = np.array(
            [-1, *(index for index, view in self.terrain.views.near(rect) if view.parts(rect))]
        )
        if sources.size == 1:
            return np.full(x.size, np.nan), np.full(x.size, -1)

        def read(_: StoredReads) -> Arrays:
            heights, source = self.terrain.surface(x, y)
            return {"heights": heights, "ranks": sources.searchsorted(source)}

        found = self.fetch(digest("surface", x, y), rect, read)
        return found["heights"].copy(), sources[found["ranks"]]

    def surface_by_square(self, x: Floats, y: Floats, cell: float) -> tuple[Floats, Ints]:
        """`Terrain.surface` of points about `cell` apart. An edit costs only the squares that it touches."""
        if x.size < _FEW_POINTS:
            return self.terrain.surface(x, y)
        size = 2 ** np.round(np.log2(_SQUARE * cell))
        column, row = np.floor(x / size), np.floor(y / size)
        order = np.lexsort((column, row))
        ends = np.flatnonzero((np.diff(column[order]) != 0) | (np.diff(row[order]) != 0)) + 1
        heights, source = np.empty(x.size), np.empty(x.size, np.int64)
        for chosen in np.split(order, ends):
            heights[chosen], source[chosen] = self.surface(x[chosen], y[chosen])
        return heights, source
