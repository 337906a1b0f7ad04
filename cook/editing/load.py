"""From recipe files, `--set` and flags to one checked `Recipe` that knows where each value was written."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from cook.editing.schema import Recipe
from cook.editing.tool import Tool
from cook.errors import InputError, reading
from cook.recipe.discover import Overrides
from cook.recipe.errors import RecipeErrors
from cook.recipe.positions import Keys, line_of
from cook.recipe.values import Text, existing_file
from cook.workspace import Inputs
from formats.errors import FormatError
from formats.text import MAX_NESTING, check_size, decode_text, show

MAX_BYTES = 1 << 24
MAX_EXTENDS = 32
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""")
_TOML_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)


class _Document(NamedTuple):
    name: str  # A file's path, or an argument as it was typed.
    data: dict[str, Any]
    text: str | None = None  # Of a file.

    def place(self, keys: Keys) -> str:
        return self.name if self.text is None else f"{self.name}: line {line_of(self.text, keys)}"


@dataclass
class Merged:
    """Documents laid over one another. Tables merge by key, lists add up, and sources replace sources."""

    data: dict[str, Any] = field(default_factory=dict)
    origins: dict[Keys, tuple[_Document, Keys]] = field(default_factory=dict)  # Whose, and where in it.

    def add(self, document: _Document) -> None:
        for key, value in document.data.items():
            old = self.data.get(key)
            if isinstance(old, dict) and isinstance(value, dict):
                self.data[key] = old | value
                self.origins |= {(key, name): (document, (key, name)) for name in value}
            elif isinstance(old, list) and isinstance(value, list) and key != "source":
                self.data[key] = old + value
                self.origins |= {(key, len(old) + i): (document, (key, i)) for i in range(len(value))}
            else:
                self.data[key] = value
                self.origins = {keys: origin for keys, origin in self.origins.items() if keys[0] != key}
                self.origins[key,] = document, (key,)

    def set(self, name: str, dotted: str, value: object) -> None:
        """Lay one value over the rest; `name` is the argument that gave it."""
        table, *keys = dotted.split(".")
        if not keys or not all([table, *keys]) or len(keys) > MAX_NESTING:
            raise InputError(f"{name}: expected TABLE.KEY=VALUE, such as mesh.max_error=0.5")
        if table == "source":
            groups = self.data.setdefault(table, [{}])
            holders: list[tuple[Keys, Any]] = [((table, i), group) for i, group in enumerate(_listed(groups))]
        elif isinstance(self.data.get(table), list) or table in ("steps", "breaklines", "refine", "layers"):
            raise InputError(f"{name}: [[{table}]] cannot be set by key; add entries with --recipe FILE")
        else:
            holders = [((table,), self.data.setdefault(table, {}))]
        for start, holder in holders:
            for key in keys[:-1]:
                holder = holder.setdefault(key, {}) if isinstance(holder, dict) else None
            if isinstance(holder, dict):
                holder[keys[-1]] = value
            elif len(keys) > 1:
                raise InputError(f"{name}: {dotted.rpartition('.')[0]} is not a table")
            origin = _Document(name, {})
            self.origins[*start, *keys] = origin, (table, *keys)
            for depth in range(len(keys)):
                if depth or (table,) not in self.origins:
                    self.origins.setdefault((*start, *keys[:depth]), (origin, (table, *keys[:depth])))

    def where(self, keys: Keys) -> str:
        """The file, line and name of a part of the recipe: `recipe.toml: line 7: step 2 (raise): amount`."""
        if (origin := self._origin(keys)) is None:
            return _dotted(keys)
        document, own = origin
        if len(own) < 2 or not isinstance(own[1], int):
            return f"{document.place(own)}: {_dotted(own)}"
        entry = f"[[{own[0]}]] {own[1] + 1}"
        if own[0] == "steps":
            step = self.data["steps"][keys[1]]
            tool = step.get("tool") if isinstance(step, dict) else None
            entry = f"step {own[1] + 1}" + (f" ({tool[:40]})" if isinstance(tool, str) else "")
        return ": ".join(filter(None, (document.place(own), entry, _dotted(own[2:]))))

    def drop(self, places: Iterable[Keys]) -> None:
        """Take out the tables and list entries that hold these places. The rest keep their numbers."""
        faulty = {keys[:2] if keys[1:] and isinstance(keys[1], int) else keys[:1] for keys in places}
        for key, value in list(self.data.items()):
            if (key,) in faulty:
                del self.data[key]
            elif isinstance(value, list) and key != "source":
                kept = [index for index in range(len(value)) if (key, index) not in faulty]
                origins = [self._origin((key, index)) for index in kept]
                self.data[key] = [value[index] for index in kept]
                self.origins |= {(key, index): origin for index, origin in enumerate(origins) if origin}

    def _origin(self, keys: Keys) -> tuple[_Document, Keys] | None:
        for depth in range(len(keys), 0, -1):
            if origin := self.origins.get(keys[:depth]):
                return origin[0], (*origin[1], *keys[depth:])
        return None


