"""Bakes a colour image from layers' weights and textures.

examples/three/splat.js does the same blend in a shader, and docs/paint.md gives the formula.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar

import numpy as np

from cook.arrays import Array, Bytes, Floats
from cook.attributes.attribute import TileData
from cook.attributes.paint import Splats
from cook.attributes.textures import Shading, Texture
from cook.tiling import Rect, Tiling

_UNPAINTED = (188, 188, 179)  # sRGB.
_JPEG_QUALITY = 90
_LEAST_SHARE = 1e-3  # Of a layer's weight, which height blending leaves it so that a sum is never zero.

_BYTES = np.arange(256, dtype=np.float32) / 255
_LINEAR = np.where(_BYTES <= 0.04045, _BYTES / 12.92, ((_BYTES + 0.055) / 1.055) ** 2.4)  # From sRGB.


@dataclass(frozen=True)
class BakedColour:
    """`jpeg`: a tile's colour image, `size` pixels square, blended from its splat images."""

    splats: Splats
    shadings: tuple[Shading, ...]
    scale: tuple[float, float]  # See `texture_scale`.
    size: int
    without: tuple[int, ...] = ()  # Layers that the tile draws as paving instead.
    reads: ClassVar[tuple[str, ...]] = ("paint",)

    def compute(self, tile: TileData) -> dict[str, Array]:
        from PIL import Image

        images = [np.asarray(Image.open(io.BytesIO(png.tobytes()))) for png in tile.get(self.splats).values()]
        weights, metres = np.dstack(images).transpose(2, 0, 1), in_metres(tile.input.rect, self.scale)
        weights[list(self.without)] = 0
        return {
            "jpeg": np.frombuffer(
                bake_colour(self.shadings, weights, metres, (self.size, self.size)), np.uint8
            )
        }


def bake_colour(shadings: Sequence[Shading], weights: Bytes, metres: Rect, size: tuple[int, int]) -> bytes:
    """A JPEG of `size` pixels that fills a rectangle, north row first. Blending is in linear light.

    `weights` is [layers, rows, columns], corner to corner over the rectangle. `metres` is the rectangle in
    the plane over which textures repeat: see `in_metres`.
    """
    from PIL import Image

    width, height = size
    across, down = (np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height
    base = next((index for index, shading in enumerate(shadings) if not shading.overlay), 0)
    total, colour = np.zeros((height, width), np.float32), np.zeros((3, height, width), np.float32)
    # Layers that are drawn over the others come second, when the weighted mean of the rest is known.
    drawn_over = [one.overlay or (one.blend == "Alpha" and i != base) for i, one in enumerate(shadings)]
    for index in sorted(range(len(shadings)), key=drawn_over.__getitem__):
        shading, plane = shadings[index], weights[index]
        if index != base and not plane.any():
            continue
        share = _bilinear(_BYTES[plane], across * (plane.shape[1] - 1), down * (plane.shape[0] - 1))
        repeats = Rect(*np.divide(metres, shading.tiling_metres))
        if shading.blend == "Height" and shading.surface:
            relief = 2 * _tiled(shading.surface, repeats, across, down, srgb=False)[0] - 1
            raised = share + 4 * shading.height_contrast * share * (1 - share) * relief
            share = raised.clip(_LEAST_SHARE * share, 1)
        if shading.albedo:
            albedo = _tiled(shading.albedo, repeats, across, down, srgb=True)
        else:
            albedo = _LINEAR[[*shading.colour, 255], None, None]
        if not drawn_over[index]:
            share += 1e-6 * (index == base)
            total += share
            share /= np.maximum(total, 1e-30)
        elif shading.blend == "Alpha":
            share *= albedo[3]
        colour += (albedo[:3] - colour) * share
    srgb = np.where(colour <= 0.0031308, 12.92 * colour, 1.055 * np.abs(colour) ** (1 / 2.4) - 0.055)
    image = Image.fromarray(np.dstack(list(np.rint(255 * srgb.clip(0, 1)).astype(np.uint8))))
    image.save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return file.getvalue()


def mean_colour(shading: Shading) -> tuple[float, ...]:
    """A layer's colour from afar, as linear RGB."""
    linear = _reduced(shading.albedo, 1, 1, True)[:3] if shading.albedo else _LINEAR[[*shading.colour]]
    return tuple(round(float(part), 4) for part in linear.ravel())


@cache
def plain_colour() -> bytes:
    """The image of a terrain with no paint: a grey PNG. QGIS draws nothing from an image of one pixel."""
    from PIL import Image

    Image.new("RGB", (16, 16), _UNPAINTED).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def texture_scale(tiling: Tiling, bounds: Rect) -> tuple[float, float]:
    """Metres in a frame unit east and north. On the globe, at the whole degree nearest the bounds' middle."""
    east, north = tiling.metres(float(np.clip(round((bounds.south + bounds.north) / 2), -89, 89)))
    return float(east), float(north)


def in_metres(rect: Rect, scale: tuple[float, float]) -> Rect:
    """A rectangle of the frame in the plane over which textures repeat, given the `texture_scale`."""
    return Rect(rect.west * scale[0], rect.south * scale[1], rect.east * scale[0], rect.north * scale[1])


def _tiled(texture: Texture, repeats: Rect, across: Floats, down: Floats, *, srgb: bool) -> Array:
    """[4, rows, columns]: a repeating texture, filtered to the pixel size. `repeats` counts its periods."""
    rows, columns = texture.pixels.shape[:2]
    columns = int(np.clip(across.size / repeats.width, 1, columns))
    rows = int(np.clip(down.size / repeats.height, 1, rows))
    s, t = repeats.west + across * repeats.width, down * repeats.height - repeats.north
    return _bilinear(_reduced(texture, columns, rows, srgb), s % 1 * columns - 0.5, t % 1 * rows - 0.5)


@lru_cache(maxsize=32)
def _reduced(texture: Texture, columns: int, rows: int, srgb: bool) -> Array:
    """[4, rows, columns], from 0 to 1: the texture, box filtered. With `srgb`, colours are made linear."""
    from PIL import Image

    tables = [_LINEAR if srgb else _BYTES] * 3 + [_BYTES]
    bands = (Image.fromarray(table[texture.pixels[..., k]]) for k, table in enumerate(tables))
    return np.array([band.resize((columns, rows), Image.Resampling.BOX) for band in bands])


def _bilinear(image: Array, columns: Floats, rows: Floats) -> Array:
    """Sample the last two axes of `image` on a grid of fractional indices, which wrap around."""
    for axis, indices in ((-1, columns), (-2, rows)):
        first = np.floor(indices).astype(np.intp)
        before, after = (image.take(first + step, axis, mode="wrap") for step in (0, 1))
        fraction = (indices - first).astype(np.float32)
        image = before + (after - before) * (fraction if axis == -1 else fraction[:, None])
    return image
