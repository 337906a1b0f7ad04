"""Paint, as a tile carries it: a material for each vertex, and splat images."""

import io
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cook.arrays import Array
from cook.attributes.attribute import TileData
from cook.store import Store
from cook.surface.bed_paint import exact_materials_at, has_few_cells, painted_beds
from cook.surface.splat import Fetch, weights_over
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from formats import bed_chunk

LAYERS_IN_AN_IMAGE = 4
_ZLIB_LEVEL = 3  # Higher levels take twice as long on weights, for about the same size.


@dataclass(frozen=True)
class Materials:
    """`materials`: the index of the layer at each vertex."""

    reads: ClassVar[tuple[str, ...]] = ("mesh", "paint")

    def compute(self, tile: TileData) -> dict[str, Array]:
        x, y = tile.input.rect.from_uv(tile.mesh.u.astype(float), tile.mesh.v.astype(float))
        return {"materials": exact_materials_at(tile.input.terrain, x, y)}


@dataclass(frozen=True)
class Splats:
    """The bytes of each of `splat_images`, by the suffix of its file: `.splat0.png` and so on."""

    cells: int
    least: int  # Pixels across.
    reads: ClassVar[tuple[str, ...]] = ("paint",)

    @classmethod
    def of(cls, terrain: Terrain) -> "Splats":
        return cls(terrain.tile_cells, terrain.splat_size)

    def compute(self, tile: TileData) -> dict[str, Array]:
        images = splat_images(tile.input.terrain, tile.input.rect, self.cells, self.least, tile.fetch)
        suffixes = splat_suffixes(tile.input.terrain)
        return {
            suffix: np.frombuffer(image, np.uint8) for suffix, image in zip(suffixes, images, strict=True)
        }


def splat_suffixes(terrain: Terrain) -> list[str]:
    layers = len(terrain.paint.layers) if terrain.paint else 0
    return [f".splat{index}.png" for index in range(math.ceil(layers / LAYERS_IN_AN_IMAGE))]


def splat_images(
    terrain: Terrain, rect: Rect, cells: int, least: int = 0, fetch: Fetch | None = None
) -> list[bytes]:
    """RGBA PNGs of the weights, four layers to an image, north row first, with a pixel on each corner.

    `weights_over` gives their size. On the finest levels, the first also holds the outlines of painted beds.
    """
    if terrain.paint is None:
        return []
    from PIL import Image
    from PIL.PngImagePlugin import PngInfo

    weights = weights_over(terrain, rect, cells, least, fetch or Store().fetch)
    images, chunks = [], PngInfo()
    if terrain.paint.has_bed_paint and has_few_cells(terrain, rect):
        for layer, polygons in painted_beds(terrain, rect):
            chunks.add(bed_chunk.NAME, bed_chunk.encode(layer, polygons))
    for first in range(0, len(weights), LAYERS_IN_AN_IMAGE):
        pixels = np.zeros((*weights.shape[1:], LAYERS_IN_AN_IMAGE), np.uint8)
        layers = weights[first : first + LAYERS_IN_AN_IMAGE]
        pixels[..., : len(layers)] = layers.transpose(1, 2, 0)
        Image.fromarray(pixels).save(
            file := io.BytesIO(), "PNG", compress_level=_ZLIB_LEVEL, pnginfo=None if first else chunks
        )
        images.append(file.getvalue())
    return images
