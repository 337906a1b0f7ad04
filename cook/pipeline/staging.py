"""The staging folder, where a build's work waits for the commit.

A build that is killed leaves it behind, and the next one goes on from there, provided that no input has been
touched since it was read. A staged file counts only if it has the hash that its record gives.
"""

import json
import os
import platform
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cook.errors import writing
from cook.files import Signature, signature, write_file


class Staging(NamedTuple):
    folder: Path

    @property
    def store(self) -> Path:
        """The folder of the store's new entries."""
        return self.folder / "store"

    @property
    def records(self) -> Path:
        """The build's copy of the database."""
        return self.folder / "records.sqlite"

    def path(self, name: str) -> Path:
        """Where a file of the tileset waits."""
        return self.folder / name

    def put(self, name: str, data: bytes) -> None:
        write_file(f"{self.folder}/{name}", data)

    def put_parts(self, name: str, parts: Iterable[bytes]) -> None:
        with writing(path := self.path(name)), open(path, "wb") as file:
            file.writelines(parts)

    def log_inputs(self, signatures: list[tuple[str, Signature | None]]) -> None:
        """Note files by path, before they are read."""
        self._append("inputs", signatures)

    def log_tiles(self, entries: list[Any]) -> None:
        """Each process has a log of its own, since appending is not atomic on a network file system."""
        self._append(f"tiles-{zlib.crc32(platform.node().encode())}-{os.getpid()}", entries)

    def logged_tiles(self) -> Iterator[Any]:
        """Those of the latest build come last."""
        logs = sorted(self.folder.glob("tiles-*.log"), key=lambda path: path.stat().st_mtime_ns)
        return (entry for path in logs for entry in self.read(path.stem))

    def _append(self, log: str, entries: list[Any]) -> None:
        """Add a line of JSON for each entry to a log."""
        if lines := "".join(f"\n{json.dumps(entry)}" for entry in entries):
            write_file(f"{self.folder}/{log}.log", lines.encode(), "ab")

    def read(self, log: str) -> Iterator[Any]:
        """A log's entries, less any that a crash cut short."""
        with suppress(OSError), open(self.folder / f"{log}.log", "rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)

    def touched_input(self) -> str | None:
        """An input that has been written since it was logged, so that the staged work may be wrong."""
        return next((path for path, then in self.read("inputs") if signature(path) != then), None)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
