"""Which chunks of a chunked record a target touches."""

import math
from collections.abc import Iterator

from cook.editing.nearby import Area
from cook.editing.space import TOUCH
from cook.editing.targets import Region
from cook.errors import InputError
from cook.tiling import Rect
from formats.terrain_json import MAX_COORD, ChunkedDocument, Coord

MAX_NEW_CHUNKS = 1 << 15  # For one recipe.
MAX_NEW_SAMPLES = 1 << 26


def missing_chunks(document: ChunkedDocument, region: Region, planned: dict[Coord, int]) -> list[Coord]:
    """Return the chunks that a target overlaps, and that neither exist nor are `planned`."""
    most = min(MAX_NEW_CHUNKS, MAX_NEW_SAMPLES // math.prod(document.chunk_samples))
    missing: list[Coord] = []
    for coord in _entered(document, region):
        if coord not in document.chunks and coord not in planned:
            missing.append(coord)
        if len(missing) + len(planned) > most or max(map(abs, coord)) > MAX_COORD:
            raise InputError(
                f"the target would create more than the limit of {most:,} chunks, or lies beyond chunk "
                f'±{MAX_COORD:,}; for all the chunks that exist, use mode = "whole"'
            )
    return missing


def _entered(document: ChunkedDocument, region: Region) -> Iterator[Coord]:
    """The chunks whose inside a target meets, found by halving its bounds."""
    if region.box is None:
        return
    width, depth = (
        metres * (n - 1) for metres, n in zip(document.spacing, document.chunk_samples, strict=True)
    )
    area = region.area()
    meets = region.meets if area.is_empty else Area(area).meets
    x0, z0, x1, z1 = (
        math.floor(end / size) for end, size in zip(region.box, (width, depth) * 2, strict=True)
    )
    pending = [(x0, z0, x1 + 1, z1 + 1)]
    while pending:
        x0, z0, x1, z1 = pending.pop()
        if not meets(Rect(x0 * width + TOUCH, z0 * depth + TOUCH, x1 * width - TOUCH, z1 * depth - TOUCH)):
            continue
        if x1 - x0 == z1 - z0 == 1:
            yield x0, z0
        elif x1 - x0 > z1 - z0:
            pending += [(x0, z0, (x0 + x1) // 2, z1), ((x0 + x1) // 2, z0, x1, z1)]
        else:
            pending += [(x0, z0, x1, (z0 + z1) // 2), (x0, (z0 + z1) // 2, x1, z1)]
