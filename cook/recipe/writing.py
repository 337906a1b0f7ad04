"""Writes steps as TOML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel

from cook.files import relative_path


def to_toml(value: object) -> str:
    """A value on one line."""
    if isinstance(value, Mapping):
        pairs = (f"{tomlkit.key(key).as_string()} = {to_toml(one)}" for key, one in value.items())
        return "{ " + ", ".join(pairs) + " }"
    return tomlkit.item(value, _parent=tomlkit.array()).as_string()  # In an array, tables are inline.


def step_text(keys: Mapping[str, object]) -> str:
    """A `[[steps]]` entry."""
    return table_text("[[steps]]", keys)


def table_text(header: str, keys: Mapping[str, object]) -> str:
    return f"{header}\n" + "".join(f"{key} = {to_toml(value)}\n" for key, value in keys.items())


def given(value: Any, folder: Path) -> Any:
    """Return a table as plain data: only the keys that the user gave, with paths relative to `folder`."""
    if isinstance(value, BaseModel):
        keys = value.model_fields_set
        return {key: given(one, folder) for key, one in value if key in keys and one is not None}
    return Path(relative_path(value, folder)).as_posix() if isinstance(value, Path) else value
