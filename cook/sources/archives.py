"""Rasters as they are downloaded: plain files, gzipped ones, and the members of zip archives."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from cook.errors import InputError, reading


class Member(NamedTuple):
    """A file on disk, or one in a zip archive."""

    path: Path
    inside: str = ""  # Its name in a zip archive.

    @property
    def name(self) -> str:
        """The user's name for it."""
        return f"{self.path}/{self.inside}" if self.inside else str(self.path)

    @property
    def address(self) -> str:
        """GDAL's name for it."""
        if self.inside:
            return f"/vsizip/{{{self.path}}}/{self.inside}"
        return f"/vsigzip/{self.path}" if self._gzipped else str(self.path)

    @property
    def suffix(self) -> str:
        """In lower case, and that of the unpacked file for a .gz."""
        return os.path.splitext(self.name.lower().removesuffix(".gz"))[1]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked. Whatever goes wrong as they are read or parsed becomes an `InputError`."""
        with _unpacking(self.name):
            if self.inside:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.inside) as file:
                    yield file
            else:
                with (gzip.open if self._gzipped else open)(self.path, "rb") as stream:
                    yield cast(IO[bytes], stream)

    @property
    def _gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"


def members(path: Path) -> list[Member]:
    """The files in a zip archive, without hidden ones. Any other file is its own only member."""
    if path.suffix.lower() != ".zip":
        return [Member(path)]
    with _unpacking(str(path)), zipfile.ZipFile(path) as archive:
        names = sorted(archive.namelist())
    return [Member(path, name) for name in names if os.path.basename(name)[:1] not in ("", ".")]


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        with reading(name):
            yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{name}: cannot be unpacked: {error}") from error
