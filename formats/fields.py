"""Check the fields of a JSON object with pydantic, and report an error as a `FormatError`."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from formats.text import expected

# An integer, which may be written as 64.0.
Whole = Annotated[int, BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)]

_EXPECTED = {  # By pydantic's type of error. The other types concern floats.
    "missing": "a value",
    "int_type": "a whole number",
    "string_type": "text",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "at least {ge:,}",
    "less_than_equal": "at most {le:,}",
    "literal_error": "{expected}",
    "value_error": "{error}",
}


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
        what = _EXPECTED.get(error["type"], "a number").format_map(error.get("ctx", {}))
        raise expected(
            what, None if error["type"] == "missing" else error["input"], where.lstrip(".") or "the file"
        )
