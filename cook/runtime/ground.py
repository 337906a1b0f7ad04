"""The interface behind `HeightSurface`, and its implementation for a height function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cook.arrays import Floats, Ints
from cook.runtime.frame import Frame
from cook.tiling import Rect

EVERYWHERE = Rect(-np.inf, -np.inf, np.inf, np.inf)

_SAMPLES_AT_ONCE = 1 << 16
_BISECTIONS = 52


class GroundModel(ABC):
    """Heights and materials at points in a frame, given as flat arrays of finite numbers."""

    frame = Frame()
    box: Rect = EVERYWHERE  # There is no ground outside it.
    max_height: float = np.inf  # No ground is farther than this from height 0, up or down.
    layers: Sequence[dict[str, Any]] = ()  # As in layer.json.
    decks: Sequence[dict[str, Any]] = ()  # Likewise.

    @abstractmethod
    def heights(self, x: Floats, y: Floats) -> Floats:
        """NaN where there is no ground."""

    def materials(self, x: Floats, y: Floats) -> Ints:
        """Indices into `layers`; −1 where there is no ground."""
        return np.where(np.isnan(self.heights(x, y)), -1, 0)

    def jumps(self, starts: Floats, ends: Floats) -> Floats:
        """The height of the step at any tile seam that short segments cross. Their ends are [2, n]: x, y."""
        return np.zeros(starts.shape[1])

    @abstractmethod
    def cross(self, starts: Floats, ends: Floats) -> Floats:
        """The parameter, 0 to 1, at which segments first meet the ground from either side; else infinity.

        Their ends are rows of x, y and height, within `box`.
        """


class SampledGround(GroundModel):
    """Ground known only by its heights. Segments are sampled, and can miss a ridge narrower than `stride`."""

    stride: tuple[float, float]

    def cross(self, starts: Floats, ends: Floats) -> Floats:
        deltas = ends - starts
        steps = 1 / np.maximum(1, np.abs(deltas[:, :2] / self.stride).max(axis=1))
        hits, done = np.full(len(starts), np.inf), np.zeros(len(starts))
        active, count = np.arange(len(starts)), 16
        while active.size:
            count = max(2, min(2 * count, _SAMPLES_AT_ONCE // active.size))
            shares = np.minimum(done[active, None] + steps[active, None] * np.arange(count), 1.0)
            sides = self._sides(starts[active, None] + shares[..., None] * deltas[active, None])
            done[active] = shares[:, -1]
            touching = sides[:, 0] == 0
            hits[active[touching]] = shares[touching, 0]

            changes = sides != sides[:, :1]
            rows = np.flatnonzero(changes.any(axis=1) & ~touching)
            rays, first, before = active[rows], changes[rows].argmax(axis=1), sides[rows, 0]
            done[rays], after = self._bisect(
                starts[rays], deltas[rays], shares[rows, first - 1], shares[rows, first], before
            )
            met = rays[(before * after == -1) | (after == 0)]  # The others crossed a boundary.
            hits[met] = done[met]
            active = active[(done[active] < 1) & np.isinf(hits[active])]
        return hits

    def _sides(self, points: Floats) -> Floats:
        """1 above the ground, 0 on it, −1 below it, and 2 where there is none."""
        x, y, height = points.reshape(-1, 3).T
        return np.nan_to_num(np.sign(height - self.heights(x, y)), nan=2).reshape(points.shape[:-1])

    def _bisect(
        self, starts: Floats, deltas: Floats, low: Floats, high: Floats, side: Floats
    ) -> tuple[Floats, Floats]:
        """The parameter just after segments leave `side`, and the side that they are then on."""
        for _ in range(_BISECTIONS if len(starts) else 0):
            middle = (low + high) / 2
            same = self._sides(starts + middle[:, None] * deltas) == side
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        return high, self._sides(starts + high[:, None] * deltas)


class FunctionGround(SampledGround):
    """A caller's `height_at`."""

    def __init__(self, height_at: Callable[[Any, Any], Any], stride: float) -> None:
        self._height_at, self.stride = height_at, (stride, stride)

    def heights(self, x: Floats, y: Floats) -> Floats:
        heights = np.broadcast_to(call_on_arrays(self._height_at, x, y), x.shape)
        return np.where(np.isfinite(heights), heights, np.nan)


def call_on_arrays(function: Callable[[Any, Any], Any], x: Floats, z: Floats) -> Floats:
    """Call a function of two numbers: once if it takes arrays, and otherwise for each point. None is NaN."""
    try:
        return np.asarray(function(x, z), float)
    except (TypeError, ValueError):
        return np.array(list(map(function, x.tolist(), z.tolist())), float)


def clip_segments(starts: Floats, ends: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    """The parameters at which segments enter and leave closed boxes. For a miss, leave < enter."""
    deltas = ends - starts
    with np.errstate(all="ignore"):
        near, far = (low - starts) / deltas, (high - starts) / deltas
    parallel = np.where((low <= starts) & (starts <= high), np.inf, -np.inf)
    enter = np.where(deltas == 0, -parallel, np.minimum(near, far)).max(axis=1)
    leave = np.where(deltas == 0, parallel, np.maximum(near, far)).min(axis=1)
    return np.maximum(enter, 0.0), np.minimum(leave, 1.0)


def along(starts: Floats, ends: Floats, shares: Floats) -> Floats:
    """The points at parameters `shares`, from 0 to 1, along segments."""
    return starts + shares[:, None] * (ends - starts)


def layer_table(properties: dict[str, Any]) -> Sequence[dict[str, Any]]:
    """The layers among a terrain's properties. A terrain without any has one: its material."""
    appearance = properties.get("appearance")
    material = properties.get("material") or (isinstance(appearance, dict) and appearance.get("material"))
    return properties.get("layers") or [{"name": material or ""}]
