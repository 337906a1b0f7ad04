"""Heightmaps that are plain arrays: RAW files, which have no header, and numpy's `.npy`."""

import math
import warnings
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from formats.errors import FormatError


class ArrayLayout(NamedTuple):
    """Where a file keeps its samples."""

    dtype: np.dtype[Any]
    shape: tuple[int, int]  # Rows, columns.
    start: int = 0
    by_columns: bool = False


def raw_layout(size: int, dtype: np.dtype[Any], width: int | None, depth: int | None) -> ArrayLayout:
    """The layout of a RAW file of `size` bytes. Given neither side, it is square."""
    count = size // dtype.itemsize
    if width is None:
        width = max(2, round(count / depth if depth else math.sqrt(count)))
        depth = depth or width
    depth = depth or max(2, round(count / width))
    return _filling(size, ArrayLayout(dtype, (depth, width)))


def npy_layout(file: BinaryIO, size: int) -> ArrayLayout:
    """The layout of an open .npy file of `size` bytes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            old = npy.read_magic(file) == (1, 0)
            shape, by_columns, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    except Exception:  # numpy passes on whatever Python's parser raises for a damaged header.
        raise FormatError("is not a numpy .npy file, or its header is damaged or cut short") from None
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise FormatError(f"holds values of type {dtype.str}; expected integers or floats")
    if len(sides := [n for n in shape if n != 1]) != 2 or min(sides) < 2:
        raise FormatError(f"has the shape {shape!r:.60}; expected rows and columns, at least 2 × 2")
    return _filling(size, ArrayLayout(dtype, (sides[0], sides[1]), file.tell(), by_columns))


def _filling(size: int, layout: ArrayLayout) -> ArrayLayout:
    rows, columns = layout.shape
    if size != (wanted := layout.start + rows * columns * layout.dtype.itemsize):
        raise FormatError(
            f"expected {wanted} bytes for {columns} × {rows} samples of {layout.dtype.name}, found {size}"
        )
    return layout


def read(file: BinaryIO, layout: ArrayLayout, top: int, bottom: int, left: int, right: int) -> NDArray[Any]:
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded, all within the array."""
    if layout.by_columns:
        transposed = layout._replace(shape=layout.shape[::-1], by_columns=False)
        return read(file, transposed, left, right, top, bottom).T
    window = np.empty((bottom - top, right - left), layout.dtype)
    for row, out in enumerate(window, top):
        file.seek(layout.start + (row * layout.shape[1] + left) * window.itemsize)
        if file.readinto(out) != out.nbytes:  # type: ignore[attr-defined]
            raise FormatError(f"ends in row {row}")
    return window
