"""A triangulated surface, in the columns and rows of its survey's grid, and an index of one page of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit import inline, inner, kernel
from cook.sources.hashes import scramble
from cook.sources.pages import PAGE, Page

LATTICE = 4096  # Steps in a cell. Which triangles there are is decided on positions rounded to these.
MARGIN = 2  # Cells round a page in which it has the triangles too.
HASHED = 32  # Cells across a square that has a hash of its own.
SAME_HEIGHT = 0.02  # Metres. Heights at one position that differ by less are alike.
WALL = 1 / 128  # Cells: two units of a tile of the finest level. A narrower step is a wall.

_BIN = 2  # Cells across.
_BINS = (PAGE + 2 * MARGIN) // _BIN
_OBLIQUE = np.array([math.cos(1), math.sin(1)])  # A direction across which no survey's points line up.


class SurveyTin(NamedTuple):
    vertices: Floats  # Rows of column, row and height.
    is_sample: Bools  # Whether the bound must hold at a vertex.
    triangles: Array  # Counter-clockwise in column and row.
    lines: Array  # The pairs of vertices between which it must hold.

    def part(self, triangles: Ints, lines: Ints, samples: Ints) -> "SurveyTin":
        """Those with these indices, and only the vertices that they need."""
        corners, ends = self.triangles[triangles], self.lines[lines]
        used = np.unique(np.concatenate([corners.ravel(), ends.ravel(), samples]))
        corners, ends = (used.searchsorted(each).astype(np.int32) for each in (corners, ends))
        return SurveyTin(self.vertices[used], np.isin(used, samples), corners, ends)

    def joined(self, other: "SurveyTin") -> "SurveyTin":
        count = len(self.vertices)
        moved = other._replace(triangles=other.triangles + count, lines=other.lines + count)
        return SurveyTin._make(map(np.concatenate, zip(self, moved, strict=True)))

    def to_arrays(self) -> dict[str, Array]:
        """A column each, since the store compresses the differences along a row."""
        columns = {name: np.atleast_2d(array.T) for name, array in self._asdict().items()}
        return {f"{name}{k}": column for name, some in columns.items() for k, column in enumerate(some)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "SurveyTin":
        def table(name: str, width: int) -> Array:
            return np.column_stack([arrays[f"{name}{k}"] for k in range(width)])

        return cls(table("vertices", 3), arrays["is_sample0"], table("triangles", 3), table("lines", 2))


NO_PAIRS = np.empty((0, 2), np.int32)
NO_TIN = SurveyTin(np.empty((0, 3)), np.empty(0, bool), np.empty((0, 3), np.int32), NO_PAIRS)


def on_lattice(points: Floats) -> tuple[Ints, Ints]:
    return np.rint(points[:, 0] * LATTICE).astype(np.int64), np.rint(points[:, 1] * LATTICE).astype(np.int64)


def sides_of(triangles: Array) -> Array:
    """The two ends of each side, as [triangle, side, end]."""
    return np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=-1)


def within(points: Floats, box: Sequence[float]) -> Bools:
    """Which points are in a `Window`, or any such top, bottom, left and right."""
    (top, bottom, left, right), column, row = box, points[:, 0], points[:, 1]
    return (row >= top) & (row < bottom) & (column >= left) & (column < right)


def wall_tops(points: Floats) -> Bools:
    """The points that stand above another, too close for a tile's 16-bit positions to tell them apart."""
    along = points[:, 0] * _OBLIQUE[0] + points[:, 1] * _OBLIQUE[1]
    found = np.zeros(len(points), bool)
    _mark_tops(np.ascontiguousarray(points), along, along.argsort(), found)
    return found


def on_walls(points: Floats) -> Bools:
    """`wall_tops`, and the points at their feet."""
    return wall_tops(points) | wall_tops(points * (1, 1, -1))


@kernel
def _mark_tops(points: Floats, along: Floats, order: Ints, found: Bools) -> None:
    for first in range(order.size):
        a = order[first]
        for second in range(first + 1, order.size):
            b = order[second]
            if along[b] - along[a] > WALL:
                break
            distance = (points[a, 0] - points[b, 0]) ** 2 + (points[a, 1] - points[b, 1]) ** 2
            if distance < WALL**2 and abs(points[a, 2] - points[b, 2]) > SAME_HEIGHT:
                found[a if points[a, 2] > points[b, 2] else b] = True


