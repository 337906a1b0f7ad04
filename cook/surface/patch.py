"""A small rectangle of a terrain, read once and asked many times."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats, Ints
from cook.lazy import lazy
from cook.surface.areas import covers
from cook.surface.sheets import GridSheet, SurveySheet
from cook.surface.sheets import Samples as Samples
from cook.surface.view import Views, boxes_meeting
from cook.tiling import Rect

_FEW_SHEETS = 4
_NO_SAMPLES = Samples._make(np.empty(0, kind) for kind in (float, float, float, bool, int, int))


class Patch:
    """The windows under a rectangle. Its answers do not depend on which rectangle that was."""

    def __init__(self, views: Views, kept: Any, rect: Rect) -> None:
        """`views` are the sources, the winner first, and `kept` is what holes and clipping leave, if any."""
        self._kept = kept
        self._sheets = [
            (SurveySheet if view.survey else GridSheet)(source, view, part, rect)
            for source, view in views.near(rect)
            for part in view.parts(rect)
        ]

    @lazy
    def _places(self) -> list[slice]:
        """Of each sheet's samples."""
        ends = accumulate((sheet.points[2].size for sheet in self._sheets), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def size(self) -> int:
        return self._places[-1].stop if self._sheets else 0

    @property
    def is_empty(self) -> bool:
        return not self._sheets

    def level_height(self) -> float | None:
        """The height of all its samples, if they are of one source, all alike, and none is missing."""
        if len(self._sheets) != 1 or self._sheets[0].view.survey:
            return None
        heights = self._sheets[0].grid
        first = heights.item(0)
        return first + 0.0 if first == heights.item(-1) and (heights == first).all() else None

    def grids(self) -> Iterator[tuple[Floats, Floats, Floats, slice]]:
        """Each window's x and y, which broadcast, its heights and its places. Not all its samples count.

        A survey's are flat arrays.
        """
        return ((*sheet.points, places) for sheet, places in zip(self._sheets, self._places, strict=True))

    def samples(self, rect: Rect, chosen: Bools | None = None, *, find_level: bool = False) -> Samples:
        """The samples in `rect` that count: those of the source that wins there, in no hole, not clipped.

        `chosen` may have a flag for each place, to take only some.
        """
        found = [_NO_SAMPLES]
        for rank, sheet in enumerate(self._sheets):
            places = self._places[rank]
            samples = sheet.samples(rect, None if chosen is None else chosen[places], find_level)
            samples.place[:] += places.start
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
        """The surface of the source that wins; NaN off the data. Holes and clipping are ignored."""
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

    def _winners(self, rank: int) -> list[GridSheet]:
        """The sheets before one that may overlap it."""
        if len(self._sheets) <= _FEW_SHEETS:
            return self._sheets[:rank]
        return [self._sheets[other] for other in boxes_meeting(self._boxes[:rank], Rect(*self._boxes[rank]))]

    @lazy
    def _boxes(self) -> Floats:
        boxes = np.array([sheet.view.outer_box for sheet in self._sheets])
        return boxes - np.outer([sheet.part.turn for sheet in self._sheets], (1, 0, 1, 0))
