"""The script that a Python user would write: python -m bench.baseline DEM MAX_ERROR

pydelatin on 105-cell tiles, and quantized-mesh-encoder with normals. It does the finest level only, closes no
seam, and writes nothing. It prints how many triangles it made.
"""

import io
import sys
from collections.abc import Iterator

import numpy as np
import rasterio
from pydelatin import Delatin
from pydelatin.util import rescale_positions
from quantized_mesh_encoder import VertexNormalsExtension, encode

from cook.arrays import Array

CELLS = 105


def tiles(heights: Array, cells: int = CELLS) -> Iterator[tuple[int, int, Array]]:
    """Each tile's first row and column, and its heights."""
    for row in range(0, heights.shape[0] - 1, cells):
        for column in range(0, heights.shape[1] - 1, cells):
            yield (
                row,
                column,
                np.ascontiguousarray(heights[row : row + cells + 1, column : column + cells + 1]),
            )


def main(path: str, max_error: float) -> None:
    triangles = 0
    with rasterio.open(path) as file:
        heights = file.read(1, out_dtype="float32")
        place = file.transform if file.crs.is_geographic else rasterio.Affine.scale(1e-5, -1e-5)
    for row, column, tile in tiles(heights):
        rows, columns = tile.shape
        mesh = Delatin(tile, width=columns, height=rows, max_error=max_error)
        bounds = (*(place * (column, row + rows - 1)), *(place * (column + columns - 1, row)))
        positions = rescale_positions(mesh.vertices, bounds)
        normals = VertexNormalsExtension(indices=mesh.triangles, positions=positions)
        encode(io.BytesIO(), positions, mesh.triangles, extensions=(normals,))
        triangles += len(mesh.triangles)
    print(triangles)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
