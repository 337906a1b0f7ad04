"""Grey images, stretched over a rectangle of the terrain."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cook.arrays import Array, Floats
from cook.editing.space import Space
from cook.errors import InputError
from cook.inputs import Inputs
from cook.tiling import Rect
from cook.workspace import digest

MAX_PIXELS = 8193**2

_GREY_NOISE = 8  # Lossy compression can set the channels of a grey pixel this far apart.


@dataclass(frozen=True, eq=False)
class GreyImage:
    """Its corner pixels lie on the corners of `box`, and its first row to the north."""

    pixels: Array  # Rows in order of y.
    white: float
    box: Rect
    key: str
    is_colour: bool  # Whether the file's colours were reduced to brightness.

    @classmethod
    def open(cls, path: Path, box: Rect, space: Space, inputs: Inputs, band: str = "") -> "GreyImage":
        """`band` is one of R, G, B and A. Without it, the value is brightness times opacity."""
        pixels, white, is_colour = _decode(path, inputs.read(path), band)
        key = digest(inputs.hash(path), box, band)
        return cls(pixels[::-1] if space.crs else pixels, white, box, key, is_colour)

    def at(self, x: Floats, y: Floats) -> Floats:
        """Return values from 0 for black to 1 for white."""
        (x0, y0, x1, y1), (rows, columns) = self.box, self.pixels.shape
        column, row = (x - x0) * (columns - 1) / (x1 - x0 or 1), (y - y0) * (rows - 1) / (y1 - y0 or 1)
        return np.minimum(
            _interpolate(self.pixels, np.nan_to_num(column), np.nan_to_num(row)) / self.white, 1
        )


def _interpolate(pixels: Array, column: Floats, row: Floats) -> Floats:
    """Return bilinear values, clamped to the edge outside the image."""
    column, row = np.clip(column, 0, pixels.shape[1] - 1), np.clip(row, 0, pixels.shape[0] - 1)
    left, top = column.astype(np.intp), row.astype(np.intp)
    s, t = column - left, row - top

    def across(i: Array) -> Floats:
        first = pixels[i, left].astype(float)
        return first + (pixels[i, left + (s > 0)] - first) * s

    upper = across(top)
    return upper + (across(top + (t > 0)) - upper) * t


def _has_colour(rgb: Array) -> bool:
    return bool(np.ptp(rgb, axis=2).max() > _GREY_NOISE)


def _decode(path: Path, data: bytes, band: str) -> tuple[Array, float, bool]:
    """Return the pixels, the value of white, and whether colours were reduced to brightness."""
    from PIL import Image

    too_large = InputError(f"{path}: has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=["PNG", "TIFF", "JPEG", "BMP", "TGA", "WEBP"])
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if band == "A" and not image.has_transparency_data:
                raise InputError(f"{path}: has no alpha channel; choose another `channel`")
            if image.mode == "F":
                return np.nan_to_num(np.asarray(image)).clip(0, 1), 1, False
            if image.mode.startswith("I"):
                return np.asarray(image).clip(0, 65535).astype(np.uint16), 65535, False
            if band:
                return np.asarray(image.convert("RGBA").getchannel(band)), 255, False
            is_colour = image.mode not in ("1", "L", "LA") and _has_colour(np.asarray(image.convert("RGB")))
            if not image.has_transparency_data:
                return np.asarray(image.convert("L")), 255, is_colour
            return np.asarray(image.convert("LA")).prod(axis=2, dtype=np.uint16), 255 * 255, is_colour
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise InputError(f"{path}: is damaged, or not an image; expected a grey PNG or TIFF") from None
