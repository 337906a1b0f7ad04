"""A table of x, y and height on a regular grid or scattered: XYZ, or CSV as a spreadsheet saves it."""

import re
import statistics
import unicodedata
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formats import table
from formats.errors import FormatError
from formats.text import check_size, decode_any_text, show

Floats = NDArray[np.float64]

MAX_BYTES = 1 << 31
MAX_CELLS = 1 << 28
HEAD_BYTES = 1 << 16  # In which its header is looked for.
NO_DATA = (-9999.0, -99999.0, -32768.0, -32767.0)  # In place of a scattered point's height.

_OFF_GRID = 0.1  # Cells by which a point may miss its grid line, since coordinates are often rounded.
_PAIRS = (  # Patterns for a word in the names of the east and north columns.
    ("x|xcoord", "y|ycoord"),
    ("east|eastings?|e|rechtswert", "north|northings?|n|hochwert"),
    ("lon|long|lng|longitude", "lat|latitude"),
)
_HEIGHT = "z|elev.*|height|alt|altitude|h|depth|dem|dtm|dsm|topo|höhe|hoehe"
_ROW_NUMBER = "|id|fid|oid|objectid|pointid|index|no"
_ERROR_CELL = r"#[^\sa-z\d,.+-][^\sa-z]*"  # As a spreadsheet shows a failed formula: #DIV/0!, #N/A or ####.
_UNIT = "m|metres?|meters?|cm|mm|km|ft|feet|ftus|usft"


class NotATable(FormatError):
    """Text with no row of three numbers."""


class Scattered(Exception):
    """The points lie on no grid. Read them with `points`."""


class Columns(NamedTuple):
    """What a table's header says."""

    in_degrees: bool  # Whether it names longitude and latitude.
    unit: str | None  # Of the heights.
    depths: bool


class PointGrid(NamedTuple):
    heights: Floats  # North row first, with NaN for no data.
    origin: tuple[float, float]  # The north-west point.
    spacing: tuple[float, float]  # Both positive.
    in_degrees: bool  # This and the rest are its `Columns`.
    unit: str | None
    depths: bool


class _TableLayout(NamedTuple):
    delimiter: str
    first_line: int  # Of the data, counted from 1.
    width: int  # Cells in that line.
    header: list[str]


def decode(data: bytes, column: str | None = None) -> PointGrid:
    """Rows may come in any order, and points may be missing. `column` names the heights' column.

    Without a header the first three columns are x, y and height. A word in place of a height is no data.
    """
    data, layout = _open(data)
    for columns in _find_columns(layout, column):
        if found := _to_grid(*_read_numbers(data, layout, columns)):
            return PointGrid(*found, *_describe(layout, columns))
    raise Scattered


def points(data: bytes, column: str | None = None) -> Floats:
    """Rows of x, y and height, wherever they lie. The columns are found as by `decode`."""
    data, layout = _open(data)
    x, y, z = _read_numbers(data, layout, _find_columns(layout, column)[0])
    is_numbered = not (x % 1).any() and np.unique(x).size > 0.9 * x.size
    if not layout.header and layout.width > 3 and is_numbered:
        raise FormatError(
            "has no header, and its rows start with a point's number, after which northing or "
            "easting may come first; add a header such as id,northing,easting,height"
        )
    return np.array([x, y, z]).T


def describe(head: bytes, column: str | None = None) -> Columns:
    """Those that `points` reads, from a table's first `HEAD_BYTES`."""
    _, layout = _open(head)
    return _describe(layout, _find_columns(layout, column)[0])


def _open(data: bytes) -> tuple[bytes, _TableLayout]:
    check_size(len(data), MAX_BYTES)
    data = _as_utf8(data)
    return data, _find_layout(data[:HEAD_BYTES].decode(errors="replace"))


def _describe(layout: _TableLayout, columns: tuple[int, int, int]) -> Columns:
    east, _, height = (_words(layout.header[index] if layout.header else "") for index in columns)
    unit = next((word for word in height[1:] if re.fullmatch(_UNIT, word)), None)
    unit = "usft" if unit == "ft" and "us" in height else unit
    return Columns(_has(east, _PAIRS[2][0]), unit, "depth" in height)


def _as_utf8(data: bytes) -> bytes:
    """With line feeds, and ASCII in place of typographic signs, spaces and digits."""
    if not data.isascii() or b"\0" in data[:4]:
        text = decode_any_text(data, MAX_BYTES)
        for sign, plain in table.SIGNS.items():
            text = text.replace(chr(sign), plain)
        data = unicodedata.normalize("NFKC", text).encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a\0")


def _find_layout(head: str) -> _TableLayout:
    """The delimiter that makes the most cells numbers, the first row of a point, and the header above it."""
    texts = {one: table.single_spaces(head.encode()).decode() if one == " " else head for one in "\t;|, "}
    found = {one: rows for one, text in texts.items() if len(rows := _first_points(text, one)) >= 2}
    if not found:
        raise NotATable("is no table of points: expected rows of x, y and height, written like -12.5")
    delimiter = max(found, key=lambda one: np.mean([_count_numbers(row) / len(row) for _, row in found[one]]))
    rows = found[delimiter]
    width = statistics.mode(len(row) for _, row in rows)
    first = next(line for line, row in rows if len(row) >= width - 1 or _count_numbers(row) >= 3)
    above = [re.sub(r"^\s*(#|//)\s*", "", line) for line in texts[delimiter].split("\n")[: first - 1][::-1]]
    return _TableLayout(delimiter, first, width, _find_header(above, delimiter))


