"""Finds the assets that the paths on a command line name. It imports nothing heavy."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cook.errors import InputError
from cook.files import INDEXES
from cook.inputs import Inputs
from cook.recipe.folders import is_asset, is_cooked, sources_in
from cook.remote import as_address, is_url
from cook.sources.archives import Member, is_archive
from cook.sources.surveys.kinds import is_survey

StrPath = str | os.PathLike[str]


class AssetSource(NamedTuple):
    """One asset: its folder, its recipe, its terrain.json, or its rasters."""

    name: str
    paths: tuple[Path, ...]
    subfolder: str = ""  # Where its tileset goes below the output; empty if the output is its tileset.


class Overrides(NamedTuple):
    """What a command adds to every asset's recipe, in rising order of precedence."""

    recipe: Path | None = None
    settings: tuple[str, ...] = ()  # "table.key=value"
    flags: tuple[tuple[str, object], ...] = ()  # ("table.key", value)


def as_paths(paths: StrPath | Sequence[StrPath]) -> Sequence[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def as_overrides(recipe: StrPath | None, settings: Sequence[str]) -> Overrides:
    return Overrides(Path(recipe) if recipe else None, tuple(settings))


def find_assets(paths: Sequence[StrPath], inputs: Inputs) -> list[AssetSource]:
    """The assets at `paths`. All loose rasters together are one mosaic."""
    if not paths:
        raise InputError("no source given")
    assets: list[AssetSource] = []
    rasters: list[Path] = []
    for path in dict.fromkeys(_local(paths, inputs)):
        if not (path.exists() or any(is_archive(up) and up.is_file() for up in path.parents)):
            raise InputError(f"{path}: no such file or folder")
        if path.suffix.lower() == ".pmtiles" or (path.name in INDEXES and is_cooked(path.parent)):
            raise InputError(
                f"{path}: is of cooked tiles, which are no source; name what they were made from"
            )
        if path.name.lower() in ("terrain.json", "recipe.toml") and is_asset(path.absolute().parent):
            path = path.parent
        if is_asset(path) or (path.suffix.lower() in (".toml", ".json") and not is_survey(Member(path))):
            assets.append(AssetSource(_stem(path), (path,)))
        elif not path.is_dir():
            rasters.append(path)
        else:
            found, loose = sources_in(path, inputs)
            for asset in found:
                name = asset.relative_to(path).with_suffix("").as_posix()
                assets.append(AssetSource(name, (asset,), name))
            rasters += loose
    if rasters:
        assets.append(AssetSource(_stem(min(rasters, key=lambda raster: raster.name)), tuple(rasters)))
    if len(assets) > 1:
        assets = [asset._replace(subfolder=asset.name) for asset in assets]
        _refuse_clashes(assets)
    if len(rasters) > 1:  # A mosaic is named after its folder, but its subfolder after its first sheet.
        assets[-1] = assets[-1]._replace(name=_common_folder(rasters) or assets[-1].name)
    return assets


def _local(paths: Sequence[StrPath], inputs: Inputs) -> list[Path]:
    """The paths, with fetched copies in place of addresses."""
    if not (addresses := [as_address(path) for path in paths if is_url(path)]):
        return list(map(Path, paths))
    from cook.recipe.addresses import fetch_named

    copies = fetch_named(addresses, inputs)
    return [one for path in paths for one in (copies[as_address(path)] if is_url(path) else [Path(path)])]


def _stem(path: Path) -> str:
    return Path(os.path.abspath(path)).stem


def _common_folder(files: list[Path]) -> str:
    """The name of the deepest folder that holds them all; empty if there is none, or it is a root."""
    homes = dict.fromkeys(map(os.path.dirname, files))
    try:
        return os.path.basename(os.path.commonpath([os.path.abspath(home) for home in homes]))
    except ValueError:  # They are on different drives.
        return ""


def _refuse_clashes(assets: list[AssetSource]) -> None:
    """Two tilesets may not share a folder, even where letter case does not count, nor lie one in another."""
    owners: dict[Path, AssetSource] = {}
    for asset in sorted(assets, key=lambda asset: len(asset.name)):
        position = Path(asset.name.lower())
        for folder in (position, *position.parents):
            if other := owners.get(folder):
                both = f"{other.paths[0]} and {asset.paths[0]}"
                raise InputError(f"{both} would both be cooked into {other.name}/; rename one")
        owners[position] = asset
