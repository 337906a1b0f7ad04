"""The Python interface to the kernels: it allocates their arrays, and grows them."""

from collections.abc import Iterable, Sequence

import numpy as np

from cook.arrays import Array, Bools, Floats, Ints
from cook.jit.simd import LANES
from cook.tin import mesh as layout
from cook.tin.cavity import TABLES
from cook.tin.cells import bound_errors
from cook.tin.constraints import triangulate
from cook.tin.decimate import DecimationPass, decimate
from cook.tin.heights import STAR_ROW, polish
from cook.tin.mesh import NONE, Tin
from cook.tin.order import Ordering, label_regions, write_out
from cook.tin.refine import refine
from cook.tin.relocate import relax
from cook.tin.rollback import MAX_MOVES, MAX_SAVED, find_changes
from cook.tin.samples import TOLERANCE, bin_from, load, measure
from cook.tin.scan import SampleGrid, keep_meeting, scan_grid
from cook.tin.section import cut_at_edges, interpolate
from cook.tin.topology import JOURNAL_ROW

_SPARE = 2048  # Vertices and samples. The room for vertices triples whenever it runs out.
_LIKELY = 8192  # Vertices. Few tiles need more.

# The arrays that must survive growth. The others are scratch, or empty between two insertions.
_STATE = "n", "u", "v", "z", "kind", "spoke", "origin", "twin", "fixed", "first", "size"
_SAMPLE_STATE = "sample", "limit", "on_line", "slots"

SampleColumns = tuple[Floats, Floats, Floats, Floats, Floats, Bools]  # See `load`.
Snapshot = tuple[Array, Floats]  # Each half-edge's origin, and each vertex's z.


class Mesher:
    """A constrained Delaunay triangulation of one tile, in quantised u, v and z (see mesh.py)."""

    def __init__(self, points: Ints, segments: Ints, samples: int = 0) -> None:
        """Start from rows of u, v, z and kind, and pairs of them that must be joined by edges.

        The points include the corners and all that will lie on the border. Segments may not cross.
        There is room at first for so many `samples`.
        """
        self._mesh = _allocate(len(points) + _SPARE + min(samples // 2, _LIKELY), samples + _SPARE)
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
            if batch[0].size:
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

    def refine(self, looseness: float = 1.0) -> None:
        """Add vertices until every sample is within so many tolerances, or as near as quantisation allows."""
        self._mesh.attempts[:] = 0
        while not refine(self._mesh, looseness):
            self._grow()

    def insert(self, count: int, looseness: float = 1.0) -> None:
        """`refine`, but stop after about `count` vertices."""
        counters = self._mesh.n
        capacity = counters[layout.MAX_VERTICES]
        counters[layout.MAX_VERTICES] = min(counters[layout.VERTICES] + count, capacity)
        self._mesh.attempts[:] = 0
        refine(self._mesh, looseness)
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

    def scan_grid(
        self, triangles: Ints, grid: SampleGrid, low: float, step: float,
        thresholds: tuple[float, float], grades: Array, worst: Floats,
    ) -> None:  # fmt: skip
        """Measure some triangles at the samples of a grid: see scan.py."""
        grades = grades.reshape(grid.heights.shape)
        for frame, box in grid.frames:
            near = self.meeting(triangles, box)
            scan_grid(self._mesh, near, frame, grid[:3], low, step, thresholds, grades, worst)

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


def _allocate(vertices: int, samples: int) -> Tin:
    triangles, for_samples = 2 * vertices, _for_samples(samples, vertices)
    counters = np.zeros(layout.COUNTERS, np.int64)
    counters[layout.MAX_VERTICES], counters[layout.MAX_SLOTS] = vertices, for_samples["slots"].size
    counters[layout.SAVED] = NONE
    return Tin(
        n=counters,
        u=np.empty(vertices, np.int32),
        v=np.empty(vertices, np.int32),
        z=np.empty(vertices),
        kind=np.empty(vertices, np.int32),
        spoke=np.empty(vertices, np.int32),
        origin=np.empty(4 * triangles, np.int32),
        twin=np.empty(4 * triangles, np.int32),
        fixed=np.zeros(4 * triangles, np.int8),
        is_pending=np.zeros(4 * triangles, np.int8),
        first=np.empty(triangles, np.int32),
        size=np.empty(triangles, np.int32),
        is_touched=np.zeros(triangles, np.int8),
        links=np.empty(layout.LINKS * (layout.BUCKETS + triangles), np.int32),
        looseness=np.array([1.0]),
        ground=np.empty(0),
        touched=np.empty(triangles, np.int32),
        pending=np.empty(4 * triangles, np.int32),
        journal=np.empty(JOURNAL_ROW * (triangles + MAX_SAVED), np.int32),
        moves=np.empty(4 * MAX_MOVES, np.int32),
        unchecked=np.empty(triangles, np.int32),
        cavity=np.zeros(TABLES, np.int64),
        fan=np.zeros(TABLES),
        star=np.empty(STAR_ROW * vertices),
        **for_samples,
    )


def _for_samples(samples: int, vertices: int) -> dict[str, Array]:
    lanes = samples + LANES
    return {
        "sample": np.empty(4 * lanes),
        "limit": np.empty(samples),
        "on_line": np.empty(samples, np.int8),
        "attempts": np.empty(samples, np.int8),
        "slots": np.empty(7 * samples + 1 + 2 * LANES, np.int32),
        "scratch": np.empty(max(2 * samples + LANES, 6 * vertices), np.int32),
        "owner": np.empty(lanes, np.int32),
        "unbinned": np.empty(samples // LANES + 1, np.int64),
        "scratch_u": np.empty(lanes),
        "scratch_v": np.empty(lanes),
        "weight": np.empty(lanes),
        "error": np.empty(lanes),
        "allowed": np.empty(lanes),
    }
