"""What only compiled code calls. `compiler` gives these their meaning."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

A = TypeVar("A")


class Inner:
    """A function that is compiled into the kernels that call it."""

    def __init__(self, function: Callable[..., Any], *, always_inline: bool = False) -> None:
        self.function, self.always_inline = function, always_inline
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.function.__name__}")


def raw(arrays: A) -> A:
    """A named tuple of flat arrays as bare pointers: a word each to pass, and no test for negative indices.

    Under `NUMBA_BOUNDSCHECK=1` they stay arrays, so that tests check every index.
    """
    return arrays


def prefetch(array: Any, index: int) -> None:
    """Start loading an element of a flat array into the processor's cache. Any index is safe."""
