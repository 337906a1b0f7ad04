"""What all the tiles of a build share: the terrain, and what is prepared from the whole of it."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cook.lod.quadtree import MinMaxQuadtree
from cook.runtime.base_tileset import BaseTileset
from cook.store import Arrays, Store
from cook.surface.boundary import Boundary, trace_boundary
from cook.surface.falloff import Falloff, LevelBase
from cook.surface.stored_reads import StoredReads
from cook.surface.terrain import Terrain
from cook.workspace import digest

_TRACING = threading.Lock()


@dataclass
class BuildContext:
    """It is sent to each worker once."""

    terrain: Terrain
    store: Store
    base: BaseTileset | None = None

    @cached_property
    def quadtree(self) -> MinMaxQuadtree:
        return MinMaxQuadtree(self.terrain, self.store)

    @cached_property
    def falloff(self) -> Falloff:
        terrain = self.terrain
        base = self.base or LevelBase(terrain.base_height, terrain.asset.base_datum)
        return Falloff(terrain, base, self.boundary)

    @cached_property
    def boundary(self) -> Boundary:
        with _TRACING:
            traced = self.store.fetch(self.boundary_key, self._trace)
        self.store.used.update(traced["keys"].tobytes().decode().split())
        return Boundary(self.terrain.tiling, traced["segments"].T.reshape(-1, 2, 4).copy())

    def _trace(self) -> Arrays:
        reads = StoredReads(self.terrain, self.store, whole_pages=True)
        segments = trace_boundary(self.terrain, reads.surface_by_square).reshape(-1, 8).T  # Columns compress.
        return {"segments": segments, "keys": np.frombuffer(" ".join(sorted(reads.keys)).encode(), np.uint8)}

    @cached_property
    def boundary_key(self) -> str:
        terrain = self.terrain
        return digest(
            "boundary", terrain.tiling, terrain.lattice_depths, terrain.digests(terrain.tiling.bounds)
        )
