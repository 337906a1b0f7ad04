"""What a build remembers of each tile."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from cook.pipeline.keys import TileKey
from cook.pipeline.state import read_json, write_json
from cook.tiling import TileId
from formats.manifest import Row


class TileRecord(NamedTuple):
    key: TileKey
    row: Row
    files: dict[str, str]  # Path in the tileset: SHA-256.
    details: Any  # See `EncodedTile`.
    entries: list[str]  # The keys in the store that it used.
    planned_bound: float  # `row.bound` is larger if the bound had to be doubled.
    subtree: str = ""  # See `TileTree.subtree_digest`. Empty for a tile with no children.

    @classmethod
    def from_json(cls, fields: Any) -> "TileRecord":
        key, row, *rest = fields
        return cls(TileKey(*key), Row(*row), *rest)

    @property
    def tile(self) -> TileId:
        return TileId(*self.row[:3])


Records = dict[TileId, TileRecord]


def load_records(cache: Path) -> Records:
    return parse_records(read_json(cache / "records.json").get("tiles", ()))


def parse_records(entries: Iterable[Any]) -> Records:
    """The last entry for each tile; none if another version of the cooker wrote them in another form."""
    try:
        return {record.tile: record for record in map(TileRecord.from_json, entries)}
    except (TypeError, ValueError):
        return {}


def save_records(cache: Path, records: Records) -> None:
    write_json(cache / "records.json", {"tiles": list(records.values())})
