"""Decorators that compile functions with numba.

`kernel` marks a function that Python calls; `inner` marks one that only compiled code calls. Neither may
allocate: callers pass in every array, so there is no reference counting, and the GIL is released.

numba takes longer to import than many builds take to run. So each kernel is compiled to an object file that
needs nothing of numba's, and numba is imported only when one is missing from the cache.
"""

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cook.jit.callees import Inner, prefetch, raw
from cook.jit.signature import identities, signature_of

if TYPE_CHECKING:
    from cook.jit.loader import Entry

__all__ = ["inline", "inner", "kernel", "prefetch", "raw"]

F = TypeVar("F", bound=Callable[..., Any])

_REMEMBERED = 8  # Kinds of call to one kernel.


class Kernel(Inner):
    """A function that is loaded or compiled for each signature that it is called with."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._recent: list[tuple[Entry, tuple[object, ...]]] = []

    def __call__(self, *arguments: Any) -> Any:
        for entry, expected in self._recent:
            if (result := entry(arguments, expected)) is not NotImplemented:
                break
        else:
            from cook.jit.loader import load

            entry, expected = load(self, signature_of(arguments)), tuple(identities(arguments))
            self._recent = [(entry, expected), *self._recent][:_REMEMBERED]
            result = entry(arguments, expected)
        if type(result) is bytes:
            exception, details, _ = pickle.loads(result)
            raise exception(*details)
        return result


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load it from the cache.

    It takes arrays, numbers and tuples of those, by position, and returns numbers or nothing.
    """
    return cast(F, Kernel(function))


def inner(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return cast(F, Inner(function))


def inline(function: F) -> F:
    """Like `inner`, for a few lines on a hot path."""
    return cast(F, Inner(function, always_inline=True))
