"""The samples under a tile, each form of them made only if the mesher asks for it."""

import numpy as np

from cook.arrays import Bools, Floats, Ints
from cook.lazy import lazy
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.input import MeshInput
from cook.surface.patch import Patch, Samples
from cook.tiling import QUANT_MAX
from cook.tin.grid import ON_THE_BORDER, Grid, make_grid


class TileSamples:
    def __init__(self, tile: MeshInput, patch: Patch) -> None:
        self._tile, self._patch = tile, patch
        self._by_bound: dict[float, ControlPoints] = {}
        self._windows = [
            (*np.atleast_2d(*tile.rect.to_uv(x, y)), heights) for x, y, heights, _ in patch.grids()
        ]

    @lazy
    def grid(self) -> Grid | None:
        """None unless they are one grid. Beside a constraint, they must be fitted together with its line."""
        tile = self._tile
        if tile.job.lines.segments.size or not self._patch.is_one_grid(tile.around):
            return None
        return make_grid(*self._windows[0])

    @property
    def count(self) -> int:
        return self.grid.size if self.grid else self._found.x.size

    @property
    def extremes(self) -> Floats:
        """Some heights, among which are the least and the greatest."""
        return np.array([self.grid.low, self.grid.high]) if self.grid else self._found.height

    def under(self, bound: float) -> ControlPoints:
        """The samples as control points."""
        if bound not in self._by_bound:
            self._by_bound[bound] = self._tile.controls(self._found, self._tile.around).under(bound)
        return self._by_bound[bound]

    @property
    def places(self) -> Ints:
        """Where in the `grid` each of the control points is."""
        return self._found.place

    def near_border(self) -> ControlPoints:
        """Those within two quantisation units of the border, on either side."""
        tile, halo = self._tile, 2 / min(self._tile.fractions)
        near = [(_near_ends(u, halo) | _near_ends(v, halo)).ravel() for u, v, _ in self._windows]
        if not any(map(np.count_nonzero, near)):
            return NO_POINTS
        found = self._patch.samples(tile.around, np.concatenate(near), find_level=tile.keeps_level)
        return tile.controls(found, tile.around)

    @lazy
    def _found(self) -> Samples:
        rect, share = self._tile.rect, ON_THE_BORDER / QUANT_MAX
        inside = rect.grown(share * rect.width, share * rect.height)
        return self._patch.samples(inside, find_level=self._tile.keeps_level)


def _near_ends(at: Floats, halo: float) -> Bools:
    return abs(abs(at - QUANT_MAX / 2) - QUANT_MAX / 2) <= halo
