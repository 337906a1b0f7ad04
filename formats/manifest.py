"""manifest.parquet: a row of figures for each tile of a tileset."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from formats.errors import FormatError

MAX_ROWS = 50_000_000  # That `decode` holds in memory.
GROUP_ROWS = 1 << 16
_LEAST_BYTES_A_ROW = 0.01  # Hashes compress only where tiles are equal; a real row takes about 80.


class Row(NamedTuple):
    level: int
    x: int
    y: int
    vertices: int
    triangles: int
    bytes: int  # Of the file as stored.
    bound: float  # Metres: the error promised.
    error: float  # The largest measured, or on coarse levels a proven ceiling on it.
    rms: float
    sha256: str  # Of the file as stored, in hexadecimal.


SPLATS = "splats_sha256"  # An optional column: a hash for each splat image, with spaces between.
_ABOUT = {
    "error": "The largest error at a sample; in a tile over very many samples, a proven ceiling on it.",
    "rms": "The RMS error at the samples; in a tile over very many, at a uniform random subset of 2,048.",
}


def encode(rows: Iterable[Row]) -> bytes:
    """The rows as Parquet, in the order given."""
    sink = io.BytesIO()
    write(sink, [table_of(list(zip(*rows, strict=True)) or [()] * len(Row._fields))])
    return sink.getvalue()


def table_of(columns: Sequence[Any]) -> Any:
    """An Arrow table of the columns of a `Row`, and then of `SPLATS` if there is one more."""
    import pyarrow as pa

    schema = _schema()
    if len(columns) > len(Row._fields):
        schema = schema.append(pa.field(SPLATS, pa.string()))
    return pa.table(list(columns), schema=schema)


def write(file: IO[bytes], parts: Iterable[Any]) -> None:
    """Write one or more Arrow tables, a row group at a time. How the rows are divided changes no byte."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = iter(parts)
    first = next(parts)
    waiting, count = [first], len(first)
    with pq.ParquetWriter(file, first.schema, compression="zstd", use_dictionary=False) as writer:
        for part in parts:
            waiting.append(part)
            count += len(part)
            if count >= GROUP_ROWS:
                table, whole = pa.concat_tables(waiting).combine_chunks(), count - count % GROUP_ROWS
                writer.write_table(table[:whole], GROUP_ROWS)
                waiting, count = [table[whole:]], count - whole
        if count:
            writer.write_table(pa.concat_tables(waiting).combine_chunks(), GROUP_ROWS)


def own_tables(path: Path) -> Iterator[Any]:
    """The row groups of a file that is known to be as `write` left it."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        yield from (file.read_row_group(group, use_threads=False) for group in range(file.num_row_groups))


def decode(data: bytes) -> list[Row]:
    """The rows of a manifest. Columns that we do not know are left out."""
    return [row for table in tables(io.BytesIO(data), MAX_ROWS) for row in rows_of(table)]


def read(path: Path) -> Iterator[Row]:
    """The rows of a manifest of any length, a few at a time."""
    with open(path, "rb") as file:
        for table in tables(file):
            yield from rows_of(table)


def tables(file: IO[bytes], max_rows: float = math.inf) -> Iterator[Any]:
    """A manifest as Arrow tables of a bounded size, each checked and with the columns of a `Row`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        size, parquet = file.seek(0, io.SEEK_END), pq.ParquetFile(file)
        if missing := [name for name in Row._fields if name not in parquet.schema_arrow.names]:
            raise FormatError(f"not a manifest: it has no column {missing[0]!r}")
        if parquet.metadata.num_rows > min(max_rows, size / _LEAST_BYTES_A_ROW):
            raise FormatError(f"claims {parquet.metadata.num_rows:,} rows in {size:,} bytes")
        for batch in parquet.iter_batches(GROUP_ROWS, columns=list(Row._fields), use_threads=False):
            table = pa.Table.from_batches([batch]).cast(_schema())
            table.validate(full=True)
            if empty := [name for name in Row._fields if table[name].null_count]:
                raise FormatError(f"column {empty[0]!r} has an empty cell")
            yield table
    except FormatError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise FormatError(f"not a readable Parquet file: {str(error).strip()}") from error


def splat_hashes(path: Path) -> dict[tuple[int, int, int], list[str]]:
    """By level, x and y, the hashes of a tile's splat images, from a manifest that `tables` can read."""
    import pyarrow.parquet as pq

    if SPLATS not in pq.read_schema(path).names:
        return {}
    columns = pq.read_table(path, columns=["level", "x", "y", SPLATS], use_threads=False).to_pydict().values()
    return {(level, x, y): str(hashes).split() for level, x, y, hashes in zip(*columns, strict=True)}


def hash_text(table: Any) -> Iterator[Any]:
    """Buffers that hold the text of a table's `sha256` cells, end to end."""
    for cells in filter(len, table["sha256"].chunks):
        _, offsets, text = cells.buffers()
        ends = memoryview(offsets).cast("B").cast("i")
        yield text[ends[cells.offset] : ends[cells.offset + len(cells)]]


def rows_of(table: Any) -> list[Row]:
    return [Row(*cells) for cells in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def _schema() -> Any:
    import pyarrow as pa

    about = {name: {"description": text} for name, text in _ABOUT.items()}
    types = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    return pa.schema(
        [pa.field(name, types[kind], metadata=about.get(name)) for name, kind in Row.__annotations__.items()]
    )
