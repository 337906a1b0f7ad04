"""Terrarium and Terrain-RGB height tiles for MapLibre, with their TileJSON."""

import math
from dataclasses import dataclass

import numpy as np

from cook.attributes.attribute import TileData
from cook.editing.asset import Asset
from cook.encoders.encoder import Contents, Credits, EncodedTile, version_query
from cook.encoders.height_images import HeightImages
from cook.errors import InputError
from cook.surface.sea_level import on_the_globe
from cook.tiling import xyz
from cook.workspace import Workspace
from formats import raster_dem
from formats.raster_dem import ENCODINGS, MAX_CODE, Encoding


def open_encoder(asset: Asset, workspace: Workspace) -> tuple["RasterDem", HeightImages]:
    tiles = asset.recipe.tiles
    encoding = ENCODINGS["terrarium" if tiles.format == "terrarium" else "mapbox"]
    if asset.vertical.is_named:
        workspace.note("height tiles are above sea level, so the geoid is taken off again")
    return RasterDem(encoding, tiles.image), HeightImages(on_the_globe(asset), workspace.store, encoding.unit)


@dataclass(frozen=True)
class RasterDem:
    encoding: Encoding
    image: str

    def encode(self, tile: TileData) -> EncodedTile:
        images, name = tile.input.context, tile.input.id
        _, unit, zero = self.encoding
        assert isinstance(images, HeightImages)
        pixels = images.pixels(name)
        steps, step = pixels["steps"], int(pixels["step"])
        for extreme in int(steps.min()) * step, int(steps.max()) * step:
            if not 0 <= extreme + zero <= MAX_CODE:
                raise InputError(
                    f"{images.terrain.asset.name}: tile {name} reaches {extreme * unit:,.0f} m, but "
                    "terrarium holds ±32,768 m and terrain-rgb starts at −10,000 m; choose the other format"
                )
        data = raster_dem.encode_image(steps.astype(np.int32) * step + zero, self.image)
        return EncodedTile({f"{name}.{self.image}": data}, 0, 0, *pixels["figures"].tolist())

    def index(self, tree: HeightImages, contents: Contents) -> dict[str, bytes]:
        asset, levels, world = tree.terrain.asset, contents.bounds, xyz.rect(xyz.ROOT)
        bounds = np.clip(asset.recipe.tiles.extent or tree.terrain.box, world[:2] * 2, world[2:] * 2).tolist()
        west, south, east, north = bounds
        if not asset.recipe.tiles.extent:  # Across 180°, the bounds go round the world.
            west, _, east, _ = map(float, tree.terrain.unwrapped_box)
        zoom = min(len(levels) - 1, int(math.log2(360 / max(east - west, north - south))))
        index = raster_dem.TileJson.read(
            Credits.of(asset)._asdict()
            | {
                "version": contents.version,
                "tiles": ["{z}/{x}/{y}." + self.image + version_query(asset, contents.version)],
                "encoding": self.encoding.name,
                "maxzoom": len(levels) - 1,
                "bounds": bounds,
                "center": [math.remainder((west + east) / 2, 360), (south + north) / 2, zoom],
                "cook": {
                    "version": 1,
                    "errors": contents.bounds,
                    "placement": tree.terrain.placement.to_json(),
                    "max_level": tree.deepest if tree.deepest < tree.finest else None,
                },
            }
        )
        return {"tiles.json": raster_dem.encode_index(index)}
