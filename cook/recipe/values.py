"""The value types of a recipe (strict numbers, points, files), and the base class of its tables."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from formats.fields import as_whole
from formats.text import show

LARGEST = 1e9
MAX_POINTS = 1_000_000  # In one `points` list.


class Text(str):
    """A string from a recipe file, with the folder that it is relative to if it is a path."""

    folder = Path()


def folder_of(text: str) -> Path:
    return Path(os.path.abspath(getattr(text, "folder", "")))


def local_name(text: str) -> str:
    """A path as typed on any system, in this system's spelling."""
    if "://" in text or text.startswith("/vsi"):
        raise ValueError(f"{show(text)} is no local file; only sources are fetched, so download it first")
    if "\0" in text or not text:
        raise ValueError(f"expected the name of a file, found {show(text)}")
    return os.path.expanduser(text.replace("\\", "/"))


def existing_path(value: object) -> Path:
    if isinstance(value, str):
        path = folder_of(value) / local_name(value)
    elif isinstance(value, Path):
        path = value.absolute()
    else:
        raise ValueError(f"expected the name of a file, found {show(value)}")
    if not os.path.exists(path):
        raise ValueError(f"no such file: {path}")
    return path


def existing_file(value: object) -> Path:
    if not (path := existing_path(value)).is_file():
        raise ValueError(f"is not a file: {path}")
    return path


def suggest(word: object, known: Iterable[str]) -> str:
    """Return "did you mean...?", or else a list of the `known` words, to end an error message."""
    known = list(known)
    nearest = difflib.get_close_matches(str(word)[:100].lower(), known, n=1, cutoff=0.55)
    return f"did you mean `{nearest[0]}`?" if nearest else f"expected one of {', '.join(known)}"


def _crs_name(value: object) -> object:
    code = as_whole(value)
    return f"EPSG:{code}" if type(code) is int else value


def ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"expected [lowest, highest], found {list(pair)}")
    return pair


def _alike(points: list[list[float]]) -> list[list[float]]:
    if len(set(map(len, points))) > 1:
        raise ValueError("some points have a height and some none; give all or none")
    return points


def _listed(points: object) -> object:
    """One point may be written without the brackets of the list."""
    is_one = isinstance(points, list | tuple) and points and isinstance(points[0], int | float)
    return [points] if is_one else points


Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Number = Annotated[Finite, Field(ge=-LARGEST, le=LARGEST)]
Distance = Annotated[Finite, Field(ge=0, le=LARGEST)]
Length = Annotated[Finite, Field(ge=1e-6, le=LARGEST)]
Fraction = Annotated[Finite, Field(ge=0, le=1)]
Flag = Annotated[bool, Field(strict=True)]
Pair = tuple[Number, Number]
Range = Annotated[Pair, AfterValidator(ordered)]
Point = Annotated[list[Number], Field(min_length=2, max_length=3)]
_PointList = Annotated[list[Point], Field(min_length=1, max_length=MAX_POINTS)]
Points = Annotated[_PointList, BeforeValidator(_listed, Point | _PointList), AfterValidator(_alike)]
File = Annotated[Path, BeforeValidator(existing_file)]
FileOrAsset = Annotated[Path, BeforeValidator(existing_path)]
Crs = Annotated[str, BeforeValidator(_crs_name, int | str)]


def integer(low: int, high: int) -> Any:
    """For `Annotated[int, *integer(low, high)]`: the range comes first, so that JSON Schema shows it."""
    return Field(strict=True, ge=low, le=high), BeforeValidator(as_whole)


class Table(BaseModel):
    """A table of a recipe. Each field has a description, which the reference shows."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def variant(cls, table: Mapping[str, Any]) -> "type[Table]":
        """The class that reads `table`, where one of its keys chooses among several."""
        return cls

    def settings(self, *leaving_out: str) -> str:
        """Return the values as text for a content hash. Paths are left out: files are hashed by content."""
        return repr(
            [(key, value) for key, value in self if key not in leaving_out and not isinstance(value, Path)]
        )


def chosen(table: Mapping[str, Any], key: str, variants: Mapping[str, type[Table]]) -> type[Table]:
    """The variant that `table[key]` names."""
    name = table.get(key)
    if name is None:
        raise ValueError(f"`{key}` is missing; expected one of {', '.join(variants)}")
    if not isinstance(name, str) or name not in variants:
        raise WrongKey(key, f"unknown {key} {show(name)}; {suggest(name, variants)}")
    return variants[name]


class WrongKey(ValueError):
    """An error in one key, raised by a validator of the whole table so that the key's line is reported."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def as_variant(base: type[Table]) -> Callable[[Any], Any]:
    """A validator that reads a table with the class that `base.variant` chooses."""
    return lambda value: base.variant(value).model_validate(value) if isinstance(value, dict) else value
