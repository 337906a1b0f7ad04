"""Fitting a mesh to corridors' beds between their outlines and creases.

Those lines are chosen before any tile's height step is known. Where beds meet or twist, the triangles between
them need more vertices.
"""

import numpy as np

from cook.arrays import Array, Bools, Floats
from cook.meshing.control_points import ControlPoints
from cook.meshing.fitting import Fitting
from cook.meshing.input import MeshInput
from cook.surface.beds import bed_tolerances, snapping_allowances
from cook.tiling import QUANT_MAX
from cook.tin.mesh import REMOVED

_TOLERANCE = 0.85  # Of a bed's tolerance, at the probes. The rest is for the surface between them.
_MAX_ROUNDS = 40
_STRIP = 256  # Quantisation units. Probes are sorted by strip, so that point location walks little.


def follow_beds(tile: MeshInput, fitting: Fitting) -> None:
    """Probe the mesh where it is on a bed, and refine it until no probe misses."""
    if not tile.job.beds:
        return
    mesher = fitting.mesher
    probes, probed, snapped = np.empty((5, 0)), None, 0
    for _ in range(_MAX_ROUNDS):
        first, snapped = snapped, mesher.kinds.size
        _snap_vertices_to_beds(tile, fitting, first)
        if tile.is_finest:
            probes = np.hstack([probes, _probe(tile, fitting, mesher.changed_since(probed))])
            probed = mesher.snapshot()
            probes = _fit_missed(tile, fitting, probes)
        if snapped == mesher.kinds.size and not (tile.is_finest and mesher.changed_since(probed).any()):
            return


def _snap_vertices_to_beds(tile: MeshInput, fitting: Fitting, first: int) -> None:
    """Give the bed's height to the vertices on it, from index `first` on. Some were given a sample's."""
    u, v, z = (column[first:] for column in fitting.mesher.vertices)
    inner = np.flatnonzero((fitting.mesher.kinds[first:] != REMOVED) & _is_inner(u, v))
    beds = (tile.bed_heights(u[inner].astype(float), v[inner].astype(float)) - fitting.low) / fitting.step
    if (off := np.abs(beds.clip(0, QUANT_MAX) - z[inner]) > _TOLERANCE).any():
        z[inner[off]] = np.rint(beds[off].clip(0, QUANT_MAX))
        snapped = u[inner[off]] + 1j * v[inner[off]]
        fitting.set_points(*(_without_targets_at(points, snapped) for points in fitting.points))
        fitting.refine()


def _without_targets_at(points: ControlPoints, vertices: Array) -> ControlPoints:
    """Drop the points with no maximum error that round to `vertices`, which are u + iv on a bed."""
    conflict = np.isin(np.rint(points.u) + 1j * np.rint(points.v), vertices) & np.isinf(points.max_error)
    return points.where(~conflict) if conflict.any() else points


def _probe(tile: MeshInput, fitting: Fitting, triangles: Bools) -> Floats:
    """Probes at the centres of triangles on a bed, and at the middles of their sides.

    The rows are u, v, the bed's height, its tolerance, and NaN for a snapping allowance that is not yet
    known.
    """

    def on_a_bed(u: Floats, v: Floats) -> tuple[Floats, Bools]:
        heights = tile.terrain.bed_heights(*tile.rect.from_uv(u, v), 0)
        return np.array([u, v, heights])[:, (paved := ~np.isnan(heights))], paved

    u, v = (column[fitting.mesher.corners[triangles]] for column in fitting.mesher.vertices[:2])
    centres, paved = on_a_bed(np.rint(u.mean(axis=1)), np.rint(v.mean(axis=1)))
    u, v = (np.rint((each + np.roll(each, 1, axis=1)) / 2) for each in (u[paved], v[paved]))
    middles, _ = on_a_bed(*np.divmod(np.unique(u * 2**16 + v), 2**16))
    probes = np.hstack([centres, middles])
    probes = probes[:, _is_inner(probes[0], probes[1]) & tile.is_final_at(probes[0], probes[1])]
    tolerances = _TOLERANCE * bed_tolerances(tile.terrain, tile.rect, probes[0], probes[1], fitting.step)
    probes = np.vstack([probes, tolerances, np.full(tolerances.size, np.nan)])
    return probes[:, np.argsort(probes[0] // _STRIP * QUANT_MAX + probes[1], kind="stable")]


def _fit_missed(tile: MeshInput, fitting: Fitting, probes: Floats) -> Floats:
    """Add the probes that the mesh misses as control points. Returns the others, to be measured again."""
    u, v, heights, tolerances, allowances = probes
    errors = fitting.errors(ControlPoints.of(u, v, heights, tolerances))
    new = (errors > tolerances) & np.isnan(allowances)  # Allowances are slow to compute, and few are needed.
    allowances[new] = snapping_allowances(tile.terrain, tile.rect, u[new], v[new], fitting.step)
    if (missed := errors > tolerances + allowances).any():
        fitting.add(ControlPoints.of(u, v, heights, tolerances + allowances).where(missed))
    return probes[:, ~missed & ~np.isinf(allowances)]


def _is_inner(u: Array, v: Array) -> Bools:
    """Which points are off the border, whose vertices are shared and cannot change."""
    return (u % QUANT_MAX != 0) & (v % QUANT_MAX != 0)
