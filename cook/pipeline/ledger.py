"""The ledger of one build: its copy of the database, and what the commit must do to the output."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

from cook.errors import OutputError, writing
from cook.files import INDEXES, MANIFEST, OUTLINE, UNFINISHED, Signature, signature
from cook.pipeline import database
from cook.pipeline.database import Connection, tile_number
from cook.pipeline.ownership import is_index_of_ours
from cook.pipeline.state import State
from cook.workspace import digest
from formats.change_list import Change, parse_lines
from formats.errors import FormatError

_TILE_FILE = re.compile(r"(\d{1,2})/(\d{1,10})/(\d{1,10})\.(?:terrain|qm|glb|json|png|webp|splat\d+\.png)")
_TEXTURE = re.compile(r"textures/[0-9a-f]{16}\.(?:png|jpg|webp)")  # Named by a hash of its content.

_SCHEMA = """
-- Files that earlier builds wrote and no record holds any more. Unless a new one does, they are deleted.
CREATE TEMP TABLE former (name TEXT PRIMARY KEY, tile INT) WITHOUT ROWID;
-- The tiles' files that are staged.
CREATE TEMP TABLE moves (tile INT, position INT, name TEXT, kind TEXT, sha256 TEXT);
-- The tiles whose records were added, replaced or removed, if there is a manifest to patch.
CREATE TEMP TABLE replaced (tile INTEGER PRIMARY KEY);
-- The store's entries that a record has stopped using.
CREATE TEMP TABLE released (entry TEXT PRIMARY KEY) WITHOUT ROWID;
"""

Move = tuple[int, int, str, str, str]  # A row of `moves`.


@contextmanager
def open_ledger(path: Path, folder: Path, state: State, last: Path | None, force: bool) -> Iterator["Ledger"]:
    """Start a ledger at `path` from `last`, the database of the last commit to `folder`."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if last:
            shutil.copyfile(last, path)
    with database.editing(path) as connection:
        connection.executescript(_SCHEMA)
        ledger = Ledger(connection, path, folder)
        if not state.unreported:
            ledger.forget_changes()
        if force:
            ledger.drop_all()
        ledger.claim(state.outputs)
        ledger.claim(name for name, _ in ledger.unfinished())
        ledger.note(ledger.unfinished())
        if not (last and state.output_hash(folder, MANIFEST) == state.outputs[MANIFEST][1]):
            ledger.claim(_listed(folder))
        elif not force:
            ledger.manifest_hash = state.outputs[MANIFEST][1]
        yield ledger


