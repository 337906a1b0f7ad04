"""Draping: keeping the mesh within the bound of the bilinear ground along breaklines and boundaries."""

from collections.abc import Callable, Iterator

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.lines.crossings import find_crossings
from cook.lines.noding import lines_of, segments_of
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.meshing.source_steps import past_the_top
from cook.surface.areas import covers
from cook.surface.terrain import AROUND, BESIDE_A_BED
from cook.tiling import QUANT_MAX, Rect

# Fractions of the bound: how far the ground may stray from the chord between two probes of a line, and how
# far the mesh may stray from a probe.
_CHORD = 0.14
_LINE = 0.85

_MAX_HALVINGS = 16
_MAX_ROUNDS = 12
_PLAIN_ROUNDS = 3  # After so many, the misses of a boundary are surrounded with control points.


def probe_lines(tile: MeshInput, traces: Floats, bound: float, *, required: bool = True) -> ControlPoints:
    """Control points where segments cross a cell's side, and between those where the ground curves."""
    if not len(traces):
        return NO_POINTS
    segment, fraction = _cell_crossings(tile, traces)
    u, v = (traces[segment, k] + (traces[segment, k + 2] - traces[segment, k]) * fraction for k in (0, 1))
    points = np.array([u, v, tile.data_heights(*tile.rect.from_uv(u, v))])
    joined = np.flatnonzero(segment[1:] == segment[:-1])
    found, starts, ends = [points], points[:, joined], points[:, joined + 1]
    for halving in range(_MAX_HALVINGS):
        middles = (starts + ends) / 2
        chords, middles[2] = middles[2].copy(), tile.data_heights(*tile.rect.from_uv(*middles[:2]))
        bent = np.abs(middles[2] - chords) > _CHORD * bound
        bent |= halving == 0  # Always once, so that probes come close to any bed on the line.
        if len(tile.terrain.views) > 1:  # Find where the step between two sources ends.
            bent |= tile.in_step(*starts[:2]) != tile.in_step(*ends[:2])
        if not bent.any():
            break
        found.append(middles := middles[:, bent])
        starts, ends = np.hstack([starts[:, bent], middles]), np.hstack([middles, ends[:, bent]])
    u, v, heights = np.hstack(found)
    return _drape(tile, u, v, heights, bound, required)


def follow_lines(tile: MeshInput, traces: Floats, fitting: Fitting, *, required: bool = True) -> float:
    """Refine until the segments hold wherever they cross a mesh edge.

    Returns the largest error along the lines that are `required`, as a fraction of what is allowed.
    """
    if not len(traces):
        return 0.0
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        u, v = fitting.mesher.cross_edges(traces)
        bends = _drape(tile, u, v, tile.data_heights(*tile.rect.from_uv(u, v)), fitting.bound, required)
        missed = fitting.errors(bends) > bends.target
        if not (missed.any() and rounds_left):
            break
        added = bends.where(missed)
        fitting.add(added, NO_POINTS if required else past_the_top(tile, added))
        if not required and rounds_left < _MAX_ROUNDS - _PLAIN_ROUNDS:
            fitting.add(around(tile, added), around(tile, _between(tile, added, fitting.bound)))
        if not required and np.mean(fitting.errors(added) > added.target) > 0.5:
            hold_within_relief(fitting, added, lambda u, v: tile.data_heights(*tile.rect.from_uv(u, v)), 0.5)
            break  # Quantisation cannot follow the ground here, and more points would only multiply.
    probes = [each for each in (bends, *fitting.points) if each.on_line.all()]
    return max(((fitting.errors(each) / each.max_error).max(initial=0) for each in probes), default=0.0)


def _between(tile: MeshInput, points: ControlPoints, bound: float) -> ControlPoints:
    """Points halfway from each to the next. Beside a cliff, a vertex at a miss only moves it a unit along."""
    u, v = ((each[1:] + each[:-1]) / 2 for each in points[:2])
    return _drape(tile, u, v, tile.data_heights(*tile.rect.from_uv(u, v)), bound, required=False)


def around(tile: MeshInput, points: ControlPoints) -> ControlPoints:
    """Control points one unit from these, so that no steep triangle reaches them.

    Those that are off the data, or down a step between sources, keep their point's height.
    """
    u, v = (np.rint(points[axis] + AROUND[axis]).ravel() for axis in (0, 1))
    own, target = (np.resize(each, u.size) for each in (points.height, points.target))
    heights = tile.clipped_heights(*tile.rect.from_uv(u, v))
    heights = np.where(np.isnan(heights) | tile.in_step(u, v), own, heights)
    return ControlPoints.of(u, v, heights, target / 2).where(tile.is_inner(u, v))


