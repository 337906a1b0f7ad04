"""Check the fields of a JSON object with pydantic, and report an error as a `FormatError`."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from formats.text import expected


def as_whole(value: object) -> object:
    """An integer may be written as 64.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, BeforeValidator(as_whole)]

JSON_TYPES = {  # By the first word of pydantic's type of error.
    "bool": "true or false", "dict": "an object", "finite": "a finite number", "float": "a number",
    "int": "a whole number", "list": "a list", "missing": "a value", "model": "an object", "string": "text",
    "tuple": "a list",
}  # fmt: skip
_RULES = {  # By pydantic's type of error.
    "too_short": "a list of at least {min_length:,}",
    "too_long": "a list of at most {max_length:,}",
    "greater_than": "more than {gt:.10g}",
    "greater_than_equal": "at least {ge:.10g}",
    "less_than": "less than {lt:.10g}",
    "less_than_equal": "at most {le:.10g}",
    "literal_error": "{expected}",
    "value_error": "{error}",
}


def length(count: int) -> Any:
    """For `Annotated[list[...], length(count)]`. In strict mode a tuple would refuse a JSON list."""
    return Field(min_length=count, max_length=count)


def expectation(error: Any, types: dict[str, str] = JSON_TYPES) -> str | None:
    """What one of pydantic's errors expected, in our words; None if we have none for it."""
    kind = error["type"]
    if kind not in _RULES:
        return types.get(kind.split("_")[0])
    text = _RULES[kind].format_map(error["ctx"])
    return text.replace("'", '"') if kind == "literal_error" else text


class Fields(BaseModel):
    """Types are strict, unknown keys are ignored, and null stands for the default."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: Any) -> Any:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value

    @classmethod
    def read(cls, value: object, where: str = "") -> Self:
        """Validate `value`. `where` is its own path in the file, for messages."""
        try:
            return cls.model_validate(value)
        except ValidationError as errors:
            error = errors.errors()[0]
        where += "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"])
        found = None if error["type"] == "missing" else error["input"]
        raise expected(expectation(error) or "another value", found, where.lstrip(".") or "the file")
