"""What the last build of a tileset read and wrote. This is all that a build with nothing to do loads."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cook.errors import InputError
from cook.workspace import Inputs, signature, write_atomically

OUTPUT_VERSION = 1  # Raise it with any change that gives other bytes for the same input.


@dataclass
class State:
    command: str = ""  # A hash of the sources' paths and the overrides.
    files: dict[str, Any] = field(default_factory=dict)  # See `Inputs`.
    patterns: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)  # Path in the tileset: signature, SHA-256.
    report: dict[str, Any] = field(default_factory=dict)
    unlisted: dict[str, str] = field(default_factory=dict)  # Changes that no `--changes` file has yet.

    @classmethod
    def load(cls, cache: Path) -> "State":
        try:
            return cls(**read_record(cache / "state.json"))
        except TypeError:
            return cls()

    def save(self, cache: Path) -> None:
        write_record(cache / "state.json", vars(self))

    def inputs_unchanged(self, inputs: Inputs) -> bool:
        """Look at all that the last build did, recording it in `inputs`."""
        if any(inputs.match(pattern) != matches for pattern, matches in self.patterns.items()):
            return False
        try:
            return all(inputs.hash(path) == content for path, (_, content) in self.files.items())
        except InputError:
            return False

    def outputs_unchanged(self, folder: Path) -> bool:
        return all(signature(f"{folder}/{name}") == then for name, (then, _) in self.outputs.items())

    def output_hash(self, folder: Path, name: str) -> str | None:
        """The SHA-256 of a file of the tileset, which is read only if it has been touched."""
        then, content = self.outputs.get(name, (None, None))
        return content if then and signature(f"{folder}/{name}") == then else file_hash(folder / name)


def file_hash(path: Path) -> str | None:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def read_record(path: Path) -> dict[str, Any]:
    """One of the cache's own files. If it is missing or damaged, the build only has more to do."""
    try:
        check, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    return json.loads(data) if check == _check(data) else {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    data = json.dumps(record).encode()
    write_atomically(path, _check(data) + b"\n" + data)


def _check(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def cache_folder(output: Path, cache_dir: Path | None) -> Path:
    """Where the private files for `output` go. Many outputs may share one `cache_dir`."""
    if cache_dir is None:
        return output / ".cook"
    way = os.path.relpath(output, cache_dir)
    return cache_dir / f"{output.name}-{hashlib.sha256(os.fsencode(way)).hexdigest()[:12]}"
