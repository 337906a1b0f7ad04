"""Small sources, and ways to damage a tileset in one respect only."""

import hashlib
import json

import numpy as np
import rasterio
from scipy.spatial import Delaunay

from cook.api.build import build
from cook.runtime.tileset import Tileset
from cook.tiling import QUANT_MAX, TileId
from formats import manifest
from formats import quantized_mesh as qm


def hills(side, amplitude=6.0):
    z, x = np.mgrid[:side, :side]
    return amplitude * (np.sin(x / 7 + 1) * np.cos(z / 9) + 0.3 * np.sin((x + 2 * z) / 5) + 2)


def write_asset(folder, recipe="", side=65):
    folder.mkdir(parents=True, exist_ok=True)
    heights = hills(side).round(3).ravel().tolist()
    grid = {"version": 1, "name": folder.stem, "width": side, "depth": side, "heights": heights}
    (folder / "terrain.json").write_text(json.dumps(grid))
    (folder / "README.md").write_text("Hills.\n")
    (folder / "recipe.toml").write_text(recipe)
    return folder


def write_dem(path, heights, west, north, cell, crs="EPSG:4326"):
    """`west` and `north` are the place of the first sample."""
    rows, columns = heights.shape
    transform = rasterio.Affine(cell, 0, west - cell / 2, 0, -cell, north + cell / 2)
    with rasterio.open(path, "w", "GTiff", columns, rows, 1, crs, transform, "float32") as file:
        file.write(heights.astype(np.float32), 1)
    return path


def cook(source, output, **options):
    build([source], output, **options).raise_errors()
    return output


def edit_layer(folder, change):
    layer = json.loads((folder / "layer.json").read_text())
    change(layer)
    (folder / "layer.json").write_text(json.dumps(layer))


def edit_rows(folder, change):
    """`change` maps a row of the manifest to a new one, or to None."""
    rows = manifest.decode((folder / "manifest.parquet").read_bytes())
    (folder / "manifest.parquet").write_bytes(manifest.encode(filter(None, map(change, rows))))


def edit_row(folder, name, **cells):
    edit_rows(folder, lambda row: row._replace(**cells) if row[:3] == name else row)


def edit_tile(folder, name, change):
    """Change a tile in place, and enter its new figures in the manifest."""
    tileset = Tileset(folder)
    change(tile := tileset.read(name))
    tileset.path(name).write_bytes(data := qm.encode(tile))
    figures = {"vertices": len(tile.u), "triangles": len(tile.triangles), "bytes": len(data)}
    edit_row(folder, name, sha256=hashlib.sha256(data).hexdigest(), **figures)


def remove_tile(folder, name):
    """Take away every trace of a tile."""
    tileset = Tileset(folder)
    tileset.path(name).unlink()
    others = [tile for tile in tileset.tiles(name.level) if tile != name]
    ranges = [{"startX": x, "startY": y, "endX": x, "endY": y} for _, x, y in others]
    edit_layer(folder, lambda layer: layer["available"].__setitem__(name.level, ranges))
    edit_rows(folder, lambda row: None if row[:3] == name else row)


def middle_tile(folder):
    """A finest tile away from the corners."""
    tileset = Tileset(folder)
    tiles = np.array(list(tileset.tiles(tileset.levels[-1])))
    return TileId(*tiles[np.abs(tiles - tiles.mean(axis=0)).sum(axis=1).argmin()].tolist())


def inner_vertices(tile):
    return np.flatnonzero((tile.u % QUANT_MAX > 0) & (tile.v % QUANT_MAX > 0))


def add_vertices(tile, rows):
    """Triangulate a tile again, with more vertices: rows of u, v and metres. All normals then point up."""
    u, v, metres = np.transpose(rows)
    low, high = tile.header.min_height, tile.header.max_height
    more = {"u": u, "v": v, "height": (metres - low) / (high - low) * QUANT_MAX}
    for name, values in more.items():
        setattr(tile, name, np.append(getattr(tile, name), np.rint(values)).astype(np.uint16))
    tile.triangles = Delaunay(np.column_stack([tile.u, tile.v])).simplices.astype(np.uint32)
    sides = tile.u == 0, tile.v == 0, tile.u == QUANT_MAX, tile.v == QUANT_MAX
    tile.edges = tuple(np.flatnonzero(side) for side in sides)
    tile.normals = qm.pack_normals(np.tile([0.0, 0.0, 1.0], (len(tile.u), 1)))
    renumber(tile)


def renumber(tile, order=None):
    """Put the vertices in `order`, by default that of their first use."""
    if order is None:
        order = np.array(list(dict.fromkeys(tile.triangles.ravel().tolist())))
    numbers = np.argsort(order).astype(np.uint32)
    tile.triangles, tile.edges = numbers[tile.triangles], tuple(numbers[edge] for edge in tile.edges)
    for name in ("u", "v", "height", "normals", "materials"):
        if (values := getattr(tile, name)) is not None:
            setattr(tile, name, values[order])
