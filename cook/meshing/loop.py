"""The mesher's one rule: measure, add what misses, and stop only when a whole measurement finds nothing."""

from collections.abc import Sequence

import numpy as np

from cook.meshing.fitting import Fitting
from cook.meshing.misses import Measure, Misses

_PLACES_A_UNIT = 8


class CannotFit(Exception):
    def __init__(self, fitting: Fitting, misses: Misses) -> None:
        self.fitting, self.misses = fitting, misses


def hold(fitting: Fitting, measures: Sequence[Measure]) -> None:
    """Refine until none of the `measures` finds a miss. Each is taken only once those before it hold.

    Every round must have added a vertex, or find a miss in a new place. A tile has only so many of both, so
    the loop ends: here, or in `CannotFit`.
    """
    tried: set[complex] = set()
    vertices = 0
    while misses := next(filter(None, (measure() for measure in measures)), None):
        places = set(np.rint(_PLACES_A_UNIT * (misses.points.u + 1j * misses.points.v)).tolist())
        if places <= tried and vertices == fitting.vertex_count:
            raise CannotFit(fitting, misses)
        tried |= places
        vertices = fitting.vertex_count
        fitting.add(misses.points, misses.support)
