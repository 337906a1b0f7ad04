"""Writing heights that are read by window as a terrain.json: one grid, or a record of chunks."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cook.arrays import Floats
from cook.errors import InputError
from cook.sources.assets import chunk_window
from cook.sources.grid import Window
from formats import heights_file, terrain_json
from formats.terrain_json import ChunkedDocument, Coord, GridDocument
from formats.terrain_legacy import KIND

Read = Callable[[Window], Floats]

HEIGHTS_FILE = "heights.parquet"
_MOST_IN_JSON = 2049**2  # Unless told otherwise.
_SAMPLES_IN_A_BAND = 1 << 22
_ACROSS_A_READ = 1024

MAX_SAMPLES = 1 << 24  # In a record or grid that is written as JSON: more might not be read back.
MAX_CHUNKS = 1 << 18


def grid_fields(name: str, shape: tuple[int, int], spacing: tuple[float, float]) -> dict[str, Any]:
    """The fields of a new grid whose heights have this shape."""
    depth, width = shape
    size = {"sizeX": spacing[0] * (width - 1), "sizeZ": spacing[1] * (depth - 1)}
    return {"version": 1, "name": name, "width": width, "depth": depth, **size, "originY": 0.0}


def record_fields(
    name: str, samples: tuple[int, int], spacing: tuple[float, float], default_height: float = 0.0
) -> dict[str, Any]:
    """The fields of a new chunked record. Its id follows from its name, so that it can be made again."""
    return {
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(name))),
        "name": name,
        "kind": KIND,
        "transform": {"position": [0, 0, 0], "rotation": [1, 0, 0, 0]},
        "appearance": {"opacity": 1.0, "material": None},
        "physics": {"enabled": True},
        "domain": {
            "sample-spacing": list(spacing),
            "chunk-samples": list(samples),
            "default-height": default_height,
        },
    }


def write_grid(folder: Path, fields: dict[str, Any], read: Read, parquet: bool | None) -> GridDocument:
    """`read` gives the heights as they are to be stored. Unless `parquet` says, large grids go to a file."""
    document = GridDocument(fields, HEIGHTS_FILE)
    count = document.width * document.depth
    if parquet or (parquet is None and count > _MOST_IN_JSON):
        heights_file.write(folder / HEIGHTS_FILE, _bands(read, document.width, document.depth))
    elif count > MAX_SAMPLES:
        raise InputError(
            f"{count:,} heights are too many for JSON; the limit is {MAX_SAMPLES:,}, so use --parquet"
        )
    else:
        document = GridDocument(fields, np.concatenate(list(_bands(read, document.width, document.depth))))
    (folder / "terrain.json").write_bytes(terrain_json.encode(document))
    return document


def write_record(
    folder: Path, record: ChunkedDocument, read: Read, patches: Iterable[Window]
) -> ChunkedDocument:
    """Write `record` with new heights in its chunks; if it has none, with the chunks that hold `patches`."""
    _check_chunk_count(len(record.chunks), record.chunk_samples)
    chunks = {coord: read(chunk_window(record, coord)) for coord in record.chunks}
    chunks = chunks or cut_into_chunks(record, read, patches)
    document = ChunkedDocument(record.fields, chunks, record.chunk_fields)
    (folder / "terrain.json").write_bytes(terrain_json.encode(document))
    return document


def _bands(read: Read, width: int, depth: int) -> Iterator[Floats]:
    """Whole rows, a bounded number at a time, read in squarish windows: tools need a margin round each."""
    rows = min(max(1, _SAMPLES_IN_A_BAND // width), _ACROSS_A_READ // 2)
    for top in range(0, depth, rows):
        band = Window(top, min(top + rows, depth), 0, width)
        lefts = range(0, width, _ACROSS_A_READ)
        yield np.hstack(
            [read(band._replace(left=left, right=min(left + _ACROSS_A_READ, width))) for left in lefts]
        )


def _check_chunk_count(count: int, samples: tuple[int, int]) -> None:
    if count > MAX_CHUNKS or count * samples[0] * samples[1] > MAX_SAMPLES:
        raise InputError(
            f"{count:,} chunks of {samples[0]} × {samples[1]} are too many: a record is written with up to "
            f"{MAX_CHUNKS:,} chunks and {MAX_SAMPLES:,} samples; a grid may be larger"
        )


def cut_into_chunks(
    record: ChunkedDocument, read: Callable[[Window], Floats], patches: Iterable[Window]
) -> dict[Coord, Floats]:
    """Cut `patches` into chunks of the record's size, without those that hold only shared borders."""
    samples = record.chunk_samples
    coords: set[Coord] = set()
    for patch in patches:
        columns = _spanned(patch.left, patch.right, samples[0])
        rows = _spanned(patch.top, patch.bottom, samples[1])
        _check_chunk_count(max(len(coords), len(columns) * len(rows)), samples)
        coords.update((x, z) for x in columns for z in rows)
    _check_chunk_count(len(coords), samples)
    chunks = {coord: read(chunk_window(record, coord)) for coord in sorted(coords, key=lambda c: c[::-1])}
    for coord, heights in list(chunks.items()):
        known = ~np.isnan(heights)
        has_ground = (known[1:, 1:] & known[1:, :-1] & known[:-1, 1:] & known[:-1, :-1]).any()
        for part in _shared_borders(record, coord, chunks):
            known[part] = False
        if not has_ground and not known.any():
            del chunks[coord]
    return chunks


def _spanned(start: int, end: int, samples: int) -> range:
    """Along one axis, the chunks that hold the cells between samples `start` and `end` − 1."""
    return range(start // (samples - 1), max(start, end - 2) // (samples - 1) + 1)


def _shared_borders(
    record: ChunkedDocument, coord: Coord, chunks: dict[Coord, Floats]
) -> Iterator[tuple[slice, slice]]:
    own = chunk_window(record, coord)
    for other in ((coord[0] + dx, coord[1] + dz) for dx in (-1, 0, 1) for dz in (-1, 0, 1) if dx or dz):
        if other in chunks:
            yield own.clipped(chunk_window(record, other)).within(own)
