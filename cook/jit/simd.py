"""SIMD on eight lanes, which LLVM maps to the widest vector instructions of the processor.

Its auto-vectoriser only pays off on long loops, and most of ours are short. Each lane computes exactly what
scalar code would. Lanes support +, −, × and ÷, with lanes or a float on the right. The bodies here, on numpy
arrays, define what `simd_lowering` must emit.
"""

import numpy as np

from cook.arrays import Array

LANES = 8


def load_lanes(array: Array, start: int) -> Array:
    """Eight values of a flat array, which must hold that many from `start`."""
    return array[start : start + LANES].copy()


def load_rows(table: Array, rows: Array, start: int) -> tuple[Array, ...]:
    """The columns of a flat `table` that is four wide, in the eight rows that `rows` lists from `start`."""
    return tuple(table[4 * load_lanes(rows, start) + column] for column in range(4))


def load_run(table: Array, first: int) -> tuple[Array, ...]:
    """Likewise, in the eight rows from `first`."""
    return load_rows(table, first + np.arange(LANES), 0)


def same_lanes(value: float) -> Array:
    return np.full(LANES, value)


def store_lanes(array: Array, start: int, values: Array) -> None:
    array[start : start + LANES] = values


def fill_lanes(array: Array, start: int, value: float) -> None:
    array[start : start + LANES] = value


def at_least(left: Array, right: Array | float) -> int:
    """A bit for each lane, set where left ≥ right."""
    return int(np.packbits(left >= right, bitorder="little")[0])


def absolute(values: Array) -> Array:
    return np.abs(values)


def greater(left: Array, right: Array | float) -> Array:
    return np.where(left > right, left, right)


def lesser(left: Array, right: Array | float) -> Array:
    return np.where(left < right, left, right)


def greatest_lane(values: Array) -> float:
    return float(values.max())


def lane_sum(values: Array) -> float:
    """The halves are added, then their halves, so every processor rounds alike."""
    return float(values.reshape(2, 2, 2).sum(axis=0).sum(axis=0).sum())


def where(bits: int, values: Array | float, others: Array | float) -> Array:
    """`values` in the lanes whose bits are set, and `others` in the rest."""
    return np.where(bits >> np.arange(LANES) & 1, values, others)


def lowest_bit(bits: int) -> int:
    return int(bits & -bits).bit_length() - 1
