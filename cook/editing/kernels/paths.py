"""Dijkstra's shortest paths, from many nodes at once."""

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import kernel
from cook.jit.heap import Heap, pop, push


@kernel
def shorten(distances: Floats, first: Ints, ends: Ints, weights: Floats, heap: Heap) -> None:
    """Lower each node's distance to the least that any path gives it.

    Node n's links are those from `first[n]` to `first[n + 1]`. `heap` has room for all nodes and links.
    """
    size = 0
    for node in range(len(distances)):
        if distances[node] < np.inf:
            push(heap, size, distances[node], node)
            size += 1
    while size:
        size -= 1
        distance, node = heap.keys[0], pop(heap, size)
        if distance > distances[node]:
            continue
        for link in range(first[node], first[node + 1]):
            further = distance + weights[link]
            if further < distances[ends[link]]:
                distances[ends[link]] = further
                push(heap, size, further, ends[link])
                size += 1
