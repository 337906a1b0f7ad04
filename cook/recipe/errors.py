"""Collects a recipe's errors, and words pydantic's errors in terms of TOML."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from cook.errors import InputError
from cook.recipe.positions import Keys
from cook.recipe.values import Table, WrongKey, suggest
from formats.fields import JSON_TYPES, expectation
from formats.text import abridged, show

_MOST_SHOWN = 100
_TOML_TYPES = JSON_TYPES | {
    "dict": "a table", "model": "a table", "path": "the name of a file", "string": "text in quotes",
}  # fmt: skip


class RecipeErrors:
    """Gathers a recipe's errors, so that one run lists them all."""

    def __init__(self, where: Callable[[Keys], str]) -> None:
        self.where = where  # Gives the file, line and name of a part of the recipe.
        self._messages: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._messages)

    def add(self, keys: Keys, message: str) -> None:
        self._messages[f"{self.where(keys)}: {message}"] = None

    def add_invalid(self, error: ValidationError, model: type[BaseModel], data: object) -> None:
        """Add all that `model.model_validate(data)` found."""
        for detail in error.errors(include_url=False):
            self.add(*_explain(detail, model, data))

    @contextmanager
    def at(self, *keys: str | int) -> Iterator[None]:
        """Record an `InputError` raised in the block as an error at `keys`, and continue."""
        try:
            yield
        except InputError as error:
            self.add(keys, str(error))

    def error(self) -> InputError:
        messages = abridged(sorted(self._messages, key=_file_and_line), _MOST_SHOWN)
        if len(messages) > 1:
            messages.insert(0, f"the recipe has {len(self):,} errors")
        return InputError("\n  ".join(messages))

    def raise_any(self) -> None:
        if self._messages:
            raise self.error()


def _file_and_line(message: str) -> tuple[str, int]:
    match = re.match(r"(.*?\.toml): line (\d+): ", message, re.IGNORECASE)
    return (match[1], int(match[2])) if match else ("", 0)


def _explain(detail: Any, model: type[BaseModel], data: object) -> tuple[Keys, str]:
    keys, kind, context, value = detail["loc"], detail["type"], detail.get("ctx", {}), detail["input"]
    if kind == "value_error":
        cause = context["error"]
        return ((*keys, cause.key) if isinstance(cause, WrongKey) else keys), str(cause)
    if kind == "extra_forbidden":
        return keys, f"unknown key; {suggest(keys[-1], _model_at(model, data, keys[:-1]).model_fields)}"
    if kind == "missing" and isinstance(keys[-1], int):
        return keys[:-1], f"expected a list of two numbers, found {show(value)}"
    if kind == "missing":
        meaning = _model_at(model, data, keys[:-1]).model_fields[keys[-1]].description
        return keys[:-1], f"`{keys[-1]}` is missing" + (f" ({meaning.rstrip('.')})" if meaning else "")
    if context.get("ge", 0) > 0 and context["ge"] <= 1e-6 and value <= 0:
        return keys, f"expected more than 0, found {show(value)}"
    if isinstance(value, dict) and len(keys) == 1 and kind in ("list_type", "tuple_type"):
        return keys, f"expected a list of tables; write [[{keys[0]}]] with double brackets"
    if expected := expectation(detail, _TOML_TYPES):
        return keys, f"expected {expected}, found {show(value)}"
    return keys, f"{detail['msg'].lower()}, found {show(value)}"


def _model_at(model: type[BaseModel], data: Any, keys: Keys) -> type[BaseModel]:
    """The class that reads the table at `keys`."""
    for key in keys:
        data = data[key]
        if isinstance(key, str):
            model = next(_models_in(model.model_fields[key].annotation))
        if isinstance(data, dict) and issubclass(model, Table):
            model = model.variant(data)
    return model.variant(data) if issubclass(model, Table) else model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
