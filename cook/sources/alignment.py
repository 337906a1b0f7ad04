"""Put sheets whose samples line up on one lattice.

A file's own lattice starts at its corner. Its canonical one starts next to the origin of the CRS, so it
is the same for every sheet of a survey, whichever of them are present.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

from cook.errors import InputError
from cook.sources.grid import GeoTransform
from cook.sources.limits import MAX_INDEX
from cook.sources.sheet import Sheet

_NOISE = 1e-6  # In cells: rounding to a canonical lattice moves a sample no further.
_SLACK = 2e-3  # In cells: a sheet this near another's lattice is on it, and its header lost digits.


def align(sheets: Sequence[Sheet]) -> list[Sheet]:
    """The same sheets in the same order, on as few lattices as hold them."""
    canonical = [_canonical(sheet) for sheet in sheets]
    transforms: list[GeoTransform] = []
    for index in sorted(range(len(sheets)), key=lambda index: _plainness(canonical[index].transform)):
        sheet = canonical[index]
        for transform in transforms:
            if shift := _shift_onto(transform, sheet):
                canonical[index] = sheet.on(transform, *shift)
                break
        else:
            transforms.append(sheet.transform)
    return canonical


@functools.lru_cache(1024)
def _plainness(transform: GeoTransform) -> tuple[object, ...]:
    """Sorts first the lattices that were written without loss, for the others to join."""
    numbers = (*transform.across, *transform.down, *transform.origin)
    phases = [2 * part % 1 != 0 for part in _index(transform, 0.0, 0.0)]
    return sum(_simple(step) is None for step in numbers[:4]), sum(phases), numbers


@functools.lru_cache(1024)
def _simple(step: float) -> Fraction | None:
    """The small fraction, such as 1/1200, that `step` was meant to be."""
    fraction = Fraction(step).limit_denominator(max(1, int(min(1000 / abs(step or 1), 1e6))))
    return fraction if abs(fraction - step) <= abs(step) * 1e-9 else None


def _canonical(sheet: Sheet) -> Sheet:
    own = sheet.transform
    a, b, c, d = (float(_simple(step) or step) + 0.0 for step in (*own.across, *own.down))
    column, row = _index(GeoTransform((0.0, 0.0), (a, b), (c, d)), *own.origin)
    if not max(abs(column), abs(row)) < MAX_INDEX:
        raise InputError(f"{sheet.name}: lies over {MAX_INDEX:,} cells from the origin of its coordinates")
    (columns, u), (rows, v) = _whole_and_phase(column), _whole_and_phase(row)
    origin = u * a + v * c + 0.0, u * b + v * d + 0.0
    return sheet.on(GeoTransform(origin, (a, b), (c, d), own.crs), rows, columns)


def _whole_and_phase(index: float) -> tuple[int, float]:
    whole = math.floor(index + _NOISE)
    phase = index - whole
    simple = float(Fraction(phase).limit_denominator(120))
    return whole, simple if abs(simple - phase) <= _NOISE else round(phase, 6)


def _shift_onto(transform: GeoTransform, sheet: Sheet) -> tuple[int, int] | None:
    """What to add to a sheet's rows and columns to put it on `transform`; None if its samples miss that."""
    own, (top, bottom, left, right) = sheet.transform, sheet.window
    if own == transform:
        return 0, 0
    if own.crs != transform.crs:
        return None
    shifts = set()
    for column, row in ((left, top), (right - 1, top), (left, bottom - 1), (right - 1, bottom - 1)):
        u, v = _index(transform, *own.position(column, row))  # type: ignore[arg-type]
        if abs(u - round(u)) > _SLACK or abs(v - round(v)) > _SLACK:
            return None
        shifts.add((round(v) - row, round(u) - column))
    return shifts.pop() if len(shifts) == 1 else None


def _index(transform: GeoTransform, x: float, y: float) -> tuple[float, float]:
    return transform.index(x, y)  # type: ignore[arg-type,return-value]
