"""Cooks a source whenever it changes, and tells the session how each build goes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from cook.api.watch import watch
from cook.editing.asset import find_recipe
from cook.editing.schema import Recipe
from cook.errors import CookError, InputError
from cook.preview.session import Session
from cook.preview.source import CookedSource
from cook.recipe.discover import AssetSource, Overrides
from cook.recipe.positions import Keys
from cook.workspace import Workspace

PROGRESS_SECONDS = 0.4  # Between reports of a build's progress.

_MOST_POSITIONS = 3
_KEYS_FOR_FLAGS = {
    r"--max-error (\S+)": r"mesh.max_error = \1",
    r"--max-level": "tiles.max_level",
    r"--(tiling|format) ([\w-]+)": r'tiles.\1 = "\2"',
    r"--anchor LON,LAT": "tiles.anchor = [LON, LAT]",
}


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
        if (now := time.monotonic()) >= self._reported + PROGRESS_SECONDS:
            self._reported = now
            self._session.progress(f"{stage.rpartition(': ')[2]}: {done:,} of {total:,}", done / total)


class Diagnosis:
    """Remembers the last recipe that cooked, so that an error can point at what has changed since.

    Errors found while cooking know nothing of the recipe's text, and advise the flags of `cook build`.
    """

    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._good: Recipe | None = None

    def succeeded(self, source: AssetSource) -> None:
        try:
            self._good = find_recipe(source, self._overrides, Workspace())[0]
        except CookError:  # It has been saved again already.
            self._good = None

    def explain(self, source: AssetSource, message: str) -> str:
        """`message` with recipe keys in place of flags, and then the lines of the recipe that bear on it."""
        if re.search(r": line \d+", message):
            return message
        original = message
        for flag, key in _KEYS_FOR_FLAGS.items():
            message = re.sub(flag, key, message)
        lines = [message]
        if message != original:
            lines.append("Set keys in the recipe, or with --set KEY=VALUE.")
        try:
            recipe, errors = find_recipe(source, self._overrides, Workspace())
        except CookError:
            return "\n".join(lines)
        changed = list(_changes(self._good, recipe)) if self._good else []
        named = [keys for keys in _mentions(message, recipe) if keys not in changed]
        for found, remark in ((changed, ": changed since the last good cook"), (named, "")):
            lines += [f"See {errors.where(keys)}{remark}" for keys in found[:_MOST_POSITIONS]]
        return "\n".join(lines)


def _mentions(message: str, recipe: Recipe) -> Iterator[Keys]:
    """The steps whose tool the message names, and the keys that it names and the recipe sets."""
    yield from (("steps", index) for index, step in enumerate(recipe.steps) if f"`{step.tool}`" in message)
    for table, key in dict.fromkeys(re.findall(r"\b(mesh|tiles)\.(\w+)", message)):
        if key in getattr(recipe, table).model_fields_set:
            yield table, key


def _changes(old: Recipe, new: Recipe) -> Iterator[Keys]:
    """The list entries and settings of `new` that `old` lacks."""
    for name, value in new:
        before = getattr(old, name)
        if name in ("mesh", "tiles"):
            for key, one in value:
                if one != getattr(before, key) and key in value.model_fields_set:
                    yield name, key
        elif isinstance(value, list | tuple):
            known = set(map(repr, before))
            yield from ((name, index) for index, entry in enumerate(value) if repr(entry) not in known)
