"""The mesh stage's entry point, and its result."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Floats, Ints
from cook.errors import MeshingError
from cook.lod.job import TileLines
from cook.meshing.first_fit import first_fit
from cook.meshing.fitting import Fitting, OutOfRange
from cook.meshing.holes import measure_triangles, on_ground, placeholder_triangle
from cook.meshing.initial import InitialTriangulation, initial_triangulation
from cook.meshing.input import MeshInput
from cook.meshing.loop import CannotFit, hold
from cook.meshing.misses import GroundErrors
from cook.tiling import QUANT_MAX, STEPS_THAT_FIT, TileId
from cook.tin.mesh import PINNED

_MISREAD_COUNT = 65536  # Of vertices. CesiumJS takes the wrong index width, so one more is added.


class TileMesh(NamedTuple):
    """A tile's triangles, counter-clockwise and in vertex cache order. Vertices are in order of first use."""

    u: Array  # From 0 at the west to `QUANT_MAX` at the east. This and the next two are uint16.
    v: Array  # From the south to the north.
    z: Array  # From `low` to `high`.
    triangles: Array  # uint32.
    border: Array  # Sorted, as side × 32768 + position: every vertex of the border, even beside a hole.
    low: float  # This and the rest are metres. The two heights are exact in float32.
    high: float
    bound: float  # The job's, or a multiple if 16 bits cannot hold that.
    error: float  # No sample is further from the mesh.
    rms: float  # Over the samples, or over a random subset if the tile has too many to read at once.

    def heights(self) -> Floats:
        return self.low + self.z * ((self.high - self.low) / QUANT_MAX)

    def edges(self) -> tuple[Ints, ...]:
        """The vertices on the west, south, east and north sides, each in ascending u or v."""
        inner = np.maximum(self.u - 1, self.v - 1) < QUANT_MAX - 1  # 0 − 1 wraps round.
        border = np.flatnonzero(~inner)
        u, v = self.u[border], self.v[border]
        by_v, by_u = v.argsort(), u.argsort()
        up, across, u, v = border[by_v], border[by_u], u[by_v], v[by_u]
        return up[u == 0], across[v == 0], up[u == QUANT_MAX], across[v == QUANT_MAX]

    def to_arrays(self) -> dict[str, Array]:
        return {
            "vertices": np.concatenate(self[:3]),
            "triangles": self.triangles.astype(np.uint32 if self.u.size >> 16 else np.uint16).ravel(),
            "border": self.border,
            "figures": np.array(self[5:]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "TileMesh":
        u, v, z = arrays["vertices"].reshape(3, -1)
        triangles = arrays["triangles"].astype(np.uint32).reshape(-1, 3)
        return cls(u, v, z, triangles, arrays["border"], *arrays["figures"].tolist())


class Refusal(NamedTuple):
    """A tile whose 16-bit vertices cannot hold a bound. Lengths are metres."""

    tile: TileId
    bound: float
    fitting_bound: float  # One that it could hold.
    step: float  # Between its quantised heights.
    unit: float  # Between its quantised positions.
    where: tuple[float, float]  # The x and y of the point that it misses most.
    zone: bool  # Whether the bound is a zone's.


class CannotHoldBound(Exception):
    """Its argument is a `Refusal`."""


def mesh_tile(tile: MeshInput) -> TileMesh:
    """Mesh a tile to its bound. A default bound that 16 bits cannot hold is doubled until they can."""
    initial, bound, span = initial_triangulation(tile), tile.job.bound, np.empty(0)
    while True:
        try:
            return _mesh(tile, initial, bound, span)
        except OutOfRange as error:  # As where a coarse source rises toward a sample that a finer one hides.
            span = error.args[0]
        except CannotFit as failure:
            refusal = _refusal(tile, failure)
            if tile.job.explicit or refusal.zone:
                raise CannotHoldBound(refusal) from None
            bound *= 2


def _mesh(tile: MeshInput, initial: InitialTriangulation, bound: float, span: Floats) -> TileMesh:
    if tile.is_flat:
        fitting, error, rms = Fitting(initial.points, initial.segments, [], bound), 0.0, 0.0
    else:
        fitting, samples = first_fit(tile, initial, bound, span)
        hold(
            fitting, tile.ground, [samples.misses, *GroundErrors(tile, fitting, initial.profiles).measures()]
        )
        error, rms = samples.error, samples.rms
    if not (wanted := on_ground(fitting.mesher, tile.job.lines.ground)).any():
        return _mesh(*_with_placeholder(tile, initial), bound, span)
    (u, v, z), triangles = fitting.mesher.write_out(wanted)
    if u.size == _MISREAD_COUNT:
        centres, widths = measure_triangles(u, v, triangles)
        return _mesh(
            tile, initial.with_points(tile, np.rint([centres[widths.argmax()]]), PINNED), bound, span
        )
    return TileMesh(u, v, z, triangles, initial.border, fitting.low, fitting.high, bound, error, rms)


def _with_placeholder(
    tile: MeshInput, initial: InitialTriangulation
) -> tuple[MeshInput, InitialTriangulation]:
    """Give one triangle to a tile whose ground was snapped away, since its children need a parent."""
    corners = placeholder_triangle(tile.job.lines.ground)
    sides = np.hstack([corners, np.roll(corners, 1, axis=0)])
    tile = MeshInput(tile.context, tile.job._replace(lines=TileLines(ground=shapely.Polygon(corners))))
    return tile, initial.border_alone().with_lines(tile, sides)


def _refusal(tile: MeshInput, failure: CannotFit) -> Refusal:
    """Why 16 bits cannot hold the worst miss. If they could, the fault is the mesher's, and this raises.

    They cannot if the bound is only a few height steps, or if the ground beside a sample rises by more than
    the bound within a unit.
    """
    fitting, (kind, points, _) = failure.fitting, failure.misses
    errors, allowed = fitting.errors(points), np.broadcast_to(points.max_error, points.u.shape)
    worst = (errors / allowed).argmax()
    u, v = points.u[[worst]], points.v[[worst]]
    x, y = (each.item() for each in tile.rect.from_uv(u, v))
    bound = allowed[worst] if kind == "sample" else fitting.bound
    is_steep = kind == "sample" and tile.ground.relief(u, v)[0] > bound
    if not (is_steep or bound < STEPS_THAT_FIT * fitting.step):
        raise MeshingError(
            f"{tile.terrain.name}: tile {tile.id} misses a {kind} at {tile.terrain.describe(x, y)} by "
            f"{errors[worst]:.4g} m, where {allowed[worst]:.4g} m is allowed and 16 bits would do. This is a "
            "fault in cook, not in the input; please report it. Another --effort may avoid it"
        )
    enough = max(1.15 * bound * errors[worst] / allowed[worst], STEPS_THAT_FIT * fitting.step)
    unit = tile.tiling.unit_metres(tile.id.level)
    return Refusal(tile.id, bound, enough, fitting.step, unit, (x, y), bound < fitting.bound)
