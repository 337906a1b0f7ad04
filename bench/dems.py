"""The benchmarks' inputs that are made rather than found."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.fill import fillnodata
from rasterio.windows import Window

from cook.arrays import Array
from formats.terrain_json import GridDocument, encode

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


def write_level_sheet(folder: Path, column: int, row: int, side: int, height: float = 500) -> None:
    """One sheet of a mosaic at 1 m in UTM."""
    folder.mkdir(exist_ok=True)
    place = rasterio.Affine(1, 0, 300_000 + column * side, 0, -1, 4_750_000 - row * side)
    path, layout = folder / f"{column}_{row}.tif", {"tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", side, side, 1, "EPSG:25831", place, "float32", **layout) as file:
        file.write(np.full((side, side), height, np.float32), 1)


def write_unaligned_sheets(folder: Path, across: int) -> Path:
    """Sheets of 12² samples of `hills`, each moved off the grid by a random part of a cell."""
    folder.mkdir()
    random, cell = np.random.default_rng(1), 3e-4
    for column, row in np.ndindex(across, across):
        west, north = (12 * np.array([column, -row]) + random.random(2) / 2) * cell + (8, 47)
        place, path = rasterio.Affine(cell, 0, west, 0, -cell, north), folder / f"{column}_{row}.tif"
        with rasterio.open(path, "w", "GTiff", 12, 12, 1, "EPSG:4326", place, "float32") as file:
            file.write(hills(12 * row, 12 * column, 12, 12).astype(np.float32) / 10, 1)
    return folder


def write_hills(path: Path, side: int, top: int = 0, left: int = 0) -> Path:
    """A square GeoTIFF of `hills` at three arc seconds."""
    place = rasterio.Affine(1 / 1200, 0, 10 + left / 1200, 0, -1 / 1200, 50 - top / 1200)
    layout = {"tiled": True, "compress": "deflate"} if side > _BLOCK else {}
    with rasterio.open(path, "w", "GTiff", side, side, 1, "EPSG:4326", place, "int16", **layout) as file:
        for row in range(0, side, _BLOCK):
            rows = min(_BLOCK, side - row)
            file.write(hills(top + row, left, rows, side), 1, window=Window(0, row, side, rows))
    return path


def write_hills_asset(folder: Path, side: int, spacing: float) -> Path:
    """A game's asset with the heights of `write_hills`."""
    size = spacing * (side - 1)
    fields = {"width": side, "depth": side, "sizeX": size, "sizeZ": size}
    folder.mkdir()
    (folder / "terrain.json").write_bytes(encode(GridDocument(fields, hills(0, 0, side, side).astype(float))))
    (folder / "README.md").write_text("Generated hills.\n")
    (folder / "recipe.toml").write_text("")
    return folder
