"""What the tiles must hold besides their own bound at the samples: the points, and the limit at each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.surface.patch import Samples
from cook.surface.terrain import Terrain
from cook.tiling import Rect
from cook.verify.source import Reference

MAX_ERROR = "max-error"  # The check of a bound given on the command line...
RECIPE = "recipe"  # ...and of one in the recipe, which ends as a note.


class Requirement(NamedTuple):
    """An error limit that applies to the tiles with fewer than `levels` finer levels under them."""

    check: str
    levels: float = math.inf
    limit: float | None = None  # The tile's own bound, if None.


SAMPLES = Requirement("error")

WantedBounds = dict[Requirement, list[int]]  # The sources that each applies to.


def wanted_bounds(terrain: Terrain, max_error: float | None, settings: frozenset[str]) -> WantedBounds:
    """The bounds on the finest level that the user asks for. `settings` are the keys that `--set` gave."""
    wanted = defaultdict(list)
    for index, layer in enumerate(terrain.asset.layers):
        if limit := layer.max_error or terrain.asset.recipe.mesh.max_error:
            given = ("source.max_error" if layer.max_error else "mesh.max_error") in settings
            wanted[Requirement(MAX_ERROR if given else RECIPE, 1, limit)].append(index)
    if max_error is not None:
        wanted[Requirement(MAX_ERROR, 1, max_error)] = list(range(len(terrain.views)))
    return wanted


def requirements(
    source: Reference, wanted: WantedBounds, rect: Rect, samples: Samples
) -> Iterator[tuple[Requirement, Floats, Floats, Floats]]:
    """Each requirement on a piece, with the x, y and source height of the points it applies to."""
    for required, sources in wanted.items():
        chosen = (
            samples
            if len(sources) == len(source.terrain.views)
            else samples.where(np.isin(samples.source, sources))
        )
        yield required, *chosen[:3]
    if source.terrain.zones:
        limits = source.refined(samples.x, samples.y, rect)
        for limit in np.unique(limits[np.isfinite(limits)]):
            yield Requirement("refine", 1, float(limit)), *samples.where(limits == limit)[:3]
