"""What cooking one tile is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cook.pipeline.apron import Apron
from cook.pipeline.constraints import TileLines
from cook.pipeline.summary import Summaries
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from cook.workspace import Store


class Job(NamedTuple):
    """With the `Kitchen`, all that decides a tile's bytes. It holds no heights."""

    tile: TileId
    bound: float
    edge_bounds: tuple[float, ...]  # West, south, east, north.
    explicit: bool  # Whether the user set the bound, so that it may not be doubled.
    final: tuple[bool, ...]  # For each source: whether this level is as fine as it needs.
    lines: TileLines


@dataclass
class Kitchen:
    """What all the jobs of a build share. It goes to each worker once."""

    terrain: Terrain
    store: Store
    rim_key: str = ""  # Where the store has the rim.

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self.terrain, self.store)

    @cached_property
    def apron(self) -> Apron:
        from cook.pipeline.apron import trace_rim

        if (kept := self.store.get(self.rim_key)) is None:
            self.store.put(self.rim_key, kept := {"rim": trace_rim(self.terrain)})
        return Apron(self.terrain.tiling, self.terrain.asset.recipe.tiles.base_height, np.asarray(kept["rim"]))
