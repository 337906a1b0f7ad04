"""Heightmaps that are plain arrays: RAW files, which have no header, and numpy's `.npy`."""

import ast
import math
import re
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError

NPY_HEAD_BYTES = 4096  # Enough of an .npy file to hold the header of any plain array.


class Layout(NamedTuple):
    """Where a file keeps its samples."""

    dtype: np.dtype[Any]
    shape: tuple[int, int]  # Rows, columns.
    start: int = 0
    by_columns: bool = False


def raw_layout(size: int, dtype: np.dtype[Any], width: int | None, depth: int | None) -> Layout:
    """The layout of a RAW file of `size` bytes. Given neither side, it is square."""
    count = size // dtype.itemsize
    if width is None:
        width = max(2, round(count / depth if depth else math.sqrt(count)))
        depth = depth or width
    depth = depth or max(2, round(count / width))
    return _filling(size, Layout(dtype, (depth, width)))


def npy_layout(head: bytes, size: int) -> Layout:
    """The layout of an .npy file of `size` bytes, from its first `NPY_HEAD_BYTES`."""
    if head[:6] != b"\x93NUMPY" or head[6:7] not in (b"\1", b"\2", b"\3"):
        raise FormatError("is not a numpy .npy file")
    text = 10 if head[6] == 1 else 12
    start = text + int.from_bytes(head[8:text], "little")
    header = _literal(head[text:start]) if start <= len(head) else None
    if not isinstance(header, dict) or header.keys() != {"descr", "fortran_order", "shape"}:
        raise FormatError("its header is damaged or cut short")
    kind, shape = header["descr"], header["shape"]
    if not (isinstance(kind, str) and re.fullmatch(r"[<>|=]([iu][1248]|f[248])", kind)):
        raise FormatError(f"holds values of type {kind!r:.40}; expected integers or floats")
    sides = [n for n in shape if n != 1] if isinstance(shape, tuple) else []
    if len(sides) != 2 or not all(type(n) is int and n >= 2 for n in sides):
        raise FormatError(f"has the shape {shape!r:.60}; expected rows and columns, at least 2 × 2")
    return _filling(size, Layout(np.dtype(kind), (sides[0], sides[1]), start, bool(header["fortran_order"])))


def _literal(text: bytes) -> object:
    if b"\\" in text:  # No plain header has one, and a bad escape makes Python warn.
        return None
    try:
        return ast.literal_eval(text.decode("ascii").strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _filling(size: int, layout: Layout) -> Layout:
    rows, columns = layout.shape
    if size != (wanted := layout.start + rows * columns * layout.dtype.itemsize):
        raise FormatError(
            f"expected {wanted} bytes for {columns} × {rows} samples of {layout.dtype.name}, found {size}"
        )
    return layout


def read(file: BinaryIO, layout: Layout, top: int, bottom: int, left: int, right: int) -> NDArray[Any]:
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
