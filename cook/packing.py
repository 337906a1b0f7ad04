"""Named arrays as the bytes of an entry in the store.

An entry is a checksum, a line of JSON that describes the arrays, and their bytes, filtered and compressed.
The filter takes differences along an array's last two axes, zigzag-codes them, and puts the bytes of like
significance together. Neighbouring heights share their leading bits, so this about halves the size of a grid.
"""

import json

import deflate
import numpy as np
import pyarrow

from cook.arrays import Array, Bytes
from cook.jit import kernel


def pack(arrays: dict[str, Array]) -> bytes:
    data, start = np.empty(sum(array.nbytes for array in arrays.values()), np.uint8), 0
    for array in arrays.values():
        part = data[start : start + array.nbytes]
        if _is_filtered(array):
            _filter(_grids(array.copy()), part.reshape(array.itemsize, -1))
        else:
            part[:] = array.ravel().view(np.uint8)
        start += array.nbytes
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header, body = json.dumps([data.size, layout]).encode() + b"\n", pyarrow.compress(data, "zstd")
    return b"".join([deflate.crc32(body, deflate.crc32(header)).to_bytes(4), header, body])


def unpack(entry: bytes) -> dict[str, Array]:
    """Raises ValueError if the entry is damaged."""
    view = memoryview(entry)
    if len(entry) <= 4 or deflate.crc32(view[4:]).to_bytes(4) != entry[:4]:
        raise ValueError("damaged")
    end = entry.index(b"\n", 4)
    size, layout = json.loads(entry[4:end])
    data, arrays = np.frombuffer(pyarrow.decompress(view[end + 1 :], size, "zstd"), np.uint8), {}
    for name, dtype, shape in layout:
        array = arrays[name] = np.empty(shape, dtype)
        part, data = data[: array.nbytes], data[array.nbytes :]
        if _is_filtered(array):
            _unfilter(part.reshape(array.itemsize, -1), _grids(array))
        else:
            array.ravel().view(np.uint8)[:] = part
    return arrays


def _is_filtered(array: Array) -> bool:
    return array.itemsize > 1 and array.ndim > 0 and array.size > 0


def _grids(array: Array) -> Array:
    """A contiguous array's bits as signed integers, by [grid, row, column]."""
    return array.view(f"<i{array.itemsize}").reshape(-1, *(1, *array.shape)[-2:])


@kernel
def _filter(words: Array, planes: Bytes) -> None:
    """`planes` gets each word's first byte, then its second, and so on. It spoils `words`."""
    grids, rows, columns = words.shape
    for grid in range(grids):
        for row in range(rows - 1, -1, -1):
            line, above = words[grid, row], words[grid, row - 1]
            for k in range(columns if row else 0):
                line[k] -= above[k]
            before = 0
            for k in range(columns):
                line[k], before = line[k] - before, line[k]
            for k in range(columns):
                line[k] = (line[k] << 1) ^ (line[k] >> 63)
            start = (grid * rows + row) * columns
            for byte in range(len(planes)):
                plane = planes[byte, start : start + columns]
                for k in range(columns):
                    plane[k] = line[k] >> 8 * byte


@kernel
def _unfilter(planes: Bytes, words: Array) -> None:
    grids, rows, columns = words.shape
    magnitude = (1 << 8 * len(planes) - 1) - 1  # The bits of a word but its sign.
    for grid in range(grids):
        for row in range(rows):
            line, above = words[grid, row], words[grid, row - 1]
            start = (grid * rows + row) * columns
            for byte in range(len(planes)):
                plane = planes[byte, start : start + columns]
                for k in range(columns):
                    line[k] = (line[k] if byte else 0) | np.int64(plane[k]) << 8 * byte
            total = 0
            for k in range(columns):
                total += (line[k] >> 1 & magnitude) ^ -(line[k] & 1)
                line[k] = total
            for k in range(columns if row else 0):
                line[k] += above[k]
