"""Writing single files (reports, exports, stamps, depfiles) without overwriting a command's own inputs."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cook.errors import OutputError, writing
from cook.files import flush, when_free, write_atomically
from cook.inputs import Inputs
from cook.recipe.discover import StrPath
from cook.remote import is_url

_SIDE_FILE = re.compile(rb"$|[AMD]\t|[^\n]*: \\\n")  # How a stamp, a list of changes or a depfile begins.
_CONTENTS = re.compile(  # The paths that make up a tileset or an asset.
    r"(?i)(.*/)?(\.cook/.*|\d+/\d+/\d+\.[^/]*|(layer|tiles(et)?|terrain).json|manifest.parquet|recipe.toml)"
)

_ALWAYS = "cook-runs-every-time"  # No such file exists, so a depfile that lists it makes Make run every time.


def protect_inputs(file: Path, named: Iterable[StrPath | None], read: Inputs) -> None:
    """Raise if `file` was `named` or `read` as an input, or belongs to a tileset or asset that was named."""
    if not os.path.isfile(file):
        return
    real = file.resolve()
    for path in map(Path, filter(None, named)):
        folder = (path.parent if path.is_file() and _CONTENTS.fullmatch(path.name) else path).resolve()
        inside = real.is_relative_to(folder) and _CONTENTS.fullmatch(real.relative_to(folder).as_posix())
        if inside or (path.exists() and file.samefile(path)):
            raise OutputError(f"{file}: is an input of this command; write to another file")
    found = (match for matches in read.patterns.values() for match in matches)
    if any(os.path.exists(path) and file.samefile(path) for path in {*read.files, *found}):
        raise OutputError(f"{file}: is an input that the source names; write to another file")


def refuse_protected(file: Path, protected: Iterable[StrPath]) -> None:
    """Raise if `file` is, or lies in, a `protected` path, unless it is a stamp, change list or depfile."""
    with writing(file):
        if file.is_dir():
            raise OutputError(f"{file}: is a folder, where the name of a file is needed")
        if not file.is_file():
            return
        with open(file, "rb") as opened:
            ours = _SIDE_FILE.match(opened.read(4096))
    if not ours and any(file.resolve().is_relative_to(os.path.realpath(path)) for path in protected):
        raise OutputError(f"{file}: is a source or an output of this build, or may be; choose another name")


def write(file: Path, content: str | bytes | Path | Iterator[str]) -> None:
    """Write `file` atomically, making its folder. A `Path` is a file to copy. Links are followed."""
    if is_url(file):
        raise OutputError(f"{file}: expected a local file, not a URL; write it here, and then upload it")
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            with tempfile.TemporaryDirectory(prefix=".cook-", dir=file.resolve().parent) as beside:
                copy = shutil.copyfile(content, Path(beside, file.name))
                flush([copy])
                when_free(os.replace, copy, file.resolve())
            return
        parts = map(os.fsencode, [content] if isinstance(content, str | bytes) else content)
        if file.is_symlink() or (file.exists() and not file.is_file()):
            with open(file, "wb") as opened:
                opened.writelines(parts)
        else:
            write_atomically(file, parts)


def touch(file: Path) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch()
        os.utime(file)  # Creating it changed its folder, which may be an input. A stamp must be newer.


def format_depfile(target: Path, inputs: Inputs, output: Path) -> str:
    """Each input gets an empty rule too, so that Make reruns, rather than stops, when one is deleted."""
    folders = {*inputs.folders, *(folder for pattern in inputs.patterns for folder in _searched(pattern))}
    outside = (folder for folder in folders if not Path(folder).is_relative_to(output))
    names = [_escape(_shorter(path)) for path in sorted({*inputs.files, *outside})]
    names += [_ALWAYS] if inputs.fetched_sources or inputs.fetched_files else []  # Make cannot see a store.
    rule = " \\\n  ".join([f"{_escape(os.fspath(target))}:", *names])
    return f"{rule}\n" + "".join(f"{name}:\n" for name in names)


def _searched(pattern: str) -> Iterator[str]:
    """The folders whose listings decide what a pattern matches."""
    folder = os.path.dirname(pattern)
    found = [path for path in glob.glob(folder + os.sep, recursive=True) if os.path.isdir(path)]
    yield from map(os.path.abspath, found)
    if folder != pattern and (not found or glob.has_magic(folder.replace("[[]", ""))):
        yield from _searched(folder)


def _shorter(path: str) -> str:
    """Relative if it lies under the working folder, so that it matches the names in the build file."""
    return os.path.relpath(path) if Path(path).is_relative_to(os.getcwd()) else path


def _escape(path: str) -> str:
    if set(path) & set(";|=%\t\n"):  # Make cannot escape these.
        return _ALWAYS
    path = path.replace(os.sep, "/")  # Make takes a backslash for an escape.
    for special, escaped in ((" ", "\\ "), ("#", "\\#"), ("$", "$$"), (":", "\\:")):
        path = path.replace(special, escaped)
    return path
