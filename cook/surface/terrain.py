"""Reading the ground in a tiling's frame, and the keys of what is read."""

import math
from collections.abc import Iterator

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.editing.edited import EditedGrid
from cook.sources.pages import page_aligned
from cook.surface.areas import meets, shape_in
from cook.surface.patch import Patch, Samples
from cook.surface.placed_asset import PlacedAsset
from cook.surface.view import Part, View
from cook.tiling import Rect
from cook.workspace import digest

PIECE = 330_000  # The most samples read at once: a little over 512², and tens of megabytes to work on.


class Terrain(PlacedAsset):
    """The ground that tiles are cut from and measured against.

    It is picklable, and safe to read from many threads.
    """

    def patch(self, rect: Rect) -> Patch:
        """Read a rectangle, whose `cost` should be small."""
        return Patch(self.views, self.kept, rect)

    def samples(self, rect: Rect) -> Samples:
        """The samples of one of the `pieces`."""
        return self.patch(rect).samples(rect)

    def parts(self, rect: Rect) -> list[tuple[View, Part]]:
        """The windows under a rectangle, the winner's first."""
        return [(view, part) for _, view in self.views.near(rect) for part in view.parts(rect)]

    def cost(self, rect: Rect) -> int:
        """How many samples reading `rect` takes."""
        return sum(math.prod(part.window.shape) for _, part in self.parts(rect))

    def pieces(self, rect: Rect, most: int = PIECE) -> Iterator[Rect]:
        """Rectangles, each cheap to read, that hold all the samples in `rect`. They share their borders."""
        cost = self.cost(rect)
        if cost == 0 or (self.kept is not None and not meets(self.kept, rect)):
            return
        if cost <= most:
            yield rect
            return
        for half in _halves(rect):
            yield from self.pieces(half, most)

    def heights(self, x: Floats, y: Floats) -> Floats:
        """`Patch.heights` of any finite points, however far apart, given as flat arrays."""
        return self.surface(x, y)[0]

    def surface(self, x: Floats, y: Floats) -> tuple[Floats, Ints]:
        """`Patch.surface` of any finite points, however far apart, given as flat arrays."""
        heights, source = np.full(x.size, np.nan), np.full(x.size, -1)
        for rect, chosen in self.clusters(x, y, np.flatnonzero(self.views.outer_box.holds(x, y))):
            heights[chosen], source[chosen] = self.patch(rect).surface(x[chosen], y[chosen])
        return heights, source

    def clusters(self, x: Floats, y: Floats, chosen: Ints | None = None) -> Iterator[tuple[Rect, Ints]]:
        """Split points into groups that are cheap to read. Yields each group's bounds and its indices."""
        chosen = np.arange(x.size) if chosen is None else chosen
        if not chosen.size:
            return
        xs, ys = x[chosen], y[chosen]
        rect = Rect(xs.min(), ys.min(), xs.max(), ys.max())
        _, second = _halves(rect)
        first = (xs < second.west) | (ys < second.south)
        if not first.any() or self.cost(rect) <= min(PIECE, 20_000 + 64 * chosen.size):
            yield rect, chosen
        else:
            yield from self.clusters(x, y, chosen[first])
            yield from self.clusters(x, y, chosen[~first])

    def survey_lines(self, rect: Rect) -> Floats:
        """The given lines and sides of faces in and near `rect`, as sorted rows of x0, y0, x1, y1.

        One is left out if its survey wins at neither end, nor in its middle.
        """
        found = [np.empty((0, 4))]
        for view, part in self.parts(rect):
            if not len(lines := view.survey_lines(part)):
                continue
            x, y = lines[:, ::2], lines[:, 1::2]
            across = (x.max(axis=1) >= rect.west) & (x.min(axis=1) <= rect.east)
            lines = lines[across & (y.max(axis=1) >= rect.south) & (y.min(axis=1) <= rect.north)]
            if view is not self.views[0]:
                x, y = np.vstack([lines[:, :2], (lines[:, :2] + lines[:, 2:]) / 2, lines[:, 2:]]).T
                lines = lines[(self.surface(x, y)[1] == self.views.index(view)).reshape(3, -1).any(axis=0)]
            found.append(lines)
        lines = np.concatenate(found)
        if self.kept is not None:
            lines = lines[shapely.intersects(self.kept, shapely.linestrings(lines.reshape(-1, 2, 2)))]
        return lines[np.lexsort(lines.T)]

    def bed_heights(self, x: Floats, y: Floats, slack: float) -> Floats:
        """The exact height of a corridor's bed, within `slack` metres of one; NaN elsewhere."""
        if self.beds is None or not x.size:
            return np.full(x.shape, np.nan)
        return self.beds.heights(*self.to_own(x, y), slack)

    def clipped(self, heights: Floats, x: Floats, y: Floats) -> Floats:
        """`heights` at these points, with NaN in holes and outside `tiles.clip`."""
        if self.kept is None:
            return heights
        return np.where(shapely.intersects_xy(self.kept, x, y), heights, np.nan)

    def digests(self, rect: Rect, *, whole_pages: bool = False) -> tuple[str, str]:
        """Keys for the source samples in and just around `rect`, and for what the recipe does to them.

        With `whole_pages` they cover up to a page more all round, and take no read of the store.
        """
        samples: list[object] = []
        steps: list[object] = [] if self.kept is None else [shape_in(self.kept, rect)]
        for view, (window, turn) in self.parts(rect):
            grid = view.grid
            assert isinstance(grid, EditedGrid)
            for each in (window, *view.wrapped(window)):
                paged = page_aligned(each) if whole_pages else each
                samples += [view.key, turn, grid.source.digest(paged)]
                steps.append(grid.steps_digest(each))
        return digest(samples), digest(steps)

    def paint_digest(self, rect: Rect) -> str:
        """A key for the paint in `rect` and within a splat pixel of it."""
        if self.paint is None:
            return ""
        keys: list[object] = [self.tile_cells, len(self.paint.layers), self.paint.base]
        for view, (window, turn) in self.parts(
            rect.grown(rect.width / self.tile_cells, rect.height / self.tile_cells)
        ):
            keys += [view.projection, view.cell, turn, self.paint.digest(self.views.index(view), window)]
        return digest(*keys)

    def water_digest(self, rect: Rect) -> str:
        """A key for all that decides the water in `rect`, other than the heights."""
        return digest(self.projection, self.water.digest(self.own_box(rect))) if self.water else ""

    def depths(self, rect: Rect) -> list[tuple[int, int]]:
        """The `finest_level` and `lattice_depth` of each grid that is read in `rect`."""
        return [(self.finest_level(view), self.lattice_depth(view)) for view, _ in self.parts(rect)]


def _halves(rect: Rect) -> tuple[Rect, Rect]:
    if rect.width >= rect.height:
        middle = (rect.west + rect.east) / 2
        return rect._replace(east=middle), rect._replace(west=middle)
    middle = (rect.south + rect.north) / 2
    return rect._replace(north=middle), rect._replace(south=middle)
