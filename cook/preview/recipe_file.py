"""The one recipe that the page may write: finding it, and replacing its text."""

import glob
import itertools
import json
import os
import re
from collections import defaultdict, deque
from io import FileIO
from pathlib import Path

from cook.errors import reading, writing
from cook.files import relative_path
from cook.preview.history import EditedFile
from cook.recipe.discover import AssetSource
from cook.recipe.load import MAX_BYTES
from cook.recipe.merging import merge
from cook.recipe.splicing import parse
from cook.recipe.writing import to_toml
from formats.errors import FormatError
from formats.text import check_size, decode_text

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


class RecipeFile(EditedFile):
    """A recipe, which need not exist yet."""

    def __init__(self, asset: AssetSource, named: Path, override: Path | None) -> None:
        """`named` is the path that the asset was found at, and `override` is the file of `--recipe`."""
        first = asset.paths[0]
        self.header = ""  # What a new recipe starts with. Only that of bare rasters needs anything.
        if override:
            self.path = override
        elif first.is_dir():
            self.path = file_in(first, "recipe.toml")
        elif first.suffix.lower() == ".toml":
            self.path = first
        else:
            self.path, self.header = _recipe_for_rasters(asset, named)

    def text(self, data: bytes | None) -> str:
        """The text of the file when it holds `data`, as `cook.recipe.splicing` takes it."""
        if data is None:
            return self.header
        with reading(self.path):
            check_size(len(data), MAX_BYTES)
            text = decode_text(data)
        return text if not text or text.endswith("\n") else text + "\n"

    def with_text(self, data: bytes | None, text: str) -> bytes | None:
        """What the file must hold for `text`, in the encoding and line endings that it has in `data`."""
        if text == (old := self.text(data)):
            return data
        if not data:
            return text.encode()
        codec = json.detect_encoding(data).removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):  # Naming the byte order keeps its mark in the text.
            codec += "-le" if data.startswith(b"\xff") else "-be"
        raw = data.decode(codec)
        mark = "\ufeff" * raw.startswith("\ufeff")
        newline = (re.findall(r"\r\n?|\n", raw) or ["\n"])[-1]
        known = defaultdict[str, deque[str]](deque)  # Lines keep their own endings, in case those are mixed.
        for line, written in zip(_LINE.findall(old), _LINE.findall(raw.removeprefix(mark)), strict=False):
            known[line].append(written)
        lines = (
            known[line].popleft() if known[line] else line[:-1] + newline for line in _LINE.findall(text)
        )
        return (mark + "".join(lines)).encode(codec)

    def merge(self, base: bytes | None, wanted: bytes | None, current: bytes | None) -> bytes | None:
        return self.with_text(current, merge(self.text(base), self.text(wanted), self.text(current)))

    def write(self, old: bytes | None, new: bytes | None) -> None:
        """Only the bytes that differ are written, in place.

        That keeps links and permissions, and cannot overwrite a file that an editor renames over this one.
        """
        with writing(self.path), open(self.path, "x+b" if old is None else "r+b", buffering=0) as file:
            if file.read() != (old := old or b""):
                raise self.changed_meanwhile()
            start = len(os.path.commonprefix([old, new or b""]))  # noqa: RUF071
            try:
                _write_from(file, start, new or b"")
            except OSError:  # Such as a full disk, where the old bytes still fit.
                _write_from(file, start, old)
                raise
        if new is None:
            with writing(self.path):
                self.path.unlink()


def file_in(folder: Path, name: str) -> Path:
    """An asset's file in any letter case. Lower case wins, as in a build."""
    return max((path for path in folder.iterdir() if path.name.lower() == name), default=folder / name)


def _write_from(file: FileIO, start: int, data: bytes) -> None:
    """Make a file hold `data`, given that it has the bytes before `start` already."""
    file.seek(start)
    while file.tell() < len(data):
        file.write(data[file.tell() :])
    file.truncate()
    os.fsync(file.fileno())


def _recipe_for_rasters(asset: AssetSource, named: Path) -> tuple[Path, str]:
    """A path beside `named` that is free or holds a recipe of these rasters, and such a recipe's header."""
    named = named if named.name not in ("", "..") else Path(os.path.abspath(named))
    folder = next(parent for parent in named.parents if parent.is_dir())  # The raster may be in an archive.
    files = [glob.escape(Path(relative_path(path, folder)).as_posix()) for path in asset.paths]

    def suits(path: Path) -> bool:
        try:
            groups = parse(decode_text(path.read_bytes())).get("source")
        except (OSError, FormatError):
            return not os.path.lexists(path)
        tables = [group for group in groups if isinstance(group, dict)] if isinstance(groups, list) else []
        return any(table.get("files") == files for table in tables)

    stem = named.name if named.is_dir() else named.stem
    names = itertools.chain([f"{stem}.toml"], (f"{stem}-{n}.toml" for n in itertools.count(2)))
    return next(filter(suits, map(folder.joinpath, names))), f"[[source]]\nfiles = {to_toml(files)}\n"
