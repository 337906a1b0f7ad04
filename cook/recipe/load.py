"""Merges recipe files, `--set` and flags, and validates them, remembering where each value was written."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from cook.errors import InputError, reading
from cook.inputs import Inputs
from cook.recipe.discover import Overrides
from cook.recipe.errors import RecipeErrors
from cook.recipe.positions import Keys, line_of
from cook.recipe.values import MAX_POINTS, Table, Text, existing_file
from formats.errors import FormatError
from formats.text import MAX_NESTING, check_size, decode_text, show

Model = TypeVar("Model", bound=Table)

MAX_BYTES = 1 << 24
MAX_EXTENDS = 32
_LONG_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING}}}""")
_GAP = r"(?:[\s,]++|#[^\n]*+)*+"
_LONG_POINTS = re.compile(rf"points\s*=\s*\[(?:{_GAP}\[[^\[\]]*+\]){{{MAX_POINTS + 1}}}+")
_TOML_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)


class TomlDocument(NamedTuple):
    name: str  # A file's path, or an argument as it was typed.
    data: dict[str, Any]
    text: str | None = None  # Of a file.

    def position(self, keys: Keys) -> str:
        return self.name if self.text is None else f"{self.name}: line {line_of(self.text, keys)}"


@dataclass
class Merged:
    """Merged documents. Tables merge by key, lists are appended, and `[[source]]` replaces earlier ones."""

    data: dict[str, Any] = field(default_factory=dict)
    origins: dict[Keys, tuple[TomlDocument, Keys]] = field(default_factory=dict)  # Document, and keys in it.

    def add(self, document: TomlDocument) -> None:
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
        """Override one value. `name` is the command-line argument that gave it, for error messages."""
        table, *keys = dotted.split(".")
        if dotted == "datum":  # The one key that is in no table.
            return self.add(TomlDocument(name, {dotted: value}))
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
            origin = TomlDocument(name, {})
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
            return f"{document.position(own)}: {_dotted(own)}"
        entry = f"[[{own[0]}]] {own[1] + 1}"
        if own[0] == "steps":
            step = self.data["steps"][keys[1]]
            entry = f"step {own[1] + 1}{_label(step)}"
        return ": ".join(filter(None, (document.position(own), entry, _dotted(own[2:]))))

    def drop(self, locations: Iterable[Keys]) -> None:
        """Remove the tables and list entries that contain `locations`. The rest keep their numbers."""
        invalid = {keys[:2] if keys[1:] and isinstance(keys[1], int) else keys[:1] for keys in locations}
        for key, value in list(self.data.items()):
            if (key,) in invalid:
                del self.data[key]
            elif isinstance(value, list) and key != "source":
                kept = [index for index in range(len(value)) if (key, index) not in invalid]
                origins = [self._origin((key, index)) for index in kept]
                self.data[key] = [value[index] for index in kept]
                self.origins |= {(key, index): origin for index, origin in enumerate(origins) if origin}

    def _origin(self, keys: Keys) -> tuple[TomlDocument, Keys] | None:
        for depth in range(len(keys), 0, -1):
            if origin := self.origins.get(keys[:depth]):
                return origin[0], (*origin[1], *keys[depth:])
        return None


def load_recipe(
    model: type[Model],
    path: Path | None,
    overrides: Overrides,
    inputs: Inputs,
    files: Sequence[Path] = (),
    *,
    named: bool = False,
) -> tuple[Model, RecipeErrors]:
    """Return the recipe at `path` with the overrides applied, and its errors, which the caller must raise.

    Invalid parts are dropped, so that opening the rest can find more errors. `files` are the asset's own
    heights: they go to any `[[source]]` group without `files`. Otherwise they form a group of their own, if
    there is no other group or the user `named` them.
    """
    merged = Merged()
    for document in [*with_bases(path, inputs), *with_bases(overrides.recipe, inputs)]:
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
        return model.model_validate(merged.data), errors
    except ValidationError as error:
        errors.add_invalid(error, model, merged.data)
        locations = [detail["loc"] for detail in error.errors()]
    if any(not keys or keys[0] in ("source", "layers") for keys in locations):  # The rest depends on these.
        raise errors.error()
    merged.drop(locations)
    return model.model_validate(merged.data), errors


