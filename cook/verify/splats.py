"""A tile's splat images hold weights that sum to 255."""

from pathlib import Path

import numpy as np

from cook.arrays import Bytes
from cook.errors import InputError, reading
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify.findings import Fault, RecipeErrors, count
from formats.errors import FormatError

_MOST_PIXELS = 8192**2


def splat_paths(tileset: Tileset, tile: TileId) -> list[Path]:
    return [tileset.path(tile, template) for template in tileset.properties.get("splats") or ()]


def read_splats(tileset: Tileset, tile: TileId) -> Bytes | None:
    """A tile's weights as [rows, columns, layers], from images of four layers each; None if it has none."""
    images = []
    for path in splat_paths(tileset, tile):
        with reading(path.relative_to(tileset.folder).as_posix()):
            images.append(_read(path))
    if not images:
        return None
    layers = len(tileset.properties.get("layers") or ())
    if len({image.shape for image in images}) > 1 or layers > 4 * len(images):
        sizes = ", ".join(f"{image.shape[1]}×{image.shape[0]}" for image in images)
        raise InputError(f"splat images of {sizes} for {count(layers, 'layer')}")
    return np.concatenate(images, axis=2)[:, :, :layers]


def check_splats(tileset: Tileset, tile: TileId) -> RecipeErrors:
    """Overlays stay out of the sum."""
    try:
        weights = read_splats(tileset, tile)
    except InputError as error:
        yield Fault("splats", str(error))
        return
    if weights is None:
        return
    layers = tileset.properties.get("layers") or []
    summed = [index for index, layer in enumerate(layers) if not layer.get("overlay")]
    weights = weights[:, :, summed]
    broken = np.argwhere(weights.sum(axis=2) != 255)
    if len(broken):
        row, column = broken[0]
        shares = zip(summed, weights[row, column], strict=True)
        there = ", ".join(f"{layers[index]['name']} {weight}" for index, weight in shares if weight)
        message = f"weights do not sum to 255 at {count(len(broken), 'pixel')}"
        yield Fault("splats", f"{message}; column {column}, row {row} has {there or 'none'}", len(broken))


def _read(path: Path) -> Bytes:
    from PIL import PngImagePlugin

    try:
        with PngImagePlugin.PngImageFile(path) as image:
            if image.mode != "RGBA" or image.width * image.height > _MOST_PIXELS:
                raise FormatError(
                    f"expected a small RGBA image, not {image.width}×{image.height} {image.mode}"
                )
            return np.asarray(image)
    except (ValueError, SyntaxError) as error:
        raise FormatError(str(error)) from error
