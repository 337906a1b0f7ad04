"""Three ways to fit a tile, by how many samples lie under it.

A finest tile is fitted to its samples. A coarser one is fitted to a sketch first, which is far less to scan,
and then to its samples. One with too many to read is fitted to a sketch, and then proved.
"""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.pipeline.beds import follow_beds
from cook.pipeline.demands import Demands
from cook.pipeline.draping import follow_lines, probe_lines
from cook.pipeline.effort import EFFORTS, Effort
from cook.pipeline.fitting import Fitting, rms
from cook.pipeline.probes import probe_gaps, probe_rims, sketch
from cook.pipeline.proof import Proof
from cook.pipeline.site import Site
from cook.pipeline.skeleton import Skeleton
from cook.pipeline.summary import height_range
from cook.surface.terrain import BESIDE_A_BED
from cook.tin.mesh import FREE
from cook.tin.samples import MARGIN

_FAITHFUL = 8  # Nodes a vertex. With fewer, a sketch misses too much for thinning to rely on it.
_MISLED = 2.3  # So did one whose mesh the samples enlarge by this factor.
_DENSE = 16  # Samples a vertex. With more, slides cost too much: every trial scans them.
_SPIKE = 2.5  # Bounds.
_MOST_ROUNDS = 12


class Figures(NamedTuple):
    error: float  # At most, over the samples.
    rms: float
    excess: float  # The largest error as a share of its promise: over 1 if the tile cannot hold its bound.


def fit(
    site: Site, skeleton: Skeleton, samples: Demands, traces: Floats, bound: float
) -> tuple[Fitting, Figures]:
    """`samples` are the tile's, unless it has a summary. `traces` are its breaklines."""
    effort, samples = EFFORTS[site.terrain.asset.recipe.mesh.effort], samples.under(bound)
    coarse = site.summary is not None or samples.u.size > 2 * site.cells**2
    first = sketch(site, bound, 1 if site.summary or effort.passes else 2) if coarse else samples
    others = [probe_lines(site, traces, bound), probe_rims(site, bound), probe_gaps(site, first, bound)]
    others.append(skeleton.wishes(site, bound))
    heights = [first.height, *(each.height for each in others)]
    if coarse:
        heights.append(height_range(site.summary) if site.summary else samples.height)
    fitting = Fitting(*skeleton, heights, bound)
    fitting.aim_at(first, *others)

    if site.summary:
        fitting.simplify(effort.on_a_sketch)
        sketched = fitting.vertex_count
        figures = _prove(site, traces, fitting, first)
        if not (effort.passes and fitting.vertex_count > _MISLED * sketched):
            return fitting, figures
        fitting.simplify(effort.on_a_sketch)  # Now with the samples that matter.
        return fitting, _prove(site, traces, fitting, first)
    if coarse:
        _fit_by_sketch(fitting, effort, samples, others)
    elif fitting.simplify(effort):
        _blunt_spikes(site, fitting)
    if effort.passes:
        fitting.smooth(samples.u.size)
    follow_beds(site, fitting)
    on_lines = follow_lines(site, traces, fitting)
    figures = _measure(fitting, samples)
    return fitting, figures._replace(excess=max(figures.excess, on_lines))


def _fit_by_sketch(fitting: Fitting, effort: Effort, samples: Demands, others: list[Demands]) -> None:
    fitting.refine()
    if fitting.mesher.tolerances.size < _FAITHFUL * fitting.vertex_count:
        fitting.aim_at(samples, *others)
        fitting.simplify(effort if samples.u.size < _DENSE * fitting.vertex_count else effort.on_a_sketch)
        return
    if effort.passes:
        fitting.simplify(effort.on_a_sketch)
    sketched = fitting.vertex_count
    fitting.aim_at(samples, *others)
    fitting.refine()
    if effort.passes and fitting.vertex_count > _MISLED * sketched:
        fitting.simplify(effort.on_a_sketch)


def _blunt_spikes(site: Site, fitting: Fitting) -> None:
    """A vertex that has slid between the samples can stand far off the ground, unseen by any of them."""
    free = fitting.mesher.kinds == FREE
    u, v, z = (column[free].astype(float) for column in fitting.mesher.vertices)
    x, y = site.rect.from_uv(u, v)
    ground = site.data_heights(x, y)
    spikes = np.flatnonzero(np.abs(fitting.low + z * fitting.step - ground) > _SPIKE * fitting.bound)
    spikes = spikes[~site.terrain.near_bed(x[spikes], y[spikes], BESIDE_A_BED)]
    if spikes.size:
        fitting.add(Demands.of(u[spikes], v[spikes], ground[spikes], _SPIKE * fitting.bound))


def _measure(fitting: Fitting, samples: Demands) -> Figures:
    """The mesher's own measure is good for all but the worst samples, which are measured exactly."""
    misses = fitting.misses()[: samples.u.size]
    limits = np.minimum(samples.promise, misses.max(initial=0)) - 2 * MARGIN * fitting.step
    worst = samples.where(np.flatnonzero(misses > limits))
    errors = fitting.errors(worst)
    error = float(errors.max(initial=0))
    return Figures(error, min(rms(misses), error), (errors / worst.promise).max(initial=0))


def _prove(site: Site, traces: Floats, fitting: Fitting, nodes: Demands) -> Figures:
    """Samples and lines take turns, since mending either may undo the other. The RMS is the sketch's."""
    for turn in range(_MOST_ROUNDS):
        proof = Proof(site, fitting)
        proof.run()
        before = fitting.mesher.snapshot()
        if not turn:  # Where a bed and a sample cannot both be held, the sample has the last word.
            follow_beds(site, fitting)
        excess = max(proof.excess, follow_lines(site, traces, fitting))
        if not fitting.mesher.changed_since(before).any():
            return Figures(float(proof.ceiling), min(rms(fitting.errors(nodes)), proof.ceiling), excess)
    return Figures(np.inf, np.inf, 2.0)  # They never settled, so nothing is proved: try twice the bound.
