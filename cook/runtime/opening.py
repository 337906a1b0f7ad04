"""Open what a path holds: a tileset, or a source with its recipe applied."""

from pathlib import Path
from typing import TYPE_CHECKING

from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.discover import AssetSource, Overrides, StrPath, find_assets
from cook.runtime.tileset import MESH_INDEXES, Tileset, find_index, find_tilesets
from cook.workspace import Workspace

if TYPE_CHECKING:
    from cook.runtime.asset_ground import AssetGround
    from cook.runtime.tileset_ground import TilesetGround
    from cook.surface.terrain import Terrain


def find_sources(path: Path, overrides: Overrides) -> list[AssetSource]:
    """The assets at `path`; none if it is cooked output, to which a recipe cannot apply."""
    if is_tile(path):
        raise InputError(f"{path}: is one tile; name the folder of its tileset")
    if path.name not in MESH_INDEXES and not find_index(path):
        try:
            return find_assets([path], Inputs())
        except InputError:
            if not find_tilesets(path):
                raise
    refuse_overrides(path, overrides)
    return []


def refuse_overrides(path: Path, overrides: Overrides) -> None:
    if overrides != Overrides():
        raise InputError(f"{path}: is already cooked; --recipe and --set apply to a source")


def is_tile(path: Path) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith((".terrain", ".qm", ".glb"))


def find_source(path: Path, overrides: Overrides) -> AssetSource | None:
    """The one asset at `path`, or None for cooked output. Several are an error."""
    sources = find_sources(path, overrides)
    if len(sources) > 1:
        raise InputError(
            f"{path}: holds {len(sources)} assets; name one of them, such as {sources[0].paths[0]}"
        )
    return sources[0] if sources else None


def open_finished(path: StrPath, level: int | None = None, *, check_hashes: bool = False) -> Tileset:
    """Open a tileset. It is an error if a build left it half written, or if it lacks `level`."""
    tileset = Tileset(path, check_hashes=check_hashes)
    if tileset.unfinished:
        raise InputError(f"{tileset.folder}: a build left it unfinished; run the build again")
    if level is not None and level not in tileset.levels:
        raise InputError(f"{tileset.folder}: has no level {level}; its finest is {len(tileset.levels) - 1}")
    return tileset


def open_terrain(
    source: AssetSource, overrides: Overrides, workspace: Workspace | None = None, *, for_tiles: bool = True
) -> "Terrain":
    """An asset, placed as a build would place it. See `open_asset` for `for_tiles`."""
    from cook.editing.asset import open_asset
    from cook.surface.terrain import Terrain

    return Terrain(open_asset(source, overrides, workspace or Workspace(), for_tiles=for_tiles))


def open_ground(
    path: Path, level: int | None, overrides: Overrides, workspace: Workspace | None = None
) -> "AssetGround | TilesetGround":
    if (source := find_source(path, overrides)) is None:
        from cook.runtime.tileset_ground import TilesetGround

        return TilesetGround(open_finished(path, level, check_hashes=True), level)
    if level is not None:
        raise InputError(f"{path}: is a source, which has no levels; cook it, or leave the level out")
    from cook.runtime.asset_ground import AssetGround

    return AssetGround(open_terrain(source, overrides, workspace, for_tiles=False))
