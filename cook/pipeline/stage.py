"""Where cooked tiles wait for the commit.

Each is logged once its files are written, so a build that is killed loses only the tiles it was working on.
Nothing here is trusted on its name: a file counts only if it has the hash that its record gives.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cook.errors import writing
from formats.manifest import Row


class Record(NamedTuple):
    """A cooked tile."""

    key: str
    row: Row
    files: dict[str, str]  # Path in the tileset: SHA-256.

    @classmethod
    def from_json(cls, fields: Any) -> "Record":
        key, row, files = fields
        return cls(key, Row(*row), files)

    @property
    def tile(self) -> str:
        return f"{self.row.level}/{self.row.x}/{self.row.y}"


class Stage(NamedTuple):
    folder: Path

    def path(self, name: str) -> Path:
        """Where a file of the tileset waits."""
        return self.folder / name

    def put(self, name: str, data: bytes) -> None:
        path = self.path(name)
        with writing(path):
            try:
                path.write_bytes(data)
            except FileNotFoundError:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def records(self) -> dict[str, Record]:
        """The last logged for each tile."""
        found = {}
        with suppress(OSError), open(self.folder / "log", "rb") as log:
            for line in log:
                with suppress(ValueError, TypeError):  # It was cut short.
                    record = Record.from_json(json.loads(line))
                    found[record.tile] = record
        return found

    @contextmanager
    def logging(self) -> Iterator[Callable[[Record], None]]:
        def append(record: Record) -> None:
            with writing(path):
                log.write(b"\n" + json.dumps(record).encode())

        with writing(path := self.folder / "log"):
            self.folder.mkdir(parents=True, exist_ok=True)
            log = open(path, "ab", buffering=0)  # noqa: SIM115
        with log:
            yield append

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
