"""A table of points, as people type it and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from formats.errors import FormatError
from formats.text import check_size, decode_any_text, show

_DELIMITERS = "\t;,| "
_LINES_TO_SEARCH = 50  # For the header, below titles and notes.
_EAST = ("x", "lon", "long", "lng", "longitude", "easting", "east")
_NORTH = ("lat", "latitude", "northing", "north")
_UNIT = re.compile(r"[(\[].*|[ _](m|deg|dd)$")
SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "})
NUMBERS = {  # Patterns by decimal mark. Digits may be grouped in threes.
    mark: rf"[-+]?(([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    for mark, groups in ((".", ", '"), (",", ". '"))
}


class _Columns(NamedTuple):
    delimiter: str
    first_line: int  # Of the data.
    columns: tuple[int, int]
    width: int  # No row has a cell past this many.


def decode(data: bytes, second: str = "z") -> list[tuple[float, float]]:
    """The two coordinates of each row. `second` is the name, "z" or "y", that wins in a table with both.

    A table has two columns, or a header that names two: x and z or y, lon and lat, easting and northing.
    """
    check_size(len(data))
    text = decode_any_text(data).rstrip("\x1a").translate(SIGNS)
    layout = _find_layout(text, second)
    cells = []
    for line, row in rows(text, layout.delimiter):
        if line >= layout.first_line:
            if any(row[layout.width :]):
                raise FormatError(
                    f"line {line}: has more than {layout.width} cells; is a decimal comma unquoted?"
                )
            cells += [(line, row[column] if column < len(row) else "") for column in layout.columns]
    mark = _decimal_mark(cells, layout.delimiter)
    numbers = [_number(line, cell, mark) for line, cell in cells]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither blank nor a comment, with its first line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not (cells[0].startswith("#") and not any(map(decimal_marks, cells))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise FormatError(f"line {reader.line_num}: not a table: {error}") from error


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


def decimal_marks(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number."""
    return [mark for mark, pattern in NUMBERS.items() if re.fullmatch(pattern, cell)]


def _decimal_mark(cells: list[tuple[int, str]], delimiter: str) -> str:
    for _, cell in cells:
        if len(marks := decimal_marks(cell)) == 1:
            return marks[0]
    for line, cell in cells:  # Every number reads both ways, as 1,234 does.
        if "," in cell and decimal_marks(cell):
            if delimiter == ";":
                return ","
            raise FormatError(f"line {line}: {show(cell)} could be a fraction or thousands; write it plainly")
    return "."


def _number(line: int, cell: str, mark: str) -> float:
    if re.fullmatch(NUMBERS[mark], cell):
        number = float(re.sub(r"[ '.,]", lambda found: "." if found[0] == mark else "", cell))
        if math.isfinite(number):
            return number
    like = (
        f" with {show(mark)} as its decimal mark, like the others"
        if decimal_marks(cell) not in ([], [mark])
        else ""
    )
    raise FormatError(
        f"line {line}: expected a number{like}, found {show(cell) if cell else 'an empty cell'}"
    )
