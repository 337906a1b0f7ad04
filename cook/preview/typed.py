"""What the page sends: requests, and the text typed into forms."""

import copy
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from cook.errors import InputError
from cook.preview.forms import Field, Typed, as_typed
from cook.recipe.errors import RecipeErrors
from cook.recipe.load import with_folder
from cook.recipe.values import Table
from formats.errors import FormatError
from formats.text import show

_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_DECIMAL = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


class PageRequest(BaseModel):
    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'request'}: {first['msg']}") from None


def fill_form(fields: list[Field], table: Mapping[str, Any]) -> dict[str, Typed]:
    """The text that each field shows for a table."""
    typed = {}
    for field in fields:
        value: Any = table
        for key in field.name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        typed[field.name] = as_typed(value, field.parts)
    return typed


def read_form(fields: list[Field], typed: Mapping[str, Typed], table: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `table`, changed where `typed` differs from what the form shows. An empty field unsets."""
    by_name, shown = {field.name: field for field in fields}, fill_form(fields, table)
    changed = copy.deepcopy(dict(table))
    for name, text in typed.items():
        if name not in by_name:
            raise InputError(f"there is no field called {show(name)}")
        if text != shown[name]:
            _assign(changed, name.split("."), _read_field(by_name[name], text))
    return changed


def validate(base: type[Table], table: dict[str, Any], folder: Path) -> Any:
    """Return `table` as a model, with paths from `folder`, or raise its errors as a build words them."""
    errors = RecipeErrors(lambda keys: ".".join(map(str, keys)) or base.__name__.lower())
    try:
        model = base.variant(table)
        return model.model_validate(with_folder(table, folder))
    except ValidationError as error:
        errors.add_invalid(error, model, table)
    except (ValueError, FormatError) as error:
        errors.add((), str(error))
    raise errors.error()


def _assign(table: dict[str, Any], keys: list[str], value: Any) -> None:
    """None removes the key, and any table that this empties."""
    if len(keys) > 1:
        inner = table[keys[0]] if isinstance(table.get(keys[0]), dict) else {}
        _assign(inner, keys[1:], value)
        value = inner or None
    if value is None:
        table.pop(keys[0], None)
    else:
        table[keys[0]] = value


def _read_field(field: Field, typed: Typed) -> Any:
    if not "".join(typed).strip():
        return None
    if isinstance(typed, str):
        return typed if field.kind == "layer" else _read_text(field, typed.strip(), field.kind)
    if missing := [part for part, text in zip(field.parts, typed, strict=False) if not text.strip()]:
        raise InputError(f"{field.label}: give the {' and the '.join(missing)} too")
    return [_read_text(field, text.strip(), "number") for text in typed]


def _read_text(field: Field, text: str, kind: str) -> Any:
    """A number as people type it, or else a TOML value. A list may lack its brackets."""
    if kind == "text":
        return text
    if _WHOLE.fullmatch(number := text.replace("−", "-")):
        return int(number)
    if _DECIMAL.fullmatch(number):
        decimal = number.replace(",", ".")
        if "," in number and kind == "value":
            raise InputError(f"{field.label}: write {decimal} for one number, or [{number}] for two")
        if _THOUSANDS.fullmatch(number):
            raise InputError(f"{field.label}: write {decimal} or {number.replace(',', '')}, with no comma")
        return float(decimal)
    for written in (text, f"[{text}]") if kind == "value" else (text,):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {written}")["value"]
    return text
