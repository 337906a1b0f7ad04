"""The record of the files that a command reads, by which a later build knows what has changed."""

import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from cook.errors import reading
from cook.files import Signature, signature

InputLog = Callable[[list[tuple[str, Signature | None]]], None]
# A file changed twice within one tick of the file system's clock keeps its signature.
_CLOCK_TICK_NS = 20_000_000


class Inputs:
    """Everything a build looked at. If none of it changed, there is nothing to do."""

    def __init__(self, known: dict[str, Any] | None = None, log: InputLog | None = None) -> None:
        """`known` is the `files` of an earlier run: a file with the same signature is not hashed again.

        `log` is given each file's path and signature, before the file is read.
        """
        self._known, self._log = known or {}, log
        self.files: dict[str, tuple[Signature | None, str]] = {}  # Path: signature, content hash.
        self.patterns: dict[str, list[str]] = {}  # Absolute pattern: matches.
        self.folders: set[str] = set()  # Searched for assets, which every build does anew.
        self.fetched_sources: dict[str, list[str]] = {}  # Address: the patterns of its local copies.
        self.fetched_files: set[str] = set()  # The addresses of single files.

    def know(self, files: dict[str, Any]) -> None:
        """Add to what is `known`."""
        self._known = self._known | files

    def hash(self, path: str | Path) -> str:
        """Record that `path` is read, and return the hash of its content. Call it before reading."""
        if (found := self.files.get(str(path))) is None:
            self.record([path])
            found = self.files[os.path.abspath(path)]
        return found[1]

    def record(self, paths: Iterable[str | Path]) -> None:
        """`hash` each of many files, with one call of the log."""
        new = {name: path for path in paths if (name := os.path.abspath(path)) not in self.files}
        signatures = [(name, signature(name)) for name in new]
        if self._log:
            self._log(signatures)
        for name, now in signatures:
            before, content = self._known.get(name, (None, ""))
            self.files[name] = now, content if now and now == before else _hash_file(new[name], now)

    def read(self, path: Path) -> bytes:
        """Record and read a file."""
        self.hash(path)
        with reading(path):
            return path.read_bytes()

    def exists(self, path: Path) -> bool:
        """Whether an optional file is there. Its later arrival is a change."""
        return bool(self.match(glob.escape(os.path.abspath(path))))

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """The sorted matches of `pattern`, which may hold `**`. A later match is a change."""
        return [Path(p) for p in self.match(os.path.join(glob.escape(os.path.abspath(folder)), pattern))]

    def entries(self, folder: Path) -> list[Path]:
        """What a folder holds, but for hidden names."""
        self.folders.add(os.path.abspath(folder))
        with reading(folder):
            return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]

    def match(self, pattern: str) -> list[str]:
        """`glob` for an absolute pattern."""
        if pattern not in self.patterns:
            found = (
                glob.glob(pattern, recursive=True)
                if glob.has_magic(pattern)
                else filter(os.path.lexists, [pattern])
            )
            self.patterns[pattern] = sorted(map(os.path.abspath, found))
        return self.patterns[pattern]


def _hash_file(path: str | Path, now: Signature | None) -> str:
    if now and abs(time.time_ns() - now[2]) < _CLOCK_TICK_NS:
        time.sleep(_CLOCK_TICK_NS / 1e9)
    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
