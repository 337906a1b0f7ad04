"""Check a tile's materials, water mask and splat images."""

import numpy as np

from cook.errors import InputError
from cook.files import file_hash
from cook.runtime.splats import read_weights
from cook.runtime.tileset import Tileset
from cook.surface.bed_paint import exact_materials_at
from cook.surface.terrain import PIECE, Terrain
from cook.tiling import QUANT_MAX, Rect, TileId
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


def check_splats(tileset: Tileset, tile: TileId, hashes: list[str]) -> Violations:
    """The weights of the layers that are not overlays sum to 255. `hashes` are the manifest's, if any."""
    if not tileset.splat_paths(tile):
        return
    try:
        weights = read_weights(tileset, tile)
    except InputError as error:
        yield Violation("splats", str(error))
        return
    for path, wanted in zip(tileset.splat_paths(tile), hashes, strict=False):
        if (found := file_hash(path) or "") != wanted:
            yield Violation(
                "hash", f"{path.name} has SHA-256 {found[:16]}…; the manifest says {wanted[:16]}…"
            )
    layers = tileset.properties.get("layers") or []
    summed = [index for index, layer in enumerate(layers) if not layer.get("overlay")]
    weights = weights[:, :, summed]
    broken = np.argwhere(weights.sum(axis=2) != 255)
    if len(broken):
        row, column = broken[0]
        shares = zip(summed, weights[row, column], strict=True)
        there = ", ".join(f"{layers[index]['name']} {weight}" for index, weight in shares if weight)
        message = f"weights do not sum to 255 at {count(len(broken), 'pixel')}"
        yield Violation("splats", f"{message}; column {column}, row {row} has {there or 'none'}", len(broken))
