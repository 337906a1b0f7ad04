"""The settings of the mesh stage."""

from typing import Any, NamedTuple

import numpy as np

from cook.arrays import Floats, Ints
from cook.sources.grid import GeoTransform
from cook.tiling import TileId
from cook.workspace import digest


class TileLines(NamedTuple):
    """A tile's constraints, as rows of u0, v0, u1, v1."""

    segments: Ints = np.empty((0, 4), np.int64)  # Noded and snapped, with neighbours' that touch the border.
    traces: Floats = np.empty((0, 4))  # The draped lines before snapping, in and just around the tile.
    ground: Any = None  # The polygons that holes leave of the tile; None if they leave all of it.

    def digest(self) -> str:
        return digest(self.segments, self.traces, self.ground and self.ground.wkb)


class EdgeSettings(NamedTuple):
    """How one side of a tile is simplified. The tiles on its two sides have the same settings."""

    bound: float
    finest: bool  # Whether both tiles are on the finest level of a source.
    ground_bound: float  # The smaller of the two tiles'.
    transition: bool  # Whether the pyramid is deeper on one side, so that unlike levels meet here.
    joins_base: bool = False  # Whether the tile across it is the base's, and so has no settings.


class CopyJob(NamedTuple):
    """A tile of the base that the output has unchanged."""

    tile: TileId
    bound: float  # The base's own, or what clients assume.


class MeshJob(NamedTuple):
    """Every setting that a tile's mesh depends on. With the hashes of the ground, it is the mesh's key."""

    tile: TileId
    effort: str
    bound: float
    ground_bound: float  # The bound at fill nodes and changes of depth; infinite if the tile has children.
    explicit: bool  # Whether the user set the bound, so that it may not be doubled.
    edges: tuple[EdgeSettings, ...]  # West, south, east, north.
    final: tuple[GeoTransform, ...]  # The sources in or near the tile that have no finer level.
    near_boundary: bool  # Whether a boundary of the data gives it lines, fill nodes or a falloff.
    beds: bool  # Whether the tile keeps the beds of corridors.
    paint_borders: bool  # Whether borders between materials get vertices.
    lines: TileLines
