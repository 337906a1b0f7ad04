"""Cooking the tiles of a plan that are not there already."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cook.editing.asset import Asset
from cook.errors import BoundError
from cook.pipeline.job import Job, Kitchen
from cook.pipeline.keys import explain
from cook.pipeline.order import Order
from cook.pipeline.plan import Plan
from cook.pipeline.publish import LAYER, MANIFEST
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.stage import Record, Stage
from cook.pipeline.state import State, file_hash, read_record, write_record
from cook.pipeline.tile import Cooked, Refused, cook_tile, file_names
from cook.workspace import Workspace, digest
from formats import layer_json, manifest
from formats.manifest import Row

_TRIED_A_LEVEL = 4  # Tiles that a dry run cooks, in memory, for its estimate.


class Cooking:
    def __init__(
        self, folder: Path, cache: Path, stage: Stage, state: State, report: AssetReport, order: Order
    ) -> None:
        self._folder, self._stage, self._state, self._report, self._order = (
            folder,
            stage,
            state,
            report,
            order,
        )
        self._records_file = cache / "tiles.json"
        self._records: dict[str, Record] = {}  # Of the plan's tiles, as far as they are there.

    def cook(self, asset: Asset, workspace: Workspace) -> dict[str, str]:
        """Stage what the tileset lacks. Returns all its files, with their hashes."""
        name, progress = self._report.name, self._order.progress
        plan = Plan(asset, workspace)
        due = self._find_due(plan)
        for done, total in plan.summarise():
            progress(f"{name}: summarising", done, total)
        refused = []
        with self._stage.logging() as log:
            for done, result in enumerate(
                workspace.runner.map(_cook_and_stage, (plan.kitchen, self._stage), due), 1
            ):
                if isinstance(result, Refused):
                    refused.append(result)
                else:
                    log(result)
                    self._records[result.tile] = result
                progress(f"{name}: cooking", done, len(due))
        if refused:
            self._stage.clear()
            raise BoundError(_describe(name, refused))

        rows = sorted(record.row for record in self._records.values())
        self._report.levels = self._by_level(rows)
        self._note_doubled(plan.jobs)
        files = {name: content for record in self._records.values() for name, content in record.files.items()}
        layer = plan.layer(rows, f"1.0.0-{digest(sorted(files.items()))[:16]}")
        for name, data in ((MANIFEST, manifest.encode(rows)), (LAYER, layer_json.encode(layer))):
            self._stage.put(name, data)
            files[name] = hashlib.sha256(data).hexdigest()
        return files

    def save_records(self) -> None:
        write_record(self._records_file, self._records)

    def estimate(self, asset: Asset, workspace: Workspace) -> None:
        """Report what `cook` would do. A tile is taken to be like those tried on its level or the next."""
        plan = Plan(asset, workspace)
        levels = defaultdict(list)
        for job, _ in self._find_due(plan):
            levels[job.tile.level].append(job)
        rows, triangles, size = [record.row for record in self._records.values()], 2, 200
        for _, jobs in sorted(levels.items(), reverse=True):
            spread = jobs[len(jobs) // _TRIED_A_LEVEL // 2 :: math.ceil(len(jobs) / _TRIED_A_LEVEL)]
            small = [job for job in spread if plan.kitchen.summaries.is_leaf(job.tile)]
            results = workspace.runner.map(cook_tile, plan.kitchen, small)
            if tried := [result.row for result in results if isinstance(result, Cooked)]:
                triangles = sum(row.triangles for row in tried) // len(tried)
                size = sum(row.bytes for row in tried) // len(tried)
            rows += [Row(*job.tile, 0, triangles, size, job.bound, 0, 0, "") for job in jobs]
        self._report.levels = self._by_level(sorted(rows))
        for level in self._report.levels:
            level.error = None

    def _find_due(self, plan: Plan) -> list[tuple[Job, str]]:
        """The jobs to run, with their keys. The other tiles get their records."""
        self._report.datum = plan.kitchen.terrain.asset.datum
        published = {
            tile: Record.from_json(fields) for tile, fields in read_record(self._records_file).items()
        }
        staged, due = self._stage.records(), []
        for job, key in zip(plan.jobs, plan.keys, strict=True):
            tile = str(job.tile)
            known = [] if self._order.force else [each[tile] for each in (published, staged) if tile in each]
            if found := next((each for each in known if each.key == key and self._is_there(each)), None):
                self._records[tile] = found
                continue
            due.append((job, key))
            reason = "--force" if self._order.force else explain(known[0].key, key) if known else "it is new"
            self._report.reasons[tile] = reason or "its file is missing or damaged"
        return due

    def _is_there(self, record: Record) -> bool:
        return all(
            self._state.output_hash(self._folder, name) == content
            or file_hash(self._stage.path(name)) == content
            for name, content in record.files.items()
        )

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

    def _note_doubled(self, jobs: Sequence[Job]) -> None:
        raised = [(job, row) for job in jobs if (row := self._records[str(job.tile)].row).bound > job.bound]
        if raised:
            job, row = max(raised, key=lambda pair: pair[1].bound / pair[0].bound)
            self._report.notes.append(
                f"16 bits cannot hold the default bound in {len(raised):,} of the tiles, so it was doubled "
                f"until they could: at most, in tile {job.tile}, from {job.bound:.4g} m to {row.bound:.4g} m"
            )


def _cook_and_stage(context: tuple[Kitchen, Stage], due: tuple[Job, str]) -> Record | Refused:
    (kitchen, stage), (job, key) = context, due
    result = cook_tile(kitchen, job)
    if isinstance(result, Refused):
        return result
    files = dict(
        zip(file_names(kitchen.terrain.tiling, job.tile, len(result.files)), result.files, strict=True)
    )
    for name, data in files.items():
        stage.put(name, data)
    hashes = [result.row.sha256, *(hashlib.sha256(data).hexdigest() for data in result.files[1:])]
    return Record(key, result.row, dict(zip(files, hashes, strict=True)))


def _describe(name: str, refused: Sequence[Refused]) -> str:
    worst = max(refused, key=lambda each: each.fitting_bound)
    digit = 10 ** (math.floor(math.log10(worst.fitting_bound)) - 1)
    others = f", nor can {len(refused) - 1:,} more" if len(refused) > 1 else ""
    setting = "a max_error for the zone" if worst.zone else "--max-error"
    return (
        f"{name}: tile {worst.tile} cannot hold a bound of {worst.bound:g} m in 16 bits{others} "
        f"(its heights move in steps of {worst.step:.3g} m); "
        f"{setting} {math.ceil(worst.fitting_bound / digit) * digit:.2g} fits, "
        "or try a smaller tiles.tile_cells"
    )
