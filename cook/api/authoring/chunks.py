"""Cutting heights into the chunks of a record."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from cook.arrays import Floats
from cook.editing.chunks import chunk_window
from cook.errors import InputError
from cook.sources.grid import Window
from formats.terrain_json import ChunkedDocument, Coord

MAX_SAMPLES = 1 << 24  # In a record or grid that is written as JSON: more might not be read back.
MAX_CHUNKS = 1 << 18


def check_chunk_count(count: int, samples: tuple[int, int]) -> None:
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
        columns, rows = (
            _spanned(patch.left, patch.right, samples[0]),
            _spanned(patch.top, patch.bottom, samples[1]),
        )
        check_chunk_count(max(len(coords), len(columns) * len(rows)), samples)
        coords.update((x, z) for x in columns for z in rows)
    check_chunk_count(len(coords), samples)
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
