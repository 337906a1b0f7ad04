"""Keys that are a number, or the name of the feature property that holds the number."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from cook.errors import InputError
from formats.geojson import Feature
from formats.text import abridged, is_number, show

Result = TypeVar("Result")

# Lengths as OpenStreetMap has them, such as "7,5 m" and 12'6".
_MEASURE = re.compile(r"\s*([-+]?\d{1,9}(?:\.\d+|,\d{1,2})?)\s*(?:m|metres?|meters?)?\s*")
_FEET = re.compile(
    r"""\s*(\d{1,9}(?:\.\d+)?)\s*(?:['′’]|ft|feet)\s*(?:(\d{1,2}(?:\.\d+)?)\s*(?:["″”]|''|in)?)?\s*"""
)
_MOST_LISTED = 10


def number_or_property(low: float, high: float) -> Any:
    """Return the validator for `Annotated[float | str, ...]`."""

    def check(value: object, _: ValidatorFunctionWrapHandler) -> object:
        if isinstance(value, str):
            return value
        if is_number(value) and low <= value <= high:
            return float(value)
        raise ValueError(
            f"expected a number from {low:g} to {high:g} or a property's name, found {show(value)}"
        )

    return WrapValidator(check)


def number_for(feature: Feature, setting: float | str | None, low: float, high: float) -> float | None:
    """Return `setting` if it is a number, or else the property that it names; None if that is absent."""
    if not isinstance(setting, str):
        return setting
    if (value := feature.properties.get(setting)) in (None, ""):
        return None
    if isinstance(value, str) and (match := _MEASURE.fullmatch(value)):
        value = float(match[1].replace(",", "."))
    elif isinstance(value, str) and (match := _FEET.fullmatch(value)):
        value = 0.3048 * float(match[1]) + 0.0254 * float(match[2] or 0)
    if is_number(value) and low <= value <= high:
        return float(value)
    raise InputError(
        f"property {show(setting)}: expected a number from {low:g} to {high:g}, found {show(value)}"
    )


def map_features(
    read: Callable[[Feature], Result], features: Iterable[Feature], file: Path | None
) -> list[Result]:
    """Apply `read` to each feature. Its `InputError`s are raised together, each with the feature's label."""
    results, errors = [], []
    for feature in features:
        try:
            results.append(read(feature))
        except InputError as error:
            errors.append(f"{file}: {feature.label}: {error}")
    if errors:
        raise InputError("\n    ".join(abridged(errors, _MOST_LISTED, "such features")))
    return results
