"""In-memory LRU caches. Keys are content hashes, so all grids can share one."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

from cook.arrays import Array

T = TypeVar("T")


class Recent(Generic[T]):
    """A thread-safe LRU cache whose entries' costs add up to at most `budget`."""

    def __init__(self, budget: int) -> None:
        self._entries: LRUCache[Hashable, tuple[T, int]] = LRUCache(budget, lambda entry: entry[1])
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[float]]:
        """A worker gets an empty one."""
        return Recent, (self._entries.maxsize,)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def put(self, key: Hashable, value: T, cost: int = 1) -> T:
        """Keep and return `value`, or what another thread has put there meanwhile."""
        with self._lock:
            return value if cost > self._entries.maxsize else self._entries.setdefault(key, (value, cost))[0]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


DECODED: Recent[Array] = Recent(64 << 20)  # Pages of heights, weights and hashes. The cost is in bytes.
