"""What a build remembers of each tile, and the queries on those records."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cook.encoders.encoder import PAINT_VERTICES
from cook.files import Signature, file_hash, signature
from cook.pipeline import database
from cook.pipeline.database import Connection, level_numbers, tile_number, tile_of
from cook.pipeline.keys import TileKey
from cook.pipeline.report import LevelReport
from cook.tiling import TileId
from formats.manifest import Row

_FIGURES = "vertices, triangles, bytes, bound, error, rms, sha256"  # Those of a `Row`.
_DAMAGED = "damaged"  # In place of the `subtree` of a tile whose file, or a descendant's, is not as recorded.


class TileRecord(NamedTuple):
    key: TileKey
    row: Row
    files: dict[str, str]  # Path in the tileset: SHA-256, or nothing if the file is damaged.
    details: Any  # See `EncodedTile`.
    entries: list[str]  # The names in the store of what it used.
    planned_bound: float  # `row.bound` is larger if the bound had to be doubled.

    @classmethod
    def from_json(cls, fields: Any) -> "TileRecord":
        key, row, *rest = fields
        return cls(TileKey(*key), Row(*row), *rest)

    @property
    def tile(self) -> TileId:
        return TileId(*self.row[:3])


class Records:
    """The tiles in a database."""

    def __init__(self, connection: Connection) -> None:
        self._execute = connection.execute
        self._execute_many = connection.executemany
        self._connection = connection

    def __contains__(self, tile: TileId) -> bool:
        return self.keys(tile) is not None

    def keys(self, tile: TileId) -> tuple[TileKey, str] | None:
        """A tile's key, and its `TileTree.subtree_digest`, which is empty if it has no children."""
        found = self._execute(
            "SELECT key, subtree FROM tiles WHERE tile = ?", [tile_number(*tile)]
        ).fetchone()
        return found and (TileKey.unpack(found[0]), found[1])

    def get(self, tile: TileId) -> TileRecord:
        number = [tile_number(*tile)]
        query = f"SELECT key, details, planned_bound, {_FIGURES} FROM tiles WHERE tile = ?"
        key, details, planned_bound, *figures = self._execute(query, number).fetchone()
        files = dict(self._execute("SELECT name, sha256 FROM files WHERE tile = ? ORDER BY position", number))
        entries = [entry for (entry,) in self._execute("SELECT entry FROM uses WHERE tile = ?", number)]
        row = Row(*tile, *figures)
        return TileRecord(
            TileKey.unpack(key), row, files, details and json.loads(details), entries, planned_bound
        )

    def resumed(self, tile: TileId) -> TileRecord | None:
        """What a killed build made of a tile; None also if another version of the cooker logged it."""
        found = self._execute("SELECT record FROM resumed WHERE tile = ?", [tile_number(*tile)]).fetchone()
        try:
            return found and TileRecord.from_json(json.loads(found[0]))
        except (TypeError, ValueError):
            return None

    def has_resumed(self) -> bool:
        return self._execute("SELECT 1 FROM resumed").fetchone() is not None

    def resume(self, logged: Iterable[Any]) -> None:
        """Set what `resumed` gives to the entries of a build's logs, each a tile's number and its record."""
        self._execute("DELETE FROM resumed")
        rows = ((number, json.dumps(record)) for number, record in logged)
        self._execute_many("INSERT OR REPLACE INTO resumed VALUES (?, ?)", rows)

    def find_damage(self, folder: Path) -> None:
        """Hash the files that have been touched, and make a plan visit the tiles of those that differ."""
        for number, name in database.touched_files(self._connection, folder):
            now, file = signature(folder / name), "tile = ? AND name = ?"
            update = f"UPDATE files SET size = ?, mtime = ?, ctime = ? WHERE {file} AND sha256 = ?"
            if now and self._execute(update, [*now, number, name, file_hash(folder / name)]).rowcount:
                continue
            self._execute(f"UPDATE files SET sha256 = '' WHERE {file}", [number, name])
            level, x, y = tile_of(number)
            above = [(_DAMAGED, tile_number(level - up, x >> up, y >> up)) for up in range(level + 1)]
            self._execute_many("UPDATE tiles SET subtree = ? WHERE tile = ?", above)

    def add(self, tiles: Sequence[tuple[TileRecord, str, Sequence[Signature | None]]]) -> None:
        """Add records, each with its subtree's digest and the signatures of the files already in place."""
        rows, files, uses = [], [], []
        for record, subtree, signatures in tiles:
            number, details = tile_number(*record.row[:3]), record.details and json.dumps(record.details)
            rows.append(
                (number, *record.row[3:], record.planned_bound, details or None, record.key.pack(), subtree)
            )
            for position, (file, now) in enumerate(zip(record.files.items(), signatures, strict=True)):
                files.append((number, position, *file, *(now or (None, None, None))))
            uses += [(number, entry) for entry in record.entries]
        self._execute_many(f"INSERT INTO tiles VALUES (?{', ?' * 11})", rows)
        self._execute_many(f"INSERT INTO files VALUES (?{', ?' * 6})", files)
        self._execute_many("INSERT OR IGNORE INTO uses VALUES (?, ?)", uses)

    def subtree(self, tile: TileId) -> Iterator[TileId]:
        """A tile and its descendants, as far as they are recorded."""
        if tile in self:
            yield tile
            for child in tile.children:
                yield from self.subtree(child)

    def levels(self) -> dict[int, LevelReport]:
        """The totals of each level that has a tile, for a dry run: with no error, and none cooked."""
        query = "SELECT count(*), sum(triangles), sum(bytes), max(bound) FROM tiles"
        levels = {}
        for level in self._levels():
            tiles, triangles, size, bound = self._execute(
                f"{query} WHERE tile BETWEEN ? AND ?", level_numbers(level)
            ).fetchone()
            if tiles:
                levels[level] = LevelReport(level, tiles, 0, triangles, size, bound, None)
        return levels

    def columns(self, first: int, last: int, most: int) -> Iterator[list[Any]]:
        """The manifest's columns for the tiles with numbers from `first` to `last`, `most` at a time."""
        splats = "SELECT coalesce(group_concat(sha256, ' '), '') FROM files"
        splats += " WHERE files.tile = tiles.tile AND name LIKE '%.splat%'"
        cursor = self._execute(
            f"SELECT tile, {_FIGURES}, ({splats}) FROM tiles WHERE tile BETWEEN ? AND ?", [first, last]
        )
        while rows := cursor.fetchmany(most):
            numbers, *figures = zip(*rows, strict=True)
            yield [*zip(*map(tile_of, numbers), strict=True), *figures]

    def details(self) -> Iterator[tuple[Row, Any]]:
        """Every tile's row and `details`, the finest level first."""
        for number, details, *figures in self._execute(
            f"SELECT tile, details, {_FIGURES} FROM tiles ORDER BY tile DESC"
        ):
            yield Row(*tile_of(number), *figures), details and json.loads(details)

    def other_hashes(self) -> Iterator[str]:
        """The hashes of the files that are not tiles themselves, such as splat images."""
        query = "SELECT sha256 FROM files WHERE position > 0 ORDER BY tile, position"
        return (content for (content,) in self._execute(query))

    def doubled(self) -> tuple[int, TileRecord] | None:
        """How many tiles have a larger bound than was planned, and the one where it grew most."""
        return self._worst("bound / planned_bound", "bound > planned_bound")

    def larger_than(self, vertices: int) -> tuple[int, TileRecord] | None:
        """How many tiles have more vertices, and the one that has most."""
        return self._worst("vertices", f"vertices > {vertices}")

    def paint_vertices(self) -> int:
        query = f"SELECT total(json_extract(details, '$.{PAINT_VERTICES}')) FROM tiles WHERE details NOT NULL"
        return int(self._execute(query).fetchone()[0])

    def _worst(self, measure: str, where: str) -> tuple[int, TileRecord] | None:
        query = f"SELECT count(*), tile, max({measure}) FROM tiles WHERE {where}"
        count, number, _ = self._execute(query).fetchone()
        return (count, self.get(TileId(*tile_of(number)))) if count else None

    def _levels(self) -> range:
        (last,) = self._execute("SELECT max(tile) FROM tiles").fetchone()
        return range(tile_of(last)[0] + 1 if last else 0)
