"""The set of tiles that exist on a level, stored as rectangles, as layer.json lists them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from formats.layer_json import Range


class Availability:
    """The tiles that one level has. The ranges may overlap, or overhang the level's `shape`."""

    def __init__(self, ranges: Iterable[Range], shape: tuple[int, int]) -> None:
        columns, rows = shape
        clipped = ((max(a, 0), max(b, 0), min(c, columns - 1), min(d, rows - 1)) for a, b, c, d in ranges)
        self.ranges = sorted((a, b, c, d) for a, b, c, d in clipped if a <= c and b <= d)
        self._corners = np.array(self.ranges, np.int64).reshape(-1, 4).T.copy()

    def has(self, x: int, y: int) -> bool:
        x0, y0, x1, y1 = self._corners
        return bool(((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)).any())

    def meets(self, x: int, y: int, size: int) -> bool:
        """Whether it has any of the `size` × `size` tiles from `x`, `y` on."""
        x0, y0, x1, y1 = self._corners
        return bool(((x0 < x + size) & (x <= x1) & (y0 < y + size) & (y <= y1)).any())

    def count(self) -> int:
        return sum(len(columns) * sum(map(len, runs)) for columns, runs in self.strips())

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Yield each x, y once, sorted."""
        return ((x, y) for columns, runs in self.strips() for x in columns for run in runs for y in run)

    def strips(self) -> Iterator[tuple[range, list[range]]]:
        """Yield each range of columns that have the same rows, with those rows as disjoint ranges."""
        x0, y0, x1, y1 = self._corners
        for start, stop in pairwise(np.union1d(x0, x1 + 1).tolist()):
            here = (x0 <= start) & (start <= x1)
            runs: list[range] = []
            for first, last in sorted(zip(y0[here].tolist(), y1[here].tolist(), strict=True)):
                runs.append(range(max(first, runs[-1].stop) if runs else first, last + 1))
                if not runs[-1]:
                    runs.pop()
            if runs:
                yield range(start, stop), runs
