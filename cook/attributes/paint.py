"""Paint, as a tile carries it: a material for each vertex, and splat images."""

import io
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cook.arrays import Array
from cook.attributes.attribute import TileData
from cook.surface.materials import materials_at
from cook.surface.splat import weights_over
from cook.surface.terrain import Terrain
from cook.tiling import Rect

LAYERS_IN_AN_IMAGE = 4


@dataclass(frozen=True)
class Materials:
    """`materials`: the index of the layer at each vertex."""

    reads: ClassVar[tuple[str, ...]] = ("mesh", "paint")

    def compute(self, tile: TileData) -> dict[str, Array]:
        x, y = tile.input.rect.from_uv(tile.mesh.u.astype(float), tile.mesh.v.astype(float))
        return {"materials": materials_at(tile.input.terrain, x, y)}


@dataclass(frozen=True)
class Splats:
    """The bytes of each of `splat_images`, by the suffix of its file: `.splat0.png` and so on."""

    cells: int
    reads: ClassVar[tuple[str, ...]] = ("paint",)

    def compute(self, tile: TileData) -> dict[str, Array]:
        images = splat_images(tile.input.terrain, tile.input.rect, self.cells)
        suffixes = splat_suffixes(tile.input.terrain)
        return {
            suffix: np.frombuffer(image, np.uint8) for suffix, image in zip(suffixes, images, strict=True)
        }


def splat_suffixes(terrain: Terrain) -> list[str]:
    layers = len(terrain.paint.layers) if terrain.paint else 0
    return [f".splat{index}.png" for index in range(math.ceil(layers / LAYERS_IN_AN_IMAGE))]


def splat_images(terrain: Terrain, rect: Rect, cells: int) -> list[bytes]:
    """RGBA PNGs of the weights, four layers to an image, north row first, with a pixel on each corner.

    They are `cells` + 1 pixels across, or fewer where the tile has fewer samples. The base layers sum to 255.
    """
    if terrain.paint is None:
        return []
    from PIL import Image

    weights = weights_over(terrain, rect, cells)
    images = []
    for first in range(0, len(weights), LAYERS_IN_AN_IMAGE):
        pixels = np.zeros((*weights.shape[1:], LAYERS_IN_AN_IMAGE), np.uint8)
        layers = weights[first : first + LAYERS_IN_AN_IMAGE]
        pixels[..., : len(layers)] = layers.transpose(1, 2, 0)
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        images.append(file.getvalue())
    return images
