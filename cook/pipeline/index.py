"""Staging a tileset's manifest and index files, in one pass over its records."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cook.arrays import Ints
from cook.encoders import MANIFEST
from cook.encoders.encoder import Contents
from cook.errors import writing
from cook.files import file_hash
from cook.pipeline.database import level_numbers
from cook.pipeline.plan import Planner
from cook.pipeline.records import Records
from cook.pipeline.report import LevelReport
from formats import layer_json, manifest

_ROWS_AT_ONCE = 1 << 12


def stage_index(planner: Planner, records: Records, levels: Sequence[LevelReport]) -> dict[str, str]:
    """Returns the files' names and hashes."""
    runs: dict[int, list[layer_json.Run]] = defaultdict(list)
    positions, version = hashlib.sha256(), hashlib.sha256()

    def rows() -> Iterator[list[Any]]:
        for level, (numbers, *figures) in records.columns(_ROWS_AT_ONCE):
            number = np.array(numbers, "<i8")
            x, y = np.divmod(number - level_numbers(level)[0], 1 << level)
            runs[level] += _column_runs(x, y)
            positions.update(number.tobytes())
            version.update("".join(figures[-2]).encode())
            yield [np.full(len(x), level), x, y, *figures]

    with writing(path := planner.staging.path(MANIFEST)), open(path, "wb") as file:
        manifest.write(file, rows(), splats=True)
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


def _column_runs(x: Ints, y: Ints) -> list[layer_json.Run]:
    """The x, first y and last y of each unbroken run of tiles, which are sorted by x and then y."""
    firsts = np.flatnonzero(np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 1)])
    lasts = np.r_[firsts[1:], len(x)] - 1
    return list(zip(x[firsts].tolist(), y[firsts].tolist(), y[lasts].tolist(), strict=True))


def _ranges(column_runs: list[layer_json.Run]) -> list[layer_json.Range]:
    return sorted((x0, y0, x1, y1) for y0, x0, y1, x1 in layer_json.join_runs(column_runs))
