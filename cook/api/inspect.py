"""Describe an asset, a tileset or a tile."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cook.errors import InputError, reading
from cook.files import MANIFEST
from cook.recipe.discover import AssetSource, Overrides, StrPath, as_overrides
from cook.runtime.frame import Frame
from cook.runtime.height_tiles import is_pmtiles, open_pmtiles
from cook.runtime.opening import find_sources, is_tile, open_terrain, refuse_overrides
from cook.runtime.tileset import Tileset, find_tilesets, read_tile
from cook.sources.crs import unpinned
from cook.tiling import Rect
from cook.workspace import Workspace
from formats import manifest, quantized_mesh
from formats.text import parse_json

if TYPE_CHECKING:
    from cook.surface.terrain import Terrain

Facts = dict[str, Any]

_EXTENSIONS = {
    quantized_mesh.NORMALS: "octvertexnormals",
    quantized_mesh.WATER_MASK: "watermask",
    quantized_mesh.METADATA: "metadata",
    quantized_mesh.MATERIALS: "materials",
}
_PROPERTIES = ("material", "transform", "appearance", "physics")


def inspect(path: StrPath, *, recipe: StrPath | None = None, settings: Sequence[str] = ()) -> Facts:
    """Plain data about `path`, whose `kind` is "tile", "tileset", "asset", or "folder" with `entries`."""
    path, overrides = Path(path), as_overrides(recipe, settings)
    if is_tile(path):
        refuse_overrides(path, overrides)
        return _describe_tile(path)
    if is_pmtiles(path):
        refuse_overrides(path, overrides)
        return _describe_archive(path)
    if sources := find_sources(path, overrides):
        entries = [_describe_asset(source, overrides) for source in sources]
        if len(sources) == 1 and not sources[0].subfolder:
            return entries[0]
    else:
        if (folders := find_tilesets(path)) in ([], [path]):
            return _describe_tileset(Tileset(path))
        entries = [_describe_tileset(Tileset(folder)) for folder in folders]
    return {"kind": "folder", "path": str(path), "entries": entries}


def _describe_tile(path: Path) -> Facts:
    tile, is_glb = read_tile(path), path.suffix.lower() == ".glb"
    header, water = tile.header, tile.water_mask
    with reading(f"{path}: metadata"):
        metadata = parse_json(tile.metadata) if tile.metadata else None
    return {
        "kind": "tile",
        "path": str(path),
        "bytes": path.stat().st_size,
        "gzip": _is_gzipped(path),
        "vertices": len(tile.u),
        "triangles": len(tile.triangles),
        "heights": [header.min_height, header.max_height],
        "height_step": (header.max_height - header.min_height) / quantized_mesh.MAX_COORDINATE,
        "centre": _finite(header.centre),
        "bounding_sphere": _finite((*header.sphere_centre, header.sphere_radius)),
        "horizon_point": None if is_glb else _finite(header.horizon_point),
        "edges": dict(zip(quantized_mesh.EDGE_NAMES, map(len, tile.edges), strict=True)),
        "extensions": [_EXTENSIONS.get(number, f"unknown {number}") for number in tile.layout.order],
        "water": None if water is None else float(water.mean() / 255),
        "materials": None if tile.materials is None else np.unique(tile.materials).tolist(),
        "metadata": metadata,
    }


def _describe_archive(path: Path) -> Facts:
    tiles, sizes = Counter[int](), Counter[int]()
    with open_pmtiles(path) as archive:
        for tile, image in archive.tiles:
            tiles[tile.level] += 1
            sizes[tile.level] += len(image)
    return {
        "kind": "tileset",
        "path": str(path),
        "format": "pmtiles",
        **{key: archive.fields.get(key) for key in ("name", "attribution", "version", "encoding", "bounds")},
        "tiles": tiles.total(),
        "bytes": path.stat().st_size,
        "levels": [{"level": level, "tiles": tiles[level], "bytes": sizes[level]} for level in sorted(tiles)],
    }


def _is_gzipped(path: Path) -> bool:
    with reading(path):
        data = path.read_bytes()
        return quantized_mesh.decompress(data) != data


def _finite(numbers: Sequence[float]) -> list[float | None]:
    """Replace NaN, which other tools write in headers and JSON cannot hold, with None."""
    return [number if np.isfinite(number) else None for number in numbers]


def _describe_tileset(tileset: Tileset) -> Facts:
    layer, properties = tileset.layer, tileset.properties
    levels = _levels_from_manifest(tileset) if layer.cook else None
    levels = levels or [_level_from_files(tileset, level) for level in tileset.levels]
    extent = None if tileset.tiling.is_globe else _extent(Frame.of_tileset(tileset), tileset.tiling.bounds)
    return {
        "kind": "tileset",
        "path": str(tileset.folder),
        "name": layer.name,
        "format": "3d-tiles" if tileset.tree else "quantized-mesh",
        "unfinished": tileset.unfinished,
        "version": layer.version,
        "tiling": tileset.tiling.name,
        "projection": layer.projection,
        "bounds": list(layer.bounds),
        "extent": extent,
        "root_size": layer.root_size and list(layer.root_size),
        "placement": properties.get("placement"),
        "template": layer.tiles,
        "extensions": layer.extensions,
        **{key: properties.get(key) for key in _PROPERTIES},
        "layers": [one["name"] for one in properties.get("layers") or ()],
        **{key: sum(level[key] for level in levels) for key in ("tiles", "triangles", "bytes")},
        "levels": levels,
    }


def _levels_from_manifest(tileset: Tileset) -> list[Facts] | None:
    """Figures for each level, or None if there is no manifest: it need not be published."""
    if not (path := tileset.folder / MANIFEST).is_file():
        return None
    with reading(path):
        rows = manifest.decode(path.read_bytes())
        if not np.isfinite([row.error for row in rows]).all():
            raise InputError(f"{path}: holds an error that is not a number")
    levels = []
    for level in tileset.levels:
        here = [row for row in rows if row.level == level]
        sums = {key: sum(getattr(row, key) for row in here) for key in ("vertices", "triangles", "bytes")}
        errors = {"bound": tileset.error(level), "error": max((row.error for row in here), default=0.0)}
        levels.append({"level": level, "tiles": len(here), **sums, **errors})
    return levels


def _level_from_files(tileset: Tileset, level: int) -> Facts:
    facts = {"level": level, "tiles": 0, "vertices": 0, "triangles": 0, "bytes": 0}
    for name in filter(tileset.has, tileset.stored(level)):
        tile = tileset.read(name)
        facts["tiles"] += 1
        facts["vertices"] += len(tile.u)
        facts["triangles"] += len(tile.triangles)
        facts["bytes"] += tileset.path(name).stat().st_size
    return {**facts, "missing": tileset.count(level) - facts["tiles"]}


def _describe_asset(source: AssetSource, overrides: Overrides) -> Facts:
    workspace = Workspace()
    terrain = open_terrain(source, overrides, workspace, for_tiles=False)
    asset = terrain.asset
    fields = asset.document.fields if asset.document else {}
    return {
        "kind": "asset",
        "path": str(source.paths[0]),
        "name": asset.name,
        "crs": asset.crs and unpinned(asset.crs),
        "datum": asset.datum if asset.crs else None,
        "tiling": terrain.tiling.name,
        "placement": terrain.placement.to_json(),
        "extent": _extent(Frame.of(terrain.placement), terrain.box),
        "heights": _height_range(terrain),
        "chunks": len(getattr(asset.document, "chunks", ())) or None,
        "stored_name": fields.get("name") if fields.get("name") != asset.name else None,
        **{key: fields.get(key) for key in _PROPERTIES},
        "steps": [step.tool for step in asset.recipe.steps],
        "breaklines": len(asset.breaklines) or None,
        "layers": [layer["name"] for layer in asset.paint.layers] if asset.paint else [],
        "max_error": asset.recipe.mesh.max_error,
        "warnings": workspace.warnings,
        "notes": workspace.notes,
        "sources": [
            {
                "source": layer.name,
                "width": layer.grid.extent.shape[1],
                "depth": layer.grid.extent.shape[0],
                "spacing": list(layer.grid.spacing),
                "finest_level": terrain.finest_level(view),
            }
            for layer, view in zip(asset.layers, terrain.views, strict=True)
        ],
    }


def _extent(frame: Frame, rect: Rect) -> dict[str, list[float]]:
    """From least to greatest along each axis, in the coordinates that `cook query` takes."""
    ends = frame.to_query(np.array(rect[::2]), np.array(rect[1::2]))
    return {axis: sorted(pair.tolist()) for axis, pair in zip(frame.axes, ends, strict=True)}


def _height_range(terrain: "Terrain") -> list[float]:
    low, high = np.inf, -np.inf
    for piece in terrain.pieces(terrain.box):
        heights = terrain.samples(piece).height
        low, high = heights.min(initial=low), heights.max(initial=high)
    return [float(low), float(high)] if low <= high else []
