"""Holding a mesh to corridors' beds between their outlines and creases.

Those lines are chosen before any tile's height step is known, and leave some work where beds meet or warp.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.pipeline.demands import Demands
from cook.pipeline.fitting import Fitting
from cook.pipeline.site import Site
from cook.surface.beds import is_open_bed
from cook.tiling import QUANT_MAX
from cook.tin.mesh import REMOVED

_TOLERANCE = 0.85  # Height steps at the probes. The rest is for what lies between them.
_MOST_ROUNDS = 40
_STRIP = 256  # Lattice units. Probes go strip by strip, so that the walk from one to the next is short.


def follow_beds(site: Site, fitting: Fitting) -> None:
    """Probe the mesh where it is on a bed, and refine it until no probe misses."""
    if not site.job.beds:
        return
    mesher = fitting.mesher
    probes, probed, seated = np.empty((3, 0)), mesher.snapshot()[:0], 0
    for _ in range(_MOST_ROUNDS):
        first, seated = seated, mesher.kinds.size
        _seat_vertices(site, fitting, first)
        if site.is_finest:
            probes = np.hstack([probes, _probe(site, fitting, mesher.changed_since(probed))])
            probed = mesher.snapshot()
            probes = _mend(site, fitting, probes)
        if seated == mesher.kinds.size and not (site.is_finest and mesher.changed_since(probed).any()):
            return


def _seat_vertices(site: Site, fitting: Fitting, first: int) -> None:
    """Give the bed's height to vertices on it or at its very edge, from `first` on: some have a sample's."""
    u, v, z = (column[first:] for column in fitting.mesher.vertices)
    inner = np.flatnonzero((fitting.mesher.kinds[first:] != REMOVED) & _is_inner(u, v))
    beds = (site.bed_heights(u[inner].astype(float), v[inner].astype(float)) - fitting.low) / fitting.step
    if (off := np.abs(beds.clip(0, QUANT_MAX) - z[inner]) > _TOLERANCE).any():
        z[inner[off]] = np.rint(beds[off].clip(0, QUANT_MAX))
        fitting.aim_at(*fitting.demands)
        fitting.refine()


def _probe(site: Site, fitting: Fitting, triangles: Bools) -> Floats:
    """The u, v and bed's height at the centres of triangles on a bed, and at the middles of their sides."""

    def on_a_bed(u: Floats, v: Floats) -> tuple[Floats, Bools]:
        heights = site.terrain.bed_heights(*site.rect.from_uv(u, v), 0)
        return np.array([u, v, heights])[:, (paved := ~np.isnan(heights))], paved

    u, v = (column[fitting.mesher.corners[triangles]] for column in fitting.mesher.vertices[:2])
    centres, paved = on_a_bed(np.rint(u.mean(axis=1)), np.rint(v.mean(axis=1)))
    u, v = (np.rint((each + np.roll(each, 1, axis=1)) / 2) for each in (u[paved], v[paved]))
    middles, _ = on_a_bed(*np.divmod(np.unique(u * 2**16 + v), 2**16))
    probes = np.hstack([centres, middles])
    probes = probes[:, _is_inner(probes[0], probes[1])]
    return probes[:, np.argsort(probes[0] // _STRIP * QUANT_MAX + probes[1], kind="stable")]


def _mend(site: Site, fitting: Fitting, probes: Floats) -> Floats:
    """Meet the probes that are missed. Returns the others, which that may have undone."""
    u, v, heights = probes
    wishes = Demands.of(u, v, heights, _TOLERANCE * fitting.step)
    missed = fitting.errors(wishes) > wishes.wish
    wishes = wishes.where(missed)
    wishes = wishes.where(is_open_bed(site.terrain, site.rect, wishes.u, wishes.v, fitting.step))
    if wishes.u.size:
        fitting.add(wishes)
    return probes[:, ~missed]


def _is_inner(u: Array, v: Array) -> Bools:
    """A tile's border is not its own to change."""
    return (u % QUANT_MAX != 0) & (v % QUANT_MAX != 0)
