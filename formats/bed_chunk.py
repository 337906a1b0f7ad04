"""A private PNG chunk of a splat image: the polygons of one layer that is painted along beds.

It holds the layer's index in a byte, then a zlib stream of little-endian WKB, in the tile's u and v.
"""

import zlib
from typing import Any

import shapely

from formats.errors import FormatError

NAME = b"beDS"

_MAX_BYTES = 1 << 28


def encode(layer: int, polygons: Any) -> bytes:
    return bytes([layer]) + zlib.compress(shapely.to_wkb(polygons, byte_order=1))


def decode(data: bytes) -> tuple[int, Any]:
    try:
        return data[0], shapely.from_wkb(zlib.decompressobj().decompress(data[1:], _MAX_BYTES))
    except (IndexError, zlib.error, shapely.errors.ShapelyError) as error:
        raise FormatError(f"its {NAME.decode()} chunk is damaged: {error}") from None
