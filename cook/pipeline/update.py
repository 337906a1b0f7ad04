"""The work of one build between opening its asset and the commit: plan, cook and index."""

import sys
from collections.abc import Iterable

from cook.editing.asset import Asset
from cook.encoders.encoder import open_encoder
from cook.errors import OutputError
from cook.pipeline import cooking, database, messages
from cook.pipeline.database import tile_number
from cook.pipeline.estimate import estimate
from cook.pipeline.index import stage_index
from cook.pipeline.ledger import Ledger
from cook.pipeline.options import BuildOptions
from cook.pipeline.plan import Planner, plan
from cook.pipeline.processes import Processes
from cook.pipeline.records import Records
from cook.pipeline.report import MAX_REASONS, AssetReport
from cook.pipeline.staging import Staging
from cook.surface.terrain import Terrain
from cook.tiling import TileId
from cook.workers import Threads
from cook.workspace import Workspace, digest


class Update:
    """Plans a tileset on creation."""

    def __init__(
        self,
        asset: Asset,
        workspace: Workspace,
        options: BuildOptions,
        report: AssetReport,
        staging: Staging,
        ledger: Ledger,
    ) -> None:
        self._workspace, self._options, self._report, self._ledger = workspace, options, report, ledger
        self._records = records = Records(ledger.connection)
        encoder, tree = open_encoder(asset, workspace)
        base = tree.context.base
        if base and base.tileset.folder.resolve().is_relative_to(ledger.folder.resolve()):
            raise OutputError(
                f"{report.output}: holds tiles.base, which the build would replace; choose another -o"
            )
        report.datum = asset.datum
        records.find_damage(ledger.folder)
        records.resume(() if options.force else staging.logged_tiles())
        database.flush(ledger.connection, ledger.path)
        if isinstance(workspace.runner, Processes) and not any(root in records for root in tree.roots()):
            workspace.runner.expect(_likely_tiles(tree.context.terrain))
        plans = ledger.path.parent / "plans"
        self._planner = Planner(
            tree, encoder, digest(encoder), ledger.folder, staging, ledger.path, plans, options.dry_run
        )
        # Planning is mostly Python, so threads would only take turns. `Processes` uses them for few items.
        runner = Threads(1) if isinstance(workspace.runner, Threads | Processes) else workspace.runner
        self._batches = plan(self._planner, runner, lambda *work: workspace.progress("planning", *work))
        records.resume(())  # Planning is done, so the killed build's records can go.
        for root in (root for batch in self._batches for root in batch.removed):
            ledger.drop([tile_number(*tile) for tile in records.subtree(root)])

    def cook(self) -> dict[str, str]:
        """Stage the tiles that are due, and the index. Returns the index's files, with their hashes."""
        planner, report = self._planner, self._report
        cooking.prepare(planner, self._batches, self._workspace)
        self._explain(cooking.cook(planner, self._batches, self._workspace, self._ledger, report))
        index, report.levels = stage_index(planner, self._ledger)
        self._count_cooked()
        report.notes += planner.tree.notes()
        report.notes += messages.notes(self._records, report.triangles)
        return index

    def estimate(self) -> None:
        """Report what `cook` would do."""
        self._explain(estimate(self._planner, self._batches, self._ledger, self._report))
        self._count_cooked()

    def _explain(self, cooked: Iterable[tuple[TileId, str]]) -> None:
        reasons, options = self._report.reasons, self._options
        for tile, reason in cooked:
            if options.explain or len(reasons) < MAX_REASONS:
                reasons[str(tile)] = "--force" if options.force else sys.intern(reason)

    def _count_cooked(self) -> None:
        for level in self._report.levels:
            level.cooked = sum(batch.due[level.level] for batch in self._batches)


def _likely_tiles(terrain: Terrain) -> int:
    """About how many tiles a whole pyramid has, before it is planned. 0 if `tiles.max_level` is set."""
    if terrain.asset.recipe.tiles.max_level is not None:
        return 0
    return terrain.cost(terrain.tiling.bounds) // terrain.tile_cells**2 * 4 // 3
