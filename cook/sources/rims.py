"""Find samples at the rim of a DEM that lie impossibly far from the ground beside them.

A collar is one undeclared value round the ground. A halo is a rim that was resampled against nodata, so that
its values lie anywhere between that and the ground. A real coast is neither: somewhere it is gentle.
"""

import operator
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.sources.grid import Window

_WIDEST_HALO = 7  # Samples.
_COLLAR_SHARE = 0.75  # Of a collar's edge, which must be impossible.
_HALO_SHARE = 0.005  # A halo may lie along only part of an edge.


def _reach(shape: tuple[int, int]) -> int:
    """How many samples in from the rim the ground is read."""
    return min(_WIDEST_HALO, max(1, min(shape) // 4))


class Cliffs(NamedTuple):
    """The greatest believable steps from the ground to a sample at its rim, in stored units."""

    fall: float
    fall_all_round: float  # Less is believed of a cliff that goes right round the data.
    rise: float  # More is believed of a rise, which may be a tower.
    tolerance: float  # In a halo, a sample that is further than this from the ground is spoilt.

    @classmethod
    def of(cls, cell: float, step: float) -> "Cliffs":
        """`cell` is the metres between samples, and `step` the metres in a stored unit."""
        fall = max(300, 50 * cell)
        all_round = max(20, min(200 * cell, 300), 20 * cell)
        return cls(*(metres / step for metres in (fall, all_round, max(1000, fall), max(2, 3 * cell))))

    def tally(self, rim: Floats | float, ground: Floats, inward: Floats) -> Ints:
        """How many steps there are, how many are impossible, and how many would be so all round.

        A step counts if it does to each row of `ground`, so that a tower further in is no evidence. Nor is
        steep ground: where the rows of `inward` are far apart too, two steps are cancelled.
        """
        low, high = np.fmin.reduce(ground), np.fmax.reduce(ground)
        fall, inner_step = low - rim, abs(np.diff(inward, axis=0)).min(axis=0)
        is_spike = (rim - high > self.rise) & (np.abs(rim) > abs(high))
        counts = (
            np.count_nonzero(is_spike | (fall > limit)) - 2 * np.count_nonzero(inner_step > limit / 2)
            for limit in (self.fall, self.fall_all_round)
        )
        return np.array([fall.size, *counts])


class Rims(NamedTuple):
    collars: tuple[float, ...] = ()
    halo_at_voids: bool = False
    halo_at_border: bool = False


@dataclass
class _Edge:
    """The edge between the ground and the samples that hold one value."""

    collar: Ints = field(default_factory=lambda: np.zeros(3, int))  # `Cliffs.tally` of the value itself...
    halo: Ints = field(default_factory=lambda: np.zeros(3, int))  # ...and of the samples next to it.
    is_open: bool = False  # Whether the value reaches the border or a void.
    rows: set[int] = field(default_factory=set)  # Its first and last in each piece.
    columns: set[int] = field(default_factory=set)


class RimSurvey:
    """Looks through a raster piece by piece. A collar is 0, its first value, its lowest or its highest."""

    def __init__(self, shape: tuple[int, int], cliffs: Cliffs) -> None:
        self._shape, self._cliffs = shape, cliffs
        self._depths = np.arange(4) * _reach(shape)  # Of the rim, the ground, and two points further in.
        self._edges: dict[float, _Edge] = defaultdict(_Edge)
        self._voids, self._border = _Edge(), _Edge()
        self._corners: list[float] = []

    def add(self, window: Window, values: Floats) -> None:
        rows, columns = self._shape
        ends = [0] * (window.top == 0) + [-1] * (window.bottom == rows)
        sides = [0] * (window.left == 0) + [-1] * (window.right == columns)
        self._corners += [float(values[row, column]) for row in ends for column in sides]
        border = [self._inward(values, end) for end in ends] + [
            self._inward(values.T, side) for side in sides
        ]
        for lines in border:
            self._border.halo += self._cliffs.tally(lines[0], lines[1:3], lines[1:])

        least, most = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
        self._trace(self._voids, np.nan, np.isnan(values), window, values)
        for value in {0.0, *self._corners[:1], least, most}:
            if least <= value <= most:
                edge = self._edges[value]
                edge.is_open |= any(value in lines[0] for lines in border)
                self._trace(edge, value, values == value, window, values)

    def result(self) -> Rims:
        values = self._edges.keys()
        suspects = values & {0.0, *self._corners[:1], min(values, default=0), max(values, default=0)}
        collars = tuple(filter(self._is_collar, sorted(suspects)))
        at_voids = self._has_halo(self._voids, np.nan) or any(
            self._has_halo(self._edges[v], v) for v in collars
        )
        at_border = not (collars or at_voids) and self._has_halo(self._border, np.nan)
        return Rims(collars, at_voids, at_border)

    def _inward(self, values: Floats, end: int) -> Floats:
        """The first or last row, and those at the other `_depths` from it."""
        rows = np.minimum(self._depths, len(values) - 1)
        return values[rows if end == 0 else -1 - rows]

    def _trace(self, edge: _Edge, value: float, held: Bools, window: Window, values: Floats) -> None:
        """Step off the `held` samples in each direction, and count what is met."""
        if not held.any():
            return
        around = np.pad(held, 1, constant_values=True)
        enclosed = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
        row, column = np.divmod(np.flatnonzero(held & ~enclosed), held.shape[1])
        if not row.size:
            return
        edge.rows |= {window.top + int(row.min()), window.top + int(row.max())}
        edge.columns |= {window.left + int(column.min()), window.left + int(column.max())}

        down, across = np.array([[[-1], [1], [0], [0]], [[0], [0], [-1], [1]]])
        met = [(row + steps * down, column + steps * across) for steps in 1 + self._depths]
        lines = np.array([values.take(np.ravel_multi_index(at, held.shape, "clip")) for at in met])
        edge.is_open |= bool(np.isnan(lines[0]).any())
        lines[lines == value] = np.nan
        lines = lines[:, ~np.isnan(lines[0] + lines[1])]
        edge.halo += self._cliffs.tally(lines[0], lines[1:3], lines[1:])
        lines = lines[:, ~np.isnan(lines[2])]  # A line that only grazes the data may never leave a halo.
        edge.collar += self._cliffs.tally(value, lines[2:3], lines[1:])

    def _is_collar(self, value: float) -> bool:
        edge = self._edges[value]
        steps, impossible, all_round = edge.collar
        is_far = (all_round if self._frames(edge, value) else impossible) > _COLLAR_SHARE * steps
        return bool(edge.is_open and is_far and steps > 4)  # A lone sample has four.

    def _has_halo(self, edge: _Edge, value: float) -> bool:
        steps, impossible, all_round = edge.halo
        return bool(impossible > _HALO_SHARE * steps or (self._frames(edge, value) and all_round > steps / 4))

    def _frames(self, edge: _Edge, value: float) -> bool:
        """Whether the data spans most of the raster, yet `value` or a void holds opposite corners."""
        spans = (max(some, default=0) - min(some, default=0) for some in (edge.rows, edge.columns))
        held = [bool(corner == value or np.isnan(corner)) for corner in self._corners]
        is_flanked = any(map(operator.and_, held, reversed(held)))
        return is_flanked and all(span > 0.7 * side for span, side in zip(spans, self._shape, strict=True))


class Halo(NamedTuple):
    """Removes a halo. The result does not depend on the window."""

    whole: Window
    at_border: bool
    tolerance: float

    def around(self, window: Window) -> Window:
        """What must be read to trim `window`."""
        margin = 4 * _reach(self.whole.shape) + 1
        return window.grown(margin, margin).clipped(self.whole)

    def trim(self, values: Floats) -> None:
        """Void the spoilt samples, and those near them that lie no further from the void."""
        from scipy import ndimage

        is_data = np.pad(~np.isnan(values), 1, constant_values=not self.at_border)
        if is_data.all():
            return
        reach, depth = _reach(self.whole.shape), ndimage.distance_transform_cdt(is_data)[1:-1, 1:-1]
        low = ndimage.minimum_filter(np.where(depth > reach, values, np.inf), 4 * reach + 1)
        high = ndimage.maximum_filter(np.where(depth > reach, values, -np.inf), 4 * reach + 1)
        spoilt = (values < low - self.tolerance) | (values > high + self.tolerance)
        values[depth <= ndimage.maximum_filter(depth * spoilt, 2 * reach + 1)] = np.nan
