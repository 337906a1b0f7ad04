"""Detect files that GDAL would misread, or would refuse with an unhelpful error."""

import re
import shlex
import warnings
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cook.errors import InputError, reading
from cook.sources.archives import Member
from formats import ascii_grid
from formats.errors import FormatError
from formats.text import show

NOT_A_RASTER = (
    "is not a raster or heightmap in a format that is read here; convert it to GeoTIFF, "
    "unpack it if it is an archive, or for bare samples give `sample_type` in [[source]]"
)
_VECTORS = (".shp", ".geojson", ".dxf", ".fgb", ".kml", ".kmz", ".gml", ".gpx")
_WORD = re.compile(rb"(?:^|[\s,;])(?!nan\b)([^\s,;\d]+)(?![^\s,;])", re.IGNORECASE)  # A cell with no digit.


class TextSource(NamedTuple):
    member: Member
    driver: str
    shape: tuple[int, int]


def read_start(member: Member) -> bytes:
    """A file's first bytes. It is refused if they show that it cannot be read."""
    with member.open() as file:
        head = file.read(1024)
        if not head:
            raise FormatError("is empty")
        if head.startswith(b"version https://git-lfs"):
            raise FormatError("is a Git LFS pointer, not the file itself; run `git lfs pull`")
    refuse_unsupported(member, head)
    return head


def refuse_unsupported(member: Member, head: bytes) -> None:
    """Refuse a file that is no raster, with the way to make a source of it."""
    if re.search(r"FG-GML-[\d-]+DEM[^/]*$", member.name) or (b"FGD_GMLSchema" in head and b"<DEM" in head):
        raise InputError(
            f"{member.name}: is a DEM in the GML of Japan's GSI, a format that is not read; "
            f"convert it to GeoTIFF, as with jpgis-dem xml2tif {shlex.quote(str(member.path))} dem.tif"
        )
    if member.suffix == ".e57":
        raise InputError(
            f"{member.name}: is a point cloud in a format that is not read; convert it, and find its ground: "
            f"pdal translate {shlex.quote(member.inside or member.name)} cloud.laz smrf"
        )
    if head.startswith(b"LASF"):
        raise InputError(
            f"{member.name}: is a point cloud, which is a source only if it ends in .las or .laz"
        )
    if member.suffix in _VECTORS:
        raise InputError(f"{member.name}: {advise_vectors(member.address)}")


def advise_vectors(address: str) -> str:
    return (
        "holds vectors, not a grid; for contours or spot heights, name a GeoPackage of them as a source: "
        f"ogr2ogr survey.gpkg {shlex.quote(address)}"
    )


def check_length(dataset: Any, member: Member, dtype: np.dtype[Any]) -> None:
    """Refuse a truncated file in one of the formats for which GDAL returns zeros past the end."""
    if member.address != str(member.path):
        return
    with reading(member.path):
        if dataset.driver == "netCDF":
            _check_netcdf(member.path)
        elif (
            dataset.driver in ("ENVI", "PCRaster") and dataset.tags(ns="ENVI").get("file_compression") != "1"
        ):
            wanted = dataset.width * dataset.height * dataset.count * dtype.itemsize
            if (found := member.path.stat().st_size) < wanted:
                raise FormatError(f"is cut short: its samples take {wanted} bytes, and it has {found}")


def _check_netcdf(path: Path) -> None:
    from scipy.io import netcdf_file

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        if file.read(4) in (b"CDF\1", b"CDF\2"):  # netCDF-4 detects truncation itself.
            file.seek(0)
            try:
                netcdf_file(file, mmap=True).close()  # Maps every variable, and reads none.
            except (ValueError, TypeError):
                raise FormatError("is cut short: it ends before its variables do") from None


def check_content(member: Member, driver: str, shape: tuple[int, int]) -> None:
    """Read a file through, if that can show damage: text must parse, and an archive match its checksum."""
    if driver == "AAIGrid":
        with member.open() as file:
            ascii_grid.check(file, *shape)
    elif member.address != str(member.path):
        with member.open() as file:
            while file.read(1 << 20):
                pass


def check_sources(vrt: str, sources: list[TextSource]) -> None:
    """Refuse a VRT with a source that has a word, such as NA, among its numbers: GDAL would read it as 0."""
    for member, driver, shape in sources:
        if driver == "AAIGrid":
            check_content(member, driver, shape)
            continue
        with member.open() as file:
            lines = enumerate(file, 1)
            for number, line in dropwhile(lambda numbered: not re.match(rb"\s*[-+.\d*]", numbered[1]), lines):
                if word := _WORD.search(line):
                    raise FormatError(
                        f"line {number} holds {show(word[1].decode(errors='replace'))}, "
                        f"which {vrt} would turn into a height of 0; "
                        "name this file itself in `files`, not the VRT"
                    )
