"""Reprojects lines into an asset's coordinates."""

import numpy as np

from cook.arrays import Bools, Floats, Ints, runs
from cook.editing.space import Space, known_crs
from cook.errors import InputError

_MAX_DEVIATION = 1e-3  # Metres by which a segment may stray from where it runs in its own CRS.
_MOST_PARTS = 256  # Of one segment.


def reproject(lines: list[Floats], crs: str, space: Space, labels: list[str]) -> list[Floats]:
    """Return `lines`, given in `crs`, in the asset's coordinates. Errors name a line by its label."""
    crs = known_crs(crs)
    owner: Ints = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    given = np.zeros((len(owner), 3))
    given[:, :2] = np.concatenate([line[:, :2] for line in lines])
    given[:, 2] = np.concatenate([line[:, -1] for line in lines])  # Dropped again where it is no height.

    def refuse(wrong: Bools, cause: str) -> None:
        if wrong.any():
            raise InputError(f"{labels[owner[wrong][0]]}: {given[wrong][0, :2].tolist()} {cause}")

    if turn := Space(crs).turn:
        implausible = (np.abs(given[:, 0]) > 2 * turn) | (np.abs(given[:, 1]) > 0.26 * turn)
        refuse(implausible, "is no longitude and latitude; if it is in another CRS, name that with `crs`")
    if crs != space.crs:
        given, owner = _subdivided(given, owner, crs, space)
    x, y = space.adopt(given[:, 0], given[:, 1], crs)
    refuse(np.isnan(x), "lies outside what the terrain's CRS maps")
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    if space.turn:  # Shift each line by whole turns, keeping its longitudes continuous.
        own = given[:, 0] * (space.turn / turn) if turn else np.unwrap(x, period=space.turn)
        turns = np.round((x - own) / space.turn)
        x = x - space.turn * (turns - turns[first][owner])
        middles = (np.minimum.reduceat(x, first) + np.maximum.reduceat(x, first)) / 2
        x = x + space.turns_to_middle(middles)[owner]
    parts = np.split(np.column_stack([x, y, given[:, 2]]), first[1:])
    return [part[:, : line.shape[1]] for part, line in zip(parts, lines, strict=True)]


def _subdivided(points: Floats, owner: Ints, crs: str, space: Space) -> tuple[Floats, Ints]:
    """Add vertices to long segments, so that they stay straight in `crs` after reprojection."""
    steps = np.diff(points, axis=0, append=points[-1:]) * (np.diff(owner, append=-1) == 0)[:, None]
    xy = points + steps * np.array([0, 0.5, 1])[:, None, None]
    x, y = space.adopt(xy[..., 0], xy[..., 1], crs)
    dx, dy = (values[0] - 2 * values[1] + values[2] for values in (x, y))
    dx = dx - space.turn * np.round(dx / space.turn) if space.turn else dx
    kx, ky = space.scale(y[1])
    deviation = np.nan_to_num(np.hypot(dx * kx, dy * ky) / 2)
    parts = np.clip(np.ceil(np.sqrt(deviation / _MAX_DEVIATION)), 1, _MOST_PARTS).astype(np.intp)
    vertex, nth = runs(parts)
    return points[vertex] + steps[vertex] * (nth / parts[vertex])[:, None], owner[vertex]
