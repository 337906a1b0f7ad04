"""A tile's splat images hold weights that sum to 255."""

from pathlib import Path

import numpy as np

from cook.arrays import Bytes
from cook.runtime.tileset import Tileset
from cook.tiling import TileId
from cook.verify.findings import Fault, Faults, count

_MOST_PIXELS = 8192**2


def splat_paths(tileset: Tileset, tile: TileId) -> list[Path]:
    return [tileset.path(tile, template) for template in tileset.properties.get("splats") or ()]


def check_splats(tileset: Tileset, tile: TileId) -> Faults:
    """Four layers go to an image, in the order of layer.json's table. Overlays stay out of the sum."""
    images = []
    for path in splat_paths(tileset, tile):
        try:
            images.append(_read(path))
        except (OSError, ValueError, SyntaxError) as error:
            reason = getattr(error, "strerror", None) or error
            yield Fault("splats", f"{path.relative_to(tileset.folder).as_posix()}: {reason}")
            return
    if not images:
        return
    layers = tileset.properties.get("layers") or []
    if len({image.shape for image in images}) > 1 or len(layers) > 4 * len(images):
        sizes = ", ".join(f"{image.shape[1]}×{image.shape[0]}" for image in images)
        yield Fault("splats", f"images of {sizes} for {count(len(layers), 'layer')}", len(images))
        return
    summed = [index for index, layer in enumerate(layers) if not layer.get("overlay")]
    weights = np.concatenate(images, axis=2)[:, :, summed]
    broken = np.argwhere(weights.sum(axis=2) != 255)
    if len(broken):
        row, column = broken[0]
        shares = zip(summed, weights[row, column], strict=True)
        there = ", ".join(f"{layers[index]['name']} {weight}" for index, weight in shares if weight)
        message = f"weights do not sum to 255 at {count(len(broken), 'pixel')}"
        yield Fault("splats", f"{message}; column {column}, row {row} has {there or 'none'}", len(broken))


def _read(path: Path) -> Bytes:
    from PIL import PngImagePlugin

    with PngImagePlugin.PngImageFile(path) as image:
        if image.mode != "RGBA" or image.width * image.height > _MOST_PIXELS:
            raise ValueError(f"expected a small RGBA image, not {image.width}×{image.height} {image.mode}")
        return np.asarray(image)
