"""A tile's half-edge structure in its integer u and v, where every test is exact in 64 bits.

Half-edge `e` runs from corner `e` of the flat triangle list to the next corner of the same triangle.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inline, kernel
from cook.tiling import QUANT_MAX
from formats.quantized_mesh import Tile

NO_TWIN = -1


class HalfEdges:
    """A decoded tile with its half-edges paired."""

    def __init__(self, tile: Tile) -> None:
        self.u, self.v = tile.u.astype(np.int64), tile.v.astype(np.int64)
        self.corners = tile.triangles.astype(np.int64).ravel()
        self.areas = np.empty(len(tile.triangles), np.int64)  # Doubled; positive if counter-clockwise.
        _measure_areas(self.u, self.v, self.corners, self.areas)
        self.twins = np.full(len(self.corners), NO_TWIN, np.int64)
        table = np.full(1 << (2 * len(self.corners)).bit_length(), NO_TWIN, np.int64)
        self.repeats: int = _pair(self.corners, table, self.twins)  # Half-edges that overlap another.
        self.open: Ints = np.flatnonzero(self.twins == NO_TWIN)
        # A row for each border, west, south, east and north: which vertices and `open` edges lie on it.
        self.on_side: Bools = np.array([self.u == 0, self.v == 0, self.u == QUANT_MAX, self.v == QUANT_MAX])
        starts, ends = self.ends(self.open)
        self.along_side: Bools = self.on_side[:, starts] & self.on_side[:, ends]

    def ends(self, edges: Ints) -> tuple[Ints, Ints]:
        """The vertices where half-edges start and end."""
        return self.corners[edges], self.corners[edges - edges % 3 + (edges + 1) % 3]

    def segments(self, edges: Ints) -> Floats:
        """Half-edges as rows of u0, v0, u1, v1."""
        a, b = self.ends(edges)
        return np.stack([self.u[a], self.v[a], self.u[b], self.v[b]], axis=1).astype(np.float64)

    def edges(self) -> Ints:
        """One half of every edge."""
        return np.flatnonzero(self.twins < np.arange(len(self.twins)))

    def inner_boundary(self) -> Ints:
        """The open half-edges that lie on no border."""
        return self.open[~self.along_side.any(axis=0)]

    def not_delaunay(self) -> Ints:
        """One half of every edge whose far vertex lies strictly inside the near triangle's circle."""
        found = np.empty(len(self.corners), np.int64)
        return found[: _find_not_delaunay(self.u, self.v, self.corners, self.twins, found)]


@inline
def _next(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@kernel
def _measure_areas(u: Array, v: Array, corners: Array, areas: Array) -> None:
    for t in range(len(areas)):
        a, b, c = corners[3 * t], corners[3 * t + 1], corners[3 * t + 2]
        areas[t] = (u[b] - u[a]) * (v[c] - v[a]) - (v[b] - v[a]) * (u[c] - u[a])


@kernel
def _pair(corners: Array, table: Array, twins: Array) -> int:
    """Fill `twins` through a hash table of the edges. Returns how many half-edges repeat another."""
    mask, repeats = len(table) - 1, 0
    for edge in range(len(corners)):
        a, b = corners[edge], corners[_next(edge)]
        slot = (min(a, b) * 2654435761 + max(a, b) * 40503 >> 7) & mask
        while table[slot] != NO_TWIN:
            other = table[slot]
            c, d = corners[other], corners[_next(other)]
            if c == b and d == a and twins[other] == NO_TWIN:
                twins[edge], twins[other] = other, edge
                break
            if (c == b and d == a) or (c == a and d == b):
                repeats += 1
                break
            slot = (slot + 1) & mask
        else:
            table[slot] = edge
    return repeats


@kernel
def _find_not_delaunay(u: Array, v: Array, corners: Array, twins: Array, found: Array) -> int:
    total = 0
    for edge in range(len(corners)):
        if twins[edge] > edge:
            a, b, c = corners[edge], corners[_next(edge)], corners[_next(_next(edge))]
            d = corners[_next(_next(twins[edge]))]
            au, av, bu, bv = u[a] - u[d], v[a] - v[d], u[b] - u[d], v[b] - v[d]
            cu, cv = u[c] - u[d], v[c] - v[d]
            inside = (  # Each term is below 2**61.
                (au * au + av * av) * (bu * cv - cu * bv)
                + (bu * bu + bv * bv) * (cu * av - au * cv)
                + (cu * cu + cv * cv) * (au * bv - bu * av)
            )
            if inside > 0:
                found[total] = edge
                total += 1
    return total