def square_hashes(tin: SurveyTin, page: Page) -> Array:
    """For each square of a page, a hash of what may lie in it. It does not depend on any order."""
    words = np.ascontiguousarray(tin.vertices).view(np.uint64)
    hashes = scramble(scramble(scramble(words[:, 0].copy()) ^ words[:, 1]) ^ words[:, 2])
    table = np.zeros((PAGE // HASHED,) * 2, np.uint64)
    for shapes in (tin.triangles, tin.lines, np.flatnonzero(tin.is_sample).astype(np.int32)[:, None].copy()):
        own = scramble(sum(hashes[column] for column in shapes.T))  # type: ignore[arg-type]
        _add_hashes(tin.vertices, shapes, own, page[1] * PAGE, page[0] * PAGE, table)
    return table


@kernel
def _add_hashes(vertices: Floats, shapes: Array, hashes: Array, left: int, top: int, table: Array) -> None:
    for shape in range(len(shapes)):
        first_column, last_column = _span(vertices, shapes, shape, 0, left, HASHED, MARGIN, len(table))
        first_row, last_row = _span(vertices, shapes, shape, 1, top, HASHED, MARGIN, len(table))
        for row in range(first_row, last_row + 1):
            for column in range(first_column, last_column + 1):
                table[row, column] += hashes[shape]


@inline
def _span(
    vertices: Floats, shapes: Array, shape: int, axis: int, start: int, size: int, margin: int, count: int
) -> tuple[int, int]:
    """The first and last of `count` squares along an axis that are within `margin` of a shape's bounds."""
    low, high = np.inf, -np.inf
    for k in range(shapes.shape[1]):
        low, high = min(low, vertices[shapes[shape, k], axis]), max(high, vertices[shapes[shape, k], axis])
    first, last = math.floor((low - margin - start) / size), math.floor((high + margin - start) / size)
    return max(first, 0), min(last, count - 1)


class TinIndex(NamedTuple):
    """The triangles of a page and its margin, by square bin."""

    vertices: Floats
    triangles: Array
    corner: Ints  # The column and row at which the bins start.
    starts: Array  # Bin b lists `members[starts[b] : starts[b + 1]]`.
    members: Array

    @classmethod
    def of(cls, tin: SurveyTin, page: Page) -> "TinIndex":
        corner = np.array([page[1], page[0]]) * PAGE - MARGIN
        index = cls(
            tin.vertices, tin.triangles, corner, np.zeros(_BINS**2 + 1, np.int32), np.empty(0, np.int32)
        )
        _fill_bins(index)
        np.cumsum(index.starts, out=index.starts)
        index = index._replace(members=np.empty(index.starts[-1], np.int32))
        _fill_bins(index)
        return index

    def heights(self, column: Floats, row: Floats, reach: float) -> Floats:
        """At points of the page. Off the surface: the nearest height within `reach` cells, or NaN."""
        heights = np.empty(column.size)
        _heights(self, column, row, reach, heights)
        return heights

    def crossings(self, pieces: Floats) -> tuple[Ints, Floats]:
        """Where triangles' sides cross pieces of line, a cell long at most: each piece, and how far along."""
        piece, share = np.empty(0, np.int64), np.empty(0)
        while (count := _crossings(self, pieces, piece, share)) > piece.size:
            piece, share = np.empty(count, np.int64), np.empty(count)
        return piece, share


@kernel
def _fill_bins(index: TinIndex) -> None:
    """With no `members`, count each bin's triangles in `starts`. Else list them, from the bin's end down."""
    vertices, triangles, corner, starts, members = index
    for t in range(len(triangles)):
        first_column, last_column = _span(vertices, triangles, t, 0, corner[0], _BIN, 0, _BINS)
        first_row, last_row = _span(vertices, triangles, t, 1, corner[1], _BIN, 0, _BINS)
        is_large = last_column - first_column > 1 and last_row - first_row > 1
        for row in range(first_row, last_row + 1):
            for column in range(first_column, last_column + 1):
                x, y = corner[0] + (column + 0.5) * _BIN, corner[1] + (row + 0.5) * _BIN
                if is_large and _misses_bin(index, t, x, y):
                    continue
                if members.size:
                    starts[row * _BINS + column] -= 1
                    members[starts[row * _BINS + column]] = t
                else:
                    starts[row * _BINS + column] += 1


@inline
def _side(index: TinIndex, t: int, k: int, x: float, y: float) -> tuple[float, float, float, float]:
    """The two ends of a triangle's side, from a point."""
    a, b = index.triangles[t, k], index.triangles[t, (k + 1) % 3]
    at = index.vertices
    return at[a, 0] - x, at[a, 1] - y, at[b, 0] - x, at[b, 1] - y


@inner
def _misses_bin(index: TinIndex, t: int, x: float, y: float) -> bool:
    """Whether the bin with this middle is wholly outside one of a triangle's sides."""
    for k in range(3):
        ax, ay, bx, by = _side(index, t, k, x, y)
        if ax * by - ay * bx < -0.51 * _BIN * (abs(bx - ax) + abs(by - ay)):
            return True
    return False


@inline
def _bin(index: TinIndex, axis: int, at: float) -> int:
    return min(max(math.floor((at - index.corner[axis]) / _BIN), 0), _BINS - 1)


@kernel
def _heights(index: TinIndex, columns: Floats, rows: Floats, reach: float, heights: Floats) -> None:
    at, triangles, _, starts, members = index
    for k in range(heights.size):
        x, y = columns[k], rows[k]
        own = _bin(index, 1, y) * _BINS + _bin(index, 0, x)
        for member in range(starts[own], starts[own + 1]):
            t = members[member]
            a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
            ax, ay, bx, by = at[a, 0] - x, at[a, 1] - y, at[b, 0] - x, at[b, 1] - y
            cx, cy = at[c, 0] - x, at[c, 1] - y
            of_a, of_b, of_c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
            area = of_a + of_b + of_c
            if min(of_a, of_b, of_c) >= 0 and area > 0:
                heights[k] = at[a, 2] + (of_b * (at[b, 2] - at[a, 2]) + of_c * (at[c, 2] - at[a, 2])) / area
                break
        else:
            heights[k] = _nearest_height(index, x, y, reach)


@inner
def _nearest_height(index: TinIndex, x: float, y: float, reach: float) -> float:
    at, triangles, _, starts, members = index
    least, height = reach * reach, np.nan
    for row in range(_bin(index, 1, y - reach), _bin(index, 1, y + reach) + 1):
        first, last = row * _BINS + _bin(index, 0, x - reach), row * _BINS + _bin(index, 0, x + reach)
        for member in range(starts[first], starts[last + 1]):
            for k in range(3):
                ax, ay, bx, by = _side(index, members[member], k, x, y)
                dx, dy = bx - ax, by - ay
                share = min(max(-(ax * dx + ay * dy) / (dx * dx + dy * dy), 0.0), 1.0)
                distance = (ax + share * dx) ** 2 + (ay + share * dy) ** 2
                if distance < least:
                    a, b = triangles[members[member], k], triangles[members[member], (k + 1) % 3]
                    least, height = distance, at[a, 2] + share * (at[b, 2] - at[a, 2])
    return height


@kernel
def _crossings(index: TinIndex, pieces: Floats, found: Ints, shares: Floats) -> int:
    """Returns their number, and writes as many as there is room for. A shared side is found twice."""
    count = 0
    for piece in range(len(pieces)):
        x, y = pieces[piece, 0], pieces[piece, 1]
        dx, dy = pieces[piece, 2] - x, pieces[piece, 3] - y
        west, east = _bin(index, 0, min(x, x + dx)), _bin(index, 0, max(x, x + dx))
        for row in range(_bin(index, 1, min(y, y + dy)), _bin(index, 1, max(y, y + dy)) + 1):
            for member in range(index.starts[row * _BINS + west], index.starts[row * _BINS + east + 1]):
                for k in range(3):
                    ax, ay, bx, by = _side(index, index.members[member], k, x, y)
                    of_a, of_b = dx * ay - dy * ax, dx * by - dy * bx
                    share = (ax * by - ay * bx) / (of_b - of_a)
                    if of_a * of_b <= 0 and 0 <= share < 1:
                        if count < found.size:
                            found[count], shares[count] = piece, share
                        count += 1
    return count
