"""A table of places to query, in two coordinates. It is streamed, and every row must be a place."""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError
from formats.table import NUMBERS, SIGNS, decimal_marks, read_with_arrow, rows
from formats.text import show

_DELIMITERS = "\t;,| "
_LINES_TO_SEARCH = 50  # For the header, below titles and notes.
_BATCH = 1 << 20  # Characters that are read at once. No row may be longer.
_EAST = ("x", "lon", "long", "lng", "longitude", "easting", "east")
_NORTH = ("lat", "latitude", "northing", "north")
_UNIT = re.compile(r"[(\[].*|[ _](m|deg|dd)$")
# Bytes that are not UTF-8 are read as Latin-1. Stray byte order marks are dropped.
_CHARACTERS = {0xDC00 + byte: chr(byte).translate(SIGNS) for byte in range(128, 256)} | SIGNS | {0xFEFF: ""}


class _Columns(NamedTuple):
    delimiter: str
    first_line: int  # Of the data.
    columns: tuple[int, int]
    width: int  # No row has a cell past this many.


class _Lines(NamedTuple):
    first_line: int
    text: str  # Whole rows.


def read(file: IO[bytes], second: str = "z") -> Iterator[NDArray[np.float64]]:
    """Yield the two coordinates of each row of a seekable file, in batches of [rows, 2].

    A table has two columns, or a header that names two: x and z or y, lon and lat, easting and northing.
    `second` is the name, "z" or "y", that wins in a table with both.
    """
    encoding = json.detect_encoding(file.read(4))
    with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
        text.seek(0)
        layout = _find_layout(_read_lines(text), second)
        mark = _decimal_mark(_telling_cells(_batches(text, layout), layout), layout.delimiter)
        for batch in _batches(text, layout):
            points = _read_plain(batch.text, layout, mark)
            if points is None:
                numbers = [_number(line, cell, mark) for line, cell in _cells(batch, layout)]
                points = np.array(numbers, float).reshape(-1, 2)
            yield points


def _read_lines(text: IO[str]) -> str:
    """The next batch of whole lines; empty at the end."""
    try:
        lines = text.read(_BATCH)
        rest = text.readline(_BATCH)
    except UnicodeDecodeError as error:
        raise FormatError(f"is not {error.encoding.upper()} text; save it as UTF-8") from None
    if len(rest) == _BATCH:
        raise FormatError(f"not a table: it has a line of over {_BATCH:,} characters")
    return (lines + rest).rstrip("\x1a").translate(_CHARACTERS)


def _batches(text: IO[str], layout: _Columns) -> Iterator[_Lines]:
    """The text below the header. A quoted cell may span lines, and is never cut."""
    quoted_cell = re.compile(rf'"(?<![^\n {layout.delimiter}]")(?:[^"]++|"")*+("?)')
    text.seek(0)
    for _ in range(layout.first_line - 1):
        text.readline()
    line = layout.first_line
    while lines := _read_lines(text):
        while "" in quoted_cell.findall(lines):  # One has no closing quote yet.
            if not (more := _read_lines(text)):
                break
            lines += more
            if len(lines) > 64 * _BATCH:
                raise FormatError(f"not a table: a quote after line {line} is never closed")
        yield _Lines(line, lines)
        line += lines.count("\n")


def _read_plain(text: str, layout: _Columns, mark: str) -> NDArray[np.float64] | None:
    """The points, if every row has the same cells and plain numbers. Arrow reads those 50 times as fast."""
    import pyarrow as pa

    try:
        columns = read_with_arrow(text.encode(), layout.delimiter, layout.width, layout.columns, mark=mark)
    except pa.ArrowInvalid:
        return None
    points = np.column_stack([column.to_numpy() for column in columns])
    return points if np.isfinite(points).all() else None


def _cells(batch: _Lines, layout: _Columns) -> Iterator[tuple[int, str]]:
    """The two coordinates of each row, each with its line."""
    for line, row in rows(batch.text, layout.delimiter, batch.first_line):
        if any(row[layout.width :]):
            raise FormatError(
                f"line {line}: has more than {layout.width} cells; is a decimal comma unquoted?"
            )
        for column in layout.columns:
            yield line, row[column] if column < len(row) else ""


def _telling_cells(batches: Iterable[_Lines], layout: _Columns) -> Iterator[tuple[int, str]]:
    """The cells to find the decimal mark by. If Arrow reads a batch with ".", its first few are enough."""
    for batch in batches:
        is_plain = _read_plain(batch.text, layout, ".") is not None
        yield from islice(_cells(batch, layout), _LINES_TO_SEARCH if is_plain else None)


def _find_layout(text: str, second: str) -> _Columns:
    heads = {delimiter: list(islice(rows(text, delimiter), _LINES_TO_SEARCH)) for delimiter in _DELIMITERS}
    for delimiter, head in heads.items():
        for line, row in head:
            names = [_UNIT.sub("", cell.lower()).strip() for cell in row]
            east = [name for name in _EAST if name in names]
            north = [name for name in (*_NORTH, second, "z", "y") if name in names]
            if east and north:
                if east[0] != "x" and north[0] not in _NORTH:
                    continue
                if east[0] == "x" and north[0] in _NORTH:  # Both pairs may be there: do not mix them.
                    east = east[1:] or east
                return _Columns(delimiter, line + 1, (names.index(east[0]), names.index(north[0])), len(row))
    for delimiter, head in heads.items():
        numeric = ((line, row) for line, row in head if sum(bool(decimal_marks(cell)) for cell in row) >= 2)
        for line, row in islice(numeric, 1):
            filled = [column for column, cell in enumerate(row) if cell]
            if len(filled) > 2:
                raise FormatError(f"line {line}: has {len(filled)} columns; add a header that names x and z")
            damaged = (n for n, cells in head if n < line and any(map(decimal_marks, cells)))
            return _Columns(delimiter, next(damaged, line), (filled[0], filled[1]), filled[1] + 1)
    raise FormatError("holds no points; expected rows of two numbers, or a header such as x,z or lon,lat")


def _decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    doubtful = None  # The first number with a comma that reads both ways, as 1,234 does.
    for line, cell in cells:
        if len(marks := decimal_marks(cell)) == 1:
            return marks[0]
        if marks and "," in cell and doubtful is None:
            doubtful = f"line {line}: {show(cell)}"
    if doubtful and delimiter != ";":
        raise FormatError(f"{doubtful} could be a fraction or thousands; write it plainly")
    return "," if doubtful else "."


def _number(line: int, cell: str, mark: str) -> float:
    if re.fullmatch(NUMBERS[mark], cell):
        number = float(re.sub(r"[ '.,]", lambda found: "." if found[0] == mark else "", cell))
        if math.isfinite(number):
            return number
    has_other_mark = decimal_marks(cell) not in ([], [mark])
    like = f" with {show(mark)} as its decimal mark, like the others" if has_other_mark else ""
    raise FormatError(
        f"line {line}: expected a number{like}, found {show(cell) if cell else 'an empty cell'}"
    )
