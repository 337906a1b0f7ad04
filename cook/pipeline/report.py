"""What a build says of each asset."""

from dataclasses import dataclass, field
from pathlib import Path

MAX_REASONS = 100_000  # That a report keeps, unless the build is asked to explain.


@dataclass
class LevelReport:
    """In a dry run, `triangles` and `bytes` are estimates, and `error` is None."""

    level: int
    tiles: int
    cooked: int
    triangles: int
    bytes: int
    bound: float  # The largest of the level's tiles, in metres...
    error: float | None  # ...and the largest that was achieved.


@dataclass
class AssetReport:
    name: str
    output: Path
    levels: list[LevelReport] = field(default_factory=list)
    datum: str = ""  # What the heights were taken to be measured from.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # Why each tile was cooked.
    meshed: int = 0  # How many of the cooked tiles had no mesh in the cache.
    error: str | None = None  # Why the asset was not cooked.

    @property
    def tiles(self) -> int:
        return sum(level.tiles for level in self.levels)

    @property
    def cooked(self) -> int:
        return sum(level.cooked for level in self.levels)

    @property
    def reused(self) -> int:
        return self.tiles - self.cooked

    @property
    def triangles(self) -> int:
        return sum(level.triangles for level in self.levels)

    @property
    def bytes(self) -> int:
        return sum(level.bytes for level in self.levels)
