"""What this process keeps in memory between reads. Keys are content keys, so all grids can share it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from cook.arrays import Array

T = TypeVar("T")


class Recent(Generic[T]):
    """The most recently used values whose costs fit a budget. Safe to share among threads."""

    def __init__(self, budget: int) -> None:
        self._left = budget
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, cost: int = 1) -> T:
        """Keep and return `value`, or what another thread has put there meanwhile."""
        with self._lock:
            if key in self._entries:
                return self._entries[key][0]
            self._entries[key] = value, cost
            self._left -= cost
            while self._left < 0:
                self._left += self._entries.popitem(last=False)[1][1]
            return value

    def clear(self) -> None:
        with self._lock:
            self._left += sum(cost for _, cost in self._entries.values())
            self._entries.clear()


DECODED: Recent[Array] = Recent(64 << 20)  # Pages of heights, tables of hashes and spooled blocks, by bytes.
