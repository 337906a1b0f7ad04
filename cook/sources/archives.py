"""Rasters as they are downloaded: plain files, gzipped ones, and the members of zip and tar archives."""

import functools
import gzip
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from cook.errors import InputError, reading
from cook.files import signature
from formats.tar_index import TarIndex, name_of

ARCHIVE = r"\.(?:zip|tar|tar\.gz|tgz)"  # The pattern of an archive's suffix.

_Opener = Callable[[], IO[bytes]]


def is_archive(name: str | Path) -> bool:
    return bool(re.search(ARCHIVE + "$", str(name), re.IGNORECASE))


class Member(NamedTuple):
    """A file on disk, or one in an archive, which may itself be in an archive."""

    path: Path
    names: tuple[str, ...] = ()  # Its name in its archive, after that archive's name in another.

    @property
    def inside(self) -> str:
        """Its path below `path`."""
        return "/".join(self.names)

    @property
    def name(self) -> str:
        """The user's name for it."""
        return "/".join((str(self.path), *self.names))

    @property
    def address(self) -> str:
        """GDAL's name for it."""
        if not self.names:
            return f"/vsigzip/{self.path}" if self._gzipped else str(self.path)
        address, archive = str(self.path), self.path.name
        for name in self.names:
            address = f"/vsi{'zip' if _is_zip(archive) else 'tar'}/{{{address}}}/{name}"
            archive = name
        return address

    @property
    def suffix(self) -> str:
        """In lower case, and that of the unpacked file for a .gz."""
        return os.path.splitext(self.name.lower().removesuffix(".gz"))[1]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked. Whatever goes wrong as they are read or parsed becomes an `InputError`."""
        with _unpacking(self.name), _stored(self) as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self._gzipped and not self.names else file

    @property
    def _gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"


@contextmanager
def _stored(member: Member) -> Iterator[IO[bytes]]:
    """A member's bytes as they would be in a file of its own."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(member.path, "rb"))
        for depth, name in enumerate(member.names):
            archive = Member(member.path, member.names[:depth])
            try:
                if _is_zip(archive.name):
                    file = stack.enter_context(zipfile.ZipFile(file)).open(name)
                else:
                    file = _tar_index(archive, str(signature(member.path))).open(file, name)
            except KeyError:
                raise ValueError("it is no longer in its archive") from None
            stack.enter_context(file)
        yield file


@functools.lru_cache(16)
def _tar_index(archive: Member, _signature: str) -> TarIndex:
    with _stored(archive) as file:
        return TarIndex(file, gzipped=not _is_plain_tar(archive.name))


def members(path: Path) -> list[Member]:
    """The files in an archive, without hidden ones. Any other file is its own only member."""
    return packed(path) if is_archive(path) else [Member(path)]


def packed(archive: Path) -> list[Member]:
    return _listed(archive, str(signature(archive)))


@functools.lru_cache(16)  # Listing a tar archive unpacks all of it.
def _listed(path: Path, _signature: str) -> list[Member]:
    return sorted({member for member, _ in walk(path)})


def heads(path: Path, size: int) -> Iterator[tuple[Member, bytes]]:
    """Each of `members` with its first bytes, in one pass."""
    if not is_archive(path):
        with Member(path).open() as file:
            head = file.read(size)
        yield Member(path), head
        return
    for member, unpack in walk(path):
        with _unpacking(member.name), unpack() as file:
            head = file.read(size)
        yield member, head


def walk(path: Path) -> Iterator[tuple[Member, _Opener]]:
    """An archive's files in its own order, each with a function that opens it until the next is due."""
    with _unpacking(str(path)), path.open("rb") as file:
        yield from _walk(Member(path), file)


def _walk(archive: Member, file: IO[bytes]) -> Iterator[tuple[Member, _Opener]]:
    with _unpacking(archive.name), _entries(file, archive.name) as entries:
        for name, unpack in entries:
            member = Member(archive.path, (*archive.names, name))
            if os.path.basename(name)[:1] in ("", "."):
                continue
            if is_archive(name) and not archive.names:
                with unpack() as inner:
                    yield from _walk(member, inner)
            else:
                yield member, unpack


@contextmanager
def _entries(file: IO[bytes], name: str) -> Iterator[Iterator[tuple[str, _Opener]]]:
    """The name of each file in the archive called `name`, as GDAL spells it, and a function that opens it."""
    if _is_zip(name):
        with zipfile.ZipFile(file) as archive:
            yield ((entry, functools.partial(archive.open, entry)) for entry in archive.namelist())
    else:
        with tarfile.open(fileobj=file, mode="r:" if _is_plain_tar(name) else "r:gz") as tar:
            yield _tar_entries(tar)


def _tar_entries(tar: tarfile.TarFile) -> Iterator[tuple[str, _Opener]]:
    for entry in tar:
        if entry.isfile():
            yield name_of(entry), cast(_Opener, functools.partial(tar.extractfile, entry))
    while tar.fileobj and tar.fileobj.read(1 << 20):  # The checksum of a gzip stream is at its end.
        pass


def _is_zip(name: str) -> bool:
    return name.lower().endswith((".zip", ".kmz"))


def _is_plain_tar(name: str) -> bool:
    return name.lower().endswith(".tar")


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        with reading(name):
            yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{name}: cannot be unpacked: {error}") from error
