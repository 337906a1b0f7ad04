"""Check a tile's materials and water mask against the source."""

import numpy as np

from cook.surface.bed_paint import exact_materials_at
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import QUANT_MAX, Rect
from cook.verify.findings import Violation, Violations, count
from formats.quantized_mesh import Tile

_PIXELS = 256
_STRIDE = 3  # One pixel in nine is compared.


def check_materials(terrain: Terrain, tile: Tile, rect: Rect) -> Violations:
    if tile.materials is None:
        return
    x, y = rect.from_uv(tile.u.astype(float), tile.v.astype(float))
    wanted = exact_materials_at(terrain, x, y)
    if (wrong := np.flatnonzero(tile.materials != wanted)).size:
        k, vertices = wrong[0], count(wrong.size, "vertex", "vertices")
        example = f"layer {tile.materials[k]} for {wanted[k]} at {terrain.describe(x[k], y[k])}"
        yield Violation(
            "materials", f"{vertices} with another layer than the source's: {example}", wrong.size
        )


def check_water(terrain: Terrain, tile: Tile, rect: Rect) -> Violations:
    """Compare pixels on the data. A tile over very many samples has a mask from coarser heights."""
    mask = np.zeros((1, 1), np.uint8) if tile.water_mask is None else tile.water_mask
    if not (terrain.water or mask.any()) or not 0 < terrain.cost(rect) <= PIECE / 2:
        return
    centres = (np.arange(1, _PIXELS, _STRIDE) + 0.5) * (QUANT_MAX / _PIXELS)
    x, y = np.broadcast_arrays(*rect.from_uv(centres, QUANT_MAX - centres[:, None]))
    heights = terrain.clipped(terrain.patch(rect).heights(x, y), x, y)
    wet = np.broadcast_to(mask, (_PIXELS, _PIXELS))[1::_STRIDE, 1::_STRIDE] > 0
    known = ~np.isnan(heights)
    x, y, heights, wet = x[known], y[known], heights[known], wet[known]
    wanted = terrain.water.mask(*terrain.to_own(x, y), heights) if terrain.water and x.size else False
    if (wrong := np.flatnonzero(wet != wanted)).size:
        k = wrong[0]
        example = f"{'water for land' if wet[k] else 'land for water'} at {terrain.describe(x[k], y[k])}"
        message = f"the mask is unlike the source at {wrong.size:,} of {x.size:,} pixels tried: {example}"
        yield Violation("water", message, wrong.size)
