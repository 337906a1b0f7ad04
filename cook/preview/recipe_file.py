"""The one recipe that drafted steps belong in: finding it, adding a step to it, and undoing that."""

import glob
import itertools
import json
import os
import re
import stat
import threading
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from cook.errors import InputError, OutputError, reading, writing
from cook.files import relative_path
from cook.recipe.discover import AssetSource
from cook.recipe.writing import step_text, to_toml
from formats.errors import FormatError
from formats.text import decode_text


class _Change(NamedTuple):
    before: bytes | None  # None if there was no file.
    after: bytes
    tool: str


class RecipeFile:
    """A recipe, which need not exist yet. Only `add_step` and `undo` write, and only to `path`."""

    def __init__(self, asset: AssetSource, named: Path, override: Path | None) -> None:
        """`named` is the path that the asset was found at, and `override` is the file of `--recipe`."""
        first = asset.paths[0]
        self.header = ""  # What a new recipe starts with. Only that of bare rasters needs anything.
        if override:
            self.path = override
        elif first.is_dir():
            found = (path for path in first.iterdir() if path.name.lower() == "recipe.toml")
            self.path = max(found, default=first / "recipe.toml")  # Lower case wins, as in a build.
        elif first.suffix.lower() == ".toml":
            self.path = first
        else:
            self.path, self.header = _recipe_for_rasters(asset, named)
        self._changes: list[_Change] = []
        self._lock = threading.Lock()

    @property
    def last_tool(self) -> str | None:
        """The tool of the step that `undo` would remove."""
        return next((change.tool for change in reversed(self._changes)), None)

    def add_step(self, step: Mapping[str, Any]) -> None:
        """Add a step after the others in the file as it is now, keeping all the text that it has."""
        with self._lock:
            with reading(self.path):
                before = self.path.read_bytes() if self.path.exists() else None
                after = _with_step(self.header.encode() if before is None else before, step)
            self._replace(before, after)
            self._changes.append(_Change(before, after, step["tool"]))

    def undo(self) -> None:
        """Restore the file to what it was before the last `add_step`, unless it has changed since."""
        with self._lock:
            if not self._changes:
                raise InputError("there is no step to undo")
            self._replace(self._changes[-1].after, self._changes[-1].before)
            self._changes.pop()

    def _replace(self, old: bytes | None, new: bytes | None) -> None:
        """Write `new` if the file holds `old`. None stands for no file.

        Only the bytes that differ are written, in place. That keeps links and permissions, and cannot
        overwrite a file that an editor renames over this one meanwhile.
        """
        path = self.path
        changed = OutputError(f"{path}: was changed in another program, so it is left alone; edit it there")
        if path.exists() == (old is None):
            raise changed
        if old is not None and not path.stat().st_mode & stat.S_IWUSR:
            raise OutputError(f"{path}: is read-only")
        with writing(path), open(path, "x+b" if old is None else "r+b", buffering=0) as file:
            if file.read() != (old := old or b""):
                raise changed
            start = len(os.path.commonprefix([old, new or b""]))  # noqa: RUF071
            try:
                _write_from(file, start, new or b"")
            except OSError:  # Such as a full disk, where the old bytes still fit.
                _write_from(file, start, old)
                raise
        if new is None:
            with writing(path):
                path.unlink()


def _write_from(file: FileIO, start: int, data: bytes) -> None:
    """Make a file hold `data`, given that it has the bytes before `start` already."""
    file.seek(start)
    while file.tell() < len(data):
        file.write(data[file.tell() :])
    file.truncate()


def _recipe_for_rasters(asset: AssetSource, named: Path) -> tuple[Path, str]:
    """A path beside `named` that is free or holds a recipe of these rasters, and such a recipe's header."""
    named = named if named.name not in ("", "..") else Path(os.path.abspath(named))
    folder = next(parent for parent in named.parents if parent.is_dir())  # The raster may be in an archive.
    files = [glob.escape(Path(relative_path(path, folder)).as_posix()) for path in asset.paths]

    def suits(path: Path) -> bool:
        try:
            groups = _parse(path.read_bytes()).get("source")
        except (OSError, FormatError):
            return not os.path.lexists(path)
        tables = [group for group in groups if isinstance(group, dict)] if isinstance(groups, list) else []
        return any(table.get("files") == files for table in tables)

    stem = named.name if named.is_dir() else named.stem
    names = itertools.chain([f"{stem}.toml"], (f"{stem}-{n}.toml" for n in itertools.count(2)))
    return next(filter(suits, map(folder.joinpath, names))), f"[[source]]\nfiles = {to_toml(files)}\n"


def _parse(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(data))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"is not valid TOML, so fix it first: {error}") from None


def _with_step(data: bytes, step: Mapping[str, Any]) -> bytes:
    """A recipe's bytes with a step added, in the file's own encoding and line endings."""
    recipe = _parse(data)
    if not isinstance(steps := recipe.get("steps", []), list):
        raise FormatError("steps: expected a list of tables; write [[steps]] with double brackets")
    codec = json.detect_encoding(data).removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):  # Naming the byte order keeps its mark in the text.
        codec += "-le" if data.startswith(b"\xff") else "-be"
    raw, text = data.decode(codec), decode_text(data)
    newline = (re.findall(r"\r\n?|\n", raw) or ["\n"])[-1]
    if _has_inline_steps(text):
        document: Any = tomlkit.parse(text)
        document["steps"].append(tomlkit.value(to_toml(step)))
        kept, added = "\ufeff" * raw.startswith("\ufeff"), document.as_string()
    else:
        gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        kept, added = raw, gap + step_text(step)
    result = (kept + added.replace("\n", newline)).encode(codec)
    with suppress(FormatError):
        if _parse(result) == recipe | {"steps": [*steps, step]}:
            return result
    raise FormatError("the step holds a value that cannot be written as TOML")


def _has_inline_steps(text: str) -> bool:
    """Whether valid TOML has `steps = [...]`, to which `[[steps]]` cannot add."""
    try:
        tomllib.loads(text + "\n[[steps]]")
    except tomllib.TOMLDecodeError:
        return True
    return False
