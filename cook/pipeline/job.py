"""What cooking one tile is given."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cook.pipeline.apron import Apron, trace_rim
from cook.pipeline.constraints import TileLines
from cook.pipeline.state import OUTPUT_VERSION
from cook.pipeline.summary import Summaries
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from cook.workspace import Store, digest

_TRACING = threading.Lock()


class Job(NamedTuple):
    """With the `Kitchen`, all that decides a tile's bytes. It holds no heights."""

    tile: TileId
    bound: float
    edge_bounds: tuple[float, ...]  # West, south, east, north.
    explicit: bool  # Whether the user set the bound, so that it may not be doubled.
    sparse: bool  # Whether a source in the tile has its finest level higher up.
    final: tuple[bool, ...]  # For each source: whether this level is as fine as it gets.
    beds: bool  # Whether this level keeps corridors' beds.
    lines: TileLines


@dataclass
class Kitchen:
    """What all the jobs of a build share. It goes to each worker once."""

    terrain: Terrain
    store: Store

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self.terrain, self.store)

    @cached_property
    def apron(self) -> Apron:
        terrain = self.terrain
        with _TRACING:
            if (kept := self.store.get(self.rim_key)) is None:
                self.store.put(self.rim_key, kept := {"rim": trace_rim(terrain)})
        return Apron(terrain.tiling, terrain.asset.recipe.tiles.base_height, kept["rim"])

    @cached_property
    def rim_key(self) -> str:
        tiling = self.terrain.tiling
        return digest("rim", OUTPUT_VERSION, tiling, self.terrain.digests(tiling.bounds))

    @property
    def has_materials(self) -> bool:
        """Whether vertices carry a material. One globe client cannot skip that extension."""
        asset = self.terrain.asset
        wanted = asset.recipe.tiles.materials
        return asset.paint is not None and (not self.terrain.tiling.is_globe if wanted is None else wanted)
