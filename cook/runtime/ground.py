"""The interface behind `HeightSurface`, its implementation for a height function, and casting rays at it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cook.arrays import Floats, Ints
from cook.geometry import along, shares_in_box
from cook.runtime.frame import Frame, ground_axes, to_geodetic
from cook.tiling import Globe, Rect

EVERYWHERE = Rect(-np.inf, -np.inf, np.inf, np.inf)

_SAMPLES_AT_ONCE = 1 << 16
_BISECTIONS = 52

_CHORD = 200.0  # Metres. In longitude, latitude and height, a ray this long bends by under a millimetre.
_CHORDS_AT_ONCE = 64
_HIGHEST = 50_000.0  # Metres from the ellipsoid that are searched if the ground's height range is unknown.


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


def layer_table(properties: dict[str, Any]) -> Sequence[dict[str, Any]]:
    """The layers among a terrain's properties. A terrain without any has one: its material."""
    appearance = properties.get("appearance")
    material = properties.get("material") or (isinstance(appearance, dict) and appearance.get("material"))
    return properties.get("layers") or [{"name": material or ""}]


def cast_rays(
    ground: GroundModel, box: Rect, origins: Floats, directions: Floats, reach: float
) -> tuple[Floats, Floats]:
    """The metres to each ray's first hit within `box`, and its x, height and z; NaN for a miss.

    Origins are rows of x, height and z, and directions are unit vectors in metres along those axes.
    A ray becomes one segment in a local frame, or many short ones on the globe.
    """
    frame = ground.frame
    starts = np.column_stack([*frame.from_query(origins[:, 0], origins[:, 2]), origins[:, 1]])
    if frame.globe:
        distances, points = _cast_on_globe(ground, box, starts, directions, reach)
    else:
        across, up = np.sign(frame.metres(origins[:, 2]))
        headings = np.column_stack([directions[:, 0] * across, directions[:, 2] * up, directions[:, 1]])
        distances = reach * _cross(ground, box, starts, starts + reach * headings)
        points = starts + distances[:, None] * headings
    x, z = frame.to_query(points[:, 0], points[:, 1])
    return distances, np.column_stack([x, points[:, 2], z])


def _cross(ground: GroundModel, box: Rect, starts: Floats, ends: Floats) -> Floats:
    """`GroundModel.cross` for segments that may leave `box`; NaN for a miss."""
    west, south, east, north = box
    top = ground.max_height + 1
    low, high = np.array([west, south, -top]), np.array([east, north, top])
    enter, leave = shares_in_box(starts, ends, low, high)
    shares = np.full(len(starts), np.nan)
    within = enter <= leave
    starts, ends, enter, leave = starts[within], ends[within], enter[within], leave[within]
    hits = ground.cross(*(along(starts, ends, share).clip(low, high) for share in (enter, leave)))
    shares[within] = enter + np.where(np.isfinite(hits), hits, np.nan) * (leave - enter)
    return shares


def _cast_on_globe(
    ground: GroundModel, box: Rect, starts: Floats, directions: Floats, reach: float
) -> tuple[Floats, Floats]:
    """Follow rays that are straight in space by short chords, skipping stretches far from any ground."""
    origins = Globe().to_space(*starts.T)
    headings = np.einsum("ni,nij->nj", directions, ground_axes(starts[:, 0], starts[:, 1]))
    max_height = ground.max_height if np.isfinite(ground.max_height) else _HIGHEST
    distances, done = np.full(len(starts), np.nan), np.zeros(len(starts))
    active = np.arange(len(starts))
    while active.size:
        here = to_geodetic(origins[active] + done[active, None] * headings[active])
        clear = np.abs(here[:, 2]) - max_height
        done[active] += np.maximum(clear, 0)
        rays = active[(clear < _CHORD) & (done[active] < reach)]
        marks = np.minimum(done[rays, None] + _CHORD * np.arange(_CHORDS_AT_ONCE + 1), reach)
        points = to_geodetic(origins[rays, None] + marks[..., None] * headings[rays, None])
        shares = _cross_chords(ground, box, points[:, :-1].reshape(-1, 3), points[:, 1:].reshape(-1, 3))
        hits = marks[:, :-1] + shares.reshape(-1, _CHORDS_AT_ONCE) * np.diff(marks)
        distances[rays], done[rays] = np.fmin.reduce(hits, axis=1), marks[:, -1]
        active = active[np.isnan(distances[active]) & (done[active] < reach)]
    return distances, to_geodetic(origins + distances[:, None] * headings)


def _cross_chords(ground: GroundModel, box: Rect, starts: Floats, ends: Floats) -> Floats:
    """A chord over the antimeridian is tried from both sides.

    Chords overlap a little, so that a ray cannot slip through a seam that lies where one of them ends.
    """
    ends = ends - np.outer(np.round((ends[:, 0] - starts[:, 0]) / 360), [360, 0, 0])
    ends = starts + 1.001 * (ends - starts)
    shares = _cross(ground, box, starts, ends)
    over = np.abs(ends[:, 0]) > 180
    turn = np.outer(np.sign(ends[over, 0]), [360, 0, 0])
    shares[over] = np.fmin(shares[over], _cross(ground, box, starts[over] - turn, ends[over] - turn))
    return 1.001 * shares
