"""Bringing one tileset up to date. If nothing has changed, nothing heavy is imported."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cook import store
from cook.errors import BoundError, CookError, InputError
from cook.files import file_hash, signature
from cook.pipeline import cache
from cook.pipeline.commit import Changes, commit, merge_changes
from cook.pipeline.lock import locked
from cook.pipeline.options import BuildOptions
from cook.pipeline.ownership import UNFINISHED, is_tileset_of_ours, refuse_foreign_files
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.staging import Staging
from cook.pipeline.state import State
from cook.recipe.discover import AssetSource
from cook.workspace import Inputs, Threads, Workspace, digest

if TYPE_CHECKING:
    from cook.editing.asset import Asset
    from cook.pipeline.cooking import Cooking
    from cook.pipeline.records import TileRecord

_ATTEMPTS = 3  # Of a build whose inputs are saved while it reads them.


class TilesetBuild:
    """After `build`, `inputs` has what was read, and `changes` what was written."""

    def __init__(self, name: str, folder: Path, options: BuildOptions) -> None:
        self.report = AssetReport(name, folder)
        self.inputs = Inputs()
        self.changes: Changes = {}
        self.committed = False
        self._folder, self._options = Path(os.path.abspath(folder)), options
        self._cache = cache.private_folder(self._folder, options.cache_dir)
        self._shared = cache.store_folder(self._folder, options.cache_dir)
        self._staging, self._state = (
            Staging(self._cache / ".staging"),
            State(),
        )  # Hidden from a search for rasters.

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
        """Remove what builds wrote here, and nothing else. `remember` gets the list before the state goes."""
        with locked(self._folder, self._cache):
            self._state = State.load(self._cache)
            if self._is_ours():
                earlier = self._state.unlisted
                commit(self._folder, self._staging, self._state, {}, lambda now: remember(earlier | now))
            shutil.rmtree(self._cache, ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def forget_changes(self) -> None:
        """Call this once `changes` has been written to a `--changes` file."""
        if self._state.unlisted:
            with locked(self._folder, self._cache):
                if (state := State.load(self._cache)).unlisted == self._state.unlisted:
                    state.unlisted = {}
                    state.save(self._cache)

    def _update(self, source: AssetSource) -> None:
        options = self._options
        state = self._state = State.load(self._cache)
        if not self._is_ours():
            refuse_foreign_files(self._folder, options.own_files)
        self.changes = dict(state.unlisted)
        paths = [os.path.abspath(path) for path in source.paths]
        command = digest(store.OUTPUT_VERSION, source.name, paths, options.overrides, os.getcwd())
        if options.force:
            state.forget_signatures()
        self.inputs = Inputs(state.files)
        if not options.force and state.command == command and self._is_current():
            self._report_last_build()
            return
        if options.dry_run:
            self._estimate(source)
        else:
            self._cook_until_settled(source, command)

    def _is_ours(self) -> bool:
        outputs = self._state.outputs.items()
        unchanged = (signature(f"{self._folder}/{name}") == then for name, (then, _) in outputs)
        cached_here = bool(outputs) and self._options.cache_dir is None
        return cached_here or is_tileset_of_ours(self._folder) or any(unchanged)

    def _is_current(self) -> bool:
        finished = not (self._folder / UNFINISHED).exists()
        return (
            finished
            and self._state.inputs_unchanged(self.inputs)
            and self._state.outputs_unchanged(self._folder)
        )

    def _is_intact(self, record: "TileRecord") -> bool:
        """Whether each of a tile's files is in the output or staged, with the recorded hash."""
        return all(
            self._state.output_hash(self._folder, name) == content
            or file_hash(self._staging.path(name)) == content
            for name, content in record.files.items()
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

        self.inputs = Inputs(self._state.files | self.inputs.files)
        entries = store.Store(None, None if self._options.force else self._shared)
        workspace = Workspace(self.inputs, entries, Threads(), self.report.warnings, self.report.notes)
        self._plan(open_asset(source, self._options.overrides, workspace), workspace).estimate()

    def _cook_until_settled(self, source: AssetSource, command: str) -> None:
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
        from cook.editing.edited import EditedGrid

        options, report, staging = self._options, self.report, self._staging
        self.inputs = Inputs(
            self._state.files | self.inputs.files, lambda *read: staging.append("inputs", read)
        )
        entries = store.Store(staging.store, None if options.force else self._shared)
        workspace = Workspace(
            self.inputs, entries, options.runner(staging.folder), report.warnings, report.notes
        )
        asset = open_asset(source, options.overrides, workspace)
        if options.strict and report.warnings:
            staging.clear()
            return None
        cooking = self._plan(asset, workspace)
        files = cooking.cook()
        if touched := staging.touched_input():
            return touched
        store.share(staging.store, self._shared)
        for layer in asset.layers:
            assert isinstance(layer.grid, EditedGrid)
            layer.grid.keep_pages()
        used = entries.used.union(*(record.entries for record in cooking.records.values()))
        commit(
            self._folder, staging, self._state, files, lambda changes: self._save(cooking, command, changes)
        )
        cache.record_use(self._folder, options.cache_dir, used, self._budget(asset))
        self.committed = True
        return None

    def _plan(self, asset: "Asset", workspace: Workspace) -> "Cooking":
        from cook.pipeline.cooking import Cooking
        from cook.pipeline.records import load_records

        last = {} if self._options.force else load_records(self._cache)
        return Cooking(asset, workspace, self._options, self.report, self._staging, last, self._is_intact)

    def _budget(self, asset: "Asset") -> int:
        """The bytes that the store may keep: at most the uncompressed source, and twice the tiles."""
        patches = (patch for layer in asset.layers for patch in layer.grid.patches(layer.grid.extent))
        samples = sum(patch.shape[0] * patch.shape[1] for patch in patches)
        read, written = (
            sum(then[0] for then, _ in files.values() if then)
            for files in (self._state.files, self._state.outputs)
        )
        return max(2 * samples, min(4 * samples, read)) + 2 * written

    def _clean_up_after(self, error: Exception) -> None:
        """Keep what the next build can use. Bad input to a first build leaves nothing behind."""
        bad_input = isinstance(error, InputError | BoundError)
        if self._state.outputs or not bad_input:
            with suppress(CookError):
                store.share(self._staging.store, self._shared)
        if bad_input:
            self._staging.clear()

    def _save(self, cooking: "Cooking", command: str, changes: Changes) -> None:
        from cook.pipeline.records import save_records

        state = self._state
        save_records(self._cache, cooking.records)
        self.changes = merge_changes(state.unlisted, changes)
        state.command, state.files, state.patterns = command, self.inputs.files, self.inputs.patterns
        state.report = {name: asdict(self.report)[name] for name in ("levels", "datum", "warnings", "notes")}
        state.unlisted = self.changes if self._options.lists_changes else {}
        state.save(self._cache)
