"""A check on ESRI ASCII grids. GDAL reads them, but takes any word for 0 and ignores values left over."""

import re
from typing import BinaryIO

from formats.errors import FormatError

_HEADER = re.compile(
    rb"\s*(ncols|nrows|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value)\s+(\S+)", re.IGNORECASE
)
_NUMBER = re.compile(rb"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)|null", re.IGNORECASE)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CHUNK = 1 << 20
_LONGEST = 500  # Characters in a value.


def check(file: BinaryIO, rows: int, columns: int) -> None:
    """Refuse a grid that has anything but `rows` × `columns` numbers after its header."""
    text = file.read(_CHUNK)
    start = 0
    while entry := _HEADER.match(text, start):
        if not _NUMBER.fullmatch(entry[3][:_LONGEST]):
            raise FormatError(f"{entry[1].decode()}: expected a number, found {_show(entry[3])}")
        start = entry.end()
    text, count = text[start:], 0
    while text:
        more = file.read(_CHUNK)
        words = (
            text.translate(_DIGITS_AS_ZERO).split()
            if more
            else text.rstrip(b"\x1a\0").translate(_DIGITS_AS_ZERO).split()
        )
        unfinished = words.pop() if more and words and not text[-1:].isspace() else b""
        # With all digits alike there are few different words, so few to match.
        if bad := {word for word in {*words} if len(word) > _LONGEST or not _NUMBER.fullmatch(word)}:
            index = next(index for index, word in enumerate(words) if word in bad)
            row, column = divmod(count + index, columns)
            raise FormatError(
                f"row {row}, column {column}: expected a number, found {_show(text.split()[index])}"
            )
        count += len(words)
        text = text[len(text) - min(len(unfinished), _LONGEST + 1) :] + more
    if count != rows * columns:
        raise FormatError(
            f"expected ncols × nrows = {columns} × {rows} = {rows * columns} heights, found {count}"
        )


def _show(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace"))
