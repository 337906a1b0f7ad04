"""Taking an output folder: only one that is ours or empty, and only one build at a time."""

import logging
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cook.errors import OutputError, writing

UNFINISHED = "UNFINISHED"

_LITTER = {".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "lost+found"}


def is_tileset_of_ours(folder: Path) -> bool:
    if (folder / UNFINISHED).is_file():
        return True
    try:
        with open(folder / "layer.json", "rb") as file:
            return b'\n  "cook": {' in file.read(1 << 16)
    except OSError:
        return False


def strangers(folder: Path, allowed: Iterable[Path], *, among_tilesets: bool) -> Iterator[Path]:
    """What a folder holds that no build put there. `allowed` are the stamp, the depfile and such."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name in _LITTER or path.name == ".cook" or path in allowed:
            continue
        if path.is_symlink() or not path.is_dir():
            yield path
        elif not (among_tilesets and (is_tileset_of_ours(path) or (path / ".cook").is_dir())):
            yield from strangers(path, allowed, among_tilesets=among_tilesets)


def refuse_strangers(folder: Path, allowed: Iterable[Path], *, among_tilesets: bool = False) -> None:
    for path in strangers(folder, allowed, among_tilesets=among_tilesets):
        kind = "a folder of tilesets" if among_tilesets else "a single tileset"
        raise OutputError(
            f"{folder}: is not empty, and not {kind} that cook wrote (it holds {path.relative_to(folder)}); "
            "choose another -o, or empty it"
        )


def refuse_links(folder: Path, files: Iterable[str]) -> None:
    """Raise if the way from `folder` to any of those files leads through a link."""
    for inner in sorted({parent for name in files for parent in Path(name).parents[:-1]}):
        if (folder / inner).is_symlink():
            raise OutputError(f"{folder / inner}: is a link, and cook writes nothing outside -o; remove it")


@contextmanager
def hold(folder: Path, cache: Path) -> Iterator[None]:
    """Make both folders, and wait until no other build holds the first. If left empty, they go again."""
    made: list[Path] = []
    try:
        while True:
            with ExitStack() as held:
                _make(folder, made)
                held.enter_context(_lock(folder, cache))
                if folder.is_dir():  # Unless the build that we waited for gave up, and removed it.
                    _make(cache, made)
                    yield
                    return
    finally:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir()


@contextmanager
def signed(cache: Path) -> Iterator[None]:
    """Say who holds a folder, for a build that has to wait."""
    with writing(holder := cache / "holder"):
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()}")
    try:
        yield
    finally:
        holder.unlink(missing_ok=True)


def _make(folder: Path, made: list[Path]) -> None:
    if folder.is_dir():
        return
    if os.path.lexists(folder):
        raise OutputError(f"{folder}: is a file, where a folder is needed; choose another path")
    _make(folder.parent, made)
    with writing(folder):
        folder.mkdir(exist_ok=True)
    made.append(folder)


@contextmanager
def _lock(folder: Path, cache: Path) -> Iterator[None]:
    """Lock the folder itself, which leaves no file to publish; failing that, a file in the cache."""
    with ExitStack() as held:
        try:
            import fcntl

            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _say_who_holds(folder, cache)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        except (ImportError, OSError):
            from filelock import FileLock, Timeout

            with writing(cache):
                lock = FileLock(cache / "lock")
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    _say_who_holds(folder, cache)
                    held.enter_context(lock.acquire())
        yield


def _say_who_holds(folder: Path, cache: Path) -> None:
    try:
        holder = (cache / "holder").read_text()
    except OSError:
        holder = "another build"
    logging.getLogger("cook").warning("%s: held by %s; waiting", folder, holder)
