"""Control points: heights that a tile's mesh must pass near."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats

EXACT = 1 / 256  # The tolerance on level ground and road beds, as a fraction of the bound.


class ControlPoints(NamedTuple):
    """Positions in quantisation units, and the rest in metres. Each of the last three may be one value."""

    u: Floats
    v: Floats
    height: Floats
    target: Floats  # The tolerance that the mesher aims for.
    max_error: Floats  # The tolerance without which the tile fails; infinite if there is none.
    on_line: Array  # Whether the point lies along a line, which may be bent to pass through it.

    @staticmethod
    def of(
        u: Floats,
        v: Floats,
        height: Floats,
        target: Floats | float,
        max_error: Floats | float = np.inf,
        on_line: bool = False,
    ) -> "ControlPoints":
        columns = [np.ascontiguousarray(each, float) for each in (u, v, height, target, max_error)]
        return ControlPoints._make([*columns, np.array([on_line])])

    @staticmethod
    def joined(parts: "list[ControlPoints]") -> "ControlPoints":
        if len(parts := [part for part in parts if part.u.size] or [NO_POINTS]) == 1:
            return parts[0]
        whole = [[column.repeat(part.u.size // column.size) for column in part] for part in parts]
        return ControlPoints._make(map(np.concatenate, zip(*whole, strict=True)))

    def where(self, keep: Array) -> "ControlPoints":
        count = self.u.size
        return ControlPoints._make([column[keep] if column.size == count else column for column in self])

    def under(self, bound: Floats | float) -> "ControlPoints":
        """The points with their tolerances limited to `bound`. A target of 0 becomes `EXACT` of that."""
        limit = np.minimum(self.max_error, bound)
        return ControlPoints(*self[:3], np.where(self.target > 0, limit, limit * EXACT), limit, self.on_line)


NO_POINTS = ControlPoints.of(np.empty(0), np.empty(0), np.empty(0), 0.0)
