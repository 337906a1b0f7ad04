"""The list of a build's changes: a line for each file, with A if added, M if modified or D if deleted.

`cook build --changes` writes it, and `cook verify --only` reads it.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from formats.errors import FormatError
from formats.text import decode_text

Change = tuple[str, str]  # A path in the output, and its letter.
Changes = dict[str, str]  # The letter of each path.

_LINE = re.compile(r"(?:([AMD])\s+)?([^#].*)")


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    """A path that would not survive on a line is written as a JSON string."""
    return (f"{kind}\t{name if _is_plain(name) else json.dumps(name)}\n" for name, kind in changes)


def parse_lines(lines: Iterable[str]) -> Iterator[Change]:
    """The inverse of `change_lines` for a tileset's own files, whose paths are all plain."""
    return ((name, kind) for kind, _, name in (line.rstrip("\n").partition("\t") for line in lines))


def _is_plain(name: str) -> bool:
    return (
        name.isprintable() and name == name.strip() and not name.startswith(('"', "#")) and "\\" not in name
    )


def parse_typed(data: bytes, folder: Path) -> dict[Path, bool]:
    """Each file's absolute path, and whether it should exist, from a list that a user may have written.

    A line is a path from `folder`, alone or after A, M or D. Blank lines and comments are skipped.
    """
    folder = folder.absolute()
    files = {}
    for number, line in enumerate(decode_text(data).splitlines(), 1):
        if match := _LINE.fullmatch(line.strip()):
            name = _path(match[2])
            if name is None or ".." in name.parts or not (folder / name).is_relative_to(folder):
                raise FormatError(f"line {number}: expected a path inside {folder}, not {match[2]!r:.80}")
            files[folder / name] = match[1] != "D"
    return files


def _path(text: str) -> Path | None:
    """A path as it is, with either kind of slash, or quoted as a JSON string; None if it is neither."""
    if not text.startswith('"'):
        return Path(text.replace("\\", "/")) if text.isprintable() else None
    try:
        name = json.loads(text)
    except ValueError:
        return None
    return None if "\0" in name else Path(name)
