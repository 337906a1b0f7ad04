"""Which build may write an output folder: one at a time, and only if it is empty or a build wrote it."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cook.errors import OutputError, writing
from cook.files import INDEXES, UNFINISHED

_IGNORED = {".cook", ".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "lost+found"}


def is_tileset_of_ours(folder: Path) -> bool:
    return (folder / UNFINISHED).is_file() or any(is_index_of_ours(folder / name) for name in INDEXES)


def is_index_of_ours(path: Path) -> bool:
    """Whether a file has a `cook` object, indented, near its start."""
    with suppress(OSError), open(path, "rb") as file:
        return b'  "cook": {' in file.read(1 << 16)
    return False


def refuse_foreign_files(folder: Path, allowed: Iterable[Path], *, among_tilesets: bool = False) -> None:
    """Raise if a folder holds anything that no build put there, other than the `allowed` paths."""
    for path in _foreign_files(folder, allowed, among_tilesets):
        kind = "a folder of tilesets" if among_tilesets else "a single tileset"
        raise OutputError(
            f"{folder}: is not empty, and not {kind} that cook wrote (it holds {path.relative_to(folder)}); "
            "choose another -o, or empty it"
        )


def refuse_links(folder: Path, files: Iterable[str]) -> None:
    """Raise if the path from `folder` to any of those files passes through a symbolic link."""
    folders, inner = set[str](), set(files)
    while inner := {name.rpartition("/")[0] for name in inner} - {""}:
        folders |= inner
    for name in sorted(folders):
        if os.path.islink(f"{folder}/{name}"):
            raise OutputError(f"{folder / name}: is a link, and cook writes nothing outside -o; remove it")


def _foreign_files(folder: Path, allowed: Iterable[Path], among_tilesets: bool) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name in _IGNORED or path in allowed:
            continue
        if path.is_symlink() or not path.is_dir():
            yield path
        elif not (among_tilesets and (is_tileset_of_ours(path) or (path / ".cook").is_dir())):
            yield from _foreign_files(path, allowed, among_tilesets)


@contextmanager
def locked(folder: Path, cache: Path) -> Iterator[None]:
    """Make both folders, and wait until no other build has the first. If left empty, they are removed."""
    path = folder / ".cook" / "lock"  # Not in `cache`, since two builds of one output may have two caches.
    made = [path.parent]
    try:
        _make(path.parent, made)
        with _acquire(path, folder):
            _make(cache, made)
            yield
    finally:
        for empty in sorted(made, reverse=True):
            with suppress(OSError):
                empty.rmdir()


@contextmanager
def _acquire(path: Path, folder: Path) -> Iterator[None]:
    lock = FileLock(path)
    with writing(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logging.getLogger("cook").warning("%s: held by another build; waiting", folder)
            lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def _make(folder: Path, made: list[Path]) -> None:
    if os.path.lexists(folder):  # Asked first, since another build may be making it.
        if folder.is_dir():
            return
        raise OutputError(f"{folder}: is a file, where a folder is needed; choose another path")
    _make(folder.parent, made)
    with writing(folder):
        folder.mkdir(exist_ok=True)
    made.append(folder)
