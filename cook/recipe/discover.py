"""Finds the assets that the paths on a command line name. It imports nothing heavy."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cook.errors import InputError, reading
from cook.files import INDEXES, MANIFEST
from cook.remote import as_address, is_url
from cook.sources.archives import ARCHIVE, Member, is_archive, members, walk
from cook.sources.surveys.kinds import CLOUDS, LANDXML, is_survey
from cook.workspace import Inputs

# The suffixes searched for in a folder. A file named directly may be anything that GDAL reads.
_DEMS = (".tif", ".tiff", ".hgt", ".asc", ".dt0", ".dt1", ".dt2", ".img", ".dem")
_RASTERS = (*_DEMS, ".bil", ".vrt", ".png", ".r16", ".r32", ".raw", ".npy")
_GZIPPED = tuple(f"{suffix}.gz" for suffix in _DEMS)
_ZIPPED = (*_DEMS, ".bil", ".flt")
_LAST_RESORT = (".exr", ".xyz", ".xyz.gz", *CLOUDS)
_NETCDF = (b"CDF", b"\x89HD")  # How such a file starts.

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


def find_assets(paths: Sequence[str | os.PathLike[str]], inputs: Inputs) -> list[AssetSource]:
    """The assets at `paths`. All loose rasters together are one mosaic."""
    if not paths:
        raise InputError("no source given")
    assets: list[AssetSource] = []
    rasters: list[Path] = []
    for path in dict.fromkeys(_local(paths, inputs)):
        if not (path.exists() or any(is_archive(up) and up.is_file() for up in path.parents)):
            raise InputError(f"{path}: no such file or folder")
        if path.suffix.lower() == ".pmtiles" or (path.name in INDEXES and _is_cooked(path.parent)):
            raise InputError(
                f"{path}: is of cooked tiles, which are no source; name what they were made from"
            )
        if path.name.lower() in ("terrain.json", "recipe.toml") and _is_asset(path.absolute().parent):
            path = path.parent
        if _is_asset(path) or (path.suffix.lower() in (".toml", ".json") and not is_survey(Member(path))):
            assets.append(AssetSource(_stem(path), (path,)))
        elif not path.is_dir():
            rasters.append(path)
        else:
            found, files = _search(path, inputs)
            loose = [] if found else _rasters_among(files)
            if not found and not loose:
                raise InputError(
                    f"{path}: holds no *.terrain folder and no raster or survey; cooked tiles are no source"
                )
            assets += [AssetSource(name, (asset,), name) for asset in found for name in [_name(asset, path)]]
            rasters += loose
    if rasters:
        assets.append(AssetSource(_stem(min(rasters, key=lambda raster: raster.name)), tuple(rasters)))
    if len(assets) > 1:
        assets = [asset._replace(subfolder=asset.name) for asset in assets]
        _refuse_clashes(assets)
    if len(rasters) > 1:  # Among other assets its subfolder keeps the first sheet's name: URLs depend on it.
        homes = dict.fromkeys(map(os.path.dirname, rasters))
        folders = [Path(os.path.abspath(home), "_").parents for home in homes]
        common = next((folder.name for folder in folders[0] if all(folder in each for each in folders)), "")
        assets[-1] = assets[-1]._replace(name=common or assets[-1].name)
    return assets


def _local(paths: Sequence[StrPath], inputs: Inputs) -> list[Path]:
    """The paths, with fetched copies in place of addresses."""
    if not (addresses := [as_address(path) for path in paths if is_url(path)]):
        return list(map(Path, paths))
    from cook.recipe.addresses import fetch_named

    copies = fetch_named(addresses, inputs)
    return [one for path in paths for one in (copies[as_address(path)] if is_url(path) else [Path(path)])]


def may_be_source(name: str) -> bool:
    """Whether the search of a folder may take a file of this name."""
    return name.lower().endswith((*_RASTERS, *_GZIPPED, *_LAST_RESORT, ".flt", ".nc")) or is_archive(name)


def _is_asset(path: Path) -> bool:
    if not path.is_dir():
        return False
    if Path(os.path.abspath(path)).suffix.lower() == ".terrain":
        return not _is_cooked(path) or (path / "terrain.json").exists() or (path / "recipe.toml").exists()
    return (path / "terrain.json").exists()


def _is_cooked(folder: Path) -> bool:
    # With no manifest beside it, a tiles.json may well be the user's list of sheets.
    indexes = INDEXES if (folder / MANIFEST).exists() else ("layer.json",)
    return any((folder / name).exists() for name in (*indexes, ".cook", "UNFINISHED"))


def _search(folder: Path, inputs: Inputs) -> tuple[list[Path], list[Path]]:
    """The asset folders and the files below `folder`, leaving out hidden folders and cooked output."""
    assets: list[Path] = []
    files: list[Path] = []
    seen: set[str] = set()
    pending = [] if _is_cooked(folder) else [folder]
    while pending:
        here = pending.pop()
        if (real := os.path.realpath(here)) in seen:
            continue
        seen.add(real)
        for path in inputs.entries(here):
            if not path.is_dir():
                files.append(path)
            elif path.suffix.lower() == ".terrain" and _is_asset(path):
                assets.append(path)
            elif not _is_cooked(path):
                pending.append(path)
    return sorted(assets), sorted(files)


def _rasters_among(files: list[Path]) -> list[Path]:
    """The files that are surely rasters, less the archives that have been unpacked."""
    present = {str(file).lower() for file in files}
    rasters = [file for file in files if _is_raster(file, present)]
    return rasters or [file for file in files if _is_last_resort(file)] or _surveys_among(files)


def _surveys_among(files: list[Path]) -> list[Path]:
    """Those of LandXML, or else the files of vectors and the tables."""
    surveys = [file for file in files if is_survey(Member(file))]
    surfaces = [file for file in surveys if file.suffix.lower() in LANDXML]
    return surfaces or surveys + [file for file in files if file.suffix.lower() == ".csv"]


def _is_last_resort(file: Path) -> bool:
    return any(member.name.lower().endswith(_LAST_RESORT) for member in members(file))


def _is_raster(file: Path, present: set[str]) -> bool:
    name = str(file).lower()
    stem, suffix = os.path.splitext(name)
    if suffix == ".flt":  # Without a header it is an OpenFlight model.
        return f"{stem}.hdr" in present
    if suffix == ".nc":  # CNC programs have this suffix too.
        with reading(file), file.open("rb") as stream:
            return stream.read(3) in _NETCDF
    if is_archive(name):
        folders = {os.path.dirname(name), re.sub(ARCHIVE + "$", "", name)}  # Where people unpack it.
        for member, _ in walk(file):  # It stops early, since listing a tar archive unpacks it.
            if (dem := member.names[-1].lower()).endswith(_ZIPPED):
                folders = {folder for folder in folders if str(Path(folder, dem)) in present}
                if not folders:
                    return True
        return False
    return suffix in _RASTERS or (name.endswith(_GZIPPED) and stem not in present)


def _stem(path: Path) -> str:
    return Path(os.path.abspath(path)).stem


def _name(asset: Path, folder: Path) -> str:
    return asset.relative_to(folder).with_suffix("").as_posix()


def _refuse_clashes(assets: list[AssetSource]) -> None:
    """Two tilesets may not share a folder, even where letter case does not count, nor lie one in another."""
    owners: dict[Path, AssetSource] = {}
    for asset in sorted(assets, key=lambda asset: len(asset.name)):
        position = Path(asset.name.lower())
        for other in filter(None, map(owners.get, (position, *position.parents))):
            raise InputError(
                f"{other.paths[0]} and {asset.paths[0]} would both be cooked into {other.name}/; rename one"
            )
        owners[position] = asset