def load_recipe(
    path: Path | None,
    overrides: Overrides,
    inputs: Inputs,
    files: Sequence[Path] = (),
    *,
    named: bool = False,
) -> tuple[Recipe, RecipeErrors]:
    """The recipe at `path` with the overrides, and its faults, which the caller must raise.

    Faulty parts are left out, so that opening the rest can add to the list.
    `files` are the asset's own heights, which a `[[source]]` group without `files` applies to. If there is
    no such group they are used unless other groups stand in for them, or always if the user `named` them.
    """
    merged = Merged()
    for document in [*_with_bases(path, inputs), *_with_bases(overrides.recipe, inputs)]:
        merged.add(document)
    _add_own_files(merged, files, named)
    for setting in overrides.settings:
        key, equals, text = setting.partition("=")
        merged.set(f"--set {setting}", key.strip() if equals else "", _parse_setting(text.strip()))
    for key, value in overrides.flags:
        if value is not None:
            merged.set("--" + key.rpartition(".")[2].replace("_", "-"), key, value)
    errors = RecipeErrors(merged.where)
    try:
        return Recipe.model_validate(merged.data), errors
    except ValidationError as error:
        errors.add_invalid(error, Recipe, merged.data)
        places = [detail["loc"] for detail in error.errors()]
    if any(not keys or keys[0] in ("source", "layers") for keys in places):  # The rest depends on these.
        raise errors.error()
    merged.drop(places)
    return Recipe.model_validate(merged.data), errors


def read_step(keys: Mapping[str, Any]) -> tuple[Tool, RecipeErrors]:
    """One step from Python, and a place to gather the faults that laying it finds."""
    data = {"steps": [_plain(keys)]}
    name = f"step ({tool[:40]})" if isinstance(tool := keys.get("tool"), str) else "step"
    errors = RecipeErrors(lambda place: ": ".join(filter(None, (name, _dotted(place[2:])))))
    try:
        return Recipe.model_validate(data).steps[0], errors
    except ValidationError as error:
        errors.add_invalid(error, Recipe, data)
        raise errors.error() from None


def _plain(value: Any) -> Any:
    """Tuples and numpy's values as the lists and numbers that a file gives."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _add_own_files(merged: Merged, files: Sequence[Path], named: bool) -> None:
    groups = merged.data.get("source", [])
    if not files or not isinstance(groups, list):
        return
    patterns = [Path(os.path.abspath(path)) for path in files]
    bare = [group for group in groups if isinstance(group, dict) and "files" not in group]
    for group in bare:
        group["files"] = patterns
    if not bare and (named or not groups):
        merged.data["source"] = [*groups, {"files": patterns}]


def _with_bases(path: Path | None, inputs: Inputs) -> list[_Document]:
    """A recipe file and those it extends, the furthest first."""
    documents: list[_Document] = []
    seen: list[str] = []
    while path is not None:
        seen.append(os.path.realpath(path))
        documents.insert(0, document := _read(path, inputs))
        if "extends" not in document.data:
            break
        try:
            path = existing_file(document.data.pop("extends"))
            if os.path.realpath(path) in seen:
                chain = [*(link.name for link in reversed(documents)), str(path)]
                raise ValueError(f"recipes extend one another in a cycle: {' -> '.join(chain)}")
            if len(documents) > MAX_EXTENDS:
                raise ValueError(f"recipes extend one another deeper than the limit of {MAX_EXTENDS}")
        except ValueError as error:
            raise InputError(f"{document.place(('extends',))}: extends: {error}") from None
    return documents


def _read(path: Path, inputs: Inputs) -> _Document:
    with reading(path):
        if not path.is_file():
            raise FormatError("is not a file" if path.exists() else "no such file")
        check_size(path.stat().st_size, MAX_BYTES)
        text = decode_text(inputs.read(path))
        document = _Document(str(path), _rooted(_parse(text), path.absolute().parent), text)
    version = document.data.pop("version", 1)
    if version != 1 or version is True:  # Checked first: another version's keys may all be unknown.
        raise InputError(f"{document.place(('version',))}: version: expected 1, found {show(version)}")
    return document


def _parse(text: str) -> dict[str, Any]:
    try:
        if _LONG_KEY.search(text):  # The parser's memory grows with the square of a key's length.
            raise RecursionError
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise FormatError(_describe(error, text)) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise FormatError("holds an integer with thousands of digits") from None


def _too_deep() -> FormatError:
    return FormatError(f"lists and tables nest deeper than the limit of {MAX_NESTING}")


def _describe(error: tomllib.TOMLDecodeError, text: str) -> str:
    lines = text.split("\n")
    cause, line, column = match.groups() if (match := _TOML_PLACE.fullmatch(str(error))) else (error, "", "")
    number = int(line or text.rstrip().count("\n") + 1)
    written, hint = lines[number - 1], ""
    if "\\" in written:
        hint = "; write a path with / or in 'single quotes'"
    elif set(written) & set("“”‘’"):
        hint = '; use straight quotes (")'
    elif unseen := [char for char in written if not char.isprintable() and char != "\t"]:
        hint = f"; remove the invisible character U+{ord(unseen[0]):04X}"
    elif re.search(r"=\s*[A-Za-z]", written) and cause == "Invalid value":
        hint = "; text goes in quotes, and true and false in lower case"
    place = f"line {number}, column {column}" if column else f"line {number}"
    return f"{place}: not valid TOML: {str(cause)[:1].lower()}{str(cause)[1:200]}{hint}"


def _rooted(value: Any, folder: Path, depth: int = 0) -> Any:
    """`value` with every string made a `Text` of `folder`."""
    if depth > MAX_NESTING:
        raise _too_deep()
    if isinstance(value, dict):
        return {key: _rooted(item, folder, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_rooted(item, folder, depth + 1) for item in value]
    if isinstance(value, str):
        value = Text(value)
        value.folder = folder
    elif isinstance(value, int) and value.bit_length() > 64:
        raise FormatError("holds an integer of more than 64 bits")
    return value


def _parse_setting(text: str) -> object:
    """A TOML value. A shell eats quotes and dislikes brackets, so text and lists may go without."""
    for written in (text, f"[{text}]") if text else ():
        try:
            return _rooted(_parse(f"value = {written}")["value"], Path())
        except FormatError:
            continue
    if text.startswith("[") and text.endswith("]"):
        return [part.strip() for part in text[1:-1].split(",")]
    return text


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in keys).removeprefix(".")
