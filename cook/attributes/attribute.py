"""What an attribute is."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from cook.arrays import Array
from cook.lod.tile_input import TileInput
from cook.meshing.tile_mesh import TileMesh


class TileData(Protocol):
    """One tile's stages, each computed on first use or taken from the cache."""

    @property
    def input(self) -> TileInput: ...

    @property
    def mesh(self) -> TileMesh: ...

    def get(self, attribute: "Attribute") -> dict[str, Array]: ...

    def fetch(self, key: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        """`Store.fetch`, for an entry that is to be kept for as long as the tile is."""


class Attribute(Protocol):
    """A frozen dataclass of settings. Its `repr` and the hashes of what it `reads` are its cache key."""

    reads: ClassVar[tuple[str, ...]]  # Any of "mesh", "ground", "water" and "paint".

    def compute(self, tile: TileData) -> dict[str, Array]: ...
