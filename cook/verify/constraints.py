"""Checks one tile against the source's breaklines, bed outlines and ground boundary."""

import numpy as np
import shapely

from cook.arrays import Floats, Ints
from cook.geometry import points_along
from cook.tiling import QUANT_MAX, Rect
from cook.verify.findings import Violation, Violations, count
from cook.verify.point_index import PointIndex, TileArrays
from cook.verify.segments import SegmentBuffer, point_segments
from cook.verify.source import SNAP, Reference, boundary_slack
from cook.verify.structure import UV_RECT
from cook.verify.topology import HalfEdges
from formats.quantized_mesh import Tile


class Constraints:
    """The lines in a tile that has `below` finer levels under it."""

    def __init__(self, source: Reference, tile: Tile, mesh: HalfEdges, rect: Rect, below: int) -> None:
        self._source, self._tile, self._mesh, self._rect, self._below = source, tile, mesh, rect, below
        self._boundary = source.boundary(rect, boundary_slack(below))
        self._lines, self._owners = source.lines.clipped(rect, SNAP)

    def among(self, edges: Ints) -> Ints:
        """Those of the half-edges that lie on a line or a boundary."""
        if not len(edges):
            return edges
        boundary = self._boundary[0], SNAP
        return edges[SegmentBuffer((self._lines, SNAP), boundary).contains(self._mesh.segments(edges))]

    def check_lines(self) -> Violations:
        """Each line that the level keeps is followed from end to end by edges that lie on lines."""
        source = self._source
        kept = source.levels[self._owners] > self._below
        if not kept.any():
            return
        vertices, edges = self._chains(self._lines[kept])
        mesh = self._mesh
        chains = SegmentBuffer(
            (mesh.segments(edges), SNAP), (point_segments(mesh.u, mesh.v)[vertices], SNAP), self._boundary
        )
        wanted, owners = source.clipped_lines.clipped(self._rect)
        exits = chains.exits(wanted)
        broken = np.flatnonzero(np.isfinite(exits) & (source.levels[owners] > self._below))
        for owner, first, total in zip(*np.unique(owners[broken], True, False, True), strict=True):
            position = self._describe(*points_along(wanted[broken[first]], exits[broken[first]]))
            message = f"no chain of edges follows {count(total, 'segment')} of {source.labels[owner]}"
            yield Violation("breaklines", f"{message}, from {position}", total)

    def on_outlines(self) -> Ints:
        """The vertices on those outlines of beds that the level keeps."""
        source = self._source
        kept = source.is_bed[self._owners] & (source.levels[self._owners] > self._below)
        return self._chains(self._lines[kept])[0] if kept.any() else np.empty(0, int)

    def _chains(self, lines: Floats) -> tuple[Ints, Ints]:
        """The vertices and half-edges that lie on `lines`."""
        mesh, buffer = self._mesh, SegmentBuffer((lines, SNAP))
        near = buffer.contains(point_segments(mesh.u, mesh.v))
        edges = mesh.edges()
        a, b = mesh.ends(edges)
        edges = edges[near[a] & near[b]]
        return np.flatnonzero(near), edges[buffer.contains(mesh.segments(edges))]

    def check_holes(self) -> Violations:
        """Check that the mesh ends only where the ground does, and covers no hole.

        If the first holds, no open edge crosses the inside of a hole, so one point tests the whole hole.
        """
        if len(boundary := self._mesh.segments(self._mesh.inner_boundary())):
            exits = SegmentBuffer(self._boundary).exits(boundary)
            if len(inland := np.flatnonzero(np.isfinite(exits))):
                position = self._describe(*points_along(boundary[inland[0]], exits[inland[0]]))
                message = f"{count(len(inland), 'open edge')} where the ground goes on, as at {position}"
                yield Violation("holes", message, len(inland))
        if len(probes := self._deep_in_holes()):
            u, v = probes.T
            heights = PointIndex(u, v).heights(TileArrays.of(self._tile), UV_RECT)
            if len(covered := np.flatnonzero(np.isfinite(heights))):
                position = self._describe(u[covered[0]], v[covered[0]])
                yield Violation(
                    "holes", f"triangles cover {count(len(covered), 'hole')}, as at {position}", len(covered)
                )

    def _deep_in_holes(self) -> Floats:
        """Return the u, v of a point in each hole, further from the ground than its boundary may move."""
        rect, ground, slack = self._rect, self._source.terrain.ground, self._boundary[1]
        if not len(self._boundary[0]):
            on_ground = shapely.intersects_xy(ground, rect.west, rect.south)
            return np.empty((0, 2)) if on_ground else np.full((1, 2), QUANT_MAX / 2)
        holes = shapely.get_parts(shapely.difference(shapely.box(*rect), ground))
        holes = shapely.transform(holes, lambda points: np.column_stack(rect.to_uv(*points.T)))
        holes = holes[shapely.area(holes) > np.pi * slack**2]
        deep = shapely.get_parts(shapely.buffer(holes, -1.03 * slack, quad_segs=4))  # Chords cut arcs by 2%.
        return shapely.get_coordinates(shapely.point_on_surface(deep))

    def _describe(self, u: Floats, v: Floats) -> str:
        return self._source.describe(*map(float, self._rect.from_uv(u, v)))
