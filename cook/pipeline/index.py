"""Staging a tileset's manifest and index files, in one pass over its tiles."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cook.arrays import Floats, Ints
from cook.encoders.encoder import Contents
from cook.errors import writing
from cook.files import MANIFEST, file_hash
from cook.pipeline.database import tile_number
from cook.pipeline.ledger import Ledger
from cook.pipeline.plan import Planner
from cook.pipeline.records import Records
from cook.pipeline.report import LevelReport
from formats import layer_json, manifest

ROWS_AT_ONCE = 1 << 12


def stage_index(planner: Planner, ledger: Ledger) -> tuple[dict[str, str], list[LevelReport]]:
    """Returns the files' names and hashes, and the totals of each level, with no tile counted as cooked."""
    records, tally = Records(ledger.connection), _Tally()
    with writing(path := planner.staging.path(MANIFEST)), open(path, "wb") as file:
        manifest.write(file, map(tally.add, _tables(ledger)))
    levels = list(tally.levels.values())
    available, bounds = [_ranges(runs) for runs in tally.runs.values()], [level.bound for level in levels]
    contents = Contents(tally.version(records.other_hashes()), available, bounds, records.details)
    hashes = {MANIFEST: file_hash(path) or ""}
    for name, data in planner.encoder.index(planner.tree, contents).items():
        planner.staging.put(name, data)
        hashes[name] = hashlib.sha256(data).hexdigest()
    return hashes, levels


class _Tally:
    """What the index and the report need of the manifest's rows, gathered as those pass in order."""

    def __init__(self) -> None:
        self.levels: dict[int, LevelReport] = {}
        self.runs = defaultdict[int, list[layer_json.Run]](list)
        self._positions, self._contents = hashlib.sha256(), hashlib.sha256()

    def add(self, table: Any) -> Any:
        """Returns `table`."""
        level, x, y = _positions(table)
        figures = [table[name].to_numpy() for name in ("triangles", "bytes", "bound", "error")]
        for each in range(level[0], level[-1] + 1):
            rows = slice(*level.searchsorted([each, each + 1]))
            self.runs[each] += _column_runs(x[rows], y[rows])
            self._count(each, *(column[rows] for column in figures))
        self._positions.update(tile_number(level, x, y).astype("<i8").tobytes())
        for text in manifest.hash_text(table):
            self._contents.update(text)
        return table

    def version(self, other_hashes: Iterable[str]) -> str:
        version = self._contents.copy()
        version.update(self._positions.digest())
        for content in other_hashes:
            version.update(content.encode())
        return f"1.0.0-{version.hexdigest()[:16]}"

    def _count(self, level: int, triangles: Ints, sizes: Ints, bounds: Floats, errors: Floats) -> None:
        totals = self.levels.setdefault(level, LevelReport(level, 0, 0, 0, 0, 0.0, 0.0))
        totals.tiles += len(sizes)
        totals.triangles += int(triangles.sum())
        totals.bytes += int(sizes.sum())
        totals.bound = float(bounds.max(initial=totals.bound))
        totals.error = float(errors.max(initial=totals.error or 0.0))


def _tables(ledger: Ledger) -> Iterator[Any]:
    """The manifest's rows. Those that have not changed come from the last manifest, which is much quicker."""
    records, start = Records(ledger.connection), 0
    for first, last, table in _unchanged(ledger):
        yield from map(manifest.table_of, records.columns(start, first - 1, ROWS_AT_ONCE))
        yield table
        start = last + 1
    yield from map(manifest.table_of, records.columns(start, 2**63 - 1, ROWS_AT_ONCE))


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
