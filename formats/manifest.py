"""manifest.parquet: a row of figures for each tile of a tileset."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from formats.errors import FormatError

MAX_ROWS = 50_000_000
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


def encode(rows: Iterable[Row]) -> bytes:
    """The rows as Parquet, in the order given."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = _schema()
    columns = [list(column) for column in zip(*rows, strict=True)] or [[] for _ in schema]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, schema=schema), sink, compression="zstd", use_dictionary=False)
    return sink.getvalue().to_pybytes()


def decode(data: bytes) -> list[Row]:
    """The rows of a manifest. Columns that we do not know are left out."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        if missing := [name for name in Row._fields if name not in file.schema_arrow.names]:
            raise FormatError(f"not a manifest: it has no column {missing[0]!r}")
        if file.metadata.num_rows > min(MAX_ROWS, len(data) / _LEAST_BYTES_A_ROW):
            raise FormatError(f"claims {file.metadata.num_rows:,} rows in {len(data):,} bytes")
        table = file.read(list(Row._fields), use_threads=False).cast(_schema())
        table.validate(full=True)
        if empty := [name for name in Row._fields if table[name].null_count]:
            raise FormatError(f"column {empty[0]!r} has an empty cell")
        return [Row(*cells) for cells in zip(*(column.to_pylist() for column in table.columns), strict=True)]
    except FormatError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise FormatError(f"not a readable Parquet file: {str(error).strip()}") from error


def _schema() -> Any:
    import pyarrow as pa

    types = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    return pa.schema([(name, types[kind]) for name, kind in Row.__annotations__.items()])
