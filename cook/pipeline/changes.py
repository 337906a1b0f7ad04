"""The list of a build's changes: a line for each file, with A if added, M if modified or D if deleted."""

import json
from collections.abc import Iterable, Iterator

Change = tuple[str, str]  # A path in the output, and its letter.
Changes = dict[str, str]


def format_changes(changes: Changes) -> str:
    return "".join(change_lines(sorted(changes.items())))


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
