"""ESRI and GRASS ASCII grids.

GDAL reads a plain ESRI grid by window, but takes any word for 0, ignores values left over, and puts a grid
whose header lacks a corner at the origin, so `check` reads it first. `decode` is for the rest: grids with a
byte order mark, which GDAL refuses, and those of GRASS, whose `*` and multiplier it ignores.
"""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError
from formats.text import decode_any_text

_HEADER = re.compile(rb"\s*(ncols|nrows|[xy]ll(?:corner|center)|cellsize|d[xy]|nodata_value)\s+(\S+)", re.I)
_GRASS = re.compile(rb"\s*(north|south|east|west|rows|cols|null|type|multiplier|proj|zone)\s*:\s*(\S+)", re.I)
_DEGREES = re.compile(rb"(\d+(?::\d+){0,2}(?:\.\d*)?)([NSEW])", re.I)
_NUMBER = re.compile(rb"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|nan|NaN|-?inf|null")
_CORNERS = ({b"xllcorner", b"yllcorner"}, {b"xllcenter", b"yllcenter"})
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CHUNK = 1 << 20
_LONGEST = 498  # Characters in a value.


class AsciiGrid(NamedTuple):
    values: NDArray[np.float64]  # North row first.
    transform: tuple[float, float, float, float]  # x and y of the first cell's centre, and a cell's size.
    nodata: float | None
    multiplier: float = 1.0


def needs_decoding(head: bytes) -> bool:
    """Whether a file that starts with `head` is an ASCII grid that GDAL would refuse or misread."""
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return bool(_GRASS.match(text) or (_HEADER.match(text) and not head[:2].isalpha()))


def decode(data: bytes) -> AsciiGrid:
    data = decode_any_text(data).encode()
    if _GRASS.match(data):
        return _decode_grass(data)
    header, body = _split_header(data)
    numbers = {key.decode(): _to_float(value) for key, value in header.items()}
    dx, dy = (numbers.get(key, numbers.get("cellsize", 0.0)) for key in ("dx", "dy"))
    values = _values(body, numbers.get("nrows"), numbers.get("ncols"), dx, dy)
    x, y = (
        numbers.get(f"{a}llcenter", numbers.get(f"{a}llcorner", 0) + d / 2) for a, d in (("x", dx), ("y", dy))
    )
    return AsciiGrid(values, (x, y + dy * (len(values) - 1), dx, dy), numbers.get("nodata_value"))


def _decode_grass(data: bytes) -> AsciiGrid:
    header, start = {"multiplier": b"1", "null": b"*"}, 0
    while entry := _GRASS.match(data, start):
        header[entry[1].decode().lower()], start = entry[2], entry.end()
    keys = "north", "south", "east", "west", "rows", "cols", "multiplier"
    north, south, east, west, rows, columns, multiplier = (
        _grass_number(key, header.get(key, b"")) for key in keys
    )
    nodata = _to_float(header["null"]) if _is_number(header["null"]) else None
    null = rb"\*" if nodata is not None else rb"\*|" + re.escape(header["null"])
    dx, dy = (east - west) / (columns or 1), (north - south) / (rows or 1)
    values = _values(re.sub(rb"(?<!\S)(%b)(?!\S)" % null, b"nan", data[start:]), rows, columns, dx, dy)
    return AsciiGrid(values, (west + dx / 2, north - dy / 2, dx, dy), nodata, multiplier)


def _grass_number(key: str, word: bytes) -> float:
    """A number, or an angle such as 45:30:15N."""
    if angle := _DEGREES.fullmatch(word):
        degrees = sum(float(part) / 60**index for index, part in enumerate(angle[1].split(b":")))
        return -degrees if angle[2] in b"SWsw" else degrees
    if not _is_number(word):
        raise FormatError(f"{key}: expected a number, found {_show(word) if word else 'no such line'}")
    return _to_float(word)


def _values(
    body: bytes, rows: float | None, columns: float | None, dx: float, dy: float
) -> NDArray[np.float64]:
    if not (rows and columns and min(rows, columns) > 0 and rows % 1 == columns % 1 == 0):
        raise FormatError("its header needs whole numbers of rows and columns")
    if not (0 < dx < 1e9 and 0 < dy < 1e9):
        raise FormatError(f"its header gives cells of {dx:g} × {dy:g}; expected a positive size")
    pieces = _checked_text(b"", io.BytesIO(body), int(rows), int(columns))
    arrays = [np.array(_for_python(piece).split(), np.float64) for piece in pieces]
    return np.concatenate(arrays).reshape(int(rows), int(columns))


def _for_python(text: bytes) -> bytes:
    return text.replace(b",", b".").replace(b"null", b"nan")


def _to_float(word: bytes) -> float:
    return float(_for_python(word))


def check(file: IO[bytes], rows: int, columns: int) -> None:
    """Refuse an ESRI grid that has anything but a whole header and `rows` × `columns` numbers."""
    for _ in _checked_text(_split_header(file.read(_CHUNK))[1], file, rows, columns):
        pass


def _checked_text(text: bytes, file: IO[bytes], rows: int, columns: int) -> Iterator[bytes]:
    """`text` and the rest of `file`, in pieces of whole numbers."""
    text, count = text or file.read(_CHUNK), 0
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
        yield text[: len(text) - len(unfinished)]
        text = text[len(text) - min(len(unfinished), _LONGEST + 1) :] + more
    if count != rows * columns:
        raise FormatError(
            f"expected ncols × nrows = {columns} × {rows} = {rows * columns} heights, found {count}"
        )


def _split_header(text: bytes) -> tuple[dict[bytes, bytes], bytes]:
    keys, start = dict[bytes, bytes](), 0
    while entry := _HEADER.match(text, start):
        key, value = entry[1].lower(), entry[2]
        if not _is_number(value):
            raise FormatError(f"{key.decode()}: expected a number, found {_show(value)}")
        if key in (b"cellsize", b"dx", b"dy") and value.startswith(b"-"):
            raise FormatError(f"{key.decode()}: expected a positive number, found {_show(value)}")
        keys[key] = value
        start = entry.end()
    if {key for key in keys if b"ll" in key[1:3]} not in _CORNERS:
        raise FormatError("its header needs xllcorner and yllcorner, or else xllcenter and yllcenter")
    return keys, text[start:]


def _is_number(word: bytes) -> bool:
    return len(word) <= _LONGEST and bool(_NUMBER.fullmatch(word))


def _show(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace"))
