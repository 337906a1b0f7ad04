"""The vertices and constraints that a tile has before it is fitted to its samples."""

from typing import NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.lod.curvature import divisions, even_steps, max_vertex_spacing
from cook.meshing.border import simplify_border
from cook.meshing.control_points import ControlPoints
from cook.meshing.input import MeshInput
from cook.meshing.profile import side_of, to_uv
from cook.surface.paint_borders import border_points
from cook.tiling import QUANT_MAX
from cook.tin.mesh import LOCKED, PINNED
from cook.tin.polylines import STRIDE

_CLEAR = 3  # Units.


class InitialTriangulation(NamedTuple):
    points: Floats  # Rows of u, v, height and kind. Of several at one position, the first counts.
    segments: Ints  # Pairs of points.
    border: Ints  # See `TileMesh`.
    profiles: ControlPoints  # What the border must hold where the pyramid's depth changes.

    def border_alone(self) -> "InitialTriangulation":
        on_border = (self.points[:, :2] % QUANT_MAX == 0).any(axis=1)
        return self._replace(points=self.points[on_border], segments=self.segments[:0])

    def with_points(self, tile: MeshInput, positions: Floats | Ints, kind: int) -> "InitialTriangulation":
        """With more vertices, on the ground."""
        if not len(positions):
            return self
        u, v = positions.T.astype(float)
        heights = np.full(u.size, tile.flat_height) if tile.is_flat else tile.ground.at(u, v).height
        more = _of_kind(u, v, heights, kind)
        return self._replace(points=np.vstack([self.points, more]))

    def with_lines(self, tile: MeshInput, segments: Ints) -> "InitialTriangulation":
        """With more edges, given as rows of u0, v0, u1, v1."""
        if not len(segments):
            return self
        keys, ends = np.unique(segments[:, ::2] << 16 | segments[:, 1::2], return_inverse=True)
        pairs = np.vstack([self.segments, len(self.points) + ends.reshape(-1, 2)])
        positions = np.column_stack([keys >> 16, keys & 0xFFFF])
        return self.with_points(tile, positions, LOCKED)._replace(segments=pairs)


def initial_triangulation(tile: MeshInput) -> InitialTriangulation:
    places, heights, promise = simplify_border(tile)
    points = _of_kind(*to_uv(places), heights, LOCKED)
    border = (places - side_of(places) * (STRIDE - QUANT_MAX - 1)).astype(np.int32)
    initial = InitialTriangulation(points, np.empty((0, 2), np.int64), border, promise)
    if len(segments := tile.job.lines.segments):
        initial = initial.with_lines(tile, segments[((segments >= 0) & (segments <= QUANT_MAX)).all(axis=1)])
    initial = initial.with_points(tile, _of_base(tile), LOCKED)
    return initial.with_points(tile, np.concatenate([_along_materials(tile), _against_sag(tile)]), PINNED)


def _of_kind(u: Floats, v: Floats, heights: Floats, kind: int) -> Floats:
    points = np.empty((u.size, 4))
    points[:, 0], points[:, 1], points[:, 2], points[:, 3] = u, v, heights, kind
    return points


def _of_base(tile: MeshInput) -> Floats:
    """The vertices of a base tileset, but for those so near the data that a sample may need their places."""
    if not tile.base:
        return np.empty((0, 2))
    u, v = uv = tile.outside_data(tile.base_edges)
    distance, _ = tile.context.falloff.boundary.nearest(*tile.rect.from_uv(u, v))
    return uv.T[distance > _CLEAR * tile.tiling.unit_metres(tile.id.level)]


def _along_materials(tile: MeshInput) -> Floats:
    if not (tile.is_finest and tile.job.paint_borders):
        return np.empty((0, 2))
    positions = np.rint(np.column_stack(tile.rect.to_uv(*border_points(tile.terrain, tile.rect))))
    return positions[((positions > 0) & (positions < QUANT_MAX)).all(axis=1)]


def _against_sag(tile: MeshInput) -> Floats:
    """A grid of vertices that keeps triangles from sagging below the Earth's curve by more than the bound."""
    steps = even_steps(divisions(max_vertex_spacing(tile.tiling, tile.id.level, tile.job.bound)))[1:-1]
    if not (count := steps.size):
        return np.empty((0, 2))
    u = np.tile([steps, steps[::-1]], (count, 1))[:count]  # Rows alternate, for point location.
    return np.column_stack([u.ravel(), np.repeat(steps, count)])
