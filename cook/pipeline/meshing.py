"""From a site to a mesh that is ready to write."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Ints
from cook.pipeline.demands import NO_DEMANDS, Demands
from cook.pipeline.holes import measure_triangles, on_ground, speck
from cook.pipeline.site import Site
from cook.pipeline.skeleton import build_skeleton, within_tile
from cook.pipeline.strategy import Figures, fit
from cook.tiling import QUANT_MAX
from cook.tin.mesh import PINNED

_ON_THE_BORDER = 1e-4  # Lattice units: a sample this near belongs to both tiles.
_MISREAD_COUNT = 65536  # Of vertices: CesiumJS takes the wrong index width.


class Mesh(NamedTuple):
    """A finished tile's geometry, in the order to write it."""

    u: Ints
    v: Ints
    z: Ints
    triangles: Ints
    low: float
    high: float
    bound: float
    figures: Figures


class TileMesher:
    """Meshes one tile, again and again if its bound must be raised. Its border stays the same."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._samples, border = _read(site) if site.patch else (NO_DEMANDS, None)
        self._skeleton = build_skeleton(site, border)
        self._traces = within_tile(site.job.lines.traces)
        self._ground = site.job.lines.ground

    def mesh(self, bound: float) -> Mesh:
        fitting, figures = fit(self._site, self._skeleton, self._samples, self._traces, bound)
        mesher = fitting.mesher
        if not (wanted := on_ground(mesher, self._ground)).any():
            self._leave_a_speck()
            return self.mesh(bound)
        vertices, triangles = mesher.write_out(wanted)
        u, v, z = (column[vertices].astype(np.int64) for column in mesher.vertices)
        if vertices.size == _MISREAD_COUNT:
            centres, widths = measure_triangles(u, v, triangles)
            self._skeleton = self._skeleton.with_points(
                self._site, np.rint([centres[widths.argmax()]]), PINNED
            )
            return self.mesh(bound)
        return Mesh(u, v, z, triangles, fitting.low, fitting.high, bound, figures)

    def _leave_a_speck(self) -> None:
        """Snapping has left no ground. Finer tiles need this one above them, so it gets one triangle."""
        corners = speck(self._ground)
        sides = np.hstack([corners, np.roll(corners, 1, axis=0)])
        self._skeleton = self._skeleton.border().with_lines(self._site, sides)
        self._traces, self._ground = self._traces[:0], shapely.Polygon(corners)


def _read(site: Site) -> tuple[Demands, Demands]:
    """The samples in the tile, and those near its border on either side."""
    samples = site.samples(site.around)
    u, v, reach = samples.u, samples.v, 2 / min(site.shares)
    near = np.flatnonzero((u < reach) | (v < reach) | (u > QUANT_MAX - reach) | (v > QUANT_MAX - reach))
    border = samples.where(near)
    outside = (
        np.maximum(np.abs(border.u - QUANT_MAX / 2), np.abs(border.v - QUANT_MAX / 2))
        > QUANT_MAX / 2 + _ON_THE_BORDER
    )
    return samples.where(np.delete(np.arange(u.size), near[outside])) if outside.any() else samples, border
