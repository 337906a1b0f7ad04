"""Tells what a folder holds: assets, rasters, surveys or cooked tiles. It imports nothing heavy."""

import os
import re
from operator import attrgetter
from pathlib import Path

from cook.errors import InputError, reading
from cook.files import INDEXES, MANIFEST, UNFINISHED
from cook.inputs import Inputs
from cook.sources.archives import ARCHIVE, Member, is_archive, members, walk
from cook.sources.surveys.kinds import CLOUDS, LANDXML, is_survey

# The suffixes searched for in a folder. A file named directly may be anything that GDAL reads.
_DEMS = (".tif", ".tiff", ".hgt", ".asc", ".dt0", ".dt1", ".dt2", ".img", ".dem")
_RASTERS = (*_DEMS, ".bil", ".vrt", ".png", ".r16", ".r32", ".raw", ".npy")
_GZIPPED = tuple(f"{suffix}.gz" for suffix in _DEMS)
_ZIPPED = (*_DEMS, ".bil", ".flt")
_LAST_RESORT = (".exr", ".xyz", ".xyz.gz", *CLOUDS)
_NETCDF = (b"CDF", b"\x89HD")  # How such a file starts.


def sources_in(folder: Path, inputs: Inputs) -> tuple[list[Path], list[Path]]:
    """The assets below a folder and, if there are none, its rasters or surveys."""
    assets, files = _search(folder, inputs)
    rasters = [] if assets else _rasters_among(files)
    if not assets and not rasters:
        raise InputError(
            f"{folder}: holds no *.terrain folder and no raster or survey; cooked tiles are no source"
        )
    return assets, rasters


def may_be_source(name: str) -> bool:
    """Whether the search of a folder may take a file of this name."""
    return name.lower().endswith((*_RASTERS, *_GZIPPED, *_LAST_RESORT, ".flt", ".nc")) or is_archive(name)


def is_asset(path: Path) -> bool:
    if not path.is_dir():
        return False
    if Path(os.path.abspath(path)).suffix.lower() == ".terrain":
        return not is_cooked(path) or (path / "terrain.json").exists() or (path / "recipe.toml").exists()
    return (path / "terrain.json").exists()


def is_cooked(folder: Path) -> bool:
    # With no manifest beside it, a tiles.json may well be the user's list of sheets.
    indexes = INDEXES if (folder / MANIFEST).exists() else ("layer.json",)
    return any((folder / name).exists() for name in (*indexes, ".cook", UNFINISHED))


def _search(folder: Path, inputs: Inputs) -> tuple[list[Path], list[Path]]:
    """The asset folders and the files below `folder`, leaving out hidden folders and cooked output."""
    assets: list[Path] = []
    files: list[Path] = []
    seen: set[str] = set()
    pending = [] if is_cooked(folder) else [folder]
    while pending:
        here = pending.pop()
        if (real := os.path.realpath(here)) in seen:
            continue
        seen.add(real)
        for path in inputs.entries(here):
            if not path.is_dir():
                files.append(path)
            elif path.suffix.lower() == ".terrain" and is_asset(path):
                assets.append(path)
            elif not is_cooked(path):
                pending.append(path)
    names = attrgetter("parts")  # Paths themselves sort without regard to case on Windows.
    return sorted(assets, key=names), sorted(files, key=names)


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
