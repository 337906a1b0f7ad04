"""One source's part of a `Patch`: its samples, and the ground between them."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.editing.edited import EditedGrid
from cook.jit import kernel
from cook.lazy import lazy
from cook.sources.surveys.survey import SurveyGrid
from cook.surface.bilinear import OVERHANG, bilinear
from cook.surface.view import Part, View
from cook.tiling import Rect

_ON_THE_LINE = 1e-7  # In cells: a sample this near a border is on it, and belongs to both sides.
_NEAR = 1024  # Cells. All the points in so small a square are cheap to project.
_LEVEL_HALO = 2  # Ground is level at a sample if all within this many cells have its height.


class Samples(NamedTuple):
    """Source samples, each at its own position in the frame."""

    x: Floats
    y: Floats
    height: Floats
    level: Bools  # Whether it lies in level ground, such as a lake or a pad; only found on request.
    source: Ints  # The index of its view.
    place: Ints  # Its index among all the samples of its patch's `grids`.

    def where(self, keep: Bools) -> "Samples":
        return Samples._make(column[keep] for column in self)


class GridSheet:
    """A window of a grid. The ground is bilinear between its samples."""

    def __init__(self, source: int, view: View, part: Part, rect: Rect | None = None) -> None:
        """It will be asked about points in `rect`, which may be far larger than the `part`."""
        self.source, self.view, self.part, self.grid = source, view, part, view.read(part.window)
        self._is_far_larger = rect and max(rect.width / view.cell[0], rect.height / view.cell[1]) > _NEAR

    @lazy
    def points(self) -> tuple[Floats, Floats, Floats]:
        """The x and y of its samples, which broadcast, and their heights."""
        return *self.view.positions(self.part), self.grid

    def at(self, x: Floats, y: Floats) -> Floats:
        return self._bilinear(self.grid, *self._index(x, y))

    def samples(self, rect: Rect, chosen: Bools | None, find_level: bool) -> Samples:
        """Their places count from its own first. `chosen` may have a flag for each."""
        rect = self.view.counted_in(self.part, rect.grown(*(size * _ON_THE_LINE for size in self.view.cell)))
        x, y, heights = self.points
        if chosen is None:
            (x, y, heights), indices = _gather(heights, x, y, rect)
        else:
            cell = np.unravel_index(indices := np.flatnonzero(chosen), heights.shape)
            x, y = (np.broadcast_to(each, heights.shape)[cell] for each in (x, y))
            (x, y, heights), inside = _gather(heights[cell], x, y, rect)
            indices = indices[inside]
        level = self._are_level(indices) if find_level else np.zeros(x.size, bool)
        return Samples(x, y, heights, level, np.full(x.size, self.source, np.int32), indices)

    def _index(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self._is_far_larger:
            return self.view.index_in(self.part, x, y)
        return self.view.index(x, y, self.part.turn)

    def _are_level(self, places: Ints) -> Bools:
        return self._is_level.take(places)

    @lazy
    def _is_level(self) -> Bools:
        """A lake is level before the geoid is added."""
        grid = self.view.grid
        if isinstance(grid, EditedGrid) and grid.geoid:
            return _find_level(grid.read_unlifted(self.part.window))
        return _find_level(self.grid)

    def _bilinear(self, values: Floats, column: Floats, row: Floats) -> Floats:
        return bilinear(values, self.part.window.top, self.part.window.left, column, row)


class SurveySheet(GridSheet):
    """A window of a survey. The ground is its triangles, and its samples are the surveyed points.

    Datums, blends and steps work on the survey's grid, and the triangles move as that does. What they have
    beyond the grid is their *detail*, which fades where the grid is levelled, smoothed or blended away.
    There the grid's own samples count too, since the ground may bend between the points.
    """

    def __init__(self, source: int, view: View, part: Part, rect: Rect | None = None) -> None:
        super().__init__(source, view, part, rect)
        assert isinstance(view.grid, EditedGrid) and isinstance(view.grid.source, SurveyGrid)
        self._edited, self._unedited, self._survey = view.grid, view.grid.source, view.grid.source.survey
        self._surveyed = self._survey.read(part.window)
        self._moved = self.grid - self._surveyed
        self._own_share = self._unedited.own_share(part.window)
        self._lost_detail = 1 - self._own_share * self._edited.kept_detail(part.window)

    @lazy
    def points(self) -> tuple[Floats, Floats, Floats]:
        column, row, heights = self.own_points
        return *self.view.position(column, row, self.part.turn), self._carried(column, row, heights)

    def at(self, x: Floats, y: Floats) -> Floats:
        column, row = np.broadcast_arrays(*self._index(x, y))
        top, bottom, left, right = self.part.window
        inside = (column >= left) & (column <= right - 1) & (row >= top) & (row <= bottom - 1)
        column, row, heights = column[inside], row[inside], np.full(inside.shape, np.nan)
        heights[inside] = self._carried(column, row, self._survey.heights(column, row, OVERHANG))
        return heights

    @lazy
    def own_points(self) -> Floats:
        """The samples' columns, rows and heights as surveyed."""
        window = self.part.window
        is_edited = self._edited.read_unlifted(window) != self._unedited.read(window)
        down, across = np.nonzero((is_edited | (self._lost_detail > 0)) & ~np.isnan(self.grid))
        column, row = (across + window.left).astype(float), (down + window.top).astype(float)
        nodes = np.array([column, row, self._survey.heights(column, row, 0.0)])
        return np.hstack([self._survey.samples(window).T, nodes[:, ~np.isnan(nodes[2])]])

    def _carried(self, column: Floats, row: Floats, heights: Floats) -> Floats:
        """Surveyed heights, moved with the grid."""
        if self._lost_detail.any():
            detail = heights - self._bilinear(self._surveyed, column, row)
            heights = heights - detail * self._bilinear(self._lost_detail, column, row)
        return heights + self._bilinear(self._moved, column, row)

    def _are_level(self, places: Ints) -> Bools:
        if not self._lost_detail.any():
            return np.zeros(places.size, bool)
        column, row, _ = self.own_points[:, places]
        return self._bilinear(np.where(self._is_level, self._lost_detail, 0), column, row) == 1


