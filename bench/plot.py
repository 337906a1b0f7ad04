"""Triangles against error for cook, pydelatin and pymartini: python -m bench.plot DEM OUT.png

Every error is measured at the samples, not taken from what a tool was asked for.
"""

import sys
import tempfile
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import rasterio
from matplotlib.tri import LinearTriInterpolator, Triangulation
from pydelatin import Delatin
from pymartini import Martini

import cook
from bench.baseline import tiles
from cook.arrays import Array

BOUNDS = (2.5, 5, 10, 20, 40)
SIDE = 1025  # pymartini takes only tiles of 2ⁿ + 1 samples, so all tools get this corner of the DEM.

Point = tuple[int, float, float]  # Triangles, largest error, RMS error.


def delatin(tile: Array, bound: float) -> tuple[Array, Array, Array]:
    mesh = Delatin(tile, width=tile.shape[1], height=tile.shape[0], max_error=bound)
    return mesh.vertices[:, 0].astype(int), len(tile) - 1 - mesh.vertices[:, 1].astype(int), mesh.triangles


def martini(tile: Array, bound: float) -> tuple[Array, Array, Array]:
    vertices, triangles = Martini(len(tile)).create_tile(tile).get_mesh(bound)
    x, y = vertices.reshape(-1, 2).T
    return x, y, triangles.reshape(-1, 3)


def measure_peer(
    mesher: Callable[[Array, float], tuple[Array, Array, Array]], heights: Array, bound: float
) -> Point:
    count, errors = 0, []
    for _, _, tile in tiles(heights, 128):
        x, y, triangles = mesher(tile, bound)
        surface = LinearTriInterpolator(Triangulation(x, y, triangles), tile[y, x])
        errors.append((surface(*np.indices(tile.shape)[::-1]) - tile).compressed())
        count += len(triangles)
    every = np.concatenate(errors)
    return count, np.abs(every).max(), np.sqrt(np.mean(every**2))


def measure_cook(effort: str, dem: str, bound: float) -> Point:
    cook.build(dem, f"{dem}.out", max_error=bound, effort=effort).raise_errors()
    level = cook.verify_tiles(f"{dem}.out", dem).tilesets[0].levels[-1]
    assert level.error and level.rms
    return level.triangles, level.error, level.rms


def main(path: str, picture: str) -> None:
    with rasterio.open(path) as file:
        heights, place, crs = file.read(1, out_dtype="float32")[:SIDE, :SIDE], file.transform, file.crs
    curves = {
        f"py{peer.__name__}": [measure_peer(peer, heights, b) for b in BOUNDS] for peer in (martini, delatin)
    }
    with tempfile.TemporaryDirectory() as folder:
        with rasterio.open(
            dem := f"{folder}/dem.tif", "w", "GTiff", SIDE, SIDE, 1, crs, place, "float32"
        ) as file:
            file.write(heights, 1)
        for effort in ("fast", "balanced", "best"):
            curves[f"cook {effort}"] = [measure_cook(effort, dem, bound) for bound in BOUNDS]

    figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
    for column, (panel, title) in enumerate(zip(panels, ("largest", "RMS"), strict=True), 1):
        for name, points in curves.items():
            style = "o-" if name.startswith("cook") else "s--"
            panel.loglog(np.array(points)[:, column], np.array(points)[:, 0], style, label=name, markersize=4)
        ticks = (2, 5, 10, 20, 50) if column == 1 else (1, 2, 5, 10, 20)
        panel.set_xticks(ticks, map(str, ticks))
        panel.set_xticks([], minor=True)
        panel.set_xlabel(f"{title} error, metres")
        panel.grid(alpha=0.3, which="both")
    panels[0].set_ylabel("triangles")
    panels[0].legend()
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
