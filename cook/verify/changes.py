"""The list of files that `cook build --changes` writes and `cook verify --only` reads."""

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
            name = Path(match[2].replace("\\", "/"))
            if not match[2].isprintable() or ".." in name.parts or not (folder / name).is_relative_to(folder):
                raise FormatError(f"line {number}: expected a path inside {folder}, not {match[2]!r:.80}")
            files[folder / name] = match[1] != "D"
    return files
