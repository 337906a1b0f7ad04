"""Bringing one tileset up to date. If nothing has changed, nothing heavy is imported."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from cook import store
from cook.errors import BoundError, CookError, InputError, MeshingError, writing
from cook.files import UNFINISHED, relative_path
from cook.inputs import Inputs
from cook.pipeline import cache, database
from cook.pipeline.commit import commit
from cook.pipeline.ledger import Ledger, open_ledger
from cook.pipeline.options import BuildOptions
from cook.pipeline.ownership import is_tileset_of_ours, locked, refuse_foreign_files
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.staging import Staging
from cook.pipeline.state import State
from cook.recipe.discover import AssetSource
from cook.workers import Runner, Threads
from cook.workspace import Workspace, digest
from formats.change_list import Change, Changes, change_lines, parse_lines

if TYPE_CHECKING:
    from cook.editing.asset import Asset

_ATTEMPTS = 3  # Of a build whose inputs are saved while it reads them.


class TilesetBuild:
    """After `build`, `inputs` has what was read, and `changes` what was written."""

    def __init__(self, name: str, folder: Path, options: BuildOptions) -> None:
        self.report = AssetReport(name, folder)
        self.inputs = Inputs()
        self.committed = False
        self._folder, self._options = Path(os.path.abspath(folder)), options
        self._cache = cache.private_folder(self._folder, options.cache_dir)
        self._shared = cache.store_folder(self._folder, options.cache_dir)
        self._staging = Staging(self._cache / ".staging")  # Hidden from a search for rasters.
        self._state = State()
        self._last: Path | None = None  # The last commit's database.
        self._unreported: IO[str] | None = None  # The changes, which may be too many to hold in memory.

    def build(self, source: AssetSource) -> None:
        """An error in this asset goes into its report."""
        try:
            if self._options.dry_run:
                self._update(source)
            else:
                with locked(self._folder, self._cache):
                    self._update(source)
        except CookError as error:
            self.report.error = str(error)

    def remove(self, remember: Callable[[Changes], None]) -> None:
        """Remove what builds wrote here, and nothing else. `remember` is first given the files."""
        with locked(self._folder, self._cache):
            self._load()
            if self._is_ours():
                with self._ledger(self._staging.records, force=True) as ledger:
                    commit(
                        ledger,
                        self._staging,
                        self._state,
                        {},
                        Threads(1),
                        lambda: remember(dict(ledger.changes())),
                    )
                cache.check_later(self._shared)
            shutil.rmtree(self._cache, ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def changes(self) -> Iterator[Change]:
        """The changes that no `--changes` file has yet, sorted. They can be read once."""
        if self._unreported:
            with self._unreported as file:
                file.seek(0)
                yield from parse_lines(file)

    def forget_changes(self) -> None:
        """Call this once `changes` has been written to a `--changes` file."""
        if self._state.unreported:
            with locked(self._folder, self._cache):
                if (state := State.load(self._cache)).records.get("name") == self._state.records.get("name"):
                    state.unreported = False
                    state.save(self._cache)

    def _load(self) -> None:
        self._state = State.load(self._cache)
        self._last = self._state.database(self._cache)

    def _update(self, source: AssetSource) -> None:
        self._load()
        options, state = self._options, self._state
        if not self._is_ours():
            refuse_foreign_files(self._folder, options.own_files)
        if state.unreported and self._last:
            with database.reading(self._last) as connection:
                self._keep_changes(database.changes(connection))
        paths = [os.path.abspath(path) for path in source.paths]
        command = digest(store.installation(), source.name, paths, options.overrides, os.getcwd())
        if options.force:
            state.forget_signatures()
            self._last = state.database(self._cache)
        self.inputs = Inputs(state.files)
        if not options.force and state.command == command and self._is_current():
            self._report_last_build()
            return
        from cook.sources.gdal import KEEP_OPEN

        with KEEP_OPEN:
            if options.dry_run:
                self._estimate(source)
            else:
                self._cook_with_retries(source, command)

    def _is_ours(self) -> bool:
        state, folder = self._state, self._folder
        cached_here = bool(state.outputs) and self._options.cache_dir is None
        return cached_here or is_tileset_of_ours(folder) or state.any_output_untouched(folder, self._last)

    def _is_current(self) -> bool:
        return (
            self._last is not None
            and not (self._folder / UNFINISHED).exists()
            and self._state.inputs_unchanged(self.inputs)
            and self._state.outputs_untouched(self._folder, self._last)
        )

    def _report_last_build(self) -> None:
        state = self._state
        vars(self.report).update(state.report)
        self.report.levels = [LevelReport(**level | {"cooked": 0}) for level in state.report["levels"]]
        touched = any(now != state.files[path][0] for path, (now, _) in self.inputs.files.items())
        if touched and not self._options.dry_run:
            state.files = self.inputs.files  # So that the next build need not hash them again.
            state.save(self._cache)

    def _estimate(self, source: AssetSource) -> None:
        from cook.editing.asset import open_asset
        from cook.pipeline.update import Update

        options = self._options
        self.inputs = Inputs(self._state.files | self.inputs.files)
        with tempfile.TemporaryDirectory(prefix="cook-", ignore_cleanup_errors=True) as folder:
            scratch = Staging(Path(folder))
            workspace = self._workspace(scratch, Threads(options.jobs))
            has_history = self._last or self._shared.exists() or self._staging.folder.exists()
            workspace.has_no_history = options.force or not has_history
            asset = open_asset(source, options.overrides, workspace)
            with self._ledger(scratch.records, options.force) as ledger:
                Update(asset, workspace, options, self.report, self._staging, ledger).estimate()

    def _cook_with_retries(self, source: AssetSource, command: str) -> None:
        """Cook, and start again if an input is saved meanwhile, keeping nothing that was made from it."""
        from cook.sources.cache import DECODED

        if self._options.force or self._staging.touched_input():
            self._staging.clear()
            DECODED.clear()
        for _ in range(_ATTEMPTS):
            try:
                if (touched := self._cook(source, command)) is None:
                    return
            except Exception as error:  # A file that is half written can fail in any way.
                if (touched := self._staging.touched_input()) is None:
                    self._clean_up_after(error)
                    raise
            self._staging.clear()
            DECODED.clear()
            self.report = AssetReport(self.report.name, self.report.output)
        raise InputError(f"{touched}: kept changing while it was being read; build again once it is saved")

    def _cook(self, source: AssetSource, command: str) -> str | None:
        """Cook and commit. If an input was written meanwhile, returns its path and commits nothing."""
        from cook.editing.asset import open_asset
        from cook.pipeline.update import Update

        options, report, staging = self._options, self.report, self._staging
        self.inputs = Inputs(self._state.files | self.inputs.files, staging.log_inputs)
        workspace = self._workspace(staging, options.runner(staging.folder))
        asset = open_asset(source, options.overrides, workspace)
        if options.strict and report.warnings:
            staging.clear()
            return None
        with self._ledger(staging.records, options.force) as ledger:
            index = Update(asset, workspace, options, report, staging, ledger).cook()
            if touched := staging.touched_input():
                return touched
            self._keep_entries(asset, workspace.store, ledger)
            commit(ledger, staging, self._state, index, workspace.runner, lambda: self._save(ledger, command))
        staging.clear()
        self.committed = True
        return None

    def _workspace(self, staging: Staging, runner: Runner) -> Workspace:
        def progress(task: str, done: int, total: int) -> None:
            self._options.progress(f"{self.report.name}: {task}", done, total)

        entries = store.Store(staging.store, None if self._options.force else self._shared)
        warnings, notes = self.report.warnings, self.report.notes
        return Workspace(
            self.inputs, entries, runner, warnings, notes, progress, on_warning=self._options.on_warning
        )

    def _ledger(self, path: Path, force: bool) -> AbstractContextManager[Ledger]:
        return open_ledger(path, self._folder, self._state, self._last, force)

    def _keep_entries(self, asset: "Asset", entries: store.Store, ledger: Ledger) -> None:
        """Move the new entries to the shared store, and record which ones this build uses."""
        from cook.editing.edited import EditedGrid

        if self._last is None and self._shared.is_dir():
            cache.check_later(self._shared)
        cache.share(self._staging.store, self._shared)
        cache.note_prepared(self._shared, entries.used)
        for layer in asset.layers:
            assert isinstance(layer.grid, EditedGrid)
            layer.grid.keep_pages()
        names, parts = set(map(store.file_name, entries.used)), partial(cache.parts, self._shared)
        ledger.use_for_sources(names, parts)
        budget = partial(self._budget, asset, ledger)
        if dropped := cache.over_budget(self._shared, names, ledger.used_by_others(), budget):
            ledger.use_for_sources(names - dropped, parts)
        cache.check_later(self._shared, ledger.released())

    def _budget(self, asset: "Asset", ledger: Ledger) -> int:
        """The bytes that the store may keep: the uncompressed source, and twice the tiles' files."""
        source = 0
        for layer in asset.layers:
            width = min([4, *(sheet.sample_bytes for sheet in (layer.stack.sheets if layer.stack else ()))])
            source += width * sum(math.prod(patch.shape) for patch in layer.grid.patches(layer.grid.extent))
        return source + 2 * ledger.file_bytes(self._staging.folder)

    def _clean_up_after(self, error: Exception) -> None:
        """Keep what the next build can use. Bad input to a first build leaves nothing behind."""
        bad_input = isinstance(error, InputError | BoundError | MeshingError)
        if self._state.outputs or not bad_input:
            with suppress(CookError):
                cache.share(self._staging.store, self._shared)
        if bad_input:
            self._staging.clear()

    def _save(self, ledger: Ledger, command: str) -> None:
        state = self._state
        self._keep_changes(ledger.changes())
        if not self._options.lists_changes:
            ledger.forget_changes()
        ledger.close()
        state.command, state.files, state.patterns = command, self.inputs.files, self.inputs.patterns
        state.fetched_sources = self.inputs.fetched_sources
        state.fetched_files = sorted(self.inputs.fetched_files)
        state.report = {name: getattr(self.report, name) for name in ("datum", "warnings", "notes")}
        state.report["levels"] = list(map(asdict, self.report.levels))
        state.output, state.unreported = relative_path(self._folder, self._cache), self._options.lists_changes
        state.save_with(self._cache, ledger.path)

    def _keep_changes(self, changes: Iterable[Change]) -> None:
        if self._options.lists_changes:
            if self._unreported:
                self._unreported.close()
            with writing(tempfile.gettempdir()):
                self._unreported = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115
                for line in change_lines(changes):
                    self._unreported.write(line)
