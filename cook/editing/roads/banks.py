"""Cuttings and embankments: the slopes from a bed's edges to the ground, and where they move it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.editing.edited import EditedGrid
from cook.editing.ground import EditedSurface
from cook.editing.patch import HeightPatch
from cook.editing.roads.pavement import Pavement
from cook.editing.roads.polylines import Polylines, offsets_of
from cook.editing.segments import PointSquares
from cook.sources.grid import Window
from cook.store import Arrays, Store
from cook.tiling import Rect
from cook.workspace import digest

_MIRROR = np.array([1, 1, -1])  # A cutting is an embankment upside down.
_LOWEST_WALL = 0.5  # Metres.

_PAGE = 128
# A footprint keeps an edit from recooking tiles that the banks could reach, but do not. It is found if...
_WIDE = 16  # ...the banks may be this many cells wide,
_MOST_SAMPLES = 2048**2  # ...and there are no more samples than this around the beds, since builds hash them.


class Wall(NamedTuple):
    """A point where a bank reaches its greatest width without having met the ground."""

    x: float
    y: float
    height: float
    label: str


@dataclass(frozen=True)
class Banks:
    slope: float
    width: float  # The most metres from the bed.
    rounding: float = 0  # Metres of height over which the foot and the top of a cutting are rounded.
    straight: float = math.inf  # Metres from the bed beyond which a bank steepens, until it meets the ground.

    def shape(self, pavement: Pavement, x: Floats, y: Floats, ground: Floats) -> Floats:
        """The ground, held between the slopes that rise and fall from the edges. Cut overrides fill."""
        start, end = pavement.edges(pavement.near(Rect.around_known(x, y), self.width))
        squares, rounding = PointSquares(x, y, self.width, pavement.space), self.rounding
        ground = squares.split(ground)
        filled = self._raised(squares, ground, start, end, 0)
        cutting = -self._raised(squares, -(filled + rounding), start * _MIRROR, end * _MIRROR, rounding)
        if not rounding:
            return squares.join(cutting)
        overlap = np.where(
            cutting < filled + rounding, np.maximum(1 - np.abs(cutting - filled) / rounding, 0), 0
        )
        fillet = np.where(filled > ground, 0, rounding / 4 * overlap**2)  # A quadratic smooth minimum.
        return squares.join(np.minimum(filled, cutting) - fillet)

    def walls(
        self, pavement: Pavement, ground: Callable[[Floats, Floats], Floats], step: float
    ) -> list[Wall]:
        """Return the highest wall beside each feature, highest first, looking every `step` metres."""
        if not self.width:
            return []
        space, found = pavement.space, dict[str, Wall]()
        start, end, quad = pavement.all_edges
        edges = Polylines.of_segments(start, end, space).subdivided(step)
        dx, dy = offsets_of(start, end, space)
        outward = (np.array([dy, -dx]) / np.maximum(np.hypot(dx, dy), 1e-12))[:, edges.owner]
        outward = outward * self.width / np.reshape(space.scale(edges.points[:, 1]), (2, -1))
        inside, outside = (edges.points[:, :2].T + outward * share for share in (0.999, 1.001))
        heights = ground(*inside)
        far = np.flatnonzero(np.abs(heights - edges.points[:, 2]) > self.slope * self.width + _LOWEST_WALL)
        if not far.size:
            return []
        within, beyond = (self.shape(pavement, x[far], y[far], heights[far]) for x, y in (inside, outside))
        walls = np.abs(within - beyond)
        for i in np.argsort(-walls)[: np.count_nonzero(walls > _LOWEST_WALL)]:
            label = pavement.labels[pavement.pieces[quad[edges.owner[far[i]]]]]
            found.setdefault(label, Wall(inside[0, far[i]], inside[1, far[i]], walls[i], label))
        return list(found.values())

    def _raised(
        self, squares: PointSquares, ground: Floats, start: Floats, end: Floats, rounding: float
    ) -> Floats:
        """Return the ground raised to the slopes that fall from the edges."""

        def fall(metres: Floats) -> Floats:
            drop = metres * self.slope
            if rounding:
                drop = np.hypot(drop.clip(0), rounding) - rounding
            if self.straight < math.inf:
                drop += (metres - self.straight).clip(0) ** 2 / self.straight
            return drop

        ground, tops = ground.copy(), np.maximum(start[:, 2], end[:, 2])
        lowest = np.fmin.reduce(ground, axis=1)
        for i, j, least, _ in squares.near(start, end):
            # Most slopes pass far below a square's ground, so its points need not be measured.
            binds = (tops[j] - fall(least) > lowest[i]) & (least <= self.width)
            a, b = start[j[binds]], end[j[binds]]
            for some, indices, metres, along in squares.measure(i[binds], a, b):
                bank = a[some, 2:] + along * (b[some, 2:] - a[some, 2:]) - fall(metres)
                within = (metres <= self.width) & (bank > ground.take(indices))
                np.maximum.at(ground.reshape(-1), indices[within], bank[within])
        return ground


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
        for page in (page.clipped(grid.extent) for page in window.squares(_PAGE)):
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
    return {"box": np.reshape(Rect.around(x[moved], y[moved]) if moved.any() else (), (-1, 4))}
