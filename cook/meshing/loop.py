"""The mesher's one rule: measure, add what misses, and stop only when a whole measurement finds nothing."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cook.arrays import Array
from cook.meshing.fitting import Fitting
from cook.meshing.input import is_inner
from cook.meshing.misses import Measure, Misses
from cook.surface.ground import TileGround
from cook.tiling import QUANT_MAX

_PLACES_A_UNIT = 8
_AROUND = np.array([u + 1j * v for u in range(-1, 3) for v in range(-1, 3)])


class CannotFit(Exception):
    def __init__(self, fitting: Fitting, misses: Misses) -> None:
        self.fitting, self.misses = fitting, misses


def hold(fitting: Fitting, ground: TileGround, measures: Sequence[Measure]) -> None:
    """Refine until none of the `measures` finds a miss. Each is taken only once those before it hold.

    Every round must have added a vertex, or find a miss in a place not yet tried twice. A tile has only so
    many of both, so the loop ends: here, or in `CannotFit`.
    """
    tries: Counter[complex] = Counter()
    vertices = 0
    while misses := next(filter(None, (measure() for measure in measures)), None):
        places = set(np.rint(_PLACES_A_UNIT * (misses.points.u + 1j * misses.points.v)).tolist())
        if vertices == fitting.vertex_count and all(tries[place] >= 2 for place in places):
            raise CannotFit(fitting, misses)
        vertices = fitting.vertex_count
        if again := [place / _PLACES_A_UNIT for place in places if tries[place]]:
            _return_to_ground(fitting, ground, np.array(again))
        tries.update(places)
        fitting.add(misses.points, misses.support)


def _return_to_ground(fitting: Fitting, ground: TileGround, places: Array) -> None:
    """Put the inner vertices within two units of some places, given as u + iv, back on the ground.

    Fitting one point can pull them off it, and so spoil the next. On it, they hold all but samples.
    """
    u, v, z = fitting.mesher.vertices
    near = np.isin(u + 1j * v, np.floor(places.real)[:, None] + 1j * np.floor(places.imag)[:, None] + _AROUND)
    near &= is_inner(u, v)
    heights = ground.at(u[near].astype(float), v[near].astype(float)).height
    z[near] = np.rint((heights - fitting.low) / fitting.step).clip(0, QUANT_MAX)
