"""A check on ESRI ASCII grids.

GDAL reads them, but takes any word for 0, ignores values left over, and puts a grid whose header lacks
a corner at the origin.
"""

import codecs
import re
from typing import IO

from formats.errors import FormatError

_HEADER = re.compile(rb"\s*(ncols|nrows|[xy]ll(?:corner|center)|cellsize|d[xy]|nodata_value)\s+(\S+)", re.I)
_NUMBER = re.compile(rb"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|nan|NaN|-?inf|null")
_CORNERS = ({b"xllcorner", b"yllcorner"}, {b"xllcenter", b"yllcenter"})
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CHUNK = 1 << 20
_LONGEST = 498  # Characters in a value.


def check_start(head: bytes) -> None:
    """Refuse a file that is such a grid but for its first bytes, which keep GDAL from knowing it."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        if _HEADER.match(head[2:].replace(b"\0", b"")):
            raise FormatError("is an ASCII grid saved as UTF-16; save it as plain ASCII")
    elif _HEADER.match(head.removeprefix(codecs.BOM_UTF8)) and not head[:1].isalpha():
        raise FormatError("has a byte order mark or white space before its header; save it without")


def check(file: IO[bytes], rows: int, columns: int) -> None:
    """Refuse a grid that has anything but a whole header and `rows` × `columns` numbers."""
    text, count = _after_header(file.read(_CHUNK)), 0
    while text:
        more = file.read(_CHUNK)
        if not more:
            text = text.rstrip(b"\x1a\0")  # DOS marks the end of a file.
        words = text.translate(_DIGITS_AS_ZERO).split()  # With all digits alike, few words differ.
        unfinished = words.pop() if more and words and not text[-1:].isspace() else b""
        if bad := {word for word in {*words} if not _is_number(word)}:
            index = next(index for index, word in enumerate(words) if word in bad)
            row, column = divmod(count + index, columns)
            raise FormatError(
                f"row {row}, column {column}: expected a number, found {_show(text.split()[index])}; "
                "for no data write the header's NODATA_value"
            )
        count += len(words)
        text = text[len(text) - min(len(unfinished), _LONGEST + 1) :] + more
    if count != rows * columns:
        raise FormatError(
            f"expected ncols × nrows = {columns} × {rows} = {rows * columns} heights, found {count}"
        )


def _after_header(text: bytes) -> bytes:
    keys, start = set[bytes](), 0
    while entry := _HEADER.match(text, start):
        key, value = entry[1].lower(), entry[2]
        if not _is_number(value):
            raise FormatError(f"{key.decode()}: expected a number, found {_show(value)}")
        if key in (b"cellsize", b"dx", b"dy") and value.startswith(b"-"):
            raise FormatError(f"{key.decode()}: expected a positive number, found {_show(value)}")
        keys.add(key)
        start = entry.end()
    if {key for key in keys if b"ll" in key[1:3]} not in _CORNERS:
        raise FormatError("its header needs xllcorner and yllcorner, or else xllcenter and yllcenter")
    return text[start:]


def _is_number(word: bytes) -> bool:
    return len(word) <= _LONGEST and bool(_NUMBER.fullmatch(word))


def _show(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace"))
