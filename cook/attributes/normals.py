"""Vertex normals."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from cook.arrays import Array, Floats
from cook.attributes.attribute import TileData
from cook.lod.context import TileInput
from cook.tiling import QUANT_MAX, Tiling
from cook.tin.slopes import interpolate_rises, orient
from formats.quantized_mesh import pack_normals


@dataclass(frozen=True)
class Normals:
    """`normals`: two octahedral bytes a vertex, in the tiling's space."""

    reads: ClassVar[tuple[str, ...]] = ("mesh",)

    def compute(self, tile: TileData) -> dict[str, Array]:
        return {"normals": pack_normals(_normals(tile.input, tile.mesh.u, tile.mesh.v))}


def _normals(tile: TileInput, u: Array, v: Array) -> Array:
    """Normals of the overview grid, so that shading keeps the relief that the mesh leaves out."""
    column, row = (uv / QUANT_MAX for uv in (u, v))
    column *= tile.cells * tile.fractions[0]
    row *= tile.cells * tile.fractions[1]
    rises, normals = np.empty((2, u.size)), np.empty((3, u.size), np.float32)  # Ample for two bytes.
    if interpolate_rises(tile.overview, column, row, rises):
        outside = np.isnan(rises[0])
        rises[:, outside] = _rises_outside(tile, u[outside], v[outside])
    level, x, y = tile.id
    tables = _column_table(tile.tiling, level, x, tile.cells), _row_table(tile.tiling, level, y, tile.cells)
    orient(column, row, rises, *tables, normals)
    return normals.T


def _rises_outside(tile: TileInput, u: Array, v: Array) -> Floats | float:
    if not tile.tiling.is_globe:
        return 0.0
    width, height = (size / tile.cells for size in tile.tiling.span(tile.id.level))
    return tile.context.falloff.rises(*tile.rect.from_uv(u, v), width, height)


@lru_cache(256)
def _column_table(tiling: Tiling, level: int, column: int, cells: int) -> Floats:
    """What `orient` takes for the overview grid of each tile in a column."""
    x = tiling.bounds.west + (column * cells + np.arange(cells + 2)) * (tiling.span(level)[0] / cells)
    return np.column_stack(tiling.longitude(x))


@lru_cache(256)
def _row_table(tiling: Tiling, level: int, row: int, cells: int) -> Floats:
    width, height = (size / cells for size in tiling.span(level))
    y = tiling.bounds.south + (row * cells + np.arange(cells + 2)) * height
    east, north = tiling.metres(y.clip(height - 90, 90 - height) if tiling.is_globe else y)
    return np.column_stack([*tiling.latitude(y), 1 / (width * east), 1 / (height * north)])
