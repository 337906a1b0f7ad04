"""Height tiles packed into one PMTiles archive, which any static host can serve to MapLibre."""

import hashlib
from pathlib import Path
from typing import Any

from pmtiles.tile import Compression, TileType, zxy_to_tileid
from pmtiles.writer import write as open_archive

from cook.api.exports import Exported, Request
from cook.errors import InputError, reading, writing
from cook.files import UNFINISHED
from cook.recipe.discover import as_overrides
from cook.runtime.height_tiles import HeightTiles
from cook.runtime.opening import find_source
from cook.workspace import Workspace

OPTIONS = ("level",)


def write(request: Request) -> Exported:
    tiles = HeightTiles(_tileset(request))
    index, archive = tiles.index, request.scratch / "archive"
    deepest = index.maxzoom if request.level is None else request.level
    if deepest > index.maxzoom:
        raise InputError(f"{request.path}: has no level {deepest}; its finest is {index.maxzoom}")
    chosen = sorted((zxy_to_tileid(*tile), tile) for tile in tiles.rows if tile.level <= deepest)
    corners = ("min_lon_e7", "min_lat_e7", "max_lon_e7", "max_lat_e7", "center_lon_e7", "center_lat_e7")
    header: dict[str, Any] = {
        name: round(1e7 * value) for name, value in zip(corners, index.bounds + index.center[:2], strict=True)
    }
    header |= {
        "tile_type": TileType.WEBP if index.suffix == ".webp" else TileType.PNG,
        "tile_compression": Compression.NONE,
        "center_zoom": min(int(index.center[2]), deepest),
    }
    metadata = index.model_dump(
        include={"name", "description", "attribution", "version", "encoding", "tileSize", "cook"}
    )
    with writing(archive), open_archive(archive) as writer:
        for number, tile in chosen:
            path = tiles.path(tile)
            with reading(path):
                data = path.read_bytes()
            if hashlib.sha256(data).hexdigest() != tiles.rows[tile].sha256:
                raise InputError(
                    f"{path}: is damaged: its hash is not the manifest's; build the tileset again"
                )
            writer.write_tile(number, data)
        writer.finalize(header, metadata)
    facts = {"tiles": len(chosen), "maxzoom": deepest, "encoding": index.encoding}
    summary = f'{len(chosen):,} tiles to level {deepest}; give MapLibre encoding: "{index.encoding}"'
    return Exported({request.output: archive}, facts, summary)


def _tileset(request: Request) -> Path:
    """The folder of height tiles. A source is cooked first: as Terrarium, unless it asks for Terrain-RGB."""
    path, overrides = request.path, as_overrides(request.recipe, request.settings)
    if source := find_source(path, overrides):
        from cook.editing.asset import find_recipe

        wanted = find_recipe(source, overrides, Workspace())[0].tiles.format
        return request.cook(wanted if wanted == "terrain-rgb" else "terrarium")
    folder = path.parent if path.is_file() else path
    if (folder / UNFINISHED).exists():
        raise InputError(f"{folder}: a build left it unfinished; run the build again")
    if not (folder / "tiles.json").is_file():
        raise InputError(
            f"{folder}: PMTiles holds one tileset of height images, and this is none; "
            "export its source, or build that with --format terrarium"
        )
    return folder
