"""The benchmarks' inputs that are made rather than found."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.fill import fillnodata
from rasterio.windows import Window

from cook.arrays import Array

_BLOCK = 512


def filled_borneo(data: Path, scratch: Path) -> Path:
    """Borneo with its voids filled beforehand, so that cook and the baseline mesh the same heights."""
    if not (path := scratch / "borneo.tif").exists():
        with rasterio.open(data / "borneo_8401x1201.tif") as file:
            profile, heights = (
                file.profile,
                fillnodata(file.read(1), file.read_masks(1), max_search_distance=2000),
            )
        with rasterio.open(path, "w", **profile) as file:
            file.write(heights, 1)
    return path


def hills(top: int, left: int, rows: int, columns: int) -> Array:
    """A window of endless ground about as rough as SRTM's hills, in whole metres."""
    random = np.random.default_rng(1)
    y, x = np.arange(top, top + rows)[:, None], np.arange(left, left + columns)
    heights = np.full((rows, columns), 1000.0)
    for wavelength in np.geomspace(5, 600, 24):
        angle, phase = random.uniform(0, 2 * np.pi, 2)
        along, across = (
            x * np.cos(angle) * 2 * np.pi / wavelength + phase,
            y * np.sin(angle) * 2 * np.pi / wavelength,
        )
        heights += 0.55 * wavelength**0.9 * (np.sin(along) * np.cos(across) + np.cos(along) * np.sin(across))
    return heights.astype(np.int16)


def write_hills(path: Path, side: int, top: int = 0, left: int = 0) -> Path:
    """A square GeoTIFF of `hills` at three arc seconds."""
    place = rasterio.Affine(1 / 1200, 0, 10 + left / 1200, 0, -1 / 1200, 50 - top / 1200)
    layout = {"tiled": True, "compress": "deflate"} if side > _BLOCK else {}
    with rasterio.open(path, "w", "GTiff", side, side, 1, "EPSG:4326", place, "int16", **layout) as file:
        for row in range(0, side, _BLOCK):
            rows = min(_BLOCK, side - row)
            file.write(hills(top + row, left, rows, side), 1, window=Window(0, row, side, rows))
    return path
