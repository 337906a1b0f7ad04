"""A binary min-heap for kernels. The caller keeps its size."""

from typing import NamedTuple

from cook.arrays import Floats, Ints
from cook.jit import inline


class Heap(NamedTuple):
    keys: Floats
    items: Ints


@inline
def push(heap: Heap, size: int, key: float, item: int) -> None:
    at = size
    while at > 0 and heap.keys[(at - 1) >> 1] > key:
        parent = (at - 1) >> 1
        heap.keys[at], heap.items[at] = heap.keys[parent], heap.items[parent]
        at = parent
    heap.keys[at], heap.items[at] = key, item


@inline
def pop(heap: Heap, size: int) -> int:
    """Remove and return the item with the lowest key. `size` is that of the heap afterwards."""
    lowest, at = heap.items[0], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap.keys[child + 1] < heap.keys[child]
        heap.keys[at], heap.items[at] = heap.keys[child], heap.items[child]
        at = child
    push(heap, at, heap.keys[size], heap.items[size])
    return lowest
