"""Detect damaged files that GDAL would read without an error, or with an unhelpful one."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cook.errors import reading
from cook.sources.archives import Member
from formats import ascii_grid
from formats.errors import FormatError


def check_start(path: Path) -> None:
    """Refuse a file whose first bytes show why it cannot be read."""
    with reading(path), path.open("rb") as file:
        head = file.read(100)
        if not head:
            raise FormatError("is empty")
        if head.startswith(b"version https://git-lfs"):
            raise FormatError("is a Git LFS pointer, not the file itself; run `git lfs pull`")
        ascii_grid.check_start(head)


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
