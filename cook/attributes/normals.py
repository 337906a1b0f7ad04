"""Vertex normals."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cook.arrays import Array, Floats
from cook.attributes.attribute import TileData
from cook.lod.context import TileInput
from cook.tiling import QUANT_MAX
from cook.tin.slopes import interpolate_slopes
from formats.quantized_mesh import pack_normals


@dataclass(frozen=True)
class Normals:
    """`normals`: two octahedral bytes a vertex, in the tiling's space."""

    reads: ClassVar[tuple[str, ...]] = ("mesh",)

    def compute(self, tile: TileData) -> dict[str, Array]:
        return {
            "normals": pack_normals(
                _normals(tile.input, tile.mesh.u.astype(float), tile.mesh.v.astype(float))
            )
        }


def _normals(tile: TileInput, u: Floats, v: Floats) -> Floats:
    """Unit normals of the overview grid, so that shading keeps the relief that the mesh leaves out."""
    tiling, (x, y) = tile.tiling, tile.rect.from_uv(u, v)
    column, row = (
        uv / QUANT_MAX * (tile.cells * part) for uv, part in zip((u, v), tile.fractions, strict=True)
    )
    rises = np.empty((2, u.size))
    interpolate_slopes(tile.overview, column, row, rises)
    width, height = (size / tile.cells for size in tiling.span(tile.id.level))
    if (outside := np.isnan(rises[0])).any():
        rises[:, outside] = (
            tile.context.falloff.rises(x[outside], y[outside], width, height) if tiling.is_globe else 0
        )
    single: list[Array] = [values.astype(np.float32) for values in (x, y, *rises)]  # Ample for two bytes.
    x, y, eastward, northward = single
    east, north = tiling.metres(np.clip(y, height - 90, 90 - height) if tiling.is_globe else y)
    return tiling.to_normals(x, y, eastward / (width * east), northward / (height * north))
