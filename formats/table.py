"""Tables of numbers as people type them and spreadsheets save them: what `points_csv` and `xyz` share."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from formats.errors import FormatError

SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "})
NUMBERS = {  # Patterns by decimal mark. Digits may be grouped in threes.
    mark: rf"[-+]?(([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    for mark, groups in ((".", ", '"), (",", ". '"))
}


def rows(text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither blank nor a comment, with its first line."""
    if delimiter == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not (cells[0].startswith("#") and not any(map(decimal_marks, cells))):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise FormatError(f"line {first_line + reader.line_num - 1}: not a table: {error}") from error


def decimal_marks(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number."""
    return [mark for mark, pattern in NUMBERS.items() if re.fullmatch(pattern, cell)]


def single_spaces(data: bytes) -> bytes:
    """Columns that are aligned with spaces or tabs, with one space between them."""
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def read_with_arrow(
    data: bytes,
    delimiter: str,
    width: int,
    columns: Sequence[int],
    *,
    mark: str | None = None,
    skip: int = 0,
    on_odd_row: Callable[[Any], str] | None = None,
) -> list[Any]:
    """Some columns of rows of `width` cells, as Arrow arrays: numbers with this decimal `mark`, or else text.

    A row of another width goes to `on_odd_row`, or raises `ArrowInvalid`.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(index) for index in range(width)]
    wanted = [names[index] for index in columns]
    types = dict.fromkeys(wanted, pa.float64() if mark else pa.string())
    table = arrow_csv.read_csv(
        pa.BufferReader(single_spaces(data) if delimiter == " " else data),
        arrow_csv.ReadOptions(use_threads=False, skip_rows=skip, column_names=names),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_odd_row),
        arrow_csv.ConvertOptions(column_types=types, include_columns=wanted, decimal_point=mark or "."),
    )
    return table.columns
