"""OpenEXR heightmaps, through the OpenEXR library."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formats.errors import FormatError

MAGIC = b"\x76\x2f\x31\x01"
MAX_PIXELS = 16_385**2  # The library decodes an image whole.


def decode(data: bytes, channel: int | None = None) -> NDArray[Any]:
    """The heights of the first part, top row first, with NaN where alpha is 0.

    `channel` counts from 1 in the order R, G, B, then the others by name. It is needed only if several
    channels hold different values.
    """
    import OpenEXR  # type: ignore[import-not-found]

    try:
        with OpenEXR.File(io.BytesIO(data), header_only=True) as file:
            (left, top), (right, bottom) = (corner.tolist() for corner in file.header()["dataWindow"])
            values = (right - left + 1) * (bottom - top + 1) * max(1, len(file.header()["channels"]) / 4)
        if values <= MAX_PIXELS:
            with OpenEXR.File(io.BytesIO(data), separate_channels=True) as file:
                planes = {name: plane.pixels for name, plane in file.channels().items()}
    except (RuntimeError, ValueError, LookupError) as error:
        raise FormatError(f"is an OpenEXR file that is damaged or cut short: {error}") from None
    if values > MAX_PIXELS:
        raise FormatError(f"is an OpenEXR image over the limit of {MAX_PIXELS:,} pixels; export it in tiles")
    alpha = planes.pop("A") if "A" in planes and len(planes) > 1 else None
    heights = _choose(planes, channel)
    heights = heights.astype(np.float32) if heights.dtype == np.float16 else heights
    if alpha is not None and alpha.shape == heights.shape and alpha.any() and not alpha.all():
        return np.where(alpha == 0, np.nan, heights)
    return heights


def _choose(planes: dict[str, NDArray[Any]], channel: int | None) -> NDArray[Any]:
    names = sorted(planes, key=lambda name: ({"R": 0, "G": 1, "B": 2}.get(name, 3), name))
    if not names or any(plane.dtype.kind not in "uf" for plane in planes.values()):
        raise FormatError("is a deep or empty OpenEXR image; save it as a flat one")
    if channel is not None and channel <= len(names):
        return planes[names[channel - 1]]
    first, *others = [planes[name] for name in names if planes[name].any()] or [planes[names[0]]]
    if channel is not None or not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise FormatError(f"has the channels {', '.join(names)}; choose one by its number, as in `band = 1`")
    return first


def encode(heights: NDArray[Any], comment: str) -> bytes:
    """One channel, Y, of 32-bit floats, compressed without loss."""
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage, "comments": comment}
    stream = io.BytesIO()
    with OpenEXR.File(header, {"Y": np.ascontiguousarray(heights, np.float32)}) as file:
        file.write(stream)
    return stream.getvalue()
