"""Finding the tiles to cook, by walking the tree of tiles and comparing keys with the last build's.

The main process walks the top of the tree, and leaves each subtree of a few levels to a worker. Each writes
its tasks to a file, so that nobody holds them all.
"""

import functools
import pickle
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cook import store
from cook.encoders.encoder import Encoder
from cook.errors import reading
from cook.files import file_hash
from cook.lod.tree import TileTree
from cook.pipeline import database
from cook.pipeline.keys import CONTENTS, TileKey, explain, hash_contents
from cook.pipeline.records import Records, TileRecord
from cook.pipeline.stages import TileTask
from cook.pipeline.staging import Staging
from cook.tiling import TileId
from cook.workers import Runner

SUBTREE_DEPTH = 5  # Levels under the root of a worker's subtree, which so has up to 1,365 tiles.


class Planner(NamedTuple):
    """What planning and cooking need. It is sent to each worker once."""

    tree: TileTree
    encoder: Encoder
    encoder_key: str
    folder: Path  # The output.
    staging: Staging
    records: Path  # The database, which is not written while tiles are planned.
    plans: Path  # The folder for the files of tasks.
    dry_run: bool
    cache_flat: bool = True  # See `cook_tile`.


class Task(NamedTuple):
    """A tile whose record is to be replaced."""

    tile: TileId
    subtree: str  # See `Records.keys`.
    record: TileRecord | None  # If its files need not be made again.
    reason: str = ""  # Why they must, otherwise.
    work: TileTask | None = None  # A dry run leaves it out.
    entries: tuple[str, ...] = ()  # See `TileTree.entries`.
    bound: float = 0.0  # For a dry run.


class SubtreePlan(NamedTuple):
    """The plan of a subtree, or of the top of the tree."""

    path: Path  # Of its tasks. They are in depth-first order, so that each finds its samples still in memory.
    size: int
    due: Counter[int]  # How many tiles of each level are to be cooked.
    removed: list[TileId]  # The roots of the subtrees that are no longer wanted.

    def tasks(self) -> list[Task]:
        return _load(self.path) if self.size else []


class _Start(NamedTuple):
    tile: TileId
    unchanged: tuple[str, ...]  # The `CONTENTS` that are unchanged for its parent, and so for it too.


def plan(planner: Planner, runner: Runner, progress: Callable[[int, int], None]) -> list[SubtreePlan]:
    """The batches of the subtrees, and last that of the tiles above them."""
    with database.reading(planner.records) as connection:
        walk = _Walk(planner, Records(connection), defers=True)
        roots = planner.tree.roots()
        for root in roots:
            walk.visit(root, ())
        walk.remove([root for root in (TileId(0, 0, 0), TileId(0, 1, 0)) if root not in roots])
    batches = []
    for batch in runner.map(_plan_subtree, planner, walk.deferred):
        batches.append(batch)
        if len(walk.deferred) > 4:
            progress(len(batches), len(walk.deferred))
    return [*batches, walk.save()]


def tile_task(planner: Planner, tile: TileId, known: dict[str, str] | None = None) -> TileTask:
    """`known` are those of the tile's `CONTENTS` that need not be hashed again."""
    tree = planner.tree
    contents, job = hash_contents(tree.context.terrain, tree.region(tile), known or {}), tree.job(tile)
    return TileTask(job, TileKey(store.toolchain(), planner.encoder_key, *tree.job_digests(job), **contents))


def _plan_subtree(planner: Planner, start: _Start) -> SubtreePlan:
    with database.reading(planner.records) as connection:
        walk = _Walk(planner, Records(connection), defers=False)
        walk.visit(*start)
    return walk.save()


class _Walk:
    def __init__(self, planner: Planner, records: Records, *, defers: bool) -> None:
        self._planner, self._tree, self._records, self._defers = planner, planner.tree, records, defers
        self._resumes = records.has_resumed()
        self._tasks: list[Task] = []
        self._removed: list[TileId] = []
        self.deferred: list[_Start] = []  # The subtrees that are left to workers.

    def visit(self, tile: TileId, unchanged: tuple[str, ...], is_new: bool = False) -> None:
        """`is_new` says that there is no record of the tile."""
        tree, children = self._tree, self._tree.children(tile)
        if self._defers and children and tree.depth(tile) <= SUBTREE_DEPTH:
            self.deferred.append(_Start(tile, unchanged))
            return
        last = None if is_new else self._records.keys(tile)
        resumed = self._records.resumed(tile) if self._resumes else None
        if self._planner.dry_run and not (last or resumed):  # Its key would be compared with nothing.
            self._tasks.append(Task(tile, "", None, "it is new", bound=tree.bound(tile)))
            unchanged = ()
        else:
            old = last[0] if last else None
            work = tile_task(self._planner, tile, {part: getattr(old, part) for part in unchanged if old})
            subtree = tree.subtree_digest(tile) if children else ""
            if last == (work.key, subtree):
                return
            self._tasks.append(self._task(work, subtree, old, resumed))
            comparable = old and old[:3] == work.key[:3]
            unchanged = tuple(
                part for part in CONTENTS if comparable and getattr(old, part) == getattr(work.key, part)
            )
        if last and last[1]:
            self.remove([child for child in tile.children if child not in children])
        for child in children:
            self.visit(child, unchanged, is_new=not last)

    def remove(self, tiles: list[TileId]) -> None:
        self._removed += [tile for tile in tiles if tile in self._records]

    def save(self) -> SubtreePlan:
        path = self._planner.plans / uuid.uuid4().hex
        if self._tasks:
            Staging(path.parent).put(path.name, pickle.dumps(self._tasks))
        due = Counter(task.tile.level for task in self._tasks if not task.record)
        return SubtreePlan(path, len(self._tasks), due, self._removed)

    def _task(self, work: TileTask, subtree: str, old: TileKey | None, resumed: TileRecord | None) -> Task:
        tile = work.job.tile
        if old == work.key and all((record := self._records.get(tile)).files.values()):
            return Task(tile, subtree, record)
        if resumed and resumed.key == work.key and self._is_intact(resumed):
            return Task(tile, subtree, resumed)
        before = old or (resumed and resumed.key)
        reason = (explain(before, work.key) or "its file is missing or damaged") if before else "it is new"
        if self._planner.dry_run:
            return Task(tile, subtree, None, reason, bound=work.job.bound)
        return Task(tile, subtree, None, reason, work, tuple(self._tree.entries(tile)))

    def _is_intact(self, record: TileRecord) -> bool:
        """Whether each of a tile's files is staged or in the output, with the recorded hash."""
        folders = self._planner.staging.folder, self._planner.folder
        return all(
            any(file_hash(folder / name) == content for folder in folders)
            for name, content in record.files.items()
        )


@functools.lru_cache(4)
def _load(path: Path) -> list[Task]:
    with reading(path):
        return pickle.loads(path.read_bytes())
