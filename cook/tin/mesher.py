"""The Python interface to the kernels: it allocates their arrays, and grows them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit.simd import LANES
from cook.tin import mesh as layout
from cook.tin.cavity import TABLES
from cook.tin.cells import bound_errors
from cook.tin.constraints import triangulate
from cook.tin.decimate import DecimationPass, decimate
from cook.tin.heights import STAR_ROW, polish
from cook.tin.mesh import NONE, QUANT_MAX, Tin
from cook.tin.order import Ordering, label_regions, write_out
from cook.tin.refine import refine
from cook.tin.relocate import relax
from cook.tin.rollback import MAX_MOVES, MAX_SAVED, find_changes
from cook.tin.samples import RESOLUTION, TOLERANCE, bin_from, load, measure
from cook.tin.scan import Grid, frames, keep_meeting, scan_grid
from cook.tin.section import cut_at_edges, interpolate
from cook.tin.topology import JOURNAL_ROW

_SPARE = 2048  # Vertices and samples. The room for vertices triples whenever it runs out.

# The arrays that must survive growth. The others are scratch, or empty between two insertions.
_STATE = "n", "u", "v", "z", "kind", "spoke", "origin", "twin", "fixed", "first", "size"
_SAMPLE_STATE = "sample", "limit", "on_line", "slots"
_BY_SCRATCH_SAMPLE = "scratch_u", "scratch_v", "weight", "error", "allowed"

SampleColumns = tuple[Floats, Floats, Floats, Floats, Floats, Bools]  # See `load`.
Snapshot = tuple[Array, Floats]  # Each half-edge's origin, and each vertex's z.


class Mesher:
    """A constrained Delaunay triangulation of one tile, in quantised u, v and z (see mesh.py)."""

    def __init__(self, points: Ints, segments: Ints, samples: int = 0) -> None:
        """Start from rows of u, v, z and kind, and pairs of them that must be joined by edges.

        The points include the corners and all that will lie on the border. Segments may not cross.
        There is room at first for a vertex to every other of the `samples` that are expected.
        """
        self._mesh = _allocate(len(points) + _SPARE + samples // 2, 0)
        points, segments = (np.ascontiguousarray(a, np.int64) for a in (points, segments))
        if not triangulate(self._mesh, points, np.empty(len(points), np.int64), segments):
            raise ValueError("two segments cross")

    def clear_samples(self) -> None:
        self._mesh.n[layout.SAMPLES] = 0

    def add_samples(self, batches: Sequence[SampleColumns], low: float, step: float) -> None:
        """Heights and tolerances are in metres: z counts steps up from `low`."""
        known = int(self._mesh.n[layout.SAMPLES])
        if (count := known + sum(batch[0].size for batch in batches)) >= self._mesh.on_line.size:
            self._grow_samples(count + known + _SPARE)
        for batch in batches:
            load(self._mesh, *batch, low, step)
        bin_from(self._mesh, known)

    def set_ground(self, z: Floats, limit: float) -> None:
        """Keep the vertices that are optimised within `limit` steps of a square grid of z over the tile."""
        self._mesh = self._mesh._replace(ground=z.ravel())
        self._mesh.n[layout.GROUND_CELLS], self._mesh.n[layout.SPIKE] = len(z) - 1, limit

    @property
    def samples(self) -> Floats:
        """Rows of their u, v and z."""
        return self._mesh.sample[: 4 * self._mesh.n[layout.SAMPLES]].reshape(-1, 4).T[:3]

    @property
    def tolerances(self) -> Floats:
        """A writable view of the samples' tolerances, in height steps."""
        return self._mesh.sample[TOLERANCE : 4 * self._mesh.n[layout.SAMPLES] : 4]

    def refine(self) -> None:
        """Add vertices until every sample is within its tolerance, or as near as quantisation allows."""
        self._mesh.attempts[:] = 0
        while not refine(self._mesh):
            self._grow()

    def insert(self, count: int) -> None:
        """`refine`, but stop after about `count` vertices."""
        counters = self._mesh.n
        capacity = counters[layout.MAX_VERTICES]
        counters[layout.MAX_VERTICES] = min(counters[layout.VERTICES] + count, capacity)
        self._mesh.attempts[:] = 0
        refine(self._mesh)
        counters[layout.MAX_VERTICES] = capacity

    def decimate(self, effort: DecimationPass, bound: float) -> None:
        """Run one decimation pass. `bound` is the samples' typical tolerance, in height steps."""
        decimate(self._mesh, effort, bound)

    def relax(self) -> None:
        """Lower the larger errors by moving heights. Some that were within tolerance may then not be."""
        relax(self._mesh)

    def polish(self) -> None:
        """Lower the squared error by moving heights, within the tolerances."""
        polish(self._mesh)

    def measure(self, step: float) -> Floats:
        """How far each sample lies from the mesh, in metres."""
        errors = np.empty(self._mesh.n[layout.SAMPLES])
        measure(self._mesh, step, errors)
        return errors

    def interpolate(self, u: Floats, v: Floats) -> Floats:
        """The mesh's z at each point."""
        z = np.empty(u.size)
        interpolate(self._mesh, np.ascontiguousarray(u), np.ascontiguousarray(v), z)
        return z

    def cut_at_edges(self, segments: Floats) -> Floats:
        """Rows of u0, v0, u1, v1, cut wherever they cross an edge."""
        pieces, segments = np.empty((4 * len(segments), 4)), np.ascontiguousarray(segments)
        while (count := cut_at_edges(self._mesh, segments, pieces)) > len(pieces):
            pieces = np.empty((count, 4))
        return pieces[:count]

    def meeting(self, triangles: Ints, box: Iterable[float]) -> Ints:
        """Those `triangles` whose bounds meet a box of least u and v, then greatest u and v."""
        return (kept := triangles.copy())[: keep_meeting(self._mesh, kept, *box)]

    def bound_errors(self, triangles: Ints, nodes: Floats, ranges: Floats, frame: Floats) -> Floats:
        """An upper bound on the error of some triangles in each cell of a min/max grid: see cells.py."""
        errors = np.zeros(ranges.shape[1:])
        bound_errors(self._mesh, triangles, nodes, ranges, frame, errors)
        return errors

    def scan_grid(self, triangles: Ints, grid: Grid, low: float, step: float, worst: Floats) -> None:
        """Measure some triangles at the samples of a grid: see scan.py."""
        u, v = (np.rint(each.clip(0, QUANT_MAX) / RESOLUTION) * RESOLUTION for each in grid[:2])
        for frame, box in frames(grid.u, grid.v, *map(range, grid.heights.shape)):
            scan_grid(
                self._mesh, self.meeting(triangles, box), frame, grid._replace(u=u, v=v), low, step, worst
            )

    def snapshot(self) -> Snapshot:
        """The mesh as it is, for `changed_since`."""
        return self._mesh.origin[: 4 * len(self.corners)].copy(), self.vertices[2].copy()

    def changed_since(self, snapshot: Snapshot | None) -> Bools:
        """Which triangles `refine` has made or altered; all of them if there is no `snapshot`."""
        changed = self.corners[:, 0] != NONE
        if snapshot:
            find_changes(self._mesh, *snapshot, changed)
        return changed

    @property
    def vertices(self) -> tuple[Ints, Ints, Floats]:
        """u, v and z, also of vertices that were removed."""
        m, count = self._mesh, self._mesh.n[layout.VERTICES]
        return m.u[:count], m.v[:count], m.z[:count]

    @property
    def kinds(self) -> Ints:
        """FREE, PINNED, LOCKED or REMOVED, for each of the `vertices`."""
        return self._mesh.kind[: self._mesh.n[layout.VERTICES]]

    @property
    def corners(self) -> Ints:
        """The vertices of each triangle; a removed one has NONE."""
        return self._mesh.origin[: 4 * self._mesh.n[layout.TRIANGLES]].reshape(-1, 4)[:, :3]

    def regions(self) -> Ints:
        """A label for each triangle, shared by those that no constraint separates; NONE if removed."""
        region = np.full(len(self.corners), NONE)
        label_regions(self._mesh, region, np.empty_like(region))
        return region

    def write_out(self, wanted: Bools) -> tuple[Array, Array]:
        """Rows of u, v and z of the vertices that the `wanted` triangles use, and those triangles.

        Both are in the order to write.
        """
        count = int(self._mesh.n[layout.VERTICES])
        vertices = np.empty((3, count + 1), np.uint16)
        corners = np.empty(3 * np.count_nonzero(wanted), np.uint32)
        used = write_out(self._mesh, Ordering.of(wanted, count), corners, vertices)
        return vertices[:, :used], corners.reshape(-1, 3)

    def _grow_samples(self, capacity: int) -> None:
        m, larger = self._mesh, _for_samples(capacity, self._mesh.u.size)
        for name in _SAMPLE_STATE if m.n[layout.SAMPLES] else ():
            larger[name][: getattr(m, name).size] = getattr(m, name)
        self._mesh, m.n[layout.MAX_SLOTS] = m._replace(**larger), larger["slots"].size

    def _grow(self) -> None:
        kept = {name: getattr(self._mesh, name) for name in ("ground", *_SAMPLE_STATE, "attempts")}
        larger = _allocate(3 * self._mesh.u.size, self._mesh.on_line.size)._replace(**kept)
        for name in _STATE:
            getattr(larger, name)[: getattr(self._mesh, name).size] = getattr(self._mesh, name)
        larger.n[layout.MAX_VERTICES] = larger.u.size
        self._mesh = larger


