"""The mesh stage's entry point, and its result."""

from typing import NamedTuple

import numpy as np
import shapely

from cook.arrays import Array, Floats, Ints
from cook.meshing.fitting import Fitting
from cook.meshing.holes import measure_triangles, on_ground, placeholder_triangle
from cook.meshing.initial import initial_triangulation, within_tile
from cook.meshing.input import MeshInput
from cook.meshing.samples import TileSamples
from cook.meshing.strategy import fit
from cook.tiling import QUANT_MAX, TileId
from cook.tin.mesh import PINNED

_MISREAD_COUNT = 65536  # Of vertices. CesiumJS takes the wrong index width, so one more is added.
STEPS_THAT_FIT = 4.3  # The least bound, in height steps: half a step must fit in an eighth of it.


class TileMesh(NamedTuple):
    """A tile's triangles, counter-clockwise and in vertex cache order. Vertices are in order of first use."""

    u: Array  # From 0 at the west to `QUANT_MAX` at the east. This and the next two are uint16.
    v: Array  # From the south to the north.
    z: Array  # From `low` to `high`.
    triangles: Array  # uint32.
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
            "figures": np.array(self[4:]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "TileMesh":
        u, v, z = arrays["vertices"].reshape(3, -1)
        return cls(u, v, z, arrays["triangles"].astype(np.uint32).reshape(-1, 3), *arrays["figures"].tolist())


class Refusal(NamedTuple):
    """A tile that cannot hold a bound that the user set. Lengths are metres."""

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
    """Mesh a tile to its bound. A default bound that cannot be held is doubled until it can."""
    mesher = _TileMesher(tile)
    mesh, excess, fitting = mesher.mesh(tile.job.bound)
    while excess > 1:
        # Once the bound is over the tile's relief, only a zone's can be missed.
        if tile.job.explicit or (tile.zones and mesh.bound > 2 * (mesh.high - mesh.low)):
            raise CannotHoldBound(_refusal(tile, fitting, excess))
        mesh, excess, fitting = mesher.mesh(2 * mesh.bound)
    return mesh


def _refusal(tile: MeshInput, fitting: Fitting, excess: float) -> Refusal:
    bound = min([tile.job.bound, *(zone.max_error for zone in tile.zones)])
    enough = max(1.15 * excess * bound, STEPS_THAT_FIT * fitting.step)
    misses = [(fitting.errors(each) / each.max_error, each) for each in fitting.points]
    ratios, points = max(misses, key=lambda pair: pair[0].max())
    x, y = tile.rect.from_uv(points.u[ratios.argmax()], points.v[ratios.argmax()])
    where = float(x), float(y)
    return Refusal(tile.id, bound, enough, fitting.step, tile.unit_metres, where, bound < tile.job.bound)


class _TileMesher:
    """Meshes one tile to any bound, always with the same border."""

    def __init__(self, tile: MeshInput) -> None:
        self._tile = tile
        self._samples = TileSamples(tile, tile.patch) if tile.patch and not tile.is_flat else None
        self._initial = initial_triangulation(tile, self._samples.near_border() if self._samples else None)
        self._traces = within_tile(tile.job.lines.traces)
        self._ground = tile.job.lines.ground

    def mesh(self, bound: float) -> tuple[TileMesh, float, Fitting]:
        """The mesh, its largest error as a fraction of what is allowed, and the fitting that made it."""
        fitting, achieved = fit(self._tile, self._initial, self._samples, self._traces, bound)
        mesher = fitting.mesher
        if not (wanted := on_ground(mesher, self._ground)).any():
            self._use_placeholder()
            return self.mesh(bound)
        (u, v, z), triangles = mesher.write_out(wanted)
        if u.size == _MISREAD_COUNT:
            centres, widths = measure_triangles(u, v, triangles)
            self._initial = self._initial.with_points(self._tile, np.rint([centres[widths.argmax()]]), PINNED)
            return self.mesh(bound)
        mesh = TileMesh(u, v, z, triangles, fitting.low, fitting.high, bound, achieved.error, achieved.rms)
        return mesh, achieved.excess, fitting

    def _use_placeholder(self) -> None:
        """Give one triangle to a tile whose ground was snapped away, since its children need a parent."""
        corners = placeholder_triangle(self._ground)
        sides = np.hstack([corners, np.roll(corners, 1, axis=0)])
        self._initial = self._initial.border().with_lines(self._tile, sides)
        self._traces, self._ground = self._traces[:0], shapely.Polygon(corners)
