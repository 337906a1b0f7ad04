"""From values back to the text of a recipe."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def to_toml(value: object) -> str:
    """A value on one line."""
    if isinstance(value, dict):
        pairs = (
            f"{key if key.isidentifier() else to_toml(key)} = {to_toml(one)}" for key, one in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(to_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def step_text(keys: Mapping[str, object]) -> str:
    """A `[[steps]]` entry."""
    return "[[steps]]\n" + "".join(f"{key} = {to_toml(value)}\n" for key, value in keys.items())


def given(value: Any, folder: Path) -> Any:
    """A table as plain data: the keys that were given, with paths that start at `folder`."""
    if isinstance(value, BaseModel):
        keys = value.model_fields_set
        return {key: given(one, folder) for key, one in value if key in keys and one is not None}
    return Path(os.path.relpath(value, folder)).as_posix() if isinstance(value, Path) else value
