"""Triangle order by Tipsify (Sander, Nehab and Barczak, 2007), and flood fill between constraints.

Tipsify emits the fan around one vertex, then moves to a neighbour that is still in the vertex cache. With
vertices numbered by first use, the deltas that the tile format stores are then small.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array
from cook.jit import inline, kernel, raw
from cook.tin.mesh import NONE, TRIANGLES, VERTICES, Tin, after, before, is_inner, next_spoke
from cook.tin.topology import first_spoke

_CACHE = 20


class Ordering(NamedTuple):
    """The scratch arrays of `write_out`."""

    wanted: Array  # By triangle: whether it is still to be written.
    live: Array  # By vertex: how many such triangles it has.
    cached_at: Array  # When it entered the cache.
    number: Array
    stack: Array  # For each corner written, the half-edge that leaves it.

    @classmethod
    def of(cls, wanted: Array, vertices: int) -> "Ordering":
        live, cached_at, number = np.zeros((3, vertices), np.int32)
        number += vertices
        return cls(wanted.astype(np.int8), live, cached_at, number, np.empty(3 * wanted.size + 3, np.int32))


@kernel
def write_out(mesh: Tin, ordering: Ordering, corners: Array, vertices: Array) -> int:
    """List the `corners` of the wanted triangles, and their `vertices` as columns of u, v and z.

    Returns how many vertices there are.
    """
    m, order = raw(mesh), raw(ordering)
    for t in range(ordering.wanted.size):
        for edge in range(4 * t, 4 * t + 3 * order.wanted[t]):
            order.live[m.origin[edge]] += 1
    written = length = unvisited = count = 0
    clock, spoke = _CACHE + 1, m.spoke[0]
    while written < corners.size:
        fan, length = length, _push_fan(m, order, spoke, length)
        for k in range(fan, length):
            p = m.origin[order.stack[k]]
            corners[written] = order.number[p] = number = min(order.number[p], count)
            written, count = written + 1, count + (number == count)
            order.live[p] -= 1
            missed = clock - order.cached_at[p] > _CACHE
            order.cached_at[p] += (clock - order.cached_at[p]) * missed
            clock += missed
        spoke = _oldest_in_cache(m, order, fan, length, clock)
        while spoke == NONE and length:  # A dead end: take a recent vertex, or failing that, any.
            length -= 1
            spoke = order.stack[length] if order.live[m.origin[order.stack[length]]] else NONE
        while spoke == NONE and unvisited < m.n[VERTICES]:
            spoke = m.spoke[unvisited] if order.live[unvisited] else NONE
            unvisited += 1
    for p in range(m.n[VERTICES]):
        k = min(order.number[p], count)
        vertices[0, k], vertices[1, k], vertices[2, k] = m.u[p], m.v[p], m.z[p]
    return count


@inline
def _push_fan(m: Tin, order: Ordering, spoke: int, length: int) -> int:
    """Push the corners of the wanted triangles round a spoke's origin. Returns the stack's new length."""
    start = edge = spoke if is_inner(m, m.origin[spoke]) else first_spoke(m, m.origin[spoke])
    while True:
        order.stack[length], order.stack[length + 1], order.stack[length + 2] = (
            edge,
            after(edge),
            before(edge),
        )
        length += 3 * order.wanted[edge >> 2]
        order.wanted[edge >> 2] = False
        edge = next_spoke(m, edge)
        if (edge == start) | (edge == NONE):
            return length


@inline
def _oldest_in_cache(m: Tin, order: Ordering, start: int, end: int, clock: int) -> int:
    """Of part of the stack, the corner that has been longest in the cache and would stay through its fan."""
    best = 0
    for k in range(start, end):
        p = m.origin[order.stack[k]]
        age = clock - order.cached_at[p]
        rank = (age * (age + 2 * order.live[p] <= _CACHE) + 1) * (order.live[p] > 0)
        best = max(best, rank << 32 | end - k)
    return order.stack[end - (best & 0xFFFFFFFF)] if best >> 32 else NONE


@kernel
def label_regions(mesh: Tin, region: Array, stack: Array) -> None:
    """Give triangles that no constraint separates the same `region`, which starts full of NONE."""
    m = raw(mesh)
    for seed in range(m.n[TRIANGLES]):
        if region[seed] != NONE or m.origin[4 * seed] == NONE:
            continue
        region[seed] = stack[0] = seed
        length = 1
        while length:
            length -= 1
            t = stack[length]
            for edge in range(4 * t, 4 * t + 3):
                other = m.twin[edge] >> 2
                if other != NONE and region[other] == NONE and not m.fixed[edge]:
                    region[other], stack[length] = seed, other
                    length += 1
