"""Ray casting. Each ray becomes one segment in a local frame, or many short ones on the globe."""

import numpy as np

from cook.arrays import Floats
from cook.runtime.frame import ground_axes, to_geodetic
from cook.runtime.ground import GroundModel, along, clip_segments
from cook.tiling import Globe, Rect

_CHORD = 200.0  # Metres. In longitude, latitude and height, a ray this long bends by under a millimetre.
_CHORDS_AT_ONCE = 64
_HIGHEST = 50_000.0  # Metres from the ellipsoid that are searched if the ground's height range is unknown.


def cast(
    ground: GroundModel, box: Rect, origins: Floats, directions: Floats, reach: float
) -> tuple[Floats, Floats]:
    """The metres to each ray's first hit within `box`, and its x, height and z; NaN for a miss.

    Origins are rows of x, height and z, and directions are unit vectors in metres along those axes.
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
    enter, leave = clip_segments(starts, ends, low, high)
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
