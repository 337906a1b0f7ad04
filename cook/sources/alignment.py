"""Give sheets whose samples line up one shared geotransform.

A file's geotransform starts at its own corner. The canonical one starts within a cell of the CRS's origin, so
it is the same for every sheet of a data set, whichever of them are present.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from cook.arrays import Floats, Ints
from cook.errors import InputError
from cook.sources.grid import GeoTransform
from cook.sources.limits import MAX_INDEX
from cook.sources.sheet import Sheet

_ROUNDING = 1e-6  # In cells: the most that a canonical geotransform may move a sample.
_SAME_GRID = 2e-3  # In cells: sheets that miss each other's grid by less have rounded headers.


def align(sheets: Sequence[Sheet]) -> list[Sheet]:
    """The same sheets in the same order, with as few distinct geotransforms as possible."""
    canonical = [_canonical(sheet) for sheet in sheets]
    numbers = np.empty((6, len(sheets)))  # The origin and strides of each of `found`.
    found: list[GeoTransform] = []
    for index in sorted(range(len(sheets)), key=lambda index: _roundness_rank(canonical[index].transform)):
        sheet = canonical[index]
        near = found if len(found) < 4 else [found[k] for k in _candidates(numbers[:, : len(found)], sheet)]
        for transform in near:
            if shift := _shift_onto(transform, sheet):
                canonical[index] = sheet if transform == sheet.transform else sheet.on(transform, *shift)
                break
        else:
            numbers[:, len(found)] = *sheet.transform.origin, *sheet.transform.across, *sheet.transform.down
            found.append(sheet.transform)
    return canonical


def _candidates(numbers: Floats, sheet: Sheet) -> Ints:
    """Which of many geotransforms have a sample near a sheet's first."""
    x, y = sheet.transform.position(sheet.window.left, sheet.window.top)  # type: ignore[arg-type]
    dx, dy, (a, b, c, d) = x - numbers[0], y - numbers[1], numbers[2:]
    indices = np.array([dx * d - dy * c, dy * a - dx * b]) / (a * d - b * c)
    return np.flatnonzero((np.abs(indices - np.rint(indices)) <= 2 * _SAME_GRID).all(axis=0))


@functools.lru_cache(1024)
def _roundness_rank(transform: GeoTransform) -> tuple[object, ...]:
    """A sort key that puts geotransforms with round strides and origins first; others snap to those."""
    numbers = (*transform.across, *transform.down, *transform.origin)
    phases = [2 * part % 1 != 0 for part in _index(transform, 0.0, 0.0)]
    return sum(_simple(stride) is None for stride in numbers[:4]), sum(phases), numbers


@functools.lru_cache(1024)
def _simple(stride: float) -> Fraction | None:
    """The small fraction, such as 1/1200, that `stride` equals to nine digits; None if there is none."""
    fraction = Fraction(stride).limit_denominator(max(1, int(min(1000 / abs(stride or 1), 1e6))))
    return fraction if abs(fraction - stride) <= abs(stride) * 1e-9 else None


def _canonical(sheet: Sheet) -> Sheet:
    own = sheet.transform
    strides = _simple_strides(own.across, own.down)
    (a, b), (c, d), (column, row) = strides.across, strides.down, _index(strides, *own.origin)
    if not max(abs(column), abs(row)) < MAX_INDEX:
        raise InputError(f"{sheet.name}: lies over {MAX_INDEX:,} cells from the origin of its coordinates")
    (columns, u), (rows, v) = _whole_and_phase(column), _whole_and_phase(row)
    origin = u * a + v * c + 0.0, u * b + v * d + 0.0
    return sheet.on(GeoTransform(origin, (a, b), (c, d), own.crs), rows, columns)


@functools.lru_cache(1024)
def _simple_strides(across: tuple[float, float], down: tuple[float, float]) -> GeoTransform:
    a, b, c, d = (float(_simple(stride) or stride) + 0.0 for stride in (*across, *down))
    return GeoTransform((0.0, 0.0), (a, b), (c, d))


def _whole_and_phase(index: float) -> tuple[int, float]:
    whole = math.floor(index + _ROUNDING)
    return whole, _rounded_phase(index - whole)


@functools.lru_cache(1024)
def _rounded_phase(phase: float) -> float:
    simple = float(Fraction(phase).limit_denominator(120))
    return simple if abs(simple - phase) <= _ROUNDING else round(phase, 6)


def _shift_onto(transform: GeoTransform, sheet: Sheet) -> tuple[int, int] | None:
    """What to add to a sheet's rows and columns to index `transform`; None if they do not line up."""
    own, (top, bottom, left, right) = sheet.transform, sheet.window
    if own == transform:
        return 0, 0
    if own.crs != transform.crs:
        return None
    shifts = set()
    for column, row in ((left, top), (right - 1, top), (left, bottom - 1), (right - 1, bottom - 1)):
        u, v = _index(transform, *own.position(column, row))  # type: ignore[arg-type]
        if abs(u - round(u)) > _SAME_GRID or abs(v - round(v)) > _SAME_GRID:
            return None
        shifts.add((round(v) - row, round(u) - column))
    return shifts.pop() if len(shifts) == 1 else None


def _index(transform: GeoTransform, x: float, y: float) -> tuple[float, float]:
    return transform.index(x, y)  # type: ignore[arg-type,return-value]