def _first_points(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The first rows that start like a point, with their lines. None do unless some have three cells."""
    rows = [one for one in islice(table.rows(text, delimiter), 200) if _count_numbers(one[1]) >= 2]
    if rows and table.decimal_marks(rows[-1][1][0]):
        rows = [(line, row) for line, row in rows if not _is_title(row)]
    return rows if any(len(row) >= 3 for _, row in rows) else []


def _is_title(row: list[str]) -> bool:
    """Whether a row above rows that start with a number is a comment or title, and not a damaged point."""
    if re.fullmatch(_ERROR_CELL, row[0]):
        return False
    return row[0].startswith(("#", "/")) or (row[0][:1].isalpha() and _count_numbers(row) < len(row) - 1)


def _count_numbers(row: list[str]) -> int:
    return sum(bool(table.decimal_marks(cell)) for cell in row)


def _find_header(lines: list[str], delimiter: str) -> list[str]:
    """Of `lines`, nearest first, one that names a coordinate; else the nearest with three cells."""
    if delimiter == " ":
        lines = [re.sub(r" (?=[(\[])", "", line) for line in lines]  # A unit stays with its name.
    rows = [row for line in lines for _, row in table.rows(line, delimiter) if sum(map(bool, row)) >= 3]
    rows += [row for line in lines for _, row in table.rows(line, ",") if len(row) >= 3]
    named = (row for row in rows if any(_named(row, east) and _named(row, north) for east, north in _PAIRS))
    return next(named, rows[0] if rows and delimiter != " " else [])


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", name).lower())


def _has(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def _named(header: list[str], pattern: str) -> list[int]:
    """The columns with a word that matches, those that start with it first."""
    found = [index for index, name in enumerate(header) if _has(_words(name), pattern)]
    return sorted(found, key=lambda index: not _has(_words(header[index])[:1], pattern))


def _find_columns(layout: _TableLayout, wanted: str | None) -> list[tuple[int, int, int]]:
    """The columns of x, y and height, for each pair of coordinates that the table has."""
    header = layout.header or ["column"] * 3
    free = [index for index, name in enumerate(header) if not re.fullmatch(_ROW_NUMBER, name.lower())]
    named = [(_named(header, east), _named(header, north)) for east, north in _PAIRS]
    named.sort(
        key=lambda pair: not all(some and _has(_words(header[some[0]])[:1], "..+|x|y") for some in pair)
    )
    pairs = list(
        dict.fromkeys((east[0], north[0]) for east, north in named if east and north and east != north)
    )
    if any(pair[::-1] in pairs for pair in pairs):  # "X (northing)", as surveyors have it.
        pairs = pairs[-1:]
    if not pairs and len(free) >= 2:
        east, north = ({some[0] for some in side if some} for side in zip(*named, strict=True))
        pairs = [(free[1], free[0]) if free[0] in north or free[1] in east else (free[0], free[1])]
    free = [index for index in free if not any(index in pair for pair in pairs)]
    if wanted is not None:
        heights = [index for index in free if header[index] == wanted]
    else:
        heights = [index for index in _named(header, _HEIGHT) if index in free][:1] or free
    if len(heights) != 1:
        raise FormatError(
            f"has the columns {', '.join(header)[:200]}; name the one of heights with `variable`"
        )
    return [(*pair, heights[0]) for pair in pairs]


def _read_cells(data: bytes, layout: _TableLayout, columns: tuple[int, int, int]) -> list[Any]:
    """The three columns, as Arrow arrays of trimmed text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    odd_rows: list[str] = []  # Those with another number of cells, which Arrow does not parse.
    width = max(layout.width, max(columns) + 1)

    def set_aside(row: Any) -> str:
        odd_rows.append(row.text)
        return "skip"

    regular = table.read_with_arrow(
        data, layout.delimiter, width, columns, skip=layout.first_line - 1, on_odd_row=set_aside
    )
    ragged = [row + [""] * width for _, row in table.rows("\n".join(odd_rows), layout.delimiter)]
    for row in ragged if layout.delimiter in ", " else ():
        if any(map(table.decimal_marks, row[max(width, len(layout.header)) :])) and not row[0][:1].isalpha():
            text = layout.delimiter.join(filter(None, row))
            raise FormatError(f"the row {show(text)} has over {width} cells; does a number hold a separator?")
    more = [pa.array([row[index] for row in ragged], pa.string()) for index in columns]
    whole = (pa.chunked_array([*cells.chunks, rest]) for cells, rest in zip(regular, more, strict=True))
    return [pc.ascii_trim(cells, ' \t"') for cells in whole]


def _read_numbers(data: bytes, layout: _TableLayout, columns: tuple[int, int, int]) -> list[Floats]:
    import pyarrow as pa

    try:
        cells = _read_cells(data, layout, columns)
    except pa.ArrowException as error:
        raise FormatError(f"is not a table: {error}") from None
    try:
        x, y, z = (column.cast(pa.float64()).to_numpy() for column in cells)
    except pa.ArrowInvalid:
        x, y, z = _parse_loosely(cells, layout.delimiter)
    if (half := np.isfinite(x) != np.isfinite(y)).any():
        row = [column[int(half.argmax())].as_py() for column in cells]
        raise FormatError(f"the point {show(row)} has only one coordinate that is a number")
    return [values[np.isfinite(x)] for values in (x, y, z)]


def _parse_loosely(cells: list[Any], delimiter: str) -> list[Floats]:
    """Numbers with either decimal mark and any grouping of digits. Words, such as NA or #N/A, become NaN."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def unless(skipped: Any, column: Any, word: str) -> Any:
        return pc.if_else(pc.or_(skipped, pc.match_substring_regex(column, word)), None, column)

    # A comment, title, total or repeated header has a word where x should be, and no number for y.
    no_y = pc.invert(pc.match_substring_regex(cells[1], r"^[-+.,]*\d"))
    is_label = pc.and_(no_y, pc.match_substring_regex(cells[0], r"^\pL"))
    has_height = pc.match_substring_regex(cells[2], r"^[-+.,]*\d")
    failed = pc.and_(has_height, pc.match_substring_regex(cells[0], f"^{_ERROR_CELL}$"))
    if pc.any(failed).as_py():
        row = [column.filter(failed)[0].as_py() for column in cells]
        raise FormatError(f"the point {show(row)} has a spreadsheet's error in place of a coordinate")
    skipped = pc.or_(is_label, pc.match_substring_regex(cells[0], "^(#|//)"))
    cells = [unless(skipped, column, r"^\D*$|#") for column in cells]
    every = pa.chunked_array([chunk for column in cells for chunk in column.chunks])
    wrong = {
        mark: every.filter(pc.invert(pc.match_substring_regex(every, f"^(?:{pattern})$")))
        for mark, pattern in table.NUMBERS.items()
    }
    mark = min(wrong, key=lambda mark: len(wrong[mark]))
    if len(wrong[mark]):
        raise FormatError(
            f"expected a number with {show(mark)} as its decimal mark, or a word such as NA for no data, "
            f"found {show(wrong[mark][0].as_py())}"
        )
    if not len(wrong[","]) and len(commas := every.filter(pc.match_substring(every, ","))):
        if not len(wrong["."]) and delimiter not in "; ":
            raise FormatError(f"{show(commas[0].as_py())} could be a fraction or thousands; write it plainly")
        mark = ","
    plain = (pc.replace_substring_regex(column, "[ ',]" if mark == "." else "[ '.]", "") for column in cells)
    return [pc.replace_substring(column, ",", ".").cast(pa.float64()).to_numpy() for column in plain]


def _to_grid(
    x: Floats, y: Floats, z: Floats
) -> tuple[Floats, tuple[float, float], tuple[float, float]] | None:
    """Heights, north-west point and spacing; None unless the points lie on a grid, mostly side by side."""
    across, down = _axis(x), _axis(-y)
    if not (across and down):
        return None
    (column, dx), (row, dy) = across, down
    width, depth = int(column.max()) + 1, int(row.max()) + 1
    cells = np.sort(row * (width + 1) + column)
    if min(np.isin(cells + step, cells).mean() for step in (1, width + 1)) < 0.2:
        return None
    if width * depth > MAX_CELLS:
        raise FormatError(
            f"spans {width:,} × {depth:,} cells; the limit is {MAX_CELLS:,}, so split it into sheets"
        )
    heights, known = np.full((depth, width), np.nan), np.flatnonzero(~np.isnan(z))
    heights[row[known], column[known]] = z[known]
    overwritten = known[heights[row[known], column[known]] != z[known]]
    if overwritten.size:
        at = overwritten[0]
        both = f"{z[at]:.10g} and {heights[row[at], column[at]]:.10g}"
        raise FormatError(f"the point {x[at]:.12g}, {y[at]:.12g} has two heights, {both}; keep one")
    return heights, (float(x.min()), float(y.max())), (dx, dy)


def _axis(values: Floats) -> tuple[NDArray[np.int64], float] | None:
    """Each value's index along evenly spaced lines, and their spacing; None if there are no such lines."""
    lines = np.unique(values)
    if len(lines) < 2 or not (largest := max(-lines[0], lines[-1])) < 1e15:
        return None
    gaps = np.diff(lines)
    gaps = gaps[gaps > 1e-9 * largest]  # Smaller gaps are rounding noise.
    if not gaps.size:
        return None
    steps = np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).sum()
    spacing = float((lines[-1] - lines[0]) / steps)
    index = (values - lines[0]) / spacing
    if not abs(index - np.rint(index)).max() <= _OFF_GRID:
        return None
    return np.rint(index).astype(np.int64), spacing
