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


def parse_lengths(option: str, text: str) -> tuple[float, float]:
    """A size along x and along z, as `4,2` or `4x2`, or one number for both."""
    text = text.lower().replace("x", ",").replace("×", ",")
    numbers = parse_numbers(option, text, "X,Z" if "," in text else "X")
    return numbers[0], numbers[-1]


def parse_counts(option: str, text: str) -> tuple[int, int]:
    """`parse_lengths`, in whole numbers."""
    x, z = parse_lengths(option, text)
    if x % 1 or z % 1 or max(x, z) > 2**53:
        raise InputError(f"{option} {text}: expected whole numbers, such as 129 or 129,65")
    return int(x), int(z)
