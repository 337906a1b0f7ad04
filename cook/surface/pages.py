"""A smooth map of the plane, made cheap by a polynomial on each square page.

PROJ takes hundreds of nanoseconds a place, and over a few hundred cells a quartic matches it to rounding.
Pages are fixed in the plane, and each is fitted and checked at fixed places. So an answer follows from
its place alone, to the last bit, whatever else is asked and whatever the cache holds.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cook.arrays import Floats
from cook.jit import inline, kernel

Map = Callable[[Floats, Floats], tuple[Floats, Floats]]

_PAGE_CELLS = (512, 64)  # Where no polynomial fits a page, a smaller one is tried, and then the map itself.
_SLOTS = 256  # The pages that are at hand.

# A page spans -1..1. It is fitted near Chebyshev's points, and checked at those and between them.
_STOPS = np.array([-16, -14, -11, -6, 0, 6, 11, 14, 16]) / 16
_NODES = _STOPS[::2]
_TERMS = _NODES.size


@dataclass(frozen=True)
class Paged:
    """`exact`, for places about `cell` apart. It is as if they had moved by `slack` at most."""

    exact: Map
    cell: float
    slack: float
    limit: float = math.inf  # A page whose middle has a greater |y| is not tried.
    _at_hand: dict[float, tuple[Floats, Floats]] = field(default_factory=dict, compare=False)  # By page size.

    def __call__(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        u, v = self._map(x, y, _PAGE_CELLS)
        return u, v

    def _map(self, x: Floats, y: Floats, page_cells: tuple[int, ...]) -> Floats:
        if not page_cells:
            return np.array(self.exact(x, y))
        found = np.empty((2, *np.broadcast(x, y).shape))
        found[0], found[1] = x, y
        if not self._map_pages(found.reshape(2, -1), 2.0 ** round(math.log2(self.cell * page_cells[0]))):
            unfit = np.isnan(found[0])
            x, y = np.broadcast_arrays(x, y)
            found[:, unfit] = self._map(x[unfit], y[unfit], page_cells[1:])
        return found

    def _map_pages(self, places: Floats, size: float) -> bool:
        """Map `places` where they are. False if some are on pages that have no polynomial, and so are NaN."""
        (xs, ys), done = places, 0
        slots = self._at_hand.pop(size, None)  # No other thread has these now.
        held, polynomials = slots or _empty_slots()
        while True:
            done, slot = _evaluate(xs, ys, done, 1 / size, self.limit, held, polynomials)
            if done == xs.size:
                self._at_hand[size] = held, polynomials
                return not np.isnan(xs).any()
            polynomials[slot] = _fit(self.exact, self.slack, size, *held[slot].tolist())


def _empty_slots() -> tuple[Floats, Floats]:
    """Each slot's page, as a column and a row, and its coefficients."""
    return np.full((_SLOTS, 2), np.nan), np.empty((_SLOTS, 2, _TERMS, _TERMS))


@functools.lru_cache(8192)
def _fit(exact: Map, slack: float, size: float, column: float, row: float) -> Floats:
    """A page's coefficients, by [output, power of x, power of y]; NaN if they miss by more than `slack`."""
    stops = (_STOPS + 1) / 2
    values = np.array(np.broadcast_arrays(*exact((column + stops[:, None]) * size, (row + stops) * size)))
    if np.isfinite(values).all():
        middle = values[:, _STOPS.size // 2, _STOPS.size // 2, None, None]
        offsets = values - middle
        polynomial = _both_ways(_TO_POWERS, offsets[:, ::2, ::2])
        misses = np.abs(_both_ways(_AT_STOPS, polynomial) - offsets).max(axis=(1, 2))
        slopes = np.maximum(abs(polynomial[:, 1, 0]), abs(polynomial[:, 0, 1])) / (size / 2)
        if (misses <= slack * slopes).all():
            polynomial[:, :1, :1] += middle
            return polynomial
    return _UNFIT


def _both_ways(matrix: Floats, tables: Floats) -> Floats:
    """`matrix @ table @ matrix.T` of each table, without BLAS, whose rounding varies with the processor."""
    for _ in range(2):
        tables = sum(tables[:, k, :, None] * weights for k, weights in enumerate(matrix.T))  # type: ignore[assignment]
    return tables


def _lagrange(node: float) -> Floats:
    """The coefficients of the polynomial that is 1 at `node` and 0 at the other nodes."""
    others = _NODES[node != _NODES]
    return np.poly(others)[::-1] / np.prod(node - others)


_TO_POWERS = np.column_stack([_lagrange(node) for node in _NODES])
_AT_STOPS = np.vander(_STOPS, _TERMS, increasing=True)
_UNFIT = np.full((2, _TERMS, _TERMS), np.nan)


@kernel
def _evaluate(
    xs: Floats, ys: Floats, start: int, scale: float, limit: float, held: Floats, polynomials: Floats
) -> tuple[int, int]:
    """Map places from `start` on, up to one whose page is not `held`. Returns it, and the slot to fill."""
    column = row = last_y = np.nan
    slot = np.uint64(0)
    u0 = u1 = u2 = u3 = u4 = v0 = v1 = v2 = v3 = v4 = 0.0
    for k in range(np.uint64(start), np.uint64(xs.size)):  # Unsigned indices are quicker.
        x, y = xs[k] * scale, ys[k] * scale
        if not (column <= x < column + 1 and row <= y < row + 1):
            if not (abs(x) < 1e12 and abs(np.floor(y) + 0.5) < min(limit * scale, 1e12)):
                xs[k] = np.nan
                continue
            column, row, last_y = np.floor(x), np.floor(y), np.nan
            slot = np.uint64((int(column) + 23 * int(row)) & (_SLOTS - 1))
            if held[slot, 0] != column or held[slot, 1] != row:
                held[slot, 0], held[slot, 1] = column, row
                return np.int64(k), np.int64(slot)  # type: ignore[return-value]
        if y != last_y:  # Along a row of samples, only the quartics in x are left to do.
            t, last_y = 2 * (y - row) - 1, y
            u0, u1, u2, u3, u4 = _in_x(polynomials, slot, 0, t)
            v0, v1, v2, v3, v4 = _in_x(polynomials, slot, 1, t)
        s = 2 * (x - column) - 1
        xs[k] = u0 + s * (u1 + s * (u2 + s * (u3 + s * u4)))
        ys[k] = v0 + s * (v1 + s * (v2 + s * (v3 + s * v4)))
    return xs.size, 0


@inline
def _in_x(polynomials: Floats, slot: np.uint64, output: int, t: float) -> tuple[float, ...]:
    c = polynomials[slot, output]
    return _in_y(c, 0, t), _in_y(c, 1, t), _in_y(c, 2, t), _in_y(c, 3, t), _in_y(c, 4, t)


@inline
def _in_y(c: Floats, power: int, t: float) -> float:
    return c[power, 0] + t * (c[power, 1] + t * (c[power, 2] + t * (c[power, 3] + t * c[power, 4])))
