"""The vertices on a tile's border.

Two neighbouring tiles each compute their shared edge, from the same data and by the same arithmetic. So each
side must depend only on its settings and on what lies within one quantisation unit of it, never on the tile
that asks.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cook.arrays import Floats
from cook.lod.curvature import even_steps
from cook.meshing import profile
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.edge import Edge
from cook.meshing.effort import EFFORTS
from cook.meshing.input import MeshInput
from cook.meshing.profile import CORNERS, NO_PROFILE, Profile, on_border, side_of, to_places, to_uv
from cook.surface.ground import BED, FALLOFF, GroundPoints, TileGround
from cook.surface.paint_borders import border_points
from cook.tiling import QUANT_MAX
from cook.tin.polylines import STRIDE, simplify_polylines


class SimplifiedBorder(NamedTuple):
    places: Floats  # Of its vertices, in rising order.
    heights: Floats
    promise: ControlPoints  # What it must hold where the pyramid's depth changes.


def simplify_border(tile: MeshInput) -> SimplifiedBorder:
    edges = [Edge(tile, side) for side in range(4)]
    fixed = _fixed_places(tile, edges)
    if tile.flat_height is None:
        fixed_heights, followed, promise = _survey(tile, edges, fixed)
    else:
        fixed_heights, followed, promise = np.full(fixed.size, tile.flat_height), NO_PROFILE, NO_POINTS
    for edge in edges:
        if edge.joins_base:
            fixed, fixed_heights = edge.join_base(fixed, fixed_heights)

    freedom = followed.freedom * EFFORTS[tile.job.effort].freedom
    if tile.job.beds:
        freedom[tile.ground.at(*to_uv(np.rint(followed.place))).surface == BED] = 0
    longest = np.array([edge.longest for edge in edges])
    places, heights = simplify_polylines(*followed[:3], freedom, fixed, fixed_heights, longest)
    return SimplifiedBorder(places, heights, promise)


def _fixed_places(tile: MeshInput, edges: list[Edge]) -> Floats:
    """Where there must be a vertex: at corners, at the ends of constraints and at paint borders."""
    found = []
    if (ends := tile.job.lines.segments.reshape(-1, 2)).size:
        found.append(on_border(*ends.T)[0])
    for edge in edges:
        if edge.finest and tile.job.paint_borders:
            along = tile.rect.to_uv(*border_points(tile.terrain, edge.rect))[edge.along]
            found.append(to_places(edge.side, np.rint(along).clip(0, QUANT_MAX)))
    return np.unique(np.concatenate([CORNERS, *found])) if found else CORNERS


def _survey(tile: MeshInput, edges: list[Edge], fixed: Floats) -> tuple[Floats, Profile, ControlPoints]:
    """The heights at the `fixed` places, the border's whole profile in rising order, and its promise."""
    if tile.patch:
        samples = profile.of_samples(tile, tile.samples.near_border)
    else:
        samples = Profile.joined([edge.read_samples() for edge in edges])
    fixed_heights, probed = _probe(tile, edges, fixed, samples)

    parts, promises = [probed, _at_nodes(tile)], []
    if (is_set_apart := tile.edges.transition | tile.edges.joins_base).any():
        parts = [part.where(~is_set_apart[side_of(part.place)]) for part in parts]
        samples = samples.where(~tile.edges.joins_base[side_of(samples.place)])
    for edge in edges:
        if edge.joins_base:
            continue
        if edge.transition:
            parts.append(edge.across_depths(samples))
            promises.append(edge.promise(parts[-1]))
        else:
            parts += [edge.on_base(samples), edge.under_lines(samples)]

    followed = Profile.joined([*parts, samples])
    if followed is not probed:
        followed = followed.where(np.lexsort((followed.height, followed.place)))
    return fixed_heights, followed, ControlPoints.joined(promises)


def _probe(tile: MeshInput, edges: list[Edge], fixed: Floats, samples: Profile) -> tuple[Floats, Profile]:
    """The heights at the `fixed` places, and the ground at even steps, in the gaps between the `samples`."""
    sampled = side_of(samples.place)
    has_samples = np.bincount(sampled, minlength=4) > 0
    counts = tuple(edge.probe_count(has_samples[edge.side]) for edge in edges)
    places = _even_places(counts) if fixed is CORNERS else np.union1d(_even_places(counts), fixed)
    ground = _read_ground(tile, places)

    bounds, is_coarse = tile.edges.bound, has_samples & ~tile.edges.finest
    tolerances = bounds * np.where(is_coarse, profile.COARSE_FRACTION, profile.PROBE_FRACTION)
    sides = side_of(places)
    probed = profile.of_ground(places, ground, tolerances[sides], bounds[sides])
    probed.tolerance[ground.surface == FALLOFF] = np.inf  # There they only offer places for vertices.
    if sampled.size:
        step = QUANT_MAX / np.array(counts)[sampled]
        nearest = to_places(sampled, np.rint(np.rint(samples.place % STRIDE / step) * step))
        is_in_gap = np.ones(places.size, bool)
        is_in_gap[places.searchsorted(nearest)] = False
        probed = probed.where(is_in_gap)
    return ground.height[places.searchsorted(fixed)], probed


@lru_cache(64)
def _even_places(counts: tuple[int, ...]) -> Floats:
    return np.concatenate([to_places(side, even_steps(count)) for side, count in enumerate(counts)])


def _read_ground(tile: MeshInput, places: Floats) -> GroundPoints:
    """In one read if the tile has its samples, or else cached by edge."""
    if tile.patch:
        return tile.ground.at(*to_uv(places))
    stored = TileGround(tile.context, tile.id, tile.reads, beds=tile.job.beds)
    sides = [stored.at(*to_uv(each)) for each in np.split(places, places.searchsorted(CORNERS[2::2]))]
    return GroundPoints._make(map(np.concatenate, zip(*sides, strict=True)))


def _at_nodes(tile: MeshInput) -> Profile:
    if not (nodes := tile.nodes).u.size:
        return NO_PROFILE
    places, own = on_border(nodes.u, nodes.v)
    bounds = np.where(tile.edges.ground_bound == np.inf, tile.edges.bound, tile.edges.ground_bound)
    tolerance = profile.FINEST_FRACTION * (bounds[side_of(places)] + nodes.slack[own])
    return Profile(places, nodes.height[own], tolerance, np.zeros(places.size))
