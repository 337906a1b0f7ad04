"""Cooks a source whenever it changes, and tells the session how each build goes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from cook.api.watch import watch
from cook.editing.asset import find_recipe
from cook.errors import CookError, InputError
from cook.preview.diagnosis import Diagnosis
from cook.preview.session import Session
from cook.preview.source import CookedSource
from cook.recipe.discover import AssetSource, Overrides
from cook.workspace import Workspace

_PROGRESS_SECONDS = 0.4  # Between reports of a build's progress.


class Recooker:
    def __init__(self, session: Session, overrides: Overrides, jobs: int | None) -> None:
        self._session, self._overrides, self._jobs = session, overrides, jobs
        self._diagnosis = Diagnosis(overrides)
        self._started = self._reported = 0.0

    def follow(self, path: Path, asset: AssetSource, stop: Event) -> Iterator[str | CookError]:
        """Cook the `asset` at `path` now and after each change, until `stop`. Yields how it went."""
        session, (recipe, settings, _) = self._session, self._overrides
        for outcome in watch(
            [path],
            session.folder,
            stop=stop,
            begin=self._begin,
            progress=self._report_progress,
            recipe=recipe,
            settings=settings,
            jobs=self._jobs,
            format=self._mesh_format(asset),
        ):
            if isinstance(outcome, CookError):
                yield session.fail(outcome)
            elif (report := outcome.assets[0]).error:
                yield session.fail(InputError(self._diagnosis.explain(asset, report.error)))
            else:
                seconds = time.monotonic() - self._started
                summary = f"cooked {report.cooked:,} of {report.tiles:,} tiles in {seconds:.1f} s"
                status = "\n".join([summary, *(f"warning: {warning}" for warning in report.warnings)])
                source = CookedSource(asset, self._overrides, session.folder)
                shown = session.show(status, source)
                self._diagnosis.succeeded(asset)
                yield shown

    def _mesh_format(self, asset: AssetSource) -> str | None:
        """The format to cook in place of the recipe's, if that is height images: the page draws meshes."""
        with suppress(CookError):  # The build will report it.
            if find_recipe(asset, self._overrides, Workspace())[0].tiles.is_raster:
                return "quantized-mesh"
        return None

    def _begin(self) -> None:
        self._started = self._reported = time.monotonic()
        self._session.report("cooking…")

    def _report_progress(self, stage: str, done: int, total: int) -> None:
        if (now := time.monotonic()) > self._reported + _PROGRESS_SECONDS:
            self._reported = now
            self._session.progress(f"{stage.rpartition(': ')[2]}: {done:,} of {total:,}", done / total)
