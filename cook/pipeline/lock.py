"""Only one build at a time writes an output folder."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cook.errors import OutputError, writing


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
