"""What the tiles must hold besides their own bound at the samples: the points, and the limit at each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cook.arrays import Bools, Floats, runs
from cook.surface.patch import Patch, Samples
from cook.surface.terrain import BESIDE_A_BED, Terrain
from cook.tiling import QUANT_MAX, Rect
from cook.verify.segments import along
from cook.verify.source import Reference

_PROBES_PER_CELL = 4  # Along a line.

MAX_ERROR = "max-error"  # The check of a bound given on the command line...
RECIPE = "recipe"  # ...and of one in the recipe, which ends as a note.


class Requirement(NamedTuple):
    """An error limit that applies to the tiles with fewer than `levels` finer levels under them."""

    check: str
    levels: float = math.inf
    limit: float | None = None  # The tile's own bound, if None.


SAMPLES = Requirement("error")
SPIKES = Requirement("spikes")
BOUNDARY = Requirement("boundary", 1)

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
    source: Reference, wanted: WantedBounds, patch: Patch, rect: Rect, samples: Samples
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
    segments, owners = source.clipped_lines.clipped(rect)
    kept = np.where(source.is_bed[owners], 0, source.levels[owners])
    for levels in np.unique(kept[kept > 0]):
        x, y = _probe(source.terrain, segments[kept == levels], rect)
        yield Requirement("breaklines", int(levels)), *_draped(source.terrain, patch, x, y)
    yield BOUNDARY, *_draped(source.terrain, patch, *_probe_boundaries(source, patch, rect))


def is_bilinear(terrain: Terrain, x: Floats, y: Floats) -> Bools:
    """Where the ground is the bilinear surface: not beside a bed, nor in the step between two sources."""
    return ~terrain.near_bed(x, y, BESIDE_A_BED) & ~terrain.in_step(x, y)


def _draped(terrain: Terrain, patch: Patch, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    heights = patch.heights(x, y)
    draped = np.isfinite(heights) & is_bilinear(terrain, x, y)
    return x[draped], y[draped], heights[draped]


def _probe_boundaries(source: Reference, patch: Patch, rect: Rect) -> tuple[Floats, Floats]:
    """Points in `rect` along the outermost samples of each source, and along holes and the clip."""
    sides = patch.outlines()
    fractions = np.linspace(0, 1, _PROBES_PER_CELL + 1)[:, None, None]
    x, y = (sides[:, 0] + (sides[:, 1] - sides[:, 0]) * fractions).reshape(-1, 2).T
    inside = (x >= rect.west) & (x <= rect.east) & (y >= rect.south) & (y <= rect.north)
    inside &= ~np.isnan(source.terrain.clipped(np.zeros(x.size), x, y))
    cut_x, cut_y = _probe(source.terrain, source.cuts.clipped(rect)[0], rect)
    return np.append(x[inside], cut_x), np.append(y[inside], cut_y)


def _probe(terrain: Terrain, segments: Floats, rect: Rect) -> tuple[Floats, Floats]:
    """Points along segments given in the u, v of `rect`: both ends, and several in every source cell."""
    cell = min((view.cell for view, _ in terrain.parts(rect)), key=math.prod)
    cells = np.abs(segments[:, 2:] - segments[:, :2]) / QUANT_MAX * (rect.width, rect.height) / cell
    steps = 1 + (_PROBES_PER_CELL * cells.max(axis=1)).astype(np.int64)
    owner, nth = runs(steps + 1)
    return rect.from_uv(*along(segments[owner], nth / steps[owner]))
