"""A tile's first mesh: as few triangles as its effort can find for its control points.

Nothing here is a promise. The mesh is measured afterwards, and mended where it misses.
"""

import numpy as np
import shapely

from cook.arrays import Floats
from cook.lod.quadtree import height_range
from cook.meshing.block_errors import BlockErrors
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.effort import EFFORTS, Effort
from cook.meshing.fitting import Fitting
from cook.meshing.initial import InitialTriangulation
from cook.meshing.input import MeshInput
from cook.meshing.lines import profile
from cook.meshing.loop import hold
from cook.meshing.misses import AIM, GroundErrors, SampleErrors
from cook.tiling import QUANT_MAX
from cook.tin.mesh import PINNED

_CHORD = 0.14  # Of the bound: how far the ground may stray between two control points of a line.
_MAX_GROWTH = 1.3  # If the samples enlarge the overview's mesh by this factor, it is decimated again.
_DENSE = 16  # Samples a vertex. With more, relocation costs a coarse tile too much, as each trial scans them.
_CORNERS_FIRST = 0.3  # Of the bound: how closely a survey's vertices are fitted before its lines.
_SPIKE = 0.92  # Of the bound. The rest is for the ground between the nodes that decimation knows.
_SPIKE_PASSES = 2


def first_fit(
    tile: MeshInput, initial: InitialTriangulation, bound: float, span: Floats
) -> tuple[Fitting, SampleErrors | BlockErrors]:
    """Also returns what measures it at its samples. Its range of heights is to hold the `span`."""
    effort = EFFORTS[tile.job.effort]
    if tile.block:
        overview = _overview_points(tile, bound)
        fitting, others = _start(tile, initial, bound, [span, height_range(tile.block), overview.height])
        fitting.seed(overview, *others)
        return fitting, _fit_block(tile, fitting, effort.without_relocation)

    samples = tile.samples.inside.under(bound)
    fitting, others = _start(tile, initial, bound, [span, samples.height])
    if len(tile.survey_lines) > samples.u.size:
        # The lines bend only at samples, so a mesh that fits those closely needs few vertices between.
        fitting.seed(samples)
        fitting.mesher.refine(_CORNERS_FIRST if effort.passes else 1.0)
        fitting.set_points(samples, *others)
    else:
        fitting.seed(samples, *others)
    if effort.relocates and samples.u.size > 2 * tile.cells**2:
        fitting.mesher.refine(effort.loose)
        effort = effort if samples.u.size < _DENSE * fitting.vertex_count else effort.without_relocation
    if effort.relocates and samples.u.size:
        _prevent_spikes(tile, fitting)
    fitting.simplify(effort)
    if effort.relocates:
        _decimate_without_spikes(tile, fitting, effort)
    misses = fitting.lower_rms(samples.u.size) if effort.passes else None
    return fitting, SampleErrors(fitting, samples, misses)


def _start(
    tile: MeshInput, initial: InitialTriangulation, bound: float, heights: list[Floats]
) -> tuple[Fitting, list[ControlPoints]]:
    """A fitting whose range holds the `heights`, and the control points that are not samples."""
    nodes, on_lines = tile.nodes, _line_points(tile, bound)
    heights = [*heights, nodes.height, *(each.height for each in on_lines)]
    fitting = Fitting(initial.points, initial.segments, heights, bound)
    others = [*on_lines, _pinned_points(tile, initial, fitting)]
    if nodes.u.size:
        others.append(ControlPoints.of(*nodes[:3], tile.node_bound(bound, fitting.step) + nodes.slack))
    return fitting, others


def _fit_block(tile: MeshInput, fitting: Fitting, effort: Effort) -> BlockErrors:
    """Fit the overview grid. Of the samples, only those that the mesh then misses become control points."""
    fitting.simplify(effort)
    count, errors = fitting.vertex_count, BlockErrors(tile, fitting)
    hold(fitting, tile.ground, [errors.misses])
    if fitting.vertex_count > _MAX_GROWTH * count:
        fitting.decimate(effort.passes)
    return errors


def _prevent_spikes(tile: MeshInput, fitting: Fitting) -> None:
    """Have decimation keep the vertices that it moves near the ground, which no sample may see."""
    steps = np.linspace(0, QUANT_MAX, 2 * tile.cells + 1)
    ground = tile.kept_heights(*tile.rect.from_uv(steps, steps[:, None]))
    fitting.mesher.set_ground((ground - fitting.low) / fitting.step, _SPIKE * fitting.bound / fitting.step)


def _decimate_without_spikes(tile: MeshInput, fitting: Fitting, effort: Effort) -> None:
    """Bringing a relocated vertex back to the ground takes more, some of which can then be removed."""
    for _ in range(_SPIKE_PASSES):
        if spikes := GroundErrors(tile, fitting, NO_POINTS).vertices():
            fitting.add(spikes.points)
            fitting.decimate(effort.without_relocation.passes)


def _overview_points(tile: MeshInput, bound: float) -> ControlPoints:
    """The inner nodes of the overview grid that are on the data."""
    u, v = (
        np.arange(1, tile.cells * share - 0.01) * (QUANT_MAX / tile.cells / share) for share in tile.fractions
    )
    nodes = tile.overview[2:, 2:][: v.size, : u.size].flatten()
    points = ControlPoints.of(np.tile(u, v.size), np.repeat(v, u.size), nodes, AIM * bound)
    return points.where(~gaps) if (gaps := np.isnan(nodes)).any() else points


def _line_points(tile: MeshInput, bound: float) -> list[ControlPoints]:
    """Along the lines that the tile must hold, and along the holes of a tile that has children."""
    positions = [(profile(tile.ground, pieces, _CHORD * bound), fixed) for pieces, fixed in tile.lines]
    if tile.job.lines.ground is not None and not tile.is_leaf:
        outline = shapely.segmentize(tile.job.lines.ground.boundary, QUANT_MAX / tile.cells)
        points = shapely.get_coordinates(outline)
        positions.append((points[((points >= 1) & (points <= QUANT_MAX - 1)).all(axis=1)].T, True))
    return [
        ControlPoints.of(u, v, tile.ground.at(u, v).height, AIM * bound, on_line=constrained)
        for (u, v), constrained in positions
    ]


def _pinned_points(tile: MeshInput, initial: InitialTriangulation, fitting: Fitting) -> ControlPoints:
    """These keep the pinned vertices near the ground when their heights are optimised."""
    if not (pinned := (initial.points[:, 3] == PINNED).nonzero()[0]).size:
        return NO_POINTS
    u, v = initial.points[pinned, 0], initial.points[pinned, 1]
    ground = tile.ground.at(u, v)
    return ControlPoints.of(u, v, ground.height, tile.tolerances(u, v, ground, fitting.bound, fitting.step))
