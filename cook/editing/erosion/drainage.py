"""Where water goes on a grid.

Depressions are filled by Priority-Flood (Barnes, Lehman and Mulla, 2014). Water then leaves each sample for
all its lower neighbours (Freeman, 1991), which unlike steepest descent draws no lines along the grid.

Grids are flat arrays. NaN is no ground, and a ring of NaN surrounds each grid, so that every sample with a
height has eight neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.jit import inline, kernel, prefetch
from cook.jit.heap import Heap, pop, push

AHEAD = 12  # Samples in order of height by which prefetching leads.

FLAT_SLOPE = 1e-6  # A gradient for `fill` that only lets water cross lakes and level ground.

_OFFSETS = np.array([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])


class Neighbours(NamedTuple):
    """The eight samples around any sample."""

    offsets: Ints  # In a flat array.
    distances: Floats  # Metres.


class Drainage:
    """Routes water over grids of one shape. The results are overwritten by the next call."""

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, float], sea_level: float = -math.inf):
        """`shape` is without the ring. Water leaves at the ground's edge, and at or below `sea_level`."""
        self._shape, self._sea_level = (shape[0] + 2, shape[1] + 2), sea_level
        self.neighbours = Neighbours(
            _OFFSETS @ (self._shape[1], 1), np.sqrt((_OFFSETS**2) @ np.square(spacing[::-1]))
        )
        size = math.prod(self._shape)
        self.filled = np.empty(size)  # The heights, with no depression left.
        self.order = self._samples = np.empty(size, np.int32)  # The samples with ground, lowest first.
        self._heap = Heap(np.empty(size), np.empty(size, np.int32))

    def with_ring(self, grid: Floats) -> Floats:
        return np.pad(grid, 1, constant_values=np.nan).ravel()

    def without_ring(self, flat: Floats) -> Floats:
        return flat.reshape(self._shape)[1:-1, 1:-1]

    def fill(self, heights: Floats, gradient: float) -> None:
        """Set `filled` and `order`. From every sample, a path then falls by about `gradient` or more."""
        count = _flood(
            heights, self.neighbours, self._sea_level, gradient, self._heap, self.filled, self._samples
        )
        self.order = self._samples[:count]

    def catchments(self) -> Floats:
        """Return the number of samples that drain through each sample of `filled`, itself included."""
        counts = np.ones(self.filled.size)
        _accumulate(self.filled, self.neighbours, self.order, counts)
        return counts


@inline
def share(drop: float, distance: float) -> float:
    """A neighbour's share of a sample's water, before the shares are scaled to sum to 1."""
    slope = drop / distance
    return slope * slope if drop > 0 else 0.0


@inline
def prefetch_around(grid: Floats, neighbours: Neighbours, sample: int) -> None:
    """Samples in order of height lie all over the grid, so a large one would wait on memory for each."""
    prefetch(grid, sample + neighbours.offsets[1])
    prefetch(grid, sample)
    prefetch(grid, sample + neighbours.offsets[6])


@inline
def _random(sample: int) -> float:
    """A number from 0 to 1 that is fixed for a sample, and unlike its neighbours'."""
    bits = np.uint64(sample) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return float(bits >> np.uint64(40)) / 2.0**24


@inline
def _is_at_edge(heights: Floats, neighbours: Neighbours, sample: int) -> bool:
    missing = False
    for k in range(8):
        missing |= math.isnan(heights[sample + neighbours.offsets[k]])
    return missing


@kernel
def _flood(
    heights: Floats,
    neighbours: Neighbours,
    sea: float,
    gradient: float,
    heap: Heap,
    filled: Floats,
    order: Ints,
) -> int:
    size = count = 0
    for sample in range(len(heights)):
        filled[sample] = height = heights[sample]
        if math.isnan(height):
            continue
        if height <= sea or _is_at_edge(heights, neighbours, sample):
            push(heap, size, height, sample)
            size += 1
        else:
            filled[sample] = math.inf  # Not reached yet.
    while size:
        size -= 1
        order[count] = sample = pop(heap, size)
        count += 1
        for soon in heap.items[1 : min(size, 7)]:  # The root was among these before.
            prefetch_around(filled, neighbours, soon)
            prefetch_around(heights, neighbours, soon)
        for k in range(8):
            near = sample + neighbours.offsets[k]
            if filled[near] == math.inf:
                wander = 0.1 + 1.8 * _random(near)  # Without it, water crosses flats in straight lines.
                rise = gradient * neighbours.distances[k] * wander
                filled[near] = max(heights[near], filled[sample] + rise)
                push(heap, size, filled[near], near)
                size += 1
    return count


@kernel
def _accumulate(filled: Floats, neighbours: Neighbours, order: Ints, counts: Floats) -> None:
    for position in range(len(order) - 1, -1, -1):
        sample, soon = order[position], order[max(position - AHEAD, 0)]
        prefetch_around(filled, neighbours, soon)
        prefetch_around(counts, neighbours, soon)
        total = 0.0
        for k in range(8):
            total += share(filled[sample] - filled[sample + neighbours.offsets[k]], neighbours.distances[k])
        if total > 0:
            each = counts[sample] / total
            for k in range(8):
                near = sample + neighbours.offsets[k]
                counts[near] += each * share(filled[sample] - filled[near], neighbours.distances[k])
