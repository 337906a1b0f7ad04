"""The SQLite file in which a tileset's records are kept. This module imports nothing heavy.

A committed file is never written again. A build copies it to the staging folder, changes the copy, and
renames that into place. So it needs no journal and no lock, and workers can read it on any file system.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from cook.errors import OutputError, writing
from cook.files import have_signatures, signature

if TYPE_CHECKING:
    from cook.arrays import Ints

FORMAT = 2  # Increase it when the schema changes, or the manifest's.

# `tile` is a `tile_number`.
_SCHEMA = """
CREATE TABLE tiles (
    tile INTEGER PRIMARY KEY, vertices INT, triangles INT, bytes INT, bound REAL, error REAL, rms REAL,
    sha256 TEXT, planned_bound REAL, details TEXT, key BLOB, subtree TEXT
);
-- The tiles' files, with their signatures in the output. A damaged one has no hash.
CREATE TABLE files (
    tile INT, position INT, name TEXT, sha256 TEXT, size INT, mtime INT, ctime INT,
    PRIMARY KEY (tile, position)
) WITHOUT ROWID;
-- The store's entries that each tile used. Those of tile 0 were used to open the sources, and those of a
-- negative number are the parts of one of these.
CREATE TABLE uses (tile INT, entry TEXT, PRIMARY KEY (tile, entry)) WITHOUT ROWID;
CREATE INDEX uses_by_entry ON uses (entry);
-- Changes to the output that have yet to be reported.
CREATE TABLE changes (name TEXT PRIMARY KEY, kind TEXT) WITHOUT ROWID;
-- The records that a killed build had logged, as JSON.
CREATE TABLE resumed (tile INTEGER PRIMARY KEY, record TEXT);
"""

# They spare the notes and the tileset's version a pass over every tile.
_INDEXES = """
CREATE INDEX IF NOT EXISTS tiles_by_vertices ON tiles (vertices);
CREATE INDEX IF NOT EXISTS doubled_tiles ON tiles (tile) WHERE bound > planned_bound;
CREATE INDEX IF NOT EXISTS detailed_tiles ON tiles (tile) WHERE details NOT NULL;
CREATE INDEX IF NOT EXISTS other_files ON files (tile, position, sha256) WHERE position > 0;
"""
_FILES_AT_ONCE = 256

Connection = sqlite3.Connection
N = TypeVar("N", int, "Ints")


def tile_number(level: N, x: N, y: N) -> N:
    """A positive number that sorts as the tile does: a leading 1, then the bits of x, then those of y."""
    return (2 << 2 * level) + (x << level) + y


def level_numbers(level: int) -> tuple[int, int]:
    """The least and the greatest number that a tile of a level may have."""
    return 2 << 2 * level, (4 << 2 * level) - 1


def tile_of(number: int) -> tuple[int, int, int]:
    level = number.bit_length() // 2 - 1
    return level, *divmod(number - (2 << 2 * level), 1 << level)


@contextmanager
def reading(path: Path) -> Iterator[Connection]:
    with _reporting(path), closing(_connect(path, "immutable")) as connection:
        yield connection


@contextmanager
def editing(path: Path) -> Iterator[Connection]:
    """Open a file that no other build reads, and make its tables if it is new."""
    is_new = not path.exists()
    with _reporting(path), closing(_connect(path, "nolock")) as connection:
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000"
        )
        connection.executescript(_SCHEMA + _INDEXES if is_new else _INDEXES)
        yield connection


def flush(connection: Connection, path: Path) -> None:
    """Make what was written visible to other machines: a network file system sends it when a file closes."""
    connection.commit()
    with writing(path):
        open(path, "ab").close()


def touched_files(connection: Connection, folder: Path) -> Iterator[tuple[int, str]]:
    """The tile and name of each file that is missing, or lacks the recorded signature."""
    prefix = os.path.join(folder, "")
    cursor = connection.execute("SELECT tile, name, size, mtime, ctime FROM files")
    while rows := cursor.fetchmany(_FILES_AT_ONCE):
        _, names, *signatures = zip(*rows, strict=True)
        if not have_signatures(map(prefix.__add__, names), zip(*signatures, strict=True)):
            yield from ((tile, name) for tile, name, *then in rows if signature(prefix + name) != then)


def has_untouched_file(connection: Connection, folder: Path) -> bool:
    files = connection.execute("SELECT name, size, mtime, ctime FROM files")
    return any(signature(folder / name) == then for name, *then in files)


def changes(connection: Connection) -> Iterator[tuple[str, str]]:
    return connection.execute("SELECT name, kind FROM changes ORDER BY name")


def checksum(path: Path) -> int | None:
    """A file's CRC-32; None if it cannot be read."""
    total = 0
    try:
        with open(path, "rb") as file:
            while part := file.read(1 << 20):
                total = zlib.crc32(part, total)
    except OSError:
        return None
    return total


def _connect(path: Path, option: str) -> Connection:
    """Slashes are escaped too: `Path.as_uri` makes a share's server the URI's host, which SQLite refuses."""
    escaped = quote(os.fsencode(path), safe="")
    return sqlite3.connect(f"file:{escaped}?{option}=1", uri=True)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OutputError(f"{path}: {error}") from error
