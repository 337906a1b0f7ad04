"""Holding a mesh to corridors' beds between their outlines and creases.

Those lines are chosen before any tile's height step is known, and leave some work where beds meet or warp.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.pipeline.demands import Demands
from cook.pipeline.fitting import Fitting
from cook.pipeline.site import Site
from cook.surface.beds import is_open_bed
from cook.tiling import LATTICE
from cook.tin.mesh import REMOVED

_TOLERANCE = 0.85  # Height steps at the probes. The rest is for what lies between them.
_MOST_ROUNDS = 40
_STRIP = 256  # Lattice units. Probes go strip by strip, so that the walk from one to the next is short.


def follow_beds(site: Site, fitting: Fitting) -> None:
    """Probe the mesh where it is on a bed, and refine it until no probe misses."""
    if not site.job.beds:
        return
    mesher = fitting.mesher
    probed, seated = mesher.snapshot()[:0], 0
    for _ in range(_MOST_ROUNDS):
        first, seated = seated, mesher.kinds.size
        _seat_vertices(site, fitting, first)
        doubted, probed = mesher.changed_since(probed), mesher.snapshot()
        if site.is_finest and (misses := _stray_triangles(site, fitting, doubted)).u.size:
            fitting.add(misses)
        elif seated == mesher.kinds.size:
            return


def _seat_vertices(site: Site, fitting: Fitting, first: int) -> None:
    """Give the bed's height to vertices on it or at its very edge, from `first` on: some have a sample's."""
    u, v, z = (column[first:] for column in fitting.mesher.vertices)
    inner = np.flatnonzero((fitting.mesher.kinds[first:] != REMOVED) & _is_inner(u, v))
    beds = (site.bed_heights(u[inner] + 0.0, v[inner] + 0.0) - fitting.low) / fitting.step
    if (off := np.abs(beds.clip(0, LATTICE) - z[inner]) > _TOLERANCE).any():
        z[inner[off]] = np.rint(beds[off].clip(0, LATTICE))
        fitting.aim_at(*fitting.demands)
        fitting.refine()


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
    return missed.where(is_open_bed(site.terrain, site.rect, missed.u, missed.v, fitting.step))


def _is_inner(u: Array, v: Array) -> Bools:
    """A tile's border is not its own to change."""
    return (u % LATTICE != 0) & (v % LATTICE != 0)


def _missed(fitting: Fitting, u: Floats, v: Floats, heights: Floats) -> Demands:
    wishes = Demands.of(u, v, heights, _TOLERANCE * fitting.step).where(~np.isnan(heights) & _is_inner(u, v))
    wishes = wishes.where(np.argsort(wishes.u // _STRIP * LATTICE + wishes.v, kind="stable"))
    return wishes.where(fitting.errors(wishes) > wishes.wish)
