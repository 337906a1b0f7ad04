"""A small country, a site in it, and a base as another tool might write it."""

import json

import numpy as np

from cook.tiling import QUANT_MAX, Globe, TileId
from formats import quantized_mesh as qm
from tests.verify.support import hills, write_dem

WEST, NORTH = 8.9, 46.6  # Of the country, which is 0.1° across.
SITE = 8.946, 46.553  # The site's north-west corner. It is 0.004° across.
FAST = {"effort": "fast", "jobs": 1}


def country(x, y):
    """Slopes of up to 1 in 2, so steeper than the falloff."""
    return 700 + 150 * np.sin((x - WEST) * 200) * np.cos((y - NORTH) * 260)


def write_country(path):
    steps = np.arange(121) / 1200
    return write_dem(path, country(WEST + steps, NORTH - steps[:, None]), WEST, NORTH, 1 / 1200)


def write_site(path, rise=6.0, corner=SITE, side=81):
    steps = np.linspace(0, 0.004, side)
    heights = country(corner[0] + steps, corner[1] - steps[:, None]) + rise + hills(side, 1)
    return write_dem(path, heights, *corner, steps[1])


def write_other_base(folder, depth=12, around=SITE, listed_every=5, scheme="tms"):
    """Grids with their own flaws: seams that do not quite meet, gzip, and no normals.

    It has a water mask, which is wet below 620 m, and only its tiles' metadata says which of them exist.
    """
    globe, random = Globe(), np.random.default_rng(1)
    v, u = np.rint(np.mgrid[:9, :9].reshape(2, -1) * (QUANT_MAX / 8)).astype(np.uint16)
    first = np.arange(81).reshape(9, 9)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([first + np.array([0, 1, 10]), first + np.array([0, 10, 9])]).astype(np.uint32)
    edges = tuple(map(np.flatnonzero, (u == 0, v == 0, u == QUANT_MAX, v == QUANT_MAX)))
    pixels = (np.arange(256) + 0.5) * (QUANT_MAX / 256)
    levels = [_block_at(level, *around) for level in range(depth + 1)]
    for tile in (tile for level in levels for tile in level):
        rect = globe.rect(tile)
        heights = country(*rect.from_uv(u * 1.0, v * 1.0)) + random.uniform(-0.2, 0.2, u.size)
        low, high = float(np.floor(heights.min())), float(np.ceil(heights.max()))
        centre = globe.to_space(
            *rect.from_uv(np.array(QUANT_MAX / 2), np.array(QUANT_MAX / 2)), np.array(low)
        )
        header = qm.Header(tuple(centre), low, high, tuple(centre), globe.size(rect), tuple(centre * 1e-3))
        steps = np.rint((heights - low) / (high - low) * QUANT_MAX).astype(np.uint16)
        contents = qm.Tile(header, u, v, steps, triangles, edges)
        contents.water_mask = np.uint8(255) * (country(*rect.from_uv(pixels, pixels[::-1, None])) < 620)
        if tile.level % listed_every == 0:
            below = levels[tile.level + 1 :][:listed_every]
            ranges = [[{"startX": x, "startY": y, "endX": x, "endY": y} for _, x, y in one] for one in below]
            contents.metadata = json.dumps({"available": ranges}).encode()
        row = tile.y if scheme == "tms" else 2**tile.level - 1 - tile.y
        path = folder / f"{tile.level}/{tile.x}/{row}.terrain"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(qm.compress(qm.encode(contents)))
    layer = {
        "format": "quantized-mesh-1.0",
        "scheme": scheme,
        "tiles": ["{z}/{x}/{y}.terrain?v={version}"],
        "extensions": ["watermask", "metadata"],
        "metadataAvailability": listed_every,
        "maxzoom": depth,
        "attribution": "<b>Other</b>",
    }
    (folder / "layer.json").write_text(json.dumps(layer))
    return folder


def _block_at(level, x, y):
    """The tiles within two of a place. Some lack siblings."""
    globe = Globe()
    (columns, rows), (size, _) = globe.shape(level), globe.span(level)
    column, row = int((x + 180) / size), int((y + 90) / size)
    near = ((column + i, row + j) for i in range(-2, 3) for j in range(-2, 3))
    return sorted({TileId(level, i % columns, j) for i, j in near if 0 <= j < rows})
