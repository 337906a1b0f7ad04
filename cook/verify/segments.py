"""Segments as rows of x0, y0, x1, y1: a spatial index, clipping, and containment in a buffer."""

from typing import Any

import numpy as np
import shapely

from cook.arrays import Array, Bools, Floats, Ints, runs
from cook.geometry import clip_segments, segments_of
from cook.jit import inline, inner, kernel
from cook.tiling import QUANT_MAX, Rect

_CELLS = 128, 32  # Across a tile, in a buffer's grid index: for many short segments, and otherwise.
_MANY = 256  # Segments.


class SegmentIndex:
    """An R-tree of the segments of `lines`. `owner` says which line each came from. Thread-safe."""

    def __init__(self, lines: list[Any]) -> None:
        parts, line = shapely.get_parts(np.array(lines, object), return_index=True)
        self.rows, part = segments_of(parts)
        self.owner: Ints = line[part]
        self._tree = shapely.STRtree(shapely.linestrings(self.rows.reshape(-1, 2, 2)))

    def clipped(self, rect: Rect, margin: float = 0) -> tuple[Floats, Ints]:
        """The parts within `margin` units of a tile, in that tile's u and v, and their owners."""
        reach = rect.grown(rect.width * margin / QUANT_MAX, rect.height * margin / QUANT_MAX)
        near = np.sort(self._tree.query(shapely.box(*reach)))
        parts, inside = clip_to_tile(self.rows[near], rect, margin)
        return parts, self.owner[near][inside]


def clip_to_tile(rows: Floats, rect: Rect, margin: float = 0) -> tuple[Floats, Ints]:
    """The parts of segments within `margin` units of a tile, in its u and v; and which segments have one."""
    if not len(rows):
        return np.empty((0, 4)), np.empty(0, np.int64)
    starts = np.column_stack(rect.to_uv(*rows[:, :2].T))
    ends = np.column_stack(rect.to_uv(*rows[:, 2:].T))
    starts, ends, kept = clip_segments(starts, ends, Rect(0, 0, QUANT_MAX, QUANT_MAX).grown(margin, margin))
    return np.hstack([starts, ends]), kept


def point_segments(u: Array, v: Array) -> Floats:
    """Points as segments of no length."""
    return np.column_stack([u, v, u, v]).astype(np.float64)


class SegmentBuffer:
    """The points within a radius of some segments, in u and v: a union of capsules, with a radius a group."""

    def __init__(self, *groups: tuple[Floats, float]) -> None:
        rows = np.vstack([np.column_stack([rows, np.full(len(rows), radius)]) for rows, radius in groups])
        low = np.minimum(rows[:, :2], rows[:, 2:4]) - rows[:, 4:]
        high = np.maximum(rows[:, :2], rows[:, 2:4]) + rows[:, 4:]
        crowded = len(rows) > _MANY and (high - low).prod(axis=1).mean() < (QUANT_MAX / _CELLS[1]) ** 2
        across = self._across = _CELLS[0] if crowded else _CELLS[1]
        box = np.array([low, high]) * (across / (QUANT_MAX + 1))
        first, last = np.clip(box, 0, across - 1).astype(np.int64)
        width, height = (last - first + 1).T
        owner, nth = runs(width * height)
        cells = (first[owner, 1] + nth // width[owner]) * across + first[owner, 0] + nth % width[owner]
        order = np.argsort(cells.astype(np.uint16), kind="stable")
        self._rows, self._members = np.ascontiguousarray(rows), owner[order]
        self._starts = np.searchsorted(cells[order], np.arange(across**2 + 1))

    def exits(self, segments: Floats) -> Floats:
        """How far along each segment, from 0 to 1, it first leaves the buffer; infinity if never."""
        shares = np.empty(len(segments))
        grid = self._across, self._starts, self._members
        _find_exits(np.ascontiguousarray(segments), self._rows, *grid, shares)
        return shares

    def contains(self, segments: Floats) -> Bools:
        """Which segments lie wholly inside."""
        return np.isinf(self.exits(segments))


@kernel
def _find_exits(
    segments: Array, buffer: Array, across: int, starts: Array, members: Array, shares: Array
) -> None:
    """Follow each segment from capsule to capsule, always taking the one that it stays in longest."""
    for i in range(len(segments)):
        x0, y0 = segments[i, 0], segments[i, 1]
        dx, dy = segments[i, 2] - x0, segments[i, 3] - y0
        done = 0.0
        while done <= 1:
            x, y = x0 + done * dx, y0 + done * dy
            cell = _cell(y, across) * across + _cell(x, across)
            further = 0.0
            for k in range(starts[cell], starts[cell + 1]):
                if _in_box(buffer, members[k], x, y):
                    further = max(further, _exit_distance(buffer, members[k], x, y, dx, dy))
            if further == 0:
                break
            done += further + 1e-9  # Step past the capsule's surface.
        shares[i] = done if done <= 1 else np.inf


@inline
def _cell(position: float, across: int) -> int:
    return int(min(max(position * (across / (QUANT_MAX + 1)), 0.0), across - 1.0))


@inline
def _in_box(buffer: Array, k: int, x: float, y: float) -> bool:
    x0, y0, x1, y1, radius = buffer[k, 0], buffer[k, 1], buffer[k, 2], buffer[k, 3], buffer[k, 4]
    return max(min(x0, x1) - x, x - max(x0, x1), min(y0, y1) - y, y - max(y0, y1)) <= radius


@inner
def _exit_distance(buffer: Array, k: int, x: float, y: float, dx: float, dy: float) -> float:
    """How many steps of (dx, dy) from (x, y) stay in capsule `k`; 0 if it starts outside."""
    x, y, radius = x - buffer[k, 0], y - buffer[k, 1], buffer[k, 4]
    ex, ey = buffer[k, 2] - buffer[k, 0], buffer[k, 3] - buffer[k, 1]
    length = np.sqrt(ex * ex + ey * ey)
    ex, ey = (ex / length, ey / length) if length else (1.0, 0.0)
    x, y, dx, dy = x * ex + y * ey, y * ex - x * ey, dx * ex + dy * ey, dy * ex - dx * ey  # Rotate onto x.
    if (x - min(max(x, 0.0), length)) ** 2 + y * y > radius * radius:
        return 0.0
    if dx == 0 and dy == 0:
        return np.inf
    if dy != 0:
        to_wall = ((radius if dy > 0 else -radius) - y) / dy
        if 0 <= x + to_wall * dx <= length:
            return to_wall
    return max(_leave_disc(x, y, dx, dy, radius), _leave_disc(x - length, y, dx, dy, radius))


@inline
def _leave_disc(x: float, y: float, dx: float, dy: float, radius: float) -> float:
    speed, aside = dx * dx + dy * dy, x * dy - y * dx
    room = radius * radius * speed - aside * aside
    return (np.sqrt(room) - x * dx - y * dy) / speed if room >= 0 else 0.0
