"""A source as the checks see it: its ground, rims and lines, ready to be asked about one tile."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cook.arrays import Bools, Floats
from cook.editing.asset import Asset, open_asset
from cook.errors import InputError
from cook.recipe.discover import AssetSource, Overrides
from cook.runtime.tileset import Tileset
from cook.surface.placement import Placement
from cook.surface.terrain import Terrain
from cook.tiling import QUANT_MAX, Rect
from cook.verify.segments import Segments, Sleeves, dots
from cook.workspace import Runner, Store, Workspace

SNAP = 1.5 + 1e-6  # Lattice units between a line and its chain: one along each axis, and a little.
COARSE_RIM = QUANT_MAX / 128 + SNAP  # How far a rim may move above the finest level.


def rim_slack(below: int) -> float:
    """How far a rim may move in a tile that has `below` finer levels under it."""
    return COARSE_RIM if below else SNAP


@contextmanager
def place_source(
    source: AssetSource, overrides: Overrides, tileset: Tileset, runner: Runner
) -> Iterator[Terrain]:
    """Open a source where the tileset has it.

    What is prepared goes to a folder of its own: memory stays bounded, and no build's cache is trusted.
    """
    with tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True) as folder:
        asset = open_asset(source, overrides, Workspace(store=Store(Path(folder)), runner=runner))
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


class Source:
    """Safe among threads. `lines` has the breaklines, then the beds' outlines."""

    def __init__(self, terrain: Terrain) -> None:
        self.terrain = terrain
        self.rims = Segments([terrain.ground.boundary])
        every = [*terrain.breaklines, *terrain.bed_outlines]
        self.labels = [line.label for line in every]
        self.levels = np.array([line.levels for line in every], np.int64)
        self.is_bed: Bools = np.arange(len(every)) >= len(terrain.breaklines)
        self.lines = Segments([line.geometry for line in every])
        self.grounded_lines = self._on_the_ground(np.array([line.geometry for line in every], object))
        self._zones = shapely.STRtree([zone.geometry for zone in terrain.zones])

    def _on_the_ground(self, lines: Any) -> Segments:
        leaving = ~shapely.covers(self.terrain.ground, lines)
        if not leaving.any():
            return self.lines
        lines[leaving] = shapely.intersection(lines[leaving], self.terrain.ground)
        return Segments(list(lines))

    def rim(self, rect: Rect, slack: float) -> tuple[Floats, float]:
        """The ground's outline in and around a tile, as a group for `Sleeves`."""
        return self.rims.clipped(rect, slack)[0], slack

    def is_inland(self, x: Floats, y: Floats, rect: Rect, slack: float) -> Bools:
        """Which places in a tile are ground, and more than `slack` lattice units from its end."""
        inland = ~Sleeves(self.rim(rect, slack)).hold(dots(*rect.to_uv(x, y)))
        inland[inland] = shapely.intersects_xy(self.terrain.ground, x[inland], y[inland])
        return inland

    def refined(self, x: Floats, y: Floats, rect: Rect) -> Floats:
        """The least bound that a zone asks for at each place in `rect`; infinity where none does."""
        bounds = np.full(len(x), np.inf)
        for index in self._zones.query(shapely.box(*rect)):
            area, bound = self.terrain.zones[index]
            west, south, east, north = area.bounds
            near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north) & (bounds > bound))
            bounds[near[shapely.contains_xy(area, x[near], y[near])]] = bound
        return bounds

    def describe(self, x: float, y: float) -> str:
        """A place in the frame, as `cook query --at` takes it."""
        placement = self.terrain.placement
        if placement.tiling == "globe":
            return f"{x:.7f},{y:.7f}"
        return f"{x:.3f},{0.0 - y:.3f}" if self.terrain.asset.crs is None else f"{x:.3f},{y:.3f}"
