"""The weights of a tile's layers, from its splat images."""

from typing import Any

import numpy as np

from cook.arrays import Bytes, Floats, Ints
from cook.errors import InputError, reading
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, TileId

_MAX_PIXELS = 8192**2
_ON_THE_LINE = 1e-7  # In pixels: a point this near a row or column is in the cell that starts there.


class Splat:
    """Samples a tile's weights at points in the frame. The pixels run corner to corner, north row first."""

    def __init__(self, tileset: Tileset, tile: TileId) -> None:
        self.weights = read_weights(tileset, tile)
        self._beds = _read_beds(tileset, tile)
        self.bytes = self.weights.nbytes
        self._rect = tileset.tiling.rect(tile)

    def materials(self, x: Floats, y: Floats) -> Ints:
        """A painted bed's layer, else the lowest with the largest sum over the cell's corners."""
        row, column, _, _ = self._cells(x, y)
        corners = [self.weights[row + i, column + j] for i in (0, 1) for j in (0, 1)]
        materials = np.sum(corners, axis=0, dtype=np.uint16).argmax(axis=1)
        for layer, area in self._beds:
            materials[area.holds(*self._rect.to_uv(x, y))] = layer
        return materials

    def weight(self, layer: int, x: Floats, y: Floats) -> Floats:
        """Bilinear, from 0 to 255."""
        row, column, down, across = self._cells(x, y)
        pixels = self.weights[..., layer]
        upper, lower = (
            pixels[i, column] * (1 - across) + pixels[i, column + 1] * across for i in (row, row + 1)
        )
        return upper * (1 - down) + lower * down

    def _cells(self, x: Floats, y: Floats) -> tuple[Ints, Ints, Floats, Floats]:
        """Each point's row and column, and how far down and across that cell it lies."""
        u, v = self._rect.to_uv(x, y)
        last = np.array(self.weights.shape[:2])[:, None] - 1
        position = np.array([QUANT_MAX - v, u]) / QUANT_MAX * last
        row, column = cell = np.floor(position + _ON_THE_LINE).clip(0, last - 1).astype(np.int64)
        down, across = (position - cell).clip(0, 1)
        return row, column, down, across


def _read_beds(tileset: Tileset, tile: TileId) -> list[tuple[int, Any]]:
    """Return the layer and the `Area` of each bed chunk in a tile's first splat image."""
    from PIL.PngImagePlugin import PngImageFile

    with reading(path := tileset.splat_paths(tile)[0]), PngImageFile(path) as image:
        if not image.private_chunks:
            return []
        from cook.editing.nearby import Area
        from formats import bed_chunk

        beds = [bed_chunk.decode(chunk[1]) for chunk in image.private_chunks if chunk[0] == bed_chunk.NAME]
    return [(layer, Area(polygons)) for layer, polygons in beds]


def read_weights(tileset: Tileset, tile: TileId) -> Bytes:
    """[rows, columns, layers]: a painted tile's weights, corner to corner, north row first."""
    from PIL.PngImagePlugin import PngImageFile

    layers = len(tileset.properties.get("layers") or ())
    paths = tileset.splat_paths(tile)
    if not 0 < layers <= 4 * len(paths):
        raise InputError(f"{tileset.folder}: has {layers} layers in {len(paths)} splat images a tile")
    images: list[Bytes] = []
    for path in paths:
        try:
            with reading(path), PngImageFile(path) as image:
                size = (image.height, image.width)
                if image.mode != "RGBA" or min(size) < 2 or image.height * image.width > _MAX_PIXELS:
                    raise ValueError(f"it is {image.width}×{image.height} {image.mode}")
                if images and images[0].shape[:2] != size:
                    raise ValueError("its size differs from the tile's first image")
                images.append(np.asarray(image))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{path}: not a splat image: {error}") from error
    return np.concatenate(images, axis=2)[..., :layers]
