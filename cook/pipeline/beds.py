"""Holding a mesh to corridors' beds between their outlines and creases.

Those lines are chosen before any tile's height step is known, and leave some work where beds meet or warp.
"""

import numpy as np

from cook.arrays import Bools, Floats
from cook.pipeline.demands import Demands
from cook.pipeline.fitting import Fitting
from cook.pipeline.site import Site
from cook.surface.beds import is_open_bed
from cook.tiling import LATTICE
from cook.tin.mesh import FREE, NONE, PINNED

_TOLERANCE = 0.85  # Height steps at the probes. The rest is for what lies between them.
_MOST_ROUNDS = 40
_STRIP = 256  # Lattice units. Probes go strip by strip, so that the walk from one to the next is short.


def follow_beds(site: Site, fitting: Fitting) -> None:
    """Probe the mesh where it is on a bed, and refine it until no probe misses."""
    if not site.job.beds:
        return
    mesher = fitting.mesher
    doubted = mesher.corners[:, 0] != NONE
    for _ in range(_MOST_ROUNDS):
        misses = [_stray_vertices(site, fitting, doubted)]
        if site.is_finest:
            misses.append(_stray_triangles(site, fitting, doubted))
        if not any(each.u.size for each in misses):
            return
        before = mesher.snapshot()
        fitting.add(*misses)
        doubted = mesher.changed_since(before)


def _stray_vertices(site: Site, fitting: Fitting, triangles: Bools) -> Demands:
    """Wishes for vertices on a bed, or at its very edge, whose heights were fitted to the samples."""
    mesher = fitting.mesher
    used = np.bincount(mesher.corners[triangles].ravel(), minlength=mesher.kinds.size) > 0
    loose = used & ((mesher.kinds == FREE) | (mesher.kinds == PINNED))
    u, v = (column[loose].astype(float) for column in mesher.vertices[:2])
    return _missed(fitting, u, v, site.bed_heights(u, v))


def _stray_triangles(site: Site, fitting: Fitting, triangles: Bools) -> Demands:
    """Wishes at the centres of triangles on a bed and the middles of their sides, which stray most."""

    def heights(u: Floats, v: Floats) -> Floats:
        return site.terrain.bed_heights(*site.rect.from_lattice(u, v), 0)

    u, v = (column[fitting.mesher.corners[triangles]] for column in fitting.mesher.vertices[:2])
    centres = np.rint([u.mean(axis=1), v.mean(axis=1)])
    paved = ~np.isnan(at_centres := heights(*centres))
    u, v = (np.rint((each + np.roll(each, 1, axis=1)) / 2) for each in (u[paved], v[paved]))
    middles = np.array(np.divmod(np.unique(u * 2**16 + v), 2**16))
    u, v = np.hstack([centres[:, paved], middles])
    missed = _missed(fitting, u, v, np.append(at_centres[paved], heights(*middles)))
    inner = (missed.u % LATTICE != 0) & (missed.v % LATTICE != 0)
    return missed.where(inner & is_open_bed(site.terrain, site.rect, missed.u, missed.v, fitting.step))


def _missed(fitting: Fitting, u: Floats, v: Floats, heights: Floats) -> Demands:
    wishes = Demands.of(u, v, heights, _TOLERANCE * fitting.step).where(~np.isnan(heights))
    wishes = wishes.where(np.argsort(wishes.u // _STRIP * LATTICE + wishes.v, kind="stable"))
    return wishes.where(fitting.errors(wishes) > wishes.wish)