class Ledger:
    def __init__(self, connection: Connection, path: Path, folder: Path) -> None:
        self.connection, self.path, self.folder = connection, path, folder
        self._execute, self._execute_many = connection.execute, connection.executemany
        self.manifest_hash: str | None = None  # Of the manifest that the records matched at the start.

    def unfinished(self) -> Iterator[Change]:
        """The changes that a commit which was cut short had set out to make."""
        with suppress(OSError), open(self.folder / UNFINISHED, encoding="utf-8", errors="replace") as file:
            yield from (change for change in parse_lines(file) if _is_our_kind(change[0]))

    def claim(self, names: Iterable[str]) -> None:
        """Count these files of the output as written by an earlier build."""
        self._execute_many(
            "INSERT OR IGNORE INTO former VALUES (?, ?)", ((name, _tile(name)) for name in names)
        )

    def drop(self, tiles: Iterable[int]) -> None:
        """Remove the records of the tiles with these numbers, if there are any."""
        numbers, listed = [json.dumps(list(tiles))], "SELECT value FROM json_each(?)"
        if self.manifest_hash:
            self._execute(f"INSERT OR IGNORE INTO replaced {listed}", numbers)
        if self._execute(f"DELETE FROM tiles WHERE tile IN ({listed})", numbers).rowcount:
            self._release(f"WHERE tile IN ({listed})", numbers)

    def replaced(self, first: int, last: int) -> list[int]:
        """The numbers in a range that `drop` was given, as it is for every tile that is added."""
        query = "SELECT tile FROM replaced WHERE tile BETWEEN ? AND ?"
        return [tile for (tile,) in self._execute(query, [first, last])]

    def drop_all(self) -> None:
        self._execute("DELETE FROM tiles")
        self._release("", [])

    def stage(self, moves: Iterable[Move]) -> None:
        for move in (moves := list(moves)):
            if move[3] == "M":
                self.require_ours(move[2])
        self._execute_many("INSERT INTO moves VALUES (?, ?, ?, ?, ?)", moves)

    def require_ours(self, name: str) -> None:
        if not self._execute("SELECT 1 FROM former WHERE name = ?", [name]).fetchone():
            raise in_the_way(self.folder / name)

    def moves(self, most: int) -> Iterator[list[Move]]:
        cursor = self._execute("SELECT * FROM moves")
        return iter(lambda: cursor.fetchmany(most), [])

    def file_bytes(self, staging: Path) -> int:
        """The size of all the tiles' files, in place or staged."""
        (in_place,) = self._execute("SELECT total(size) FROM files").fetchone()
        staged = self._execute("SELECT name FROM files WHERE size IS NULL")
        return int(in_place) + sum((signature(staging / name) or [0])[0] for (name,) in staged)

    def moved(self, files: Iterable[tuple[Move, Signature | None]]) -> None:
        self._execute_many(
            "UPDATE files SET size = ?, mtime = ?, ctime = ? WHERE tile = ? AND position = ?",
            ((*signature, *move[:2]) for move, signature in files if signature),
        )

    def unwanted(self) -> Iterator[str]:
        """The files of earlier builds that no tile has."""
        held = "SELECT 1 FROM files WHERE files.tile = former.tile AND files.name = former.name"
        return (name for (name,) in self._execute(f"SELECT name FROM former WHERE NOT EXISTS ({held})"))

    def note(self, changes: Iterable[Change]) -> None:
        """Add to the changes that are to be reported. A file that was added and then modified is added."""
        self._execute_many(
            "INSERT INTO changes VALUES (?, ?) ON CONFLICT (name) DO UPDATE "
            "SET kind = CASE kind || excluded.kind WHEN 'AM' THEN 'A' ELSE excluded.kind END",
            changes,
        )

    def changes(self) -> Iterator[Change]:
        return database.changes(self.connection)

    def forget_changes(self) -> None:
        self._execute("DELETE FROM changes")

    def close(self) -> None:
        self.connection.commit()
        self.connection.close()

    def use_for_sources(self, entries: set[str], parts: Callable[[str], Iterable[str]]) -> None:
        """Replace the store's entries that belong to no tile. Each keeps its `parts` in the store."""
        before = {entry for (entry,) in self._execute("SELECT entry FROM uses WHERE tile = 0")}
        for entry in sorted(entries - before):
            uses = [(0, entry), *((_owner(entry), part) for part in parts(entry))]
            self._execute_many("INSERT OR IGNORE INTO uses VALUES (?, ?)", uses)
        for entry in before - entries:
            where, values = "WHERE tile = 0 AND entry = ? OR tile = ?", [entry, _owner(entry)]
            self._execute(f"INSERT OR IGNORE INTO released SELECT entry FROM uses {where}", values)
            self._execute(f"DELETE FROM uses {where}", values)

    def used_by_others(self) -> Iterator[str]:
        """The entries of tiles, and the parts of those of the sources."""
        yield from (entry for (entry,) in self._execute("SELECT DISTINCT entry FROM uses WHERE tile != 0"))

    def released(self) -> Iterator[str]:
        return (entry for (entry,) in self._execute("SELECT entry FROM released"))

    def _release(self, where: str, values: list[str]) -> None:
        self._execute(f"INSERT OR IGNORE INTO former SELECT name, tile FROM files {where}", values)
        self._execute(f"INSERT OR IGNORE INTO released SELECT entry FROM uses {where}", values)
        for table in ("files", "uses"):
            self._execute(f"DELETE FROM {table} {where}", values)


def in_the_way(path: Path) -> OutputError:
    return OutputError(f"{path}: is in a tile's place, but cook did not write it; move it away")


def _listed(folder: Path) -> Iterator[str]:
    """The files that the output's own manifest accounts for."""
    from formats import manifest

    yield MANIFEST
    yield from (name for name in INDEXES if is_index_of_ours(folder / name))
    yield from filter(_TEXTURE.fullmatch, (f"textures/{path.name}" for path in folder.glob("textures/*")))
    with suppress(OSError):
        if b'"alone": true' in (folder / "tileset.json").read_bytes():
            yield OUTLINE
    with suppress(OSError, FormatError):
        for (level, x), rows in groupby(manifest.read(folder / MANIFEST), lambda row: row[:2]):
            listed = {str(row.y) for row in rows}
            found = (
                _TILE_FILE.fullmatch(f"{level}/{x}/{path.name}") for path in folder.glob(f"{level}/{x}/*")
            )
            yield from (match[0] for match in found if match and match[3] in listed)


def _owner(entry: str) -> int:
    """What stands in place of a tile's number for the parts of an entry."""
    return -1 - int(digest(entry)[:15], 16)


def _tile(name: str) -> int:
    """The number of the tile that a file is named after; 0 if there is none."""
    match = _TILE_FILE.fullmatch(name)
    number = tile_number(*map(int, match.groups())) if match else 0
    return number if number < 2**63 else 0


def _is_our_kind(name: str) -> bool:
    """Whether a name read from a file is one that a build could have written."""
    is_content = _TILE_FILE.fullmatch(name) or _TEXTURE.fullmatch(name)
    return bool(is_content) or name in (MANIFEST, OUTLINE, *INDEXES)
