"""The vertices and constraints that a tile has before it is fitted to its samples."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Array, Floats, Ints
from cook.lod.curvature import max_vertex_spacing
from cook.meshing.control_points import NO_POINTS, ControlPoints
from cook.meshing.edges import border_vertices, even_steps
from cook.meshing.input import MeshInput
from cook.surface.paint_borders import border_points
from cook.tiling import QUANT_MAX
from cook.tin.mesh import LOCKED, PINNED


class InitialTriangulation(NamedTuple):
    points: Floats  # Rows of u, v, height and kind. Of several at one position, the first counts.
    segments: Ints  # Pairs of points.

    def border(self) -> "InitialTriangulation":
        return InitialTriangulation(
            self.points[(self.points[:, :2] % QUANT_MAX == 0).any(axis=1)], self.segments[:0]
        )

    def controls(self, tile: MeshInput, bound: float) -> ControlPoints:
        """Control points that keep the pinned vertices near the ground when their heights are optimised."""
        if not (pinned := (self.points[:, 3] == PINNED).nonzero()[0]).size:
            return NO_POINTS
        u, v, heights, _ = self.points[pinned].T
        return ControlPoints.of(u, v, heights, tile.ground(u, v).tolerance(bound))

    def with_points(self, tile: MeshInput, positions: Floats | Ints, kind: int) -> "InitialTriangulation":
        """With more vertices, on the ground."""
        if not len(positions):
            return self
        u, v = positions.T.astype(float)
        more = _of_kind(np.column_stack([u, v, tile.ground(u, v).height]), kind)
        return self._replace(points=np.vstack([self.points, more]))

    def with_lines(self, tile: MeshInput, segments: Ints) -> "InitialTriangulation":
        """With more edges, given as rows of u0, v0, u1, v1."""
        if not len(segments):
            return self
        keys, ends = np.unique(segments[:, ::2] << 16 | segments[:, 1::2], return_inverse=True)
        pairs = np.vstack([self.segments, len(self.points) + ends.reshape(-1, 2)])
        return InitialTriangulation(
            self.with_points(tile, np.column_stack([keys >> 16, keys & 0xFFFF]), LOCKED).points, pairs
        )


def initial_triangulation(tile: MeshInput, samples: ControlPoints | None) -> InitialTriangulation:
    """`samples` are those near the tile's border, if it has read them."""
    border = _of_kind(border_vertices(tile, samples), LOCKED)
    initial = InitialTriangulation(border, np.empty((0, 2), np.int64))
    initial = initial.with_lines(tile, within_tile(tile.job.lines.segments))
    return initial.with_points(tile, np.concatenate([_along_materials(tile), _against_sag(tile)]), PINNED)


def within_tile(segments: Array) -> Array:
    return segments[((segments >= 0) & (segments <= QUANT_MAX)).all(axis=1)] if len(segments) else segments


def _of_kind(vertices: Floats, kind: int) -> Floats:
    points = np.empty((len(vertices), 4))
    points[:, :3], points[:, 3] = vertices, kind
    return points


def _along_materials(tile: MeshInput) -> Floats:
    if not (tile.is_finest and tile.job.paint_borders):
        return np.empty((0, 2))
    positions = np.rint(np.column_stack(tile.rect.to_uv(*border_points(tile.terrain, tile.rect))))
    return positions[((positions > 0) & (positions < QUANT_MAX)).all(axis=1)]


def _against_sag(tile: MeshInput) -> Floats:
    """A grid of vertices that keeps triangles from sagging below the Earth's curve by more than the bound."""
    steps = even_steps(max_vertex_spacing(tile.tiling, tile.id.level, tile.job.bound))[1:-1]
    if not (count := steps.size):
        return np.empty((0, 2))
    u = np.tile([steps, steps[::-1]], (count, 1))[:count]  # Rows alternate, for point location.
    return np.column_stack([u.ravel(), np.repeat(steps, count)])