def _empty(count: int, kind: Any = np.int32) -> Array:
    return np.empty(count, kind)


def _allocate(vertices: int, samples: int) -> Tin:
    triangles = 2 * vertices
    counters = np.zeros(layout.COUNTERS, np.int64)
    counters[layout.MAX_VERTICES], counters[layout.SAVED] = vertices, NONE
    return Tin(
        n=counters,
        **{name: _empty(vertices) for name in ("u", "v", "kind", "spoke")},
        z=_empty(vertices, float),
        **{name: _empty(4 * triangles) for name in ("origin", "twin", "pending")},
        **{name: np.zeros(4 * triangles, np.int8) for name in ("fixed", "is_pending")},
        **{name: _empty(triangles) for name in ("first", "size", "touched", "unchecked")},
        is_touched=np.zeros(triangles, np.int8),
        links=_empty(layout.LINKS * (layout.BUCKETS + triangles)),
        journal=_empty(JOURNAL_ROW * (triangles + MAX_SAVED)),
        ground=np.empty(0),
        moves=_empty(4 * MAX_MOVES),
        cavity=np.zeros(TABLES, np.int64),
        fan=np.zeros(TABLES),
        star=_empty(STAR_ROW * vertices, float),
        **_for_samples(samples, vertices),
    )


def _for_samples(samples: int, vertices: int) -> dict[str, Array]:
    return {
        "sample": _empty(4 * samples, float),
        "limit": _empty(samples, float),
        "on_line": _empty(samples, np.int8),
        "attempts": _empty(samples, np.int8),
        "slots": _empty(7 * samples + 1 + 2 * LANES),
        "scratch": _empty(max(2 * samples + LANES, 6 * vertices)),
        "owner": _empty(samples + LANES),
        "unbinned": _empty(samples // LANES + 1, np.int64),
        **{name: _empty(samples + LANES, float) for name in _BY_SCRATCH_SAMPLE},
    }
