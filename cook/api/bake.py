"""Write any source, with its recipe applied, as an asset."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cook.api.authoring.flatten import Flattened
from cook.api.authoring.folder import as_pair, asset_folder, creating, describe, readme
from cook.api.authoring.heights import grid_fields, record_fields, write_grid, write_record
from cook.api.authoring.recipe import write_recipe
from cook.api.caching import reusing
from cook.arrays import Floats
from cook.editing.asset import open_asset
from cook.errors import InputError, reading, writing
from cook.recipe.discover import AssetSource, StrPath, as_overrides, as_paths, find_assets
from cook.sources.grid import Window
from cook.workspace import Workspace
from formats import terrain_json
from formats.terrain_json import ChunkedDocument, Document, GridDocument
from formats.text import check_size


@dataclass
class Baked:
    """The new asset."""

    path: Path
    extent: str  # For people to read.
    warnings: list[str]
    notes: list[str]  # Among them, what an asset could not keep.


def bake(
    sources: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    pick: str | None = None,
    chunk_samples: int | tuple[int, int] | None = None,
    parquet: bool | None = None,
    cache_dir: StrPath | None = None,
) -> Baked:
    """Write one asset, or a mosaic of rasters, as the new asset `output`. No file is overwritten or changed.

    `pick` is the name or id of a terrain in a world file. A chunked record stays one, and anything else
    becomes a grid unless `chunk_samples` is given. `parquet` says whether a grid's heights go in a file of
    their own; by default those of a large one do. Holes become nulls, and paint keeps its weights.
    """
    folder = asset_folder(output)
    with tempfile.TemporaryDirectory(prefix="cook-") as scratch, reusing(cache_dir) as workspace:
        source = _only_source(sources, workspace)
        chosen = source if pick is None else _picked(source, pick, Path(scratch), workspace)
        asset = open_asset(chosen, as_overrides(recipe, settings), workspace, for_tiles=False)
        flat = Flattened(asset, keep_indices=isinstance(asset.document, ChunkedDocument))
        with reading(folder), creating(folder) as staging:
            document = _write_heights(staging, folder.stem, flat, chunk_samples, parquet)
            write_recipe(staging, flat, (0.0, 0.0) if asset.crs else flat.position(0, 0))
            (staging / "README.md").write_bytes(_readme(source, folder, document))
        _say_what_is_lost(flat, workspace)
    return Baked(folder, describe(document), workspace.warnings, workspace.notes)


def _only_source(sources: StrPath | Sequence[StrPath], workspace: Workspace) -> AssetSource:
    first, *others = find_assets(as_paths(sources), workspace.inputs)
    if others:
        raise InputError(
            f"{first.paths[0]} and {others[0].paths[0]} are separate assets; bake one at a time, "
            "or list them under [[source]] in a recipe"
        )
    return first


def _picked(source: AssetSource, pick: str, scratch: Path, workspace: Workspace) -> AssetSource:
    """One record of a world file, as a source of its own."""
    path = source.paths[0]
    if path.is_dir():
        if (own := path / "recipe.toml").exists():
            workspace.warn(f"{own}: is not applied to a picked terrain, unless it is given with --recipe")
        path /= "terrain.json"
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: --pick chooses among the terrains of a .json world file, and this is none")
    with reading(path):
        check_size(path.stat().st_size)
        document = terrain_json.decode(path.read_bytes(), pick)
    if isinstance(document, GridDocument) and isinstance(document.heights, str):
        return source  # Its heights lie beside it, and it is alone in its file.
    record = scratch / path.name
    with writing(record):
        record.write_bytes(terrain_json.encode(document))
    return AssetSource(source.name, (record,))


def _write_heights(
    folder: Path,
    name: str,
    flat: Flattened,
    chunk_samples: int | tuple[int, int] | None,
    parquet: bool | None,
) -> Document:
    old = flat.asset.document
    if chunk_samples is not None or isinstance(old, ChunkedDocument):
        if parquet:
            raise InputError(
                "only a grid keeps its heights in a Parquet file, and this would be a chunked record"
            )
        return write_record(folder, _record(name, flat, chunk_samples), flat.read, flat.patches)
    flat.check_size()
    fields = grid_fields(name, flat.extent.shape, flat.spacing)
    if old is None:
        return write_grid(folder, fields, flat.read, parquet)
    if (old.depth, old.width) == flat.extent.shape and old.spacing == flat.spacing:
        parquet = isinstance(old.heights, str) if parquet is None else parquet
        return write_grid(folder, old.fields, lambda w: _less_origin(flat.read(w), old, w), parquet)
    return write_grid(folder, old.fields | fields | {"name": old.name or name}, flat.read, parquet)


def _record(name: str, flat: Flattened, chunk_samples: int | tuple[int, int] | None) -> ChunkedDocument:
    """The record to write, with the chunks to write if they are known."""
    old = flat.asset.document
    if not isinstance(old, ChunkedDocument):
        assert chunk_samples is not None
        fields = record_fields(name, as_pair(chunk_samples), flat.spacing)
        grid_only = grid_fields(name, (2, 2), flat.spacing).keys() - {"name"}
        kept = {key: value for key, value in (old.fields if old else {}).items() if key not in grid_only}
        return ChunkedDocument(fields | kept, {})
    if chunk_samples is None or as_pair(chunk_samples) == old.chunk_samples:
        return old
    domain = (old.fields.get("domain") or {}) | {"chunk-samples": list(as_pair(chunk_samples))}
    return replace(old, fields=old.fields | {"domain": domain}, chunks={}, chunk_fields={})


def _less_origin(heights: Floats, old: GridDocument, window: Window) -> Floats:
    """Heights to store under the same `originY`. In JSON, those that no step moved keep their bits."""
    if isinstance(old.heights, str):
        return heights - old.origin_y
    stored = old.heights[window.top : window.bottom, window.left : window.right]
    return np.where(stored + old.origin_y == heights, stored, heights - old.origin_y)


def _readme(source: AssetSource, folder: Path, document: Document) -> bytes:
    """The source's README.md, which may hold its credit and licence, or else a new one."""
    if (own := source.paths[0] / "README.md").is_file():
        with reading(own):
            return own.read_bytes()
    first, *others = sorted(Path(os.path.abspath(path)).name for path in source.paths)
    more = f" and {len(others):,} more" if others else ""
    return readme(folder, document, f"It was baked from `{first}`{more}.")


def _say_what_is_lost(flat: Flattened, workspace: Workspace) -> None:
    asset = flat.asset
    for x, y in flat.lost_holes():
        workspace.warn(f"the hole at ({x:.8g}, {y:.8g}) holds no sample, so the baked asset has ground there")
    water = asset.recipe.water
    lost = {
        "breaklines": asset.has_drawn_breaklines,
        "the exact edges of corridors": asset.beds,
        "its sources' water": asset.water and asset.water.members,
        "refine zones": asset.zones,
        "water other than a sea level": water and water.model_fields_set - {"sea_level"},
    }
    if names := [name for name, had in lost.items() if had]:
        workspace.note(f"samples cannot hold {', '.join(names)}; the baked asset is without them")
    if len(asset.layers) > 1:
        workspace.note(f"the mosaic was resampled onto its finest grid, {min(flat.spacing):.6g} m apart")
    if asset.crs:
        x, y = flat.position(0, 0)
        workspace.note(
            f"an asset has no CRS: its x and z are metres from the source's ({x:.10g}, {y:.10g}); "
            "tiles.anchor puts it back on the globe"
        )
