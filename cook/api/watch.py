"""Polls for changes: to what a build read, or to a tileset that another process builds."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from cook.api.build import BuildReport, build
from cook.errors import CookError
from cook.files import INDEXES, UNFINISHED, signature
from cook.inputs import Inputs
from cook.recipe.discover import AssetSource, StrPath, find_assets
from cook.remote import refuse_address

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_IDLE_FACTOR = 10  # Sleep this many times as long as a poll or a failed build took.

Outcome = BuildReport | CookError


class _Snapshot(NamedTuple):
    """The state of the files that a build depends on."""

    assets: list[AssetSource]
    signatures: dict[str, list[int] | None]
    matches: dict[str, list[str]]

    def retake(self, sources: Sequence[StrPath]) -> "_Snapshot":
        signatures = {path: signature(path) for path in self.signatures}
        return _Snapshot(_assets(sources), signatures, {one: Inputs().match(one) for one in self.matches})


def watch(
    sources: Sequence[StrPath],
    output: StrPath,
    *,
    stop: Event | None = None,
    begin: Callable[[], None] | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Yield the report or the error of a build now, and of one after each change, until `stop` is set.

    `options` are those of `build`. `begin` is called when a change starts a build. Files are polled, which
    works on every file system, and with editors that save by renaming. A failed build may not have
    recorded all its inputs, so it is also retried now and then, and yielded only if its outcome differs.
    """
    for source in sources:
        refuse_address(source, "--watch")
    stop = stop or Event()
    changed, last_errors = True, list[str]()
    while not stop.is_set():
        if begin and changed:
            begin()
        started, assets = time.monotonic(), _assets(sources)
        outcome: Outcome
        try:
            outcome = report = build(sources, output, **options)
            inputs, errors = report.inputs, [str(asset.error) for asset in report.assets if asset.error]
            changed |= any(asset.cooked for asset in report.assets if not asset.error)
        except CookError as error:
            outcome, inputs, errors = error, Inputs(), [str(error)]
        timeout = max(_RETRY_SECONDS, _IDLE_FACTOR * (time.monotonic() - started)) if errors else math.inf
        if changed or errors != last_errors:
            yield outcome
        # As the build saw them, so that a change made while it ran counts too.
        seen = _Snapshot(assets, {path: then for path, (then, _) in inputs.files.items()}, inputs.patterns)
        changed, last_errors = _wait_for_change(partial(seen.retake, sources), seen, stop, timeout), errors


class TilesetWatch:
    """Notices each version of a tileset that a build commits after this object is made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: object = None
        self._seen = self._look()

    def wait(self, stop: Event) -> bool:
        """Return True at the next new version, or False once `stop` is set."""
        changed = _wait_for_change(self._look, self._seen, stop)
        self._seen = self._look()
        return changed

    def _look(self) -> object:
        if (self._folder / UNFINISHED).exists():
            return self._seen
        return [signature(self._folder / name) for name in INDEXES]


def _assets(sources: Sequence[StrPath]) -> list[AssetSource]:
    try:
        return find_assets(sources, Inputs())
    except CookError:
        return []  # The build will say why.


def _wait_for_change(
    look: Callable[[], object], seen: object, stop: Event, timeout: float = math.inf
) -> bool:
    """Poll until `look()` differs from `seen` and is the same twice, since a save may take several writes."""
    last, pause, deadline = seen, 0.0, time.monotonic() + timeout
    while not stop.wait(max(_POLL_SECONDS, pause)):
        started = time.monotonic()
        now = look()
        if now == last and (now != seen or started > deadline):
            return now != seen
        last, pause = now, _IDLE_FACTOR * (time.monotonic() - started)
    return False
