"""Measuring, clipping and thinning lines. A line is an array of x, y and maybe a height."""

from itertools import pairwise

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.recipe.nearby import spans
from cook.recipe.space import TOUCH, Box, Space

_STRAIGHT = 2e-4  # Metres. A vertex this near the line through its neighbours is no corner.
_FAIR_ROUNDS = 16


def steps_of(start: Floats, end: Floats, space: Space) -> tuple[Floats, Floats]:
    """The metres along x and along y of each segment."""
    kx, ky = space.scale((start[:, 1] + end[:, 1]) / 2)
    return (end[:, 0] - start[:, 0]) * kx, (end[:, 1] - start[:, 1]) * ky


def lengths(line: Floats, space: Space) -> Floats:
    return np.hypot(*steps_of(line[:-1], line[1:], space))


def chainage(line: Floats, space: Space) -> Floats:
    """Metres along the line at each vertex."""
    return np.concatenate([[0], np.cumsum(lengths(line, space))])


def at_chainage(line: Floats, along: Floats, wanted: Floats) -> Floats:
    return np.column_stack([np.interp(wanted, along, values) for values in line.T])


def subdivided(along: Floats, longest: float) -> Floats:
    """Chainages, with more put evenly between any two that are over `longest` apart."""
    counts = np.concatenate([[0], np.cumsum(np.ceil(np.diff(along) / longest))])
    return np.interp(np.arange(counts[-1] + 1), counts, along)


def parts_within(line: Floats, box: Box, space: Space) -> list[Floats]:
    """The parts of a line that lie in a box and have any length, without repeated points."""
    parts = [line]
    if not box.holds(line[:, 0], line[:, 1]).all():
        start, end = line[:-1], line[1:]
        enter, leave, meets = spans(start, end, box)
        inside = np.flatnonzero(meets)
        runs = np.split(inside, np.flatnonzero((np.diff(inside) > 1) | (leave[inside[:-1]] < 1)) + 1)
        entries = start + np.minimum(enter, 1)[:, None] * (end - start)
        exits = end + (1 - np.maximum(leave, 0))[:, None] * (start - end)
        parts = [np.vstack([entries[run[0]], exits[run]]) for run in runs if run.size]
    return [part for part in (_without_stutter(part, space) for part in parts) if len(part) > 1]


def _without_stutter(line: Floats, space: Space) -> Floats:
    while not (moves := lengths(line, space) > TOUCH).all():
        line = line[np.append(True, moves)]
    return line


def joined(lines: list[Floats]) -> tuple[Floats, Ints]:
    """All vertices in one array, and the line that each is of."""
    return np.concatenate(lines), np.repeat(np.arange(len(lines)), [len(line) for line in lines])


def parted(points: Floats, owner: Ints) -> list[Floats]:
    """The inverse of `joined`."""
    ends = [0, *np.flatnonzero(np.diff(owner)) + 1, len(owner)]
    return [points[a:b] for a, b in pairwise(ends)]


def thinned(lines: list[Floats], tolerance: Floats, space: Space, keep: Bools | None = None) -> list[Floats]:
    """Lines with heights, less the vertices that are no corners and move the height by under its `tolerance`.

    It is Douglas and Peucker's method, on all lines at once. `keep` marks joined vertices that must stay.
    """
    points, owner = joined(lines)
    along = np.concatenate([chainage(line, space) for line in lines])
    scale = np.column_stack(np.broadcast_arrays(*space.scale(points[:, 1]), _STRAIGHT / tolerance[owner]))

    def error(i: Ints, a: Ints, b: Ints) -> Floats:
        t = (along[i] - along[a]) / np.maximum(along[b] - along[a], 1e-12)
        stray = points[i] - points[a] - t[:, None] * (points[b] - points[a])
        return np.abs(stray * scale[i]).max(axis=1)

    kept = (np.diff(owner, prepend=-1) != 0) | (np.diff(owner, append=-1) != 0)
    if keep is not None:
        kept |= keep
    doubtful = np.flatnonzero(~kept)
    kept[doubtful] = error(doubtful, doubtful - 1, doubtful + 1) > _STRAIGHT
    rounds = 0
    while (doubtful := doubtful[~kept[doubtful]]).size:
        ends = np.flatnonzero(kept)
        span = np.searchsorted(ends, doubtful)
        errors = error(doubtful, ends[span - 1], ends[span])
        order = np.lexsort((errors, span))
        worst = order[np.diff(span[order], append=-1) != 0]
        worst = worst[errors[worst] > _STRAIGHT]
        middles = (ends[span[worst] - 1] + ends[span[worst]]) // 2  # These bound the rounds on a staircase.
        kept[doubtful[worst] if (rounds := rounds + 1) <= _FAIR_ROUNDS else middles] = True
        doubtful = doubtful[np.isin(span, span[worst])]
    return parted(points[kept], owner[kept])
