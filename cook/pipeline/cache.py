"""The layout of the cache, and what it keeps.

Each output has a private folder for its state, records and staging. The store is shared by all the outputs
that name one `--cache-dir`, and keeps what the last build of any of them used.

Before a build adds entries to the store or stops using some, it lists them in a file in the store's
`unchecked` folder. So pruning looks at those alone, and misses none after a crash.

What is prepared for a whole grid, such as erosion, is slow to make again, so it stays while there is room.
Each such result has a file in the store's `prepared` folder, which lists its pages and dates its last use.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from cook import store
from cook.errors import OutputError, writing
from cook.files import relative_path, signature, write_atomically
from cook.pipeline import database
from cook.pipeline.state import STATE, State

SHARED_STORE = ".cook-store"
SPARE_BYTES = 256 << 20  # The room for prepared results that no output uses. The latest always stays.

_PREPARED = "prepared"
_UNCHECKED = "unchecked"
_EVERYTHING = "*"  # In a list of entries to check.
_ENTRY = re.compile(r"\*|\w[\w.-]*")
_CHECKED_AT_ONCE = 50_000


def private_folder(output: Path, cache_dir: Path | None) -> Path:
    if cache_dir is None:
        return output / ".cook"
    way = relative_path(output, cache_dir)
    return cache_dir / f"{output.name}-{hashlib.sha256(os.fsencode(way)).hexdigest()[:12]}"


def store_folder(output: Path, cache_dir: Path | None) -> Path:
    return output / ".cook" / "store" if cache_dir is None else cache_dir / SHARED_STORE


def share(staged: Path, shared: Path) -> None:
    """Move a build's new entries to the store."""
    if staged.is_dir():
        check_later(shared, store.names_in(staged) if shared.is_dir() else [_EVERYTHING])
        store.share(staged, shared)


def check_later(shared: Path, names: Iterable[str] = (_EVERYTHING,)) -> None:
    """Have the next `prune` look at these entries."""
    with writing(folder := shared / _UNCHECKED):
        folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / uuid.uuid4().hex, (f"{name}\n".encode() for name in names), is_cache=True)


def over_budget(shared: Path, names: set[str], others: Iterable[str], budget: Callable[[], int]) -> set[str]:
    """The edited pages to drop from `names`, so that these and the `others` fit `budget`.

    Those pages are the only entries that can outgrow the source, and they are quick to make again.
    """
    dropped = set()
    if pages := sorted(name for name in names if name.startswith(store.EXPENDABLE)):
        others = (name for name in others if name not in names)
        left = budget() - sum(store.size(shared, name) for name in chain(names, others))
        while pages and left < 0:
            left += store.size(shared, pages[-1])
            dropped.add(pages.pop())
    return dropped


def parts(shared: Path, name: str) -> Iterator[str]:
    """The names of the entries that are in use while the one called `name` is."""
    from cook.sources.page_records import page_keys

    return map(store.file_name, page_keys(store.Store(None, shared), name.rpartition(".")[0]))


def note_prepared(shared: Path, keys: Iterable[str]) -> None:
    """Record that the prepared results among these keys were used just now."""
    pages = defaultdict(list)
    for key in sorted(key for key in keys if key.startswith(f"{_PREPARED}-")):
        pages[key.rpartition("-")[0]].append(f"{store.file_name(key)}\n".encode())
    for result, lines in pages.items():
        with writing(folder := shared / _PREPARED):
            folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / store.file_name(result), lines, is_cache=True)


def adopt_prepared(scratch: Path, keys: set[str], cache_dir: Path) -> None:
    """Copy to a `--cache-dir` the results that a command with no output folder prepared in `scratch`."""
    shared = cache_dir / SHARED_STORE
    new = [name for name in store.names_in(scratch) if name.startswith(f"{_PREPARED}-")]
    if not new:
        with suppress(OutputError):  # A cache that is only read may be read-only.
            note_prepared(shared, keys)
        return
    with writing(shared):
        for name in new:
            path = store.entry_path(shared, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.entry_path(scratch, name), path)
        note_prepared(shared, keys)
        privates = [path.parent for path in cache_dir.glob(f"*/{STATE}")]
        databases = [State.load(private).database(private) for private in privates]
        _trim_prepared(shared, list(filter(None, databases)))


def _trim_prepared(shared: Path, databases: list[Path]) -> set[str]:
    """Remove the spare results that have no room, the oldest first. Returns the entries of the others."""
    lists = sorted((shared / _PREPARED).glob("[!.]*"), key=lambda path: (signature(path) or [0, 0])[1])
    kept, room = set[str](), SPARE_BYTES
    for path in reversed(lists):
        if not (spare := _unused(databases, set(_read([path])))):
            continue
        room -= (size := sum(store.size(shared, name) for name in spare))
        is_readable = size > 0 and path.name == store.file_name(path.stem)
        if is_readable and (room >= 0 or not kept):
            kept |= spare
            continue
        for name in spare:
            store.entry_path(shared, name).unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    return kept


def prune(output: Path, cache_dir: Path | None) -> None:
    """Remove from the store that `output` uses what no existing output's last build used, nor is spare."""
    shared, databases = store_folder(output, cache_dir), []
    for private in (
        [output / ".cook"] if cache_dir is None else [path.parent for path in cache_dir.glob(f"*/{STATE}")]
    ):
        state = State.load(private)
        if not (records := state.database(private)):
            continue
        if os.path.isdir(os.path.abspath(private / state.output)):
            databases.append(records)
        else:
            check_later(shared)
            with suppress(OSError):
                records.unlink()
    with writing(shared):
        lists = list((shared / _UNCHECKED).glob("[!.]*"))
        everything = _EVERYTHING in _read(lists)
        names = store.names_in(shared) if everything else _read(lists)
        spare = _trim_prepared(shared, databases)
        while some := set(islice(names, _CHECKED_AT_ONCE)):
            for name in _unused(databases, some) - spare:
                store.entry_path(shared, name).unlink(missing_ok=True)
        for path in [*lists, *filter(Path.is_file, shared.glob("*") if everything else ())]:
            path.unlink(missing_ok=True)


def _read(lists: list[Path]) -> Iterator[str]:
    for path in lists:
        # Another build may prune too.
        with suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as file:
            yield from (name for line in file if _ENTRY.fullmatch(name := line.rstrip("\n")))


def _unused(databases: list[Path], names: set[str]) -> set[str]:
    for records in databases:
        names = names - _used(records, names)
    return names


def _used(records: Path, names: set[str]) -> set[str]:
    """All of them if the records cannot be read, as when another build has just replaced them."""
    query = "SELECT DISTINCT entry FROM uses WHERE entry IN (SELECT value FROM json_each(?))"
    try:
        with database.reading(records) as connection:
            return {name for (name,) in connection.execute(query, [json.dumps(list(names))])}
    except OutputError:
        return set(names)
