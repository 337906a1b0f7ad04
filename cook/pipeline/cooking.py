"""Cooking the tiles that a tileset lacks, into the staging folder."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from cook.editing.asset import Asset
from cook.encoders import MANIFEST
from cook.encoders.encoder import Encoder, open_encoder
from cook.errors import BoundError
from cook.lod.context import BuildContext
from cook.lod.tree import MeshTree
from cook.meshing.tile_mesh import CannotHoldBound, Refusal
from cook.pipeline import messages
from cook.pipeline.options import BuildOptions
from cook.pipeline.plan import Plan
from cook.pipeline.records import Records, TileRecord, parse_records
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.stages import TileTask, cook_tile
from cook.pipeline.staging import Staging
from cook.workspace import Workspace, digest
from formats import manifest
from formats.manifest import Row

_TRIED_A_LEVEL = 4  # Tiles that a dry run cooks, in memory, for its estimate.


class Cooking:
    """Plans a tileset on creation. `records` then grows to hold every tile."""

    def __init__(
        self,
        asset: Asset,
        workspace: Workspace,
        options: BuildOptions,
        report: AssetReport,
        staging: Staging,
        last: Records,
        is_intact: Callable[[TileRecord], bool],
    ) -> None:
        self._workspace, self._options, self._report, self._staging = workspace, options, report, staging
        self._encoder, self._tree = open_encoder(asset, workspace)
        staged = parse_records(staging.read("tiles"))
        self._plan = Plan(self._tree, self._encoder, last, {} if options.force else staged, is_intact)
        self.records = self._plan.records
        report.datum = asset.datum
        report.reasons = dict.fromkeys(self._plan.reasons, "--force") if options.force else self._plan.reasons

    def cook(self) -> dict[str, str]:
        """Stage the tiles that are due, and the index. Returns all the tileset's files, with their hashes."""
        self._prepare()
        self._cook_tiles()
        for tile, subtree in self._plan.subtrees.items():
            self.records[tile] = self.records[tile]._replace(subtree=subtree)
        records = [self.records[tile] for tile in sorted(self.records)]
        rows = [record.row for record in records]
        self._report.levels = self._by_level(rows)
        if isinstance(self._tree, MeshTree):
            self._report.notes += messages.notes(self._tree, records)
        files = {name: content for record in records for name, content in record.files.items()}
        version = f"1.0.0-{digest(sorted(files.items()))[:16]}"
        index = self._encoder.index(self._tree, [(record.row, record.details) for record in records], version)
        for name, data in {MANIFEST: manifest.encode(rows), **index}.items():
            self._staging.put(name, data)
            files[name] = hashlib.sha256(data).hexdigest()
        return files

    def estimate(self) -> None:
        """Report what `cook` would do. A tile is taken to be like those tried on its level or the next."""
        levels, context = defaultdict(list), self._tree.context
        for task in self._plan.tasks:
            levels[task.job.tile.level].append(task)
        rows, triangles, size = [record.row for record in self.records.values()], 2, 200
        for _, tasks in sorted(levels.items(), reverse=True):
            spread = tasks[len(tasks) // _TRIED_A_LEVEL // 2 :: math.ceil(len(tasks) / _TRIED_A_LEVEL)]
            tried = []
            for task in spread:
                with suppress(CannotHoldBound):
                    if not self._tree.entries(task.job.tile):  # Else it would need the whole quadtree.
                        tried.append(cook_tile(context, self._encoder, task).row)
            if tried:
                triangles = sum(row.triangles for row in tried) // len(tried)
                size = sum(row.bytes for row in tried) // len(tried)
            rows += [Row(*job.tile, 0, triangles, size, job.bound, 0, 0, "") for job, _ in tasks]
        self._report.levels = self._by_level(sorted(rows))
        for level in self._report.levels:
            level.error = None

    def _prepare(self) -> None:
        store, tasks = self._workspace.store, self._plan.tasks
        tiles = [task.job.tile for task in tasks if not ((key := task.mesh_key) and key in store)]
        for done, total in self._tree.prepare(tiles, self._workspace.runner):
            self._options.progress(f"{self._report.name}: summarising", done, total)

    def _cook_tiles(self) -> None:
        tasks, shared, refusals = self._plan.tasks, (self._tree.context, self._encoder, self._staging), []
        for done, result in enumerate(self._workspace.runner.map(_cook_and_stage, shared, tasks), 1):
            if isinstance(result, Refusal):
                refusals.append(result)
            else:
                record, meshed = result
                record.entries.extend(self._tree.entries(record.tile))
                self._staging.append("tiles", record)
                self.records[record.tile] = record
                self._report.meshed += meshed
            self._options.progress(f"{self._report.name}: cooking", done, len(tasks))
        if refusals:
            assert isinstance(self._tree, MeshTree)
            raise BoundError(messages.describe_refusals(self._report.name, self._tree, refusals))

    def _by_level(self, rows: Sequence[Row]) -> list[LevelReport]:
        levels: dict[int, LevelReport] = {}
        for row in rows:
            level = levels.setdefault(row.level, LevelReport(row.level, 0, 0, 0, 0, 0.0, 0.0))
            level.tiles += 1
            level.cooked += f"{row.level}/{row.x}/{row.y}" in self._report.reasons
            level.triangles += row.triangles
            level.bytes += row.bytes
            level.bound, level.error = max(level.bound, row.bound), max(level.error or 0.0, row.error)
        return list(levels.values())


def _cook_and_stage(
    shared: tuple[BuildContext, Encoder, Staging], task: TileTask
) -> tuple[TileRecord, bool] | Refusal:
    """The tile's record, and whether it had to be meshed."""
    context, encoder, staging = shared
    try:
        row, files, details, entries, meshed = cook_tile(context, encoder, task)
    except CannotHoldBound as error:
        return error.args[0]
    for name, data in files.items():
        staging.put(name, data)
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return TileRecord(task.key, row, hashes, details, entries, task.job.bound), meshed
