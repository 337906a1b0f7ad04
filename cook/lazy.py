"""A cached property for objects that each belong to one thread."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Python 3.11's `cached_property` has one lock for all instances, so threads would cook tiles in turn."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
