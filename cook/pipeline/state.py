"""What the last build of a tileset read and wrote. This is all that a build with nothing to do loads."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cook.errors import InputError
from cook.files import file_hash, signature, write_atomically
from cook.workspace import Inputs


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
            return cls(**read_json(cache / "state.json"))
        except TypeError:
            return cls()

    def save(self, cache: Path) -> None:
        write_json(cache / "state.json", vars(self))

    def forget_signatures(self) -> None:
        """Make every input and output be read again, whatever its size and times."""
        self.files = {}
        self.outputs = {name: (None, content) for name, (_, content) in self.outputs.items()}

    def inputs_unchanged(self, inputs: Inputs) -> bool:
        """Whether every input of the last build is as it was. Each is recorded in `inputs`."""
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


def read_json(path: Path) -> dict[str, Any]:
    """One of the cache's own files; empty if it is missing or damaged, which only costs time."""
    try:
        check, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    return json.loads(data) if check == _check(data) else {}


def write_json(path: Path, record: dict[str, Any]) -> None:
    data = json.dumps(record).encode()
    write_atomically(path, _check(data) + b"\n" + data)


def _check(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