def read_step(model: type[Model], keys: Mapping[str, Any]) -> tuple[Model, RecipeErrors]:
    """Validate a step given from Python. Return a recipe of that step, and a collector for later errors."""
    data = {"steps": [_plain(keys)]}
    name = f"step{_label(keys)}"
    errors = RecipeErrors(lambda position: ": ".join(filter(None, (name, _dotted(position[2:])))))
    try:
        return model.model_validate(data), errors
    except ValidationError as error:
        errors.add_invalid(error, model, data)
        raise errors.error() from None


def _label(step: object) -> str:
    """A step's tool and name, if it has them, to follow the word "step"."""
    if not isinstance(step, Mapping) or not isinstance(tool := step.get("tool"), str):
        return ""
    name = step.get("name")
    return f" ({tool[:40]} {show(name)})" if isinstance(name, str) else f" ({tool[:40]})"


def _plain(value: Any) -> Any:
    """Convert tuples and numpy values to the lists and numbers that a TOML file would give."""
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
    bare = [group for group in groups if isinstance(group, dict) and not group.keys() & {"files", "samples"}]
    for group in bare:
        group["files"] = patterns
    if not bare and (named or not groups):
        merged.data["source"] = [*groups, {"files": patterns}]


def with_bases(path: Path | None, inputs: Inputs) -> list[TomlDocument]:
    """Return a recipe file and those that it `extends`, each after its own bases, and each only once."""
    documents: dict[str, TomlDocument] = {}

    def add(path: Path, users: list[Path]) -> None:
        document, chain = _read(path, inputs), [*users, path]
        names = document.data.pop("extends", [])
        try:
            bases = [existing_file(name) for name in (names if isinstance(names, list) else [names])]
            for base in bases:
                if os.path.realpath(base) in map(os.path.realpath, chain):
                    cycle = " -> ".join(map(str, [*chain, base]))
                    raise ValueError(f"recipes extend one another in a cycle: {cycle}")
            if bases and len(chain) > MAX_EXTENDS:
                raise ValueError(f"recipes extend one another deeper than the limit of {MAX_EXTENDS}")
        except ValueError as error:
            raise InputError(f"{document.position(('extends',))}: extends: {error}") from None
        for base in bases:
            if os.path.realpath(base) not in documents:
                add(base, chain)
        documents[os.path.realpath(path)] = document

    if path is not None:
        add(path, [])
    return list(documents.values())


def _read(path: Path, inputs: Inputs) -> TomlDocument:
    with reading(path):
        if not path.is_file():
            raise FormatError("is not a file" if path.exists() else "no such file")
        check_size(path.stat().st_size, MAX_BYTES)
        text = decode_text(inputs.read(path))
        document = TomlDocument(str(path), with_folder(parse_toml(text), path.absolute().parent), text)
    version = document.data.pop("version", 1)
    if version != 1 or version is True:  # Checked first: another version's keys may all be unknown.
        raise InputError(f"{document.position(('version',))}: version: expected 1, found {show(version)}")
    return document


def parse_toml(text: str) -> dict[str, Any]:
    """Raises a `FormatError` that gives the line, and the likely cause."""
    if found := _LONG_POINTS.search(text):  # Parsing so many would take many seconds.
        line = text.count("\n", 0, found.start()) + 1
        raise FormatError(f"line {line}: points: expected a list of at most {MAX_POINTS:,}; split it up")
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
    match = _TOML_POSITION.fullmatch(str(error))
    cause, line, column = match.groups() if match else (str(error), "", "")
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
    position = f"line {number}, column {column}" if column else f"line {number}"
    return f"{position}: not valid TOML: {cause[:1].lower()}{cause[1:200]}{hint}"


def with_folder(value: Any, folder: Path, depth: int = 0) -> Any:
    """`value` with every string made a `Text` of `folder`."""
    if depth > MAX_NESTING:
        raise _too_deep()
    if isinstance(value, dict):
        return {key: with_folder(item, folder, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [with_folder(item, folder, depth + 1) for item in value]
    if isinstance(value, str):
        value = Text(value)
        value.folder = folder
    elif isinstance(value, int) and value.bit_length() > 64:
        raise FormatError("holds an integer of more than 64 bits")
    return value


def _parse_setting(text: str) -> object:
    """Parse the value of `--set` as TOML. Strings may lack their quotes, and lists their brackets."""
    if not text:
        return text
    for written in (text, f"[{text}]"):
        try:
            return with_folder(parse_toml(f"value = {written}")["value"], Path())
        except FormatError:
            continue
    if text.startswith("[") and text.endswith("]"):
        return [part.strip() for part in text[1:-1].split(",")]
    return text


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in keys).removeprefix(".")
