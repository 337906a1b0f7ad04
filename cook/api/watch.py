"""Build again whenever something that the last build read has changed."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cook.api.build import BuildReport, build
from cook.errors import CookError
from cook.recipe.discover import AssetSource, StrPath, find_assets
from cook.workspace import Inputs, signature

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_IDLE_SHARE = 10  # However long it takes to look or to try, rest this many times as long.

Outcome = BuildReport | CookError


class _Sight(NamedTuple):
    """All that a build depends on."""

    assets: list[AssetSource]
    signatures: dict[str, list[int] | None]
    matches: dict[str, list[str]]

    def again(self, sources: Sequence[StrPath]) -> "_Sight":
        signatures = {path: signature(path) for path in self.signatures}
        return _Sight(_assets(sources), signatures, {one: Inputs().match(one) for one in self.matches})


def watch(
    sources: Sequence[StrPath],
    output: StrPath,
    *,
    stop: threading.Event | None = None,
    begin: Callable[[], None] | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Yield the report or the error of a build now, and of one after each change, until `stop` is set.

    `options` are those of `build`. `begin` is called when a change starts a build. Files are polled, which
    works on every file system, and with editors that save by renaming. A build that fails may lack a file
    that it never got to name, so it is also tried again now and then, in silence unless it ends otherwise.
    """
    stop = stop or threading.Event()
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
        patience = max(_RETRY_SECONDS, _IDLE_SHARE * (time.monotonic() - started)) if errors else math.inf
        if changed or errors != last_errors:
            yield outcome
        # As the build saw them, so that a change made while it ran counts too.
        seen = _Sight(assets, {path: then for path, (then, _) in inputs.files.items()}, inputs.patterns)
        changed, last_errors = _wait_for_change(seen, sources, stop, patience), errors


def _assets(sources: Sequence[StrPath]) -> list[AssetSource]:
    try:
        return find_assets(sources, Inputs())
    except CookError:
        return []  # The build will say why.


def _wait_for_change(
    seen: _Sight, sources: Sequence[StrPath], stop: threading.Event, patience: float
) -> bool:
    """Whether something differs, and has held still for one look: a save may take several writes."""
    last, pause, deadline = seen, 0.0, time.monotonic() + patience
    while not stop.wait(max(_POLL_SECONDS, pause)):
        started = time.monotonic()
        now = seen.again(sources)
        if now == last and (now != seen or started > deadline):
            return now != seen
        last, pause = now, _IDLE_SHARE * (time.monotonic() - started)
    return False
