"""The types of a kernel's arguments, described without numba."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400  # Of numpy's array flags.
FLAGS = CONTIGUOUS | ALIGNED | WRITEABLE


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int
    flags: int


class TupleType(NamedTuple):
    python_class: type
    members: tuple["Type", ...]


Type = ArrayType | TupleType | np.dtype[Any]  # A number's is its dtype.


def signature_of(arguments: tuple[Any, ...]) -> TupleType:
    return TupleType(type(arguments), tuple(map(_type_of, arguments)))


def _type_of(value: Any) -> Type:
    if isinstance(value, tuple):
        return signature_of(value)
    if isinstance(value, np.ndarray):
        return ArrayType(value.dtype, value.ndim, value.flags.num & FLAGS)
    if isinstance(value, int | float | np.number | np.bool_):
        return np.dtype(type(value))
    raise TypeError(f"a kernel takes arrays, numbers and tuples, not {type(value).__name__}")


def identities(value: Any) -> Iterator[object]:
    """The classes and dtypes in a value, depth first. An entry point recognises a call by their addresses."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for member in value:
            yield from identities(member)
