"""A query's answers as CSV or JSON, a batch at a time."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cook.api.query import Batch, Query
from cook.arrays import Floats

_DECIMALS = 6  # Of heights and normals.


def as_json(query: Query) -> Iterator[str]:
    """Yield the pieces of one object, which has an answer on each line."""
    yield f'{{\n  "axes": {json.dumps(query.axes)}'
    for key, batches in (("points", query.batches()), ("rays", query.hits)):
        yield f',\n  "{key}": ['
        for number, batch in enumerate(batches):
            lines = (f"\n    {json.dumps(answer._asdict())}" for answer in batch.answers())
            yield "," * (number > 0) + ",".join(lines)
        yield "\n  ]"
    yield "\n}\n"


def as_csv(query: Query) -> Iterator[str]:
    """Yield the header, and then the rows of each batch. Arrow turns whole columns into text."""
    decks = query.most_decks()
    header = [*query.axes, "height", "nx", "ny", "nz", "material", "physics_material", *query.masks]
    yield ",".join(header + ["deck"] * decks + ["height_above_sea"] * query.has_sea_level) + "\n"
    for batch in chain(query.batches(), query.hits):
        yield _rows(batch, decks, query.has_sea_level) + "\n"


def _rows(batch: Batch, decks: int, has_sea_level: bool) -> str:
    columns = [_numbers(batch.x), _numbers(batch.z), _rounded(batch.height), *map(_rounded, batch.normal.T)]
    columns.append(pa.array(map(_text_cells, batch.names)).take(batch.material))
    columns += map(_numbers, batch.masks.values())
    columns += map(_rounded, np.pad(batch.decks, ((0, 0), (0, decks)), constant_values=np.nan).T[:decks])
    if has_sea_level:
        columns.append(_rounded(batch.height_above_sea))
    rows = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_py()


def _rounded(values: Floats) -> Any:
    return _numbers(values.round(_DECIMALS))


def _numbers(values: Floats) -> Any:
    """The shortest text that reads back the same; null for NaN. Whole numbers end in .0, as in Python."""
    text = pa.array(values, from_pandas=True).cast(pa.string())
    whole = pa.array(values == np.rint(values))
    pointed = pc.replace_substring_regex(text.filter(whole), r"^-?\d+$", r"\0.0")
    return pc.replace_with_mask(text, whole, pointed) if len(pointed) else text


def _text_cells(texts: Iterable[str | None]) -> str:
    """Quoted and joined. Text that a spreadsheet would run as a formula gets an apostrophe."""
    cells = [
        f"'{text}" if text and text.lstrip().startswith(("=", "+", "-", "@")) else text for text in texts
    ]
    row = io.StringIO()
    csv.writer(row).writerow(cells)
    return row.getvalue().removesuffix("\r\n")
