"""What the last build of a tileset read and wrote. This is all that a build with nothing to do loads."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cook.errors import InputError, writing
from cook.files import file_hash, flush, signature, when_free, write_atomically
from cook.inputs import Inputs
from cook.pipeline import database

STATE = "state.json"


@dataclass
class State:
    command: str = ""  # A hash of the sources' paths and the overrides.
    files: dict[str, Any] = field(default_factory=dict)  # See `Inputs`.
    patterns: dict[str, list[str]] = field(default_factory=dict)
    fetched_sources: dict[str, list[str]] = field(default_factory=dict)
    fetched_files: list[str] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)  # The index files' paths: signature, SHA-256.
    output: str = ""  # The path from the private folder to the tileset.
    records: dict[str, Any] = field(default_factory=dict)  # The database's name, signature and checksum.
    report: dict[str, Any] = field(default_factory=dict)
    unreported: bool = False  # Whether the database has changes that no `--changes` file has yet.

    @classmethod
    def load(cls, cache: Path) -> "State":
        try:
            return cls(**read_json(cache / STATE))
        except TypeError:
            return cls()

    def save(self, cache: Path) -> None:
        write_json(cache / STATE, vars(self))

    def database(self, cache: Path) -> Path | None:
        """The last commit's database; None if it is missing, damaged or in another format."""
        if self.records.get("format") != database.FORMAT:
            return None
        path = cache / os.path.basename(self.records["name"])
        is_whole = (
            signature(path) == self.records["signature"] or database.checksum(path) == self.records["crc"]
        )
        return path if is_whole else None

    def save_with(self, cache: Path, staged: Path) -> None:
        """Save the state and a new database, in such an order that a crash leaves the old pair or the new."""
        with writing(path := cache / f"records-{uuid.uuid4().hex[:8]}.sqlite"):
            flush([staged])
            when_free(os.replace, staged, path)
        self.records = {"format": database.FORMAT, "name": path.name, "signature": signature(path)}
        self.records["crc"] = database.checksum(path)
        self.save(cache)
        for old in set(cache.glob("records*")) - {path}:
            with suppress(OSError):
                old.unlink()

    def forget_signatures(self) -> None:
        """Make every input and output be read again, whatever its size and times."""
        self.files = {}
        self.records = self.records and self.records | {"signature": []}
        self.outputs = {name: (None, content) for name, (_, content) in self.outputs.items()}

    def inputs_unchanged(self, inputs: Inputs) -> bool:
        """Whether every input of the last build is as it was. Each is recorded in `inputs`."""
        if not self._local_inputs_unchanged(inputs):
            return False
        if not (self.fetched_sources or self.fetched_files):
            return True
        from cook.recipe.addresses import fetch_patterns
        from cook.remote.fetch import fetch_files

        with suppress(InputError):  # Opening the asset will report it.
            fetch_files(self.fetched_files, inputs)
            if fetch_patterns(list(self.fetched_sources), inputs) == self.fetched_sources:
                return self._local_inputs_unchanged(
                    Inputs(inputs.files)
                )  # A copy may just have been replaced.
        return False

    def _local_inputs_unchanged(self, inputs: Inputs) -> bool:
        try:
            if any(inputs.hash(path) != content for path, (_, content) in self.files.items()):
                return False
        except InputError:
            return False
        return all(inputs.match(pattern) == matches for pattern, matches in self.patterns.items())

    def outputs_untouched(self, folder: Path, records: Path) -> bool:
        """Whether every file of the tileset has the recorded signature."""
        with database.reading(records) as connection:
            return all(self._untouched_indexes(folder)) and not any(
                database.touched_files(connection, folder)
            )

    def any_output_untouched(self, folder: Path, records: Path | None) -> bool:
        if (found := any(self._untouched_indexes(folder))) or not records:
            return found
        with database.reading(records) as connection:
            return database.has_untouched_file(connection, folder)

    def _untouched_indexes(self, folder: Path) -> Iterator[bool]:
        return (signature(f"{folder}/{name}") == then for name, (then, _) in self.outputs.items())

    def output_hash(self, folder: Path, name: str) -> str | None:
        """The SHA-256 of an index file, which is read only if it has been touched."""
        then, content = self.outputs.get(name, (None, None))
        return content if then and signature(f"{folder}/{name}") == then else file_hash(folder / name)


def read_json(path: Path) -> dict[str, Any]:
    """One of the cache's own files; empty if it is missing or damaged, which only costs time."""
    try:
        check, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    return json.loads(data) if check == _check(data) else {}


def write_json(path: Path, record: dict[str, Any]) -> None:
    data = json.dumps(record).encode()
    write_atomically(path, _check(data) + b"\n" + data, is_cache=True)


def _check(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
