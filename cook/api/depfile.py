"""A depfile, for Make and Ninja: every file that was read, and every folder that was searched."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from cook.workspace import Inputs

_ALWAYS = "cook-runs-every-time"  # A missing input always reruns.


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
