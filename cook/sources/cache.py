"""In-memory LRU caches. Keys are content hashes, so all grids can share one."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from cook.arrays import Array

T = TypeVar("T")


class Recent(Generic[T]):
    """A thread-safe LRU cache whose entries' costs add up to at most `budget`."""

    def __init__(self, budget: int) -> None:
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()  # The latest comes last.
        self._budget, self._spent = budget, 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A worker gets an empty one."""
        return Recent, (self._budget,)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, cost: int = 1) -> T:
        """Keep and return `value`, or what another thread has put there meanwhile."""
        if cost > self._budget:
            return value
        with self._lock:
            if (entry := self._entries.setdefault(key, new := (value, cost))) is new:
                self._spent += cost
                while self._spent > self._budget:
                    self._spent -= self._entries.popitem(last=False)[1][1]
            return entry[0]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._spent = 0


DECODED: Recent[Array] = Recent(64 << 20)  # Pages of heights, weights and hashes. The cost is in bytes.
