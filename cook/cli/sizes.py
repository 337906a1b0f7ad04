"""Options that give a size along x and along z, or one for both."""

from cook.cli.numbers import parse_numbers
from cook.errors import InputError


def parse_lengths(option: str, text: str) -> tuple[float, float]:
    text = text.replace("x", ",").replace("×", ",")
    numbers = parse_numbers(option, text, "X,Z" if "," in text else "X")
    return numbers[0], numbers[-1]


def parse_counts(option: str, text: str) -> tuple[int, int]:
    x, z = parse_lengths(option, text)
    if x % 1 or z % 1 or max(x, z) > 2**53:
        raise InputError(f"{option} {text}: expected whole numbers of samples, such as 129 or 129,65")
    return int(x), int(z)
