"""One tileset, brought up to date. If nothing has changed, nothing heavy is imported."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cook.errors import CookError
from cook.pipeline.claim import UNFINISHED, hold, is_tileset_of_ours, refuse_strangers, signed
from cook.pipeline.order import Order
from cook.pipeline.publish import Changes, commit, merge_changes
from cook.pipeline.report import AssetReport, LevelReport
from cook.pipeline.stage import Stage
from cook.pipeline.state import OUTPUT_VERSION, State, cache_folder
from cook.recipe.discover import AssetSource
from cook.workspace import Inputs, Store, Threads, Workspace, digest, signature


class Target:
    """After `build`, `inputs` has what was read, and `changes` what was written."""

    def __init__(self, name: str, folder: Path, order: Order) -> None:
        self.report = AssetReport(name, folder)
        self.inputs = Inputs()
        self.changes: Changes = {}
        self._folder, self._order = Path(os.path.abspath(folder)), order
        self._cache = cache_folder(self._folder, order.cache_dir)
        self._stage, self._state = Stage(self._cache / ".stage"), State()  # Hidden from a search for rasters.

    def build(self, source: AssetSource) -> None:
        """A fault of this asset goes into its report."""
        try:
            if self._order.dry_run:
                self._update(source)
            else:
                with hold(self._folder, self._cache):
                    self._update(source)
        except CookError as error:
            self.report.error = str(error)

    def remove(self, remember: Callable[[Changes], None]) -> None:
        """Remove what builds wrote here, and nothing else. `remember` is told before the last trace goes."""
        with hold(self._folder, self._cache):
            self._state = State.load(self._cache)
            if self._is_ours():
                earlier = self._state.unlisted
                commit(self._folder, self._stage, self._state, {}, lambda now: remember(earlier | now))
            shutil.rmtree(self._cache, ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def forget_changes(self) -> None:
        """They have been written to a list."""
        if self._state.unlisted:
            with hold(self._folder, self._cache):
                if (state := State.load(self._cache)).unlisted == self._state.unlisted:
                    state.unlisted = {}
                    state.save(self._cache)

    def _update(self, source: AssetSource) -> None:
        order = self._order
        state = self._state = State.load(self._cache)
        if not self._is_ours():
            refuse_strangers(self._folder, order.own_files)
        self.changes = dict(state.unlisted)
        paths = [os.path.abspath(path) for path in source.paths]
        command = digest(OUTPUT_VERSION, source.name, paths, order.overrides, os.getcwd())
        self.inputs = Inputs(state.files)
        if order.force or state.command != command or not self._is_current():
            self.inputs = Inputs(state.files | self.inputs.files)
            self._cook(source, command)
            return
        vars(self.report).update(state.report)
        self.report.levels = [LevelReport(**level | {"cooked": 0}) for level in state.report["levels"]]
        if not order.dry_run and any(
            now != state.files[path][0] for path, (now, _) in self.inputs.files.items()
        ):
            state.files = self.inputs.files  # Touched only: spare the next build reading them.
            state.save(self._cache)

    def _is_ours(self) -> bool:
        outputs = self._state.outputs.items()
        unchanged = (signature(f"{self._folder}/{name}") == then for name, (then, _) in outputs)
        cached_here = bool(outputs) and self._order.cache_dir is None
        return cached_here or is_tileset_of_ours(self._folder) or any(unchanged)

    def _is_current(self) -> bool:
        finished = not (self._folder / UNFINISHED).exists()
        return (
            finished
            and self._state.inputs_unchanged(self.inputs)
            and self._state.outputs_unchanged(self._folder)
        )

    def _cook(self, source: AssetSource, command: str) -> None:
        from cook.editing.asset import open_asset
        from cook.pipeline.cooking import Cooking

        order, report, state = self._order, self.report, self._state
        store = Store(None if order.dry_run else self._cache / "store")
        runner = Threads() if order.dry_run else order.runner(self._cache / "contexts")
        workspace = Workspace(self.inputs, store, runner, report.warnings, report.notes)
        cooking = Cooking(self._folder, self._cache, self._stage, state, report, order)
        if order.dry_run:
            cooking.estimate(open_asset(source, order.overrides, workspace), workspace)
            return

        def save(changes: Changes) -> None:
            cooking.save_records()
            self.changes = merge_changes(state.unlisted, changes)
            state.command, state.files, state.patterns = command, self.inputs.files, self.inputs.patterns
            state.report = {name: asdict(report)[name] for name in ("levels", "datum", "warnings", "notes")}
            state.unlisted = self.changes if order.lists_changes else {}
            state.save(self._cache)

        try:
            with signed(self._cache):
                asset = open_asset(source, order.overrides, workspace)
                if order.strict and report.warnings:
                    return
                commit(self._folder, self._stage, state, cooking.cook(asset, workspace), save)
                store.prune()
        finally:
            shutil.rmtree(self._cache / "contexts", ignore_errors=True)
            if not state.outputs and not self._stage.folder.exists():  # Bad input leaves nothing behind.
                shutil.rmtree(self._cache / "store", ignore_errors=True)
