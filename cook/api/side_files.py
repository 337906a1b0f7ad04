"""The files that a build writes for other programs. A slip in naming one must not cost a source or a tile."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from cook.errors import OutputError, writing
from cook.workspace import write_atomically

_OURS = re.compile(rb"$|[AMD]\t|[^\n]*: \\\n")  # How a stamp, a list of changes or a depfile begins.


def refuse_precious(file: Path, precious: Iterable[str | os.PathLike[str]]) -> None:
    """Raise if `file` is, or lies in, any of those paths, and holds something that no build put there."""
    with writing(file):
        if file.is_dir():
            raise OutputError(f"{file}: is a folder, where the name of a file is needed")
        if not file.is_file():
            return
        with open(file, "rb") as opened:
            ours = _OURS.match(opened.read(4096))
    if not ours and any(file.resolve().is_relative_to(os.path.realpath(path)) for path in precious):
        raise OutputError(f"{file}: is a source or an output of this build, or may be; choose another name")


def write(file: Path, text: str) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink() or (file.exists() and not file.is_file()):  # Such as a pipe.
            file.write_bytes(os.fsencode(text))
        else:
            write_atomically(file, os.fsencode(text))


def touch(file: Path) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch()
        os.utime(file)  # After creating it, which touched its folder: that may be an input.
