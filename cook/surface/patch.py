"""A small rectangle of a terrain, read once and asked many times."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.editing.edited import EditedGrid
from cook.lazy import lazy
from cook.surface.areas import covers
from cook.surface.bilinear import bilinear
from cook.surface.gather import gather
from cook.surface.view import Part, View, Views, boxes_meeting
from cook.tiling import Rect

_ON_THE_LINE = 1e-7  # In cells: a sample this near a border is on it, and belongs to both sides.
_LEVEL_HALO = 2  # Ground is level at a sample if all within this many cells have its height.
_FEW_SHEETS = 4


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


_NO_SAMPLES = Samples._make(np.empty(0, kind) for kind in (float, float, float, bool, int, int))


class _Sheet:
    def __init__(self, source: int, view: View, part: Part, first_place: int) -> None:
        self.source, self.view, self.part, self.heights = source, view, part, view.read(part.window)
        self.places = slice(first_place, first_place + self.heights.size)

    @lazy
    def positions(self) -> tuple[Floats, Floats]:
        return self.view.positions(self.part)

    @lazy
    def _is_level(self) -> Bools:
        """A lake is level before the geoid is added."""
        grid = self.view.grid
        is_lifted = isinstance(grid, EditedGrid) and grid.geoid
        return _find_level(grid.read_unlifted(self.part.window) if is_lifted else self.heights)

    def at(self, x: Floats, y: Floats) -> Floats:
        column, row = self.view.index_in(self.part, x, y)
        return bilinear(self.heights, self.part.window.top, self.part.window.left, column, row)

    def samples(self, rect: Rect, chosen: Bools | None, find_level: bool) -> Samples:
        rect = self.view.counted_in(self.part, rect.grown(*(size * _ON_THE_LINE for size in self.view.cell)))
        if chosen is None:
            (x, y, heights), indices = gather(self.heights, *self.positions, rect)
        else:
            cell = np.divmod(indices := np.flatnonzero(chosen[self.places]), self.heights.shape[1])
            x, y = (np.broadcast_to(each, self.heights.shape)[cell] for each in self.positions)
            (x, y, heights), inside = gather(self.heights[cell], x, y, rect)
            indices = indices[inside]
        level = self._is_level.take(indices) if find_level else np.zeros(x.size, bool)
        indices += self.places.start
        return Samples(x, y, heights, level, np.full(x.size, self.source, np.int32), indices)


class Patch:
    """The windows under a rectangle. Its answers do not depend on which rectangle that was."""

    def __init__(self, views: Views, kept: Any, rect: Rect) -> None:
        """`views` are the sources, the winner first, and `kept` is what holes and clipping leave, if any."""
        self._kept, self._sheets, self.size = kept, list[_Sheet](), 0
        for source, view in views.near(rect):
            for part in view.parts(rect):
                self._sheets.append(sheet := _Sheet(source, view, part, self.size))
                self.size = sheet.places.stop

    @property
    def is_empty(self) -> bool:
        return not self._sheets

    def level_height(self) -> float | None:
        """The height of all its samples, if they are of one source, all alike, and none is missing."""
        if len(self._sheets) != 1:
            return None
        heights = self._sheets[0].heights
        first = heights.item(0)
        return first + 0.0 if first == heights.item(-1) and (heights == first).all() else None

    def grids(self) -> Iterator[tuple[Floats, Floats, Floats, slice]]:
        """Each window's x and y, which broadcast, its heights and its places. Not all its samples count."""
        return ((*sheet.positions, sheet.heights, sheet.places) for sheet in self._sheets)

    def samples(self, rect: Rect, chosen: Bools | None = None, *, find_level: bool = False) -> Samples:
        """The samples in `rect` that count: those of the source that wins there, in no hole, not clipped.

        `chosen` may have a flag for each place, to take only some.
        """
        found = [_NO_SAMPLES]
        for rank, sheet in enumerate(self._sheets):
            samples = sheet.samples(rect, chosen, find_level)
            for winner in self._winners(rank):
                if winner.view is not sheet.view:
                    samples = samples.where(np.isnan(winner.at(samples.x, samples.y)))
            found.append(samples)
        samples = found[1] if len(found) == 2 else Samples(*map(np.concatenate, zip(*found, strict=True)))
        kept = self._kept
        if kept is not None and not covers(kept, rect):
            samples = samples.where(shapely.intersects_xy(kept, samples.x, samples.y))
        return samples

    def heights(self, x: Floats, y: Floats) -> Floats:
        """The bilinear surface of the source that wins; NaN off the data. Holes and clipping are ignored."""
        return self._sheets[0].at(x, y) if len(self._sheets) == 1 else self.surface(x, y)[0]

    def surface(self, x: Floats, y: Floats) -> tuple[Floats, Ints]:
        """`heights`, and the index of the source that each comes from; -1 off the data."""
        if not self._sheets:
            shape = np.broadcast_shapes(x.shape, y.shape)
            return np.full(shape, np.nan), np.full(shape, -1)
        if len(self._sheets) > _FEW_SHEETS:
            return self._surface_of_many(*np.broadcast_arrays(x, y))
        heights = self._sheets[0].at(x, y)
        source = np.full(heights.shape, self._sheets[0].source)
        for sheet in self._sheets[1:]:
            if (missing := np.isnan(heights)).any():
                heights[missing] = sheet.at(*(a[missing] for a in np.broadcast_arrays(x, y)))
                source[missing] = sheet.source
        source[np.isnan(heights)] = -1
        return heights, source

    def _surface_of_many(self, x: Floats, y: Floats) -> tuple[Floats, Ints]:
        """`surface`, asking each sheet only about the points in its box."""
        shape, order = x.shape, np.argsort(x, axis=None)
        x, y = x.ravel(), y.ravel()
        heights, source, sorted_y = np.full(x.size, np.nan), np.full(x.size, -1), y[order]
        west, south, east, north = self._boxes.T
        firsts, ends = np.searchsorted(x, west, sorter=order), np.searchsorted(x, east, "right", order)
        near = (firsts < ends) & (south <= y.max(initial=-np.inf)) & (north >= y.min(initial=np.inf))
        for rank in np.flatnonzero(near).tolist():
            strip = slice(firsts[rank], ends[rank])
            chosen = order[strip][(sorted_y[strip] >= south[rank]) & (sorted_y[strip] <= north[rank])]
            if (chosen := chosen[np.isnan(heights[chosen])]).size:
                sheet = self._sheets[rank]
                heights[chosen], source[chosen] = sheet.at(x[chosen], y[chosen]), sheet.source
        source[np.isnan(heights)] = -1
        return heights.reshape(shape), source.reshape(shape)

    def _winners(self, rank: int) -> list[_Sheet]:
        """The sheets before one that may overlap it."""
        if len(self._sheets) <= _FEW_SHEETS:
            return self._sheets[:rank]
        return [self._sheets[other] for other in boxes_meeting(self._boxes[:rank], Rect(*self._boxes[rank]))]

    @lazy
    def _boxes(self) -> Floats:
        boxes = np.array([sheet.view.outer_box for sheet in self._sheets])
        return boxes - np.outer([sheet.part.turn for sheet in self._sheets], (1, 0, 1, 0))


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
