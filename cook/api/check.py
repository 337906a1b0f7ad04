"""Validate assets and recipes without cooking them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cook.api.caching import reusing
from cook.editing.asset import open_asset
from cook.errors import CookError, InputError
from cook.inputs import Inputs
from cook.recipe.discover import AssetSource, Overrides, StrPath, as_overrides, as_paths, find_assets
from cook.runtime.base_tileset import BaseTileset
from cook.sources.assets import read_document
from cook.surface.terrain import Terrain
from cook.workspace import Workspace


@dataclass
class Checked:
    """What is wrong with one asset."""

    name: str
    errors: list[str]  # Why it cannot be cooked.
    failures: list[str]  # What `build` lets pass with a warning, and a check does not.
    warnings: list[str]
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.errors and not self.failures


def check(
    sources: StrPath | Sequence[StrPath],
    *,
    recipe: StrPath | None = None,
    settings: Sequence[str] = (),
    strict: bool = False,
    cache_dir: StrPath | None = None,
) -> list[Checked]:
    """Open every asset as `build` would, and gather all their errors. With `strict`, warnings fail too."""
    overrides = as_overrides(recipe, settings)
    return [
        _check(source, overrides, strict, cache_dir) for source in find_assets(as_paths(sources), Inputs())
    ]


def _check(source: AssetSource, overrides: Overrides, strict: bool, cache_dir: StrPath | None) -> Checked:
    folder = source.paths[0]
    errors = []
    with reusing(cache_dir) as workspace:
        try:
            tiles = Terrain(open_asset(source, overrides, workspace)).asset.recipe.tiles
            if tiles.base and tiles.has_base_tileset:
                BaseTileset(tiles.base, workspace.inputs, is_copied=tiles.parent_url is None)
        except CookError as error:
            errors = [str(error), *_terrain_json_errors(folder / "terrain.json", workspace, str(error))]
    failures = [warning for warning in workspace.warnings if strict or "has no README.md" in warning]
    warnings = [warning for warning in workspace.warnings if warning not in failures]
    return Checked(source.name, errors, failures, warnings, workspace.notes)


def _terrain_json_errors(path: Path, workspace: Workspace, known: str) -> list[str]:
    """The error in terrain.json, unless already `known`. An invalid recipe stops it from being read."""
    try:
        if path.is_file():
            read_document(Path(os.path.abspath(path)), workspace)
    except InputError as error:
        return [] if str(error.__cause__) in known else [str(error)]
    return []
