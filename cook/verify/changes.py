"""The list of files that `cook build --changes` writes and `cook verify --only` reads."""

import json
import re
from pathlib import Path

from formats.errors import FormatError
from formats.text import decode_text

_LINE = re.compile(r"(?:([AMD])\s+)?([^#].*)")


def parse_changes(data: bytes, folder: Path) -> dict[Path, bool]:
    """Each file's absolute path, and whether it should exist.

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
