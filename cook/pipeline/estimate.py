"""The figures of a dry run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cook.meshing.tile_mesh import CannotHoldBound
from cook.pipeline.database import tile_number
from cook.pipeline.ledger import Ledger
from cook.pipeline.plan import Planner, SubtreePlan, Task, tile_task
from cook.pipeline.records import Records
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.stages import cook_tile
from cook.tiling import TileId
from formats.manifest import Row

_TRIED_A_LEVEL = 4  # Tiles that are cooked, and thrown away, for the estimate.


def estimate(
    planner: Planner, batches: Sequence[SubtreePlan], ledger: Ledger, report: AssetReport
) -> Iterator[tuple[TileId, str]]:
    """Fill in the report's levels. Yields each tile that would be cooked, with the reason.

    A tile is taken to be like those tried on its level, or else on the next.
    """
    records, due = Records(ledger.connection), sum((batch.due for batch in batches), Counter[int]())
    seen, bounds, spread = Counter[int](), defaultdict[int, float](float), defaultdict(list)
    for task in (task for batch in batches for task in _due_tasks(batch, ledger)):
        level = task.tile.level
        if seen[level] % math.ceil(due[level] / _TRIED_A_LEVEL) == due[level] // _TRIED_A_LEVEL // 2:
            spread[level].append(task.tile)
        seen[level] += 1
        bounds[level] = max(bounds[level], task.bound)
        yield task.tile, task.reason

    levels, triangles, size = records.levels(), 2, 200
    for level, count in sorted(due.items(), reverse=True):
        if tried := list(_try(planner, spread[level])):
            triangles = sum(row.triangles for row in tried) // len(tried)
            size = sum(row.bytes for row in tried) // len(tried)
        totals = levels.setdefault(level, LevelReport(level, 0, 0, 0, 0, 0.0, None))
        totals.tiles += count
        totals.triangles += count * triangles
        totals.bytes += count * size
        totals.bound = max(totals.bound, bounds[level])
    report.levels = [levels[level] for level in sorted(levels)]


def _due_tasks(batch: SubtreePlan, ledger: Ledger) -> list[Task]:
    """Those whose tiles would be cooked. The ledger keeps the records of the others alone."""
    tasks = batch.tasks()
    ledger.drop(tile_number(*task.tile) for task in tasks)
    kept = (task.record for task in tasks if task.record)
    Records(ledger.connection).add([(record, "", [None] * len(record.files)) for record in kept])
    return [task for task in tasks if not task.record]


def _try(planner: Planner, tiles: list[TileId]) -> Iterator[Row]:
    for tile in tiles:
        with suppress(CannotHoldBound):
            if not planner.tree.entries(tile):  # Else it would need the whole quadtree.
                yield cook_tile(planner.tree.context, planner.encoder, tile_task(planner, tile)).row