def hold_within_relief(
    fitting: Fitting, points: ControlPoints, ground: Callable[[Floats, Floats], Floats], share: float
) -> None:
    """Require points to hold but for a `share` of the relief of the `ground` within one unit of them.

    The mesher gives up on a point that has no limit. It surrounds one that has with vertices, and a tighter
    limit would pull those off the ground.
    """
    u, v = points.u + AROUND[0], points.v + AROUND[1]
    heights = ground(u.ravel(), v.ravel()).reshape(u.shape)
    limit = points.target + (np.fmax.reduce(heights) - np.fmin.reduce(heights)) * share
    if (missed := fitting.errors(points) > limit).any():
        fitting.add(ControlPoints.of(points.u, points.v, points.height, limit, limit).where(missed))


def boundary_traces(tile: MeshInput) -> Floats:
    """In a leaf: the boundaries of its sources, holes and clip, as rows of u0, v0, u1, v1."""
    if tile.job.ground_bound == np.inf or not (tile.patch or tile.is_finest):
        return np.empty((0, 4))
    terrain, sides = tile.terrain, np.empty((0, 2, 2))
    if len(terrain.views) > 1 or (tile.tiling.is_globe and not covers(terrain.ground, tile.around)):
        sides = np.concatenate([sides, *_outlines(tile)])
    if len(sides) and terrain.kept is not None:
        sides = sides[shapely.intersects_xy(terrain.kept, *sides.mean(axis=1).T)]
    if len(sides) and not tile.tiling.is_globe:  # The others bound holes, and come below.
        sides = sides[shapely.intersects_xy(terrain.ground, *sides.mean(axis=1).T)]
    lines = [*shapely.linestrings(np.stack(tile.rect.to_uv(sides[..., 0], sides[..., 1]), axis=-1))]
    if tile.job.lines.ground is not None:
        lines.append(tile.job.lines.ground.boundary)
    elif tile.tiling.is_globe and terrain.kept is not None and not covers(terrain.kept, tile.around):
        kept = shapely.normalize(shapely.clip_by_rect(terrain.kept, *tile.around))
        lines.append(shapely.transform(kept.boundary, lambda p: np.column_stack(tile.rect.to_uv(*p.T))))
    inner = shapely.clip_by_rect(lines, 1, 1, QUANT_MAX - 1, QUANT_MAX - 1) if lines else lines
    return segments_of(lines_of(inner)) if lines else np.empty((0, 4))


def _outlines(tile: MeshInput) -> Iterator[Floats]:
    """`Patch.outlines` of the tile, a piece at a time if it is too large to read at once."""
    for piece in [tile.around] if tile.patch else tile.terrain.pieces(tile.around):
        sides = (tile.patch or tile.terrain.patch(piece)).outlines()
        starts, ends = sides[:, 0], sides[:, 1]
        yield sides[
            ((np.maximum(starts, ends) >= piece[:2]) & (np.minimum(starts, ends) <= piece[2:])).all(axis=1)
        ]


def _drape(
    tile: MeshInput, u: Floats, v: Floats, heights: Floats, bound: float, required: bool
) -> ControlPoints:
    """Control points on a line. There are none beside a bed, nor in the step between two sources."""
    draped = ~np.isnan(heights) & ~tile.terrain.near_bed(*tile.rect.from_uv(u, v), BESIDE_A_BED / 2)
    draped &= ~tile.in_step(u, v)
    max_error = _LINE * bound if required else np.inf
    on_constraint = required or tile.job.lines.ground is not None
    return ControlPoints.of(u, v, heights, _LINE * bound, max_error, on_constraint).where(draped)


def _cell_crossings(tile: MeshInput, traces: Floats) -> tuple[Ints, Floats]:
    """Each segment's ends and its crossings of any source's rows and columns, as its index and a fraction."""
    every = np.arange(len(traces))
    segments: list[Ints] = [every, every]
    fractions = [np.zeros(every.size), np.ones(every.size)]
    x, y = tile.rect.from_uv(traces[:, ::2].T, traces[:, 1::2].T)
    for view, (window, turn) in tile.terrain.parts(Rect(x.min(), y.min(), x.max(), y.max())):
        column, row = view.index(x, y, turn)
        for index, low, high in ((column, window.left, window.right), (row, window.top, window.bottom)):
            segment, fraction, _ = find_crossings(index[0], index[1], low, high)
            segments.append(segment)
            fractions.append(fraction)
    segment, fraction = np.concatenate(segments), np.concatenate(fractions)
    order = np.lexsort((fraction, segment))
    return segment[order], fraction[order]
