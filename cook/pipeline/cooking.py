"""Cooking the tiles that a plan names, into the staging folder."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cook.errors import BoundError
from cook.files import Signature, file_hash, signature
from cook.meshing.tile_mesh import CannotHoldBound, Refusal
from cook.pipeline import messages
from cook.pipeline.database import tile_number
from cook.pipeline.ledger import Ledger, Move
from cook.pipeline.ownership import refuse_links
from cook.pipeline.plan import Planner, SubtreePlan, Task
from cook.pipeline.records import Records, TileRecord
from cook.pipeline.report import AssetReport
from cook.pipeline.stages import CookedTile, cook_tile
from cook.store import Store, file_name
from cook.tiling import TileId
from cook.workers import Threads
from cook.workspace import Workspace

FEW_BATCHES = 32  # With no more, they are prepared together, which keeps more workers busy.
_MANY_TILES = 1000  # A build of more does not cache its flat tiles.
JOB_COUNT = 2048  # The tiles of a large build are divided into about this many jobs...
_LARGEST_JOB = 64  # ...of at most this many tiles.
_USUAL_JOB = 16  # Tiles, in a smaller build. The last jobs are smaller, so that the workers end together.
_ENTERED_AT_ONCE = 256  # Tiles, in the ledger.


class _Staged(NamedTuple):
    """A tile that is ready for the commit."""

    record: TileRecord
    subtree: str
    signatures: list[Signature | None]  # Of its files that the output already has.
    moves: list[Move]  # Its other files.
    reason: str  # Empty if it was not cooked.
    meshed: bool


def prepare(planner: Planner, batches: Sequence[SubtreePlan], workspace: Workspace) -> None:
    """Put what the tiles share in the store. The last batch, the top of the tree, builds on the others."""
    if len(batches) > FEW_BATCHES:
        for done, _ in enumerate(workspace.runner.map(_prepare_subtree, planner, batches[:-1]), 1):
            workspace.progress("summarising subtrees", done, len(batches) - 1)
        batches = batches[-1:]
    tiles = [tile for batch in batches for tile in _unprepared(planner, batch)]
    for done, total in planner.tree.prepare(tiles, workspace.runner):
        workspace.progress("summarising", done, total)


def cook(
    planner: Planner,
    batches: Sequence[SubtreePlan],
    workspace: Workspace,
    ledger: Ledger,
    report: AssetReport,
) -> Iterator[tuple[TileId, str]]:
    """Stage the tiles and enter them in the ledger. Yields each that was cooked, with the reason."""
    waiting: list[_Staged] = []
    refusals: list[Refusal] = []
    tiles = sum(batch.size for batch in batches)
    jobs = list(_jobs(batches, tiles))
    done, total = 0, sum(batch.due.total() for batch in batches)
    planner = planner._replace(cache_flat=total < _MANY_TILES)
    for results in workspace.runner.map(_stage_tiles, planner, jobs, tiles / len(jobs) if jobs else 1):
        refusals += (refused := [result for result in results if isinstance(result, Refusal)])
        staged = [result for result in results if isinstance(result, _Staged)]
        if len(waiting := waiting + staged) >= _ENTERED_AT_ONCE:
            _enter(ledger, waiting)
            waiting = []
        report.meshed += sum(one.meshed for one in staged)
        yield from (cooked := [(one.record.tile, one.reason) for one in staged if one.reason])
        if cooked or refused:
            workspace.progress("cooking", done := done + len(cooked) + len(refused), total)
    _enter(ledger, waiting)
    if refusals:
        raise BoundError(messages.describe_refusals(report.name, planner.tree.context, refusals))


def _jobs(batches: Sequence[SubtreePlan], tiles: int) -> Iterator[tuple[SubtreePlan, int, int]]:
    """Each is a batch, the index of a task in it, and a number of tasks."""
    least, left = min(max(tiles // JOB_COUNT, 1), _LARGEST_JOB), tiles
    for batch in batches:
        slim, start = batch._replace(removed=[]), 0
        while start < batch.size:
            size = min(max(min(left // _USUAL_JOB, _USUAL_JOB), least), batch.size - start)
            yield slim, start, size
            start, left = start + size, left - size


def _enter(ledger: Ledger, staged: list[_Staged]) -> None:
    moves = [move for one in staged for move in one.moves]
    refuse_links(ledger.folder, (name for _, _, name, _, _ in moves))
    ledger.drop(tile_number(*one.record.tile) for one in staged)
    ledger.stage(moves)
    Records(ledger.connection).add([one[:3] for one in staged])


def _unprepared(planner: Planner, batch: SubtreePlan) -> list[TileId]:
    """The tiles that need what `TileTree.prepare` makes, since their meshes are not in the store."""
    store = planner.tree.context.store
    needy = (task.work for task in batch.tasks() if task.work and task.entries)
    return [work.job.tile for work in needy if not ((key := work.mesh_key) and key in store)]


def _prepare_subtree(planner: Planner, batch: SubtreePlan) -> None:
    for _ in planner.tree.prepare(_unprepared(planner, batch), Threads(1)):
        pass
    planner.tree.context.store.used.difference_update(key for task in batch.tasks() for key in task.entries)


def _stage_tiles(planner: Planner, job: tuple[SubtreePlan, int, int]) -> list[_Staged | Refusal]:
    batch, start, size = job
    tasks = batch.tasks()[start : start + size]
    tiles = [_cook(planner, task) for task in tasks]
    # Meshing empties the processor's caches, so the tiles are written together, which is quicker.
    results = [
        tile if isinstance(tile, Refusal) else _stage(planner, task, tile)
        for task, tile in zip(tasks, tiles, strict=True)
    ]
    cooked = (result.record for result in results if isinstance(result, _Staged) and result.reason)
    planner.staging.log_tiles([[tile_number(*record.tile), record] for record in cooked])
    return results


def _cook(planner: Planner, task: Task) -> CookedTile | Refusal | None:
    """None if the tile's files need not be made again."""
    try:
        return task.work and cook_tile(planner.tree.context, planner.encoder, task.work, planner.cache_flat)
    except CannotHoldBound as error:
        return error.args[0]


def _stage(planner: Planner, task: Task, tile: CookedTile | None) -> _Staged:
    record = _record(planner.tree.context.store, task, tile) if tile else task.record
    assert record
    number, signatures, moves = tile_number(*task.tile), list[Signature | None](), []
    for position, (name, content) in enumerate(record.files.items()):
        is_there = os.path.lexists(path := f"{planner.folder}/{name}")
        now = signature(path) if is_there else None
        is_in_place = now and file_hash(path) == content
        signatures.append(now if is_in_place else None)
        if not is_in_place:
            moves.append((number, position, name, "M" if is_there else "A", content))
            if tile:
                planner.staging.put(name, tile.files[name])
    return _Staged(record, task.subtree, signatures, moves, task.reason, bool(tile and tile.meshed))


def _record(store: Store, task: Task, tile: CookedTile) -> TileRecord:
    """Put a tile's new entries in the store, and make its record."""
    assert task.work
    for key, arrays in tile.unsaved.items():
        store.put(key, arrays)
    entries = [*tile.entries, *task.entries]
    store.used.difference_update(entries)  # The record holds them, so this set stays small.
    first, *others = tile.files
    hashes = {first: tile.row.sha256} | {
        name: hashlib.sha256(tile.files[name]).hexdigest() for name in others
    }
    names = list(map(file_name, entries))
    return TileRecord(task.work.key, tile.row, hashes, tile.details, names, task.work.job.bound)
