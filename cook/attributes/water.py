"""The water mask."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.attributes.attribute import TileData
from cook.lod.tile_input import TileInput
from cook.surface.bilinear import bilinear
from cook.tiling import QUANT_MAX

_PIXELS = 256


@dataclass(frozen=True)
class WaterMask:
    """`mask`: 255 on water and 0 on land, north row first. It is one pixel if the tile is all of one kind."""

    traced: bool = True  # Whether to include the water that has an outline of its own.
    reads: ClassVar[tuple[str, ...]] = ("ground", "water")

    def compute(self, tile: TileData) -> dict[str, Array]:
        ground, base = tile.input, tile.input.context.base
        centres = (np.arange(_PIXELS) + 0.5) * (QUANT_MAX / _PIXELS)
        u, v = centres, centres[::-1, None]
        mask = np.zeros((_PIXELS, _PIXELS), np.uint8)
        if ground.terrain.water:
            mask[self._is_wet(ground, u, v)] = 255
        if base:  # Its water stays outside the data, and on it too if the recipe has none.
            x, y = np.broadcast_arrays(*ground.rect.from_uv(u, v))
            kept = np.isnan(_data_heights(ground, u, v)) | (ground.terrain.water is None)
            mask[kept] = base.water(x[kept], y[kept], ground.id.level)
        return {"mask": mask[:1, :1] if mask.min() == mask.max() else mask}

    def _is_wet(self, tile: TileInput, u: Floats, v: Floats) -> Bools:
        water = tile.terrain.water
        assert water is not None
        x, y = tile.rect.from_uv(u, v)
        heights = _data_heights(tile, u, v)
        if tile.terrain.has_falloff and water.sea_level is not None and (outside := np.isnan(heights)).any():
            east, north = (each[outside] for each in np.broadcast_arrays(x, y))
            heights[outside] = tile.context.falloff.at(east, north, tile.id.level).height
        metres = tile.rect.height * float(tile.tiling.metres(0.0)[1])
        cell = 0 if tile.patch else metres / tile.cells  # Of the overview grid.
        return np.broadcast_to(
            water.mask(*tile.terrain.to_own(x, y), heights, cell, self.traced), heights.shape
        )


def _data_heights(tile: TileInput, u: Floats, v: Floats) -> Floats:
    """From the samples if the tile can read them at once, else from its overview grid. NaN off the data."""
    if tile.patch:
        x, y = tile.rect.from_uv(u, v)
        return tile.terrain.clipped(tile.data_heights(x, y), x, y)
    column, row = (
        uv / QUANT_MAX * tile.cells * part for uv, part in zip((u, v), tile.fractions, strict=True)
    )
    return bilinear(tile.overview, -1, -1, column, row)
