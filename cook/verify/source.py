"""The source that tiles are checked against: its ground, boundaries and lines, indexed by tile."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.asset import Asset, open_asset
from cook.errors import InputError
from cook.inputs import Inputs
from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.base_tileset import BaseTileset, open_base
from cook.runtime.tileset import Tileset
from cook.store import Store
from cook.surface.boundary import Boundary, trace_boundary
from cook.surface.falloff import Falloff, LevelBase
from cook.surface.placement import Placement
from cook.surface.stored_reads import StoredReads
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Rect
from cook.verify.segments import SegmentBuffer, SegmentIndex, point_segments
from cook.workers import Runner
from cook.workspace import Workspace

SNAP = 1.5 + 1e-6  # Units of u, v by which snapping may move a line: one along each axis, and a little.
COARSE_SNAP = QUANT_MAX / 128 + SNAP  # How far the ground's boundary may move above the finest level.


def boundary_slack(below: int) -> float:
    """Units by which the ground's boundary may move in a tile that has `below` finer levels under it."""
    return COARSE_SNAP if below else SNAP


@contextmanager
def open_source(
    source: AssetSource,
    overrides: Overrides,
    tileset: Tileset,
    runner: Runner,
    inputs: Inputs | None = None,
    store: Store | None = None,
) -> Iterator[Terrain]:
    """Open a source in the tileset's tiling and position.

    Without a `store`, prepared data goes to a temporary folder, so that memory stays bounded.
    """
    if cells := tileset.properties.get("tileCells"):  # The outlines of beds depend on it.
        overrides = overrides._replace(flags=(*overrides.flags, ("tiles.tile_cells", cells)))
    with tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True) as folder:
        asset = open_asset(
            source, overrides, Workspace(inputs or Inputs(), store or Store(Path(folder)), runner)
        )
        placement = _find_placement(asset, tileset)
        was_georeferenced = placement.anchor is None if tileset.tiling.is_globe else placement.crs is not None
        if was_georeferenced != (asset.crs is not None):
            kind = "is not georeferenced" if was_georeferenced else "is georeferenced"
            raise InputError(
                f"{source.paths[0]}: {kind}, unlike the source of {tileset.folder}; name that source"
            )
        yield Terrain(asset, placement)


def _find_placement(asset: Asset, tileset: Tileset) -> Placement:
    """Where layer.json says the asset was put; for another tool's tileset, where its recipe says."""
    record, tiles = tileset.properties.get("placement"), asset.recipe.tiles
    if record is None:
        record = {"anchor": tiles.anchor} if tileset.tiling.is_globe else {"crs": tiles.crs or asset.crs}
        record["origin"] = tiles.origin or (0.0, 0.0)
    return Placement.from_json(tileset.tiling.name, record)


class Reference:
    """A source's geometry, indexed. Thread-safe.

    `lines` has the breaklines, then the beds' outlines.
    """

    def __init__(
        self, terrain: Terrain, properties: Mapping[str, Any] | None = None, store: Store | None = None
    ) -> None:
        """`properties` are the tileset's, which say how its falloff was made: it may have had flags."""
        self.terrain, self._properties = terrain, properties or {}
        self.describe = terrain.describe
        self.base: BaseTileset | None = None
        self._reads = StoredReads(terrain, store, whole_pages=True) if store else None
        self.boundaries = SegmentIndex([terrain.ground.boundary])
        every = [*terrain.breaklines, *terrain.bed_outlines]
        self.labels = [line.label for line in every]
        self.levels = np.array([line.levels for line in every], np.int64)
        self.is_bed: Bools = np.arange(len(every)) >= len(terrain.breaklines)
        self.lines = SegmentIndex([line.geometry for line in every])
        self.clipped_lines = self._clip_to_ground(np.array([line.geometry for line in every], object))
        self._zones = shapely.STRtree([zone.geometry for zone in terrain.zones])

    def _clip_to_ground(self, lines: Any) -> SegmentIndex:
        leaving = ~shapely.covers(self.terrain.ground, lines)
        if not leaving.any():
            return self.lines
        lines[leaving] = shapely.intersection(lines[leaving], self.terrain.ground)
        return SegmentIndex(list(lines))

    def boundary(self, rect: Rect, slack: float) -> tuple[Floats, float]:
        """The ground's outline in and around a tile, as a group for `SegmentBuffer`."""
        return self.boundaries.clipped(rect, slack)[0], slack

    def is_interior(self, x: Floats, y: Floats, rect: Rect, slack: float) -> Bools:
        """Which points in a tile are on the ground, more than `slack` units of u, v from its boundary."""
        interior = self.is_clear(x, y, rect, slack)
        interior[interior] = shapely.intersects_xy(self.terrain.ground, x[interior], y[interior])
        return interior

    def is_clear(self, x: Floats, y: Floats, rect: Rect, slack: float) -> Bools:
        """Which points in a tile are more than `slack` units of u, v from the ground's boundary."""
        return ~SegmentBuffer(self.boundary(rect, slack)).contains(point_segments(*rect.to_uv(x, y)))

    def open_base(self, tileset: Tileset, inputs: Inputs) -> None:
        """For a `tileset` that was set into a base. Call this before anything else."""
        if not self.terrain.asset.recipe.tiles.has_base_tileset:
            raise InputError(f"{tileset.folder}: was set into a base; name it with --set tiles.base=FOLDER")
        self.base = open_base(self.terrain, self._traced, inputs, is_copied=tileset.layer.parent_url is None)

    @cached_property
    def falloff(self) -> Falloff:
        terrain = self.terrain
        level = LevelBase(self._properties.get("baseHeight", terrain.base_height), terrain.asset.base_datum)
        return Falloff(terrain, self.base or level, self._traced)

    @cached_property
    def _traced(self) -> Boundary:
        terrain = self.terrain
        surface = self._reads.surface_by_square if self._reads else lambda x, y, _: terrain.surface(x, y)
        return Boundary(terrain.tiling, trace_boundary(terrain, surface))

    def refined(self, x: Floats, y: Floats, rect: Rect) -> Floats:
        """The least bound that a zone asks for at each point in `rect`; infinity where none does."""
        bounds = np.full(len(x), np.inf)
        for index in self._zones.query(shapely.box(*rect)):
            area, bound = self.terrain.zones[index]
            west, south, east, north = area.bounds
            near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north) & (bounds > bound))
            bounds[near[shapely.contains_xy(area, x[near], y[near])]] = bound
        return bounds
