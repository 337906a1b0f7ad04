"""The commit: the one short step in which a tileset changes.

It begins by writing `UNFINISHED`, which lists the changes, and ends by removing it. A build that finds that
file knows which files are its own, and that those changes have not yet been reported.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from cook.errors import writing
from cook.files import INDEXES, MANIFEST, UNFINISHED, Signature, file_hash, flush, signature, when_free
from cook.pipeline.ledger import Ledger, Move, in_the_way
from cook.pipeline.ownership import refuse_links
from cook.pipeline.staging import Staging
from cook.pipeline.state import State
from cook.workers import Runner
from formats.change_list import change_lines

MOVES_A_JOB = 256
MOVES_AT_ONCE = 256 * MOVES_A_JOB


def commit(
    ledger: Ledger,
    staging: Staging,
    state: State,
    index: dict[str, str],
    runner: Runner,
    save: Callable[[], None],
) -> None:
    """Make the output hold the ledger's tiles, and the staged `index` files, given by name and SHA-256.

    `state.outputs` is brought up to date, and `save` is called while the commit can still be completed.
    """
    folder = ledger.folder
    due = _index_changes(ledger, state, index)
    before = ledger.connection.total_changes
    ledger.note(due.items())
    ledger.note((name, kind) for moves in ledger.moves(MOVES_AT_ONCE) for _, _, name, kind, _ in moves)
    ledger.note((name, "D") for name in _deletions(ledger, index))
    if has_changes := ledger.connection.total_changes > before:
        staging.put_parts(UNFINISHED, map(str.encode, change_lines(ledger.changes())))
    with writing(folder):
        for name, _ in ledger.unfinished():
            _beside(folder / name).unlink(missing_ok=True)
            _prune(folder, name)
    if has_changes:
        _move(staging, folder, UNFINISHED)
        _move_tiles(ledger, staging, runner)
        for name in sorted(due, key=lambda name: (name in INDEXES, name == MANIFEST)):
            _move(staging, folder, name)
        for name in _deletions(ledger, index):
            with writing(folder / name):
                when_free(os.unlink, folder / name)
            _prune(folder, name)
        with writing(folder):  # The state vouches for these files, so it must not reach the disk first.
            flush(filter(Path.is_file, (folder / name for name, _ in ledger.changes())))
    state.outputs = {name: (signature(f"{folder}/{name}"), content) for name, content in index.items()}
    save()
    with writing(folder), suppress(FileNotFoundError):
        when_free(os.unlink, folder / UNFINISHED)


def _index_changes(ledger: Ledger, state: State, index: dict[str, str]) -> dict[str, str]:
    changes = {}
    for name, content in index.items():
        if state.output_hash(ledger.folder, name) != content:
            changes[name] = "M" if os.path.lexists(ledger.folder / name) else "A"
            if changes[name] == "M":
                ledger.require_ours(name)
    refuse_links(ledger.folder, changes)
    return changes


def _deletions(ledger: Ledger, index: dict[str, str]) -> Iterator[str]:
    for name in ledger.unwanted():
        path = ledger.folder / name
        if name not in index and path.is_file() and not path.is_symlink():
            refuse_links(ledger.folder, [name])
            yield name


def _move_tiles(ledger: Ledger, staging: Staging, runner: Runner) -> None:
    for moves in ledger.moves(MOVES_AT_ONCE):
        jobs = [moves[start : start + MOVES_A_JOB] for start in range(0, len(moves), MOVES_A_JOB)]
        for job, signatures in zip(
            jobs, runner.map(_move_files, (staging, ledger.folder), jobs), strict=True
        ):
            ledger.moved(zip(job, signatures, strict=True))


def _move_files(folders: tuple[Staging, Path], moves: list[Move]) -> list[Signature | None]:
    """It may be run again, if its worker dies."""
    staging, folder = folders
    signatures = []
    for _, _, name, kind, content in moves:
        target = f"{folder}/{name}"
        is_there = os.path.lexists(target)
        if not (is_there and file_hash(target) == content):
            if is_there and kind == "A":  # It came while the tiles were being cooked.
                raise in_the_way(folder / name)
            _move(staging, folder, name)
        signatures.append(signature(target))
    return signatures


def _move(staging: Staging, folder: Path, name: str) -> None:
    source, target = f"{staging.folder}/{name}", f"{folder}/{name}"
    with writing(target):
        if not os.path.isdir(parent := os.path.dirname(target)):
            os.makedirs(parent, exist_ok=True)
        try:
            when_free(os.replace, source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy = _beside(folder / name)  # The cache is on another file system.
            copy.unlink(missing_ok=True)
            shutil.copyfile(source, copy)
            when_free(os.replace, copy, target)


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def _prune(folder: Path, name: str) -> None:
    """Remove the folders above a file that are empty."""
    for parent in PurePosixPath(name).parents[:-1]:
        with suppress(OSError):
            (folder / parent).rmdir()
