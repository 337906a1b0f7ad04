"""Cook sources as a user would, and look at the tiles."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy.ndimage import map_coordinates

from cook.api.build import AssetReport, build
from cook.api.verify import verify
from cook.runtime import HeightSurface, Tileset
from cook.sources.geoid import EGM96_FILE


def egm96(longitude, latitude):
    """The geoid's heights, as rasterio and scipy find them."""
    x, y = np.broadcast_arrays(longitude, latitude)
    with rasterio.open(EGM96_FILE) as grid:
        places = (90 - y.ravel()) * 4, (x.ravel() + 180) * 4
        return map_coordinates(grid.read(1) / 100, places, order=1, mode="grid-wrap").reshape(x.shape)


class Cooked(NamedTuple):
    recipe: Path
    folder: Path
    report: AssetReport

    def verified(self):
        """Itself, once `cook verify --source` finds nothing."""
        report = verify(self.folder, self.recipe, jobs=1)
        findings = [finding for tileset in report.tilesets for finding in tileset.findings]
        assert not findings, findings
        return self

    def height(self, x, z):
        return HeightSurface(Tileset(self.folder)).height(x, z)

    def above_sea(self, longitude, latitude):
        return self.height(longitude, latitude) - egm96(longitude, latitude)

    def files(self):
        """The bytes of each tile."""
        tileset = Tileset(self.folder)
        return {tile: tileset.read_bytes(tile) for level in tileset.levels for tile in tileset.tiles(level)}

    def finest(self):
        """The rectangle and the content of each tile of the deepest level."""
        tileset = Tileset(self.folder)
        return [(tileset.tiling.rect(tile), tileset.read(tile)) for tile in tileset.tiles(tileset.levels[-1])]

    def is_water(self, x, y):
        rect, tile = next((r, t) for r, t in self.finest() if r.west <= x < r.east and r.south < y <= r.north)
        row, column = (rect.north - y) / rect.height, (x - rect.west) / rect.width
        return bool(np.broadcast_to(tile.water_mask, (256, 256))[int(row * 256), int(column * 256)])


def source(*paths, **settings):
    return {"files": paths, **settings}


def cook(folder, *sources, **tables):
    """Write a recipe beside `folder`, and cook it there."""
    tables["mesh"] = {"effort": "fast", **tables.get("mesh", {})}
    parts = [("[[source]]", keys) for keys in sources] + [
        (f"[{name}]", keys) for name, keys in tables.items()
    ]
    lines = [line for head, keys in parts for line in (head, *(f"{k} = {_toml(v)}" for k, v in keys.items()))]
    recipe = folder.with_suffix(".toml")
    recipe.write_text("\n".join(lines), encoding="utf-8")
    report = build(recipe, folder, jobs=1)
    report.raise_errors()
    return Cooked(recipe, folder, report.assets[0])


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, default=str, ensure_ascii=False)
