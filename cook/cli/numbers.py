"""Options that take several numbers, such as `--at 12,40.5`."""

import math

from cook.errors import InputError


def parse_numbers(option: str, text: str, form: str) -> tuple[float, ...]:
    """As many finite numbers as `form`, such as "X,Z", has names."""
    try:
        numbers = tuple(map(float, text.replace("−", "-").split("," if "," in text else None)))
    except ValueError:
        numbers = ()
    if len(numbers) != len(form.split(",")) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option}: expected numbers as {form}, found {text!r}")
    return numbers
