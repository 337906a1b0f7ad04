"""The vertices on a tile's border.

Two neighbours never talk. Each computes their shared edge from the same data, by the same arithmetic. All
here is a function of the edge and what lies within one lattice unit of it, and never of the side that asks.
"""

import math
from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.pipeline.curvature import longest_step
from cook.pipeline.demands import EXACT, Demands
from cook.pipeline.draping import probe_lines
from cook.pipeline.effort import EFFORTS
from cook.pipeline.materials import border_points
from cook.pipeline.site import Site
from cook.tiling import QUANT_MAX, Rect
from cook.tin.profile import simplify_profile

# Shares of the bound. What an edge leaves is for quantising, which each side does in its own way. Where it
# can, it leaves more: else it shows as a crease, and costs the tiles more vertices than it saves.
_COARSE_SHARE = 7 / 8
_FINEST_SHARE = 0.7
_PROBE_SHARE = 0.6

_REACH = 1.0007  # Lattice units. No usual spacing puts a sample just here, where rounding would decide.
_CORNERS = np.array([0, QUANT_MAX])


class Heights(NamedTuple):
    along: Floats
    height: Floats
    tolerance: Floats


_NO_HEIGHTS = Heights(np.empty(0), np.empty(0), np.empty(0))


class Edge:
    """One of `SIDES`. Places `along` it are u or v."""

    def __init__(self, site: Site, side: int) -> None:
        self._site, self._bound = site, site.job.edge_bounds[side]
        self._across, self._along = side % 2, 1 - side % 2  # Axes.
        self._at = 0 if side < 2 else QUANT_MAX
        self._longest = longest_step(site.tiling, site.tile.level, self._bound)
        corners = list(site.rect)
        corners[self._across] = corners[self._across + 2] = site.rect[side]
        self._rect = Rect(*corners)

    def vertices(self, samples: Demands | None) -> Floats:
        """Rows of u, v and height. `samples` are those near the tile's border, if it has read them."""
        site, stops = self._site, self._stops()
        near = self._near(samples) if samples else self._read()
        probes = self._probes(near.along)
        ground = site.ground(*self._places(np.concatenate([stops, probes])))
        wishes = Heights(
            probes, ground.height[stops.size :], ground.tolerance(_PROBE_SHARE * self._bound)[stops.size :]
        )
        along, height, tolerance = map(np.concatenate, zip(near, wishes, self._under_lines(), strict=True))
        give = (
            EFFORTS[site.terrain.asset.recipe.mesh.effort].give
            * tolerance
            * (tolerance > EXACT * self._bound)
        )
        fixed = stops, ground.height[: stops.size]
        places, height = simplify_profile(along, height, tolerance, *fixed, give, self._longest)
        return np.column_stack([*self._places(places), height])

    def _places(self, along: Array) -> tuple[Floats, Floats]:
        at, places = np.full(along.size, float(self._at)), along.astype(float)
        return (places, at) if self._across else (at, places)

    def _stops(self) -> Ints:
        """Where there must be a vertex: at corners, lines, and the borders between materials."""
        site = self._site
        ends = site.job.lines.segments.reshape(-1, 2)
        painted = site.is_finest and site.kitchen.has_materials
        if not (painted or ends.size):
            return _CORNERS
        stops = [_CORNERS, ends[ends[:, self._across] == self._at, self._along]]
        if painted:
            places = site.rect.to_uv(*border_points(site.terrain, self._rect))
            stops.append(np.rint(places[self._along]).astype(np.int64))
        return np.unique(np.clip(np.concatenate(stops), 0, QUANT_MAX))

    def _read(self) -> Heights:
        site = self._site
        pieces = site.terrain.pieces(self._rect.grown(2 * site.unit[0], 2 * site.unit[1]))
        found = _NO_HEIGHTS
        for piece in pieces:
            more = self._near(site.samples(piece))
            found = self._reduced(Heights(*map(np.concatenate, zip(found, more, strict=True))))
        return found

    def _near(self, samples: Demands) -> Heights:
        """The samples that the edge answers for: no vertex of either tile can come between."""
        reach = _REACH / self._site.shares[self._across]
        near = (np.abs(samples[self._across] - self._at) <= reach).nonzero()[0]
        along = samples[self._along][near]
        if not (near := near[(along >= 0) & (along <= QUANT_MAX)]).size:
            return _NO_HEIGHTS
        return self._reduced(self._heights(samples.where(near).under(self._bound)))

    def _heights(self, demands: Demands) -> Heights:
        share = _FINEST_SHARE if self._site.is_finest else _COARSE_SHARE
        return Heights(demands[self._along], demands.height, np.full(demands.u.size, demands.wish * share))

    def _reduced(self, heights: Heights) -> Heights:
        """On a coarse level, only the highest and lowest of each lattice unit: there may be millions."""
        if self._site.is_finest or not heights.along.size:
            return heights
        units = np.floor(heights.along)
        order = np.lexsort((heights.along, heights.height, units))
        change = np.diff(units[order]) != 0
        order = order[np.append(True, change) | np.append(change, True)]
        return Heights(*(column[order] for column in heights))

    def _probes(self, samples: Floats) -> Floats:
        """Places that keep the edge on the ground where no sample does."""
        site = self._site
        count = math.ceil(site.cells * site.shares[self._along] - 1e-6)
        count = max(count, math.ceil(4 * QUANT_MAX / self._longest) if self._longest < QUANT_MAX else 1)
        free = np.ones(count + 1, bool)
        free[np.rint(samples * (count / QUANT_MAX)).astype(np.int64)] = False
        return np.rint(np.flatnonzero(free) * (QUANT_MAX / count))

    def _under_lines(self) -> Heights:
        """The ground on the edge, wherever a breakline runs within a unit of it."""
        if not len(traces := self._site.job.lines.traces):
            return _NO_HEIGHTS
        across, along = traces[:, self._across :: 2] - self._at, traces[:, self._along :: 2]
        near = (np.abs(across).min(axis=1) < 1) & (along.max(axis=1) > 0) & (along.min(axis=1) < QUANT_MAX)
        across, along = across[near], along[near]
        with np.errstate(divide="ignore", invalid="ignore"):
            slant = np.diff(along) / np.diff(across)
            cut = np.where(np.abs(across) > 1, along + (np.clip(across, -1, 1) - across) * slant, along)
        traces = np.full((len(cut), 4), float(self._at))
        traces[:, self._along :: 2] = np.clip(cut, 0, QUANT_MAX)
        return self._heights(probe_lines(self._site, traces[np.abs(cut[:, 1] - cut[:, 0]) > 2], self._bound))
