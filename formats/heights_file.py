"""The heights of a large grid, in a Parquet or Arrow file that is read and written a part at a time.

The file has one column of numbers (or one called `height` or `heights`): `width * depth` values, row after
row, as in `terrain.json`. A column of lists, one for each row of the grid, is read too. Null and NaN mean
no ground. A window costs the row groups or record batches that hold its rows.
"""

import bisect
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from formats.errors import FormatError

Heights = NDArray[np.float64]
FilePath = str | os.PathLike[str]

MAX_PART = 1 << 26  # Values in one row group or record batch.
_PART = 1 << 18  # What we write.
KEPT_VALUES = 12 << 20  # Values kept in memory, or two parts if that is more.


@contextmanager
def _parsing() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise FormatError(f"is not a whole Parquet or Arrow file: {cause}") from None


class HeightsFile:
    """A file of heights, which is open only during a read. Picklable, and safe to share among threads."""

    def __init__(self, path: FilePath, width: int, depth: int) -> None:
        self.path, self.width, self.depth = os.path.abspath(path), width, depth
        self._lock = threading.Lock()
        with _parsing():
            schema, lengths = self._layout()
            self._column, self._by_rows = _find_column(schema)
        counts = [length * width if self._by_rows else length for length in lengths]
        self._starts = [0, *itertools.accumulate(counts)]
        if self._starts[-1] != width * depth or min(counts) < 0:
            found = f"{sum(lengths):,} rows" if self._by_rows else f"{sum(lengths):,}"
            raise FormatError(f"expected {width:,} × {depth:,} = {width * depth:,} heights, found {found}")
        if max(counts) > MAX_PART:
            raise FormatError(
                f"has {max(counts):,} heights in one row group or batch; the limit is {MAX_PART:,}, "
                "so write it in smaller ones"
            )
        self._kept: LRUCache[int, Heights] = LRUCache(max(KEPT_VALUES, 2 * max(counts)), len)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeightsFile, (self.path, self.width, self.depth)

    def _layout(self) -> tuple[Any, list[int]]:
        """The schema, and the length of each part."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with pa.OSFile(self.path) as file:
            if file.read(4) == b"PAR1":
                parquet = pq.ParquetFile(file)
                self._footer = parquet.metadata
                groups = map(self._footer.row_group, range(parquet.num_row_groups))
                return parquet.schema_arrow, [group.num_rows for group in groups]
            self._footer, arrow = None, pa.ipc.open_file(file)
            batches = map(arrow.get_batch, range(arrow.num_record_batches))
            return arrow.schema, [batch.num_rows for batch in batches]

    def read(self, top: int, bottom: int, left: int, right: int) -> Heights:
        """Rows `top` to `bottom` and columns `left` to `right`, ends excluded, all within the grid."""
        window = np.empty((bottom - top, right - left))
        part, start = window[:0, :0].ravel(), 0
        for row, out in enumerate(window, top):
            at, done = row * self.width + left, 0
            while done < len(out):
                if not start <= at + done < start + len(part):
                    index = bisect.bisect_right(self._starts, at + done) - 1
                    part, start = self._part(index), self._starts[index]
                piece = part[at + done - start : at + len(out) - start]
                out[done : done + len(piece)] = piece
                done += len(piece)
        return window

    def _part(self, index: int) -> Heights:
        with self._lock, _parsing():
            if index not in self._kept:
                self._kept[index] = self._load(index)
            return self._kept[index]

    def _load(self, index: int) -> Heights:
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        with pa.OSFile(self.path) as file:
            if self._footer is None:
                table = pa.ipc.open_file(file).get_batch(index)
            else:
                parquet = pq.ParquetFile(file, metadata=self._footer, page_checksum_verification=True)
                table = parquet.read_row_group(index, [self._column], use_threads=False)
        table.validate(full=True)
        column, start = table.column(self._column), self._starts[index]
        if self._by_rows:
            if set(pc.list_value_length(column).to_pylist()) != {self.width}:
                raise FormatError(
                    f"a row at or after row {start // self.width:,} lacks {self.width:,} heights"
                )
            column = pc.list_flatten(column)
        with np.errstate(invalid="ignore"):
            heights = column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        if len(heights) != self._starts[index + 1] - start:
            raise FormatError(f"part {index} does not hold the heights that the file's footer lists")
        if np.isinf(heights).any():
            row, at = divmod(start + int(np.isinf(heights).argmax()), self.width)
            raise FormatError(f"row {row}, column {at}: the height is infinite; write null for no ground")
        return heights


def _find_column(schema: Any) -> tuple[str, bool]:
    """The name of the column of heights, and whether it has a list for each row of the grid."""
    from pyarrow import types

    names = schema.names if len(schema) == 1 else [n for n in schema.names if n in ("height", "heights")]
    if len(names) != 1:
        raise FormatError(f'expected one column, or one called "height"; found {schema.names[:8]}')
    kind = schema.field(names[0]).type
    by_rows = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    values = kind.value_type if by_rows else kind
    if not (types.is_floating(values) or types.is_integer(values)):
        raise FormatError(f'column "{names[0]}": expected numbers, found {kind}')
    return names[0], by_rows


def band_rows(width: int) -> int:
    """How many rows of the grid make a part of a good size."""
    return max(1, _PART // width)


def write(path: FilePath, bands: Iterable[Heights]) -> None:
    """Write a Parquet file from bands of whole rows, top first."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([("height", pa.float64())])
    options = {"compression": "zstd", "use_dictionary": False, "use_byte_stream_split": True}
    with open(path, "wb") as file, pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as out:
        for band in bands:
            rows = band_rows(band.shape[1])
            for top in range(0, len(band), rows):
                values = band[top : top + rows].ravel()
                out.write_table(
                    pa.table([pa.array(values, pa.float64(), mask=np.isnan(values))], schema=schema)
                )