def _find_level(heights: Floats) -> Bools:
    level = np.zeros(heights.shape, bool)
    span = 2 * _LEVEL_HALO
    if min(heights.shape) <= span:
        return level
    rows = _all_of(heights[:, 1:] == heights[:, :-1], span, axis=1)
    if rows.any():
        middle = heights[:, _LEVEL_HALO:-_LEVEL_HALO]
        inner = _all_of(rows, span + 1, axis=0) & _all_of(middle[1:] == middle[:-1], span, axis=0)
        level[_LEVEL_HALO:-_LEVEL_HALO, _LEVEL_HALO:-_LEVEL_HALO] = inner
    return level


def _all_of(flags: Bools, run: int, axis: int) -> Bools:
    """Where `run` flags in a row along `axis` are all set."""
    for _ in range(run - 1):
        flags = flags[1:] & flags[:-1] if axis == 0 else flags[:, 1:] & flags[:, :-1]
    return flags


def _gather(heights: Floats, x: Floats, y: Floats, rect: Rect) -> tuple[Floats, Ints]:
    """The samples in `rect`: rows of x, y and height, and their flat indices. `x` and `y` broadcast."""
    found, indices = np.empty((3, heights.size)), np.empty(heights.size, np.int64)
    (heights, x, y), (xs, ys, zs) = np.atleast_2d(heights, x, y), found
    count = _gather_into(heights, x, y, np.array(rect, float), xs, ys, zs, indices)
    return found[:, :count], indices[:count]


@kernel
def _gather_into(
    heights: Floats, x: Floats, y: Floats, rect: Floats, xs: Floats, ys: Floats, zs: Floats, indices: Ints
) -> int:
    west, south, east, north = rect[0], rect[1], rect[2], rect[3]
    rows, columns = np.uint64(heights.shape[0]), np.uint64(heights.shape[1])  # Unsigned indices are quicker.
    x_by_row, y_by_column, count = np.uint64(len(x) > 1), np.uint64(y.shape[1] != 1), np.uint64(0)
    for i in range(rows):
        if not (y_by_column or south <= y[i, 0] <= north):
            continue
        for j in range(columns):
            px, py, z = x[i * x_by_row, j], y[i, j * y_by_column], heights[i, j]
            xs[count], ys[count], zs[count], indices[count] = px, py, z, i * columns + j
            count += np.uint64((west <= px) & (px <= east) & (south <= py) & (py <= north) & (z == z))
    return int(count)
