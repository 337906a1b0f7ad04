"""Staging a tileset's manifest and index files, in one pass over its tiles."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cook.arrays import Ints
from cook.encoders.encoder import Contents
from cook.errors import writing
from cook.files import MANIFEST, file_hash
from cook.pipeline.database import tile_number
from cook.pipeline.ledger import Ledger
from cook.pipeline.plan import Planner
from cook.pipeline.records import Records
from cook.pipeline.report import LevelReport
from formats import layer_json, manifest

_ROWS_AT_ONCE = 1 << 12


def stage_index(planner: Planner, ledger: Ledger, levels: Sequence[LevelReport]) -> dict[str, str]:
    """Returns the files' names and hashes."""
    records, runs = Records(ledger.connection), defaultdict[int, list[layer_json.Run]](list)
    positions, version = hashlib.sha256(), hashlib.sha256()

    def noted(table: Any) -> Any:
        level, x, y = _positions(table)
        for each in range(level[0], level[-1] + 1):
            runs[each] += _column_runs(x[level == each], y[level == each])
        positions.update(tile_number(level, x, y).astype("<i8").tobytes())
        version.update("".join(table["sha256"].to_pylist()).encode())
        return table

    with writing(path := planner.staging.path(MANIFEST)), open(path, "wb") as file:
        manifest.write(file, map(noted, _tables(ledger)))
    version.update(positions.digest())
    for content in records.other_hashes():
        version.update(content.encode())
    available = [_ranges(some) for some in runs.values()]
    bounds = [level.bound for level in levels]
    contents = Contents(f"1.0.0-{version.hexdigest()[:16]}", available, bounds, records.details)
    hashes = {MANIFEST: file_hash(path) or ""}
    for name, data in planner.encoder.index(planner.tree, contents).items():
        planner.staging.put(name, data)
        hashes[name] = hashlib.sha256(data).hexdigest()
    return hashes


def _tables(ledger: Ledger) -> Iterator[Any]:
    """The manifest's rows. Those that have not changed come from the last manifest, which is much quicker."""
    records, start = Records(ledger.connection), 0
    for first, last, table in _unchanged(ledger):
        yield from map(manifest.table_of, records.columns(start, first - 1, _ROWS_AT_ONCE))
        yield table
        start = last + 1
    yield from map(manifest.table_of, records.columns(start, 2**63 - 1, _ROWS_AT_ONCE))


def _unchanged(ledger: Ledger) -> Iterator[tuple[int, int, Any]]:
    """Each run of the last manifest's rows that still holds, after its first and last tiles' numbers."""
    path = ledger.folder / MANIFEST
    if not ledger.manifest_hash or file_hash(path) != ledger.manifest_hash:
        return
    for table in manifest.own_tables(path):
        numbers = tile_number(*_positions(table))
        replaced = np.array(ledger.replaced(int(numbers[0]), int(numbers[-1])), np.int64)
        starts, ends = (
            [0, *numbers.searchsorted(replaced, "right")],
            [*numbers.searchsorted(replaced), len(numbers)],
        )
        for start, end in zip(starts, ends, strict=True):
            if start < end:
                yield int(numbers[start]), int(numbers[end - 1]), table[start:end]


def _positions(table: Any) -> tuple[Ints, Ints, Ints]:
    return table["level"].to_numpy(), table["x"].to_numpy(), table["y"].to_numpy()


def _column_runs(x: Ints, y: Ints) -> list[layer_json.Run]:
    """The x, first y and last y of each unbroken run of tiles, which are sorted by x and then y."""
    firsts = np.flatnonzero(np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 1)])
    lasts = np.r_[firsts[1:], len(x)] - 1
    return list(zip(x[firsts].tolist(), y[firsts].tolist(), y[lasts].tolist(), strict=True))


def _ranges(column_runs: list[layer_json.Run]) -> list[layer_json.Range]:
    return sorted((x0, y0, x1, y1) for y0, x0, y1, x1 in layer_json.join_runs(column_runs))
