"""Cooking one tile: its mesh and attributes come from the cache if they can, and are then encoded."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

from cook.attributes.attribute import Attribute
from cook.encoders.encoder import Encoder
from cook.lazy import lazy
from cook.lod.context import BuildContext
from cook.lod.job import MeshJob
from cook.lod.tile_input import TileInput
from cook.lod.tree import Job
from cook.meshing.input import MeshInput
from cook.meshing.tile_mesh import TileMesh, mesh_tile
from cook.pipeline.keys import TileKey
from cook.sources.cache import Recent
from cook.store import Arrays
from cook.workspace import digest
from formats.manifest import Row

_WORTH_A_FILE = 512  # Bytes.
_FLAT_MESHES: Recent[TileMesh] = Recent(1 << 14)  # The cost is in vertices.


class TileTask(NamedTuple):
    job: Job
    key: TileKey

    @property
    def mesh_key(self) -> str | None:
        """None for a tile that has no mesh."""
        if not isinstance(self.job, MeshJob):
            return None
        key = self.key
        return digest(key.settings, key.shapes, key.inputs("ground"), self.job.paint_borders and key.paint)


class CookedTile(NamedTuple):
    row: Row
    files: dict[str, bytes]
    details: Any
    entries: list[str]  # The keys of its stages in the store.
    meshed: bool  # Whether its mesh had to be made.
    unsaved: dict[str, Arrays]  # Those of the `entries` that the caller is to put in the store.


def cook_tile(context: BuildContext, encoder: Encoder, task: TileTask, cache_flat: bool = True) -> CookedTile:
    """Unless `cache_flat`, a flat tile's small results are not cached: each would take a disk block."""
    stages = _Stages(context, task, cache_flat)
    files, vertices, triangles, bound, error, rms, details = encoder.encode(stages)
    unsaved = stages.unsaved()
    data = next(iter(files.values()))
    row = Row(
        *task.job.tile, vertices, triangles, len(data), bound, error, rms, hashlib.sha256(data).hexdigest()
    )
    entries = sorted({*stages.entries, *stages.input.reads.keys, *unsaved})
    return CookedTile(row, files, details, entries, stages.meshed, unsaved)


class _Stages:
    """Implements `TileData`."""

    def __init__(self, context: BuildContext, task: TileTask, cache_flat: bool) -> None:
        self._context, self._task, self._cache_flat = context, task, cache_flat
        self.entries: set[str] = set()
        self.meshed = self._is_flat = self._mesh_entry_is_new = False

    @lazy
    def input(self) -> TileInput:
        job = self._task.job
        return (
            MeshInput(self._context, job) if isinstance(job, MeshJob) else TileInput(self._context, job.tile)
        )

    @lazy
    def mesh(self) -> TileMesh:
        return TileMesh.from_arrays(self._mesh_entry)

    def get(self, attribute: Attribute) -> Arrays:
        if attribute.reads == ("mesh",):
            return self._get_with_mesh(attribute)
        task, terrain = self._task, self._context.terrain
        inputs = (self._mesh_key if kind == "mesh" else task.key.inputs(kind) for kind in attribute.reads)
        key = digest(attribute, self.input.rect, terrain.tile_cells, *inputs)
        return self.fetch(key, lambda: attribute.compute(self))

    def fetch(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if (arrays := self._load(key)) is None:
            arrays = compute()
            if self._is_worth_keeping(key, arrays):
                self._context.store.put(key, arrays)
                self.entries.add(key)
        return arrays

    def unsaved(self) -> dict[str, Arrays]:
        """The mesh's entry, if the store is to get it. Call this last, when it has all its attributes."""
        is_due = self._mesh_entry_is_new and self._is_worth_keeping(self._mesh_key, self._mesh_entry)
        return {self._mesh_key: self._mesh_entry} if is_due else {}

    @lazy
    def _mesh_key(self) -> str:
        key = self._task.mesh_key
        assert key
        return key

    @lazy
    def _mesh_entry(self) -> Arrays:
        return self._load(self._mesh_key) or self._make_mesh()

    def _get_with_mesh(self, attribute: Attribute) -> Arrays:
        """An attribute that depends on the mesh alone is kept in its entry, which saves a file a tile."""
        entry, prefix = self._mesh_entry, repr(attribute)
        if not any(name.startswith(prefix) for name in entry):
            entry |= {prefix + name: array for name, array in attribute.compute(self).items()}
            self._mesh_entry_is_new = True
        return {name.removeprefix(prefix): array for name, array in entry.items() if name.startswith(prefix)}

    def _make_mesh(self) -> Arrays:
        assert isinstance(self.input, MeshInput)
        self.meshed = self._mesh_entry_is_new = True
        mesh = _flat_mesh(self.input) if self.input.is_flat else mesh_tile(self.input)
        self._is_flat = mesh.z.min() == mesh.z.max()
        return mesh.to_arrays()

    def _load(self, key: str) -> Arrays | None:
        if (arrays := self._context.store.get(key)) is not None:
            self.entries.add(key)
        return arrays

    def _is_worth_keeping(self, key: str, arrays: Arrays) -> bool:
        """If it is not, the store is told that `key` is not in use."""
        if self._is_flat and not self._cache_flat and sum(a.nbytes for a in arrays.values()) < _WORTH_A_FILE:
            self._context.store.used.discard(key)
            return False
        return True


def _flat_mesh(tile: MeshInput) -> TileMesh:
    """Flat tiles with the same height and settings have the same mesh, so one stands for all."""
    job = tile.job
    if job.paint_borders:
        return mesh_tile(tile)
    key = tile.tiling, tile.id.level, tile.flat_height, job.bound, job.explicit, job.edges
    return _FLAT_MESHES.get(key) or _FLAT_MESHES.put(key, mesh := mesh_tile(tile), mesh.u.size)
