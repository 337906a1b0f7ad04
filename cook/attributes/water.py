"""The water mask."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cook.arrays import Array, Floats
from cook.attributes.attribute import TileData
from cook.lod.context import TileInput
from cook.surface.bilinear import bilinear
from cook.tiling import QUANT_MAX

_PIXELS = 256


@dataclass(frozen=True)
class WaterMask:
    """`mask`: 255 on water and 0 on land, north row first. It is one pixel if the tile is all of one kind."""

    traced: bool = True  # Whether to include the water that has an outline of its own.
    reads: ClassVar[tuple[str, ...]] = ("ground", "water")

    def compute(self, tile: TileData) -> dict[str, Array]:
        ground, water = tile.input, tile.input.terrain.water
        assert water is not None
        centres = (np.arange(_PIXELS) + 0.5) * (QUANT_MAX / _PIXELS)
        u, v = centres, centres[::-1, None]
        x, y = ground.rect.from_uv(u, v)
        heights = _data_heights(ground, u, v)
        if ground.tiling.is_globe and water.sea_level is not None and (outside := np.isnan(heights)).any():
            heights[outside] = ground.context.falloff.at(
                *(a[outside] for a in np.broadcast_arrays(x, y))
            ).height
        metres = ground.rect.height * float(ground.tiling.metres(0.0)[1])
        cell = 0 if ground.patch else metres / ground.cells  # Of the overview grid.
        mask = np.where(water.mask(*ground.terrain.to_own(x, y), heights, cell, self.traced), 255, 0).astype(
            np.uint8
        )
        return {"mask": mask[:1, :1] if mask.min() == mask.max() else mask}


def _data_heights(tile: TileInput, u: Floats, v: Floats) -> Floats:
    """From the samples if the tile can read them at once, else from its overview grid. NaN off the data."""
    if tile.patch:
        x, y = tile.rect.from_uv(u, v)
        return tile.terrain.clipped(tile.data_heights(x, y), x, y)
    column, row = (
        uv / QUANT_MAX * tile.cells * part for uv, part in zip((u, v), tile.fractions, strict=True)
    )
    return bilinear(tile.overview, -1, -1, column, row)
