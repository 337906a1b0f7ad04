"""Heights that a tile's mesh should pass near."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats

EXACT = 1 / 256  # Of the bound: how true level ground and beds are kept.


class Demands(NamedTuple):
    """Places are in lattice units, and the rest in metres. The last three may each be one value for all."""

    u: Floats
    v: Floats
    height: Floats
    wish: Floats  # The tolerance that the mesher aims for.
    promise: Floats  # The tolerance that the tile must meet; infinite if it is only a wish.
    on_line: Array  # Whether it lies along a constraint.

    @staticmethod
    def of(
        u: Floats,
        v: Floats,
        height: Floats,
        wish: Floats | float,
        promise: Floats | float = np.inf,
        on_line: bool = False,
    ) -> "Demands":
        u, v, height, wish, promise = (
            np.ascontiguousarray(each, float) for each in (u, v, height, wish, promise)
        )
        return Demands(u, v, height, wish, promise, np.array([on_line]))

    def where(self, keep: Array) -> "Demands":
        return Demands(*(column[keep] if column.size == self.u.size else column for column in self))

    def under(self, bound: float) -> "Demands":
        """With tolerances that take in a bound. A wish of 0 stands for `EXACT`."""
        promise = np.minimum(self.promise, bound)
        return self._replace(wish=np.where(self.wish > 0, promise, promise * EXACT), promise=promise)


NO_DEMANDS = Demands.of(np.empty(0), np.empty(0), np.empty(0), 0.0)
