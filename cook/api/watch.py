"""Build again whenever something that the last build read has changed."""

import glob
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cook.api.build import BuildReport, build
from cook.errors import CookError
from cook.workspace import Inputs, signature

_POLL_SECONDS = 0.05
_IDLE_SHARE = 10  # However many files there are, wait this many times as long as it takes to look at them.

_Look = tuple[Callable[[str], object], str]  # A question, and the path or pattern to put it to.


def watch(
    sources: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    stop: threading.Event | None = None,
    begin: Callable[[], None] | None = None,
    **options: Any,
) -> Iterator[BuildReport | CookError]:
    """Yield the report or the error of a build now, and of one after each change, until `stop` is set.

    `options` are those of `build`. `begin` is called as each build starts. Files are polled, which works on
    every file system, and with editors that save by renaming.
    """
    stop = stop or threading.Event()
    named = [os.path.abspath(path) for path in (*sources, options.get("recipe")) if path]
    seen: dict[_Look, object] = {}
    while not stop.is_set():
        if begin:
            begin()
        # A build that fails stops short of its inputs, and may be waiting for a file that is not there yet.
        around = _look([*seen, *_surroundings(named, seen, os.path.abspath(output))])
        try:
            report = build(sources, output, **options)
        except CookError as error:
            seen = around
            yield error
        else:
            seen = ({} if report.ok else around) | _as_read(report.inputs, around)
            yield report
        _wait_for_change(seen, stop)


def _matches(pattern: str) -> list[str]:
    return Inputs().match(pattern)


def _names(folder: str) -> list[str]:
    return sorted(glob.glob("*", root_dir=folder))


def _look(looks: Any) -> dict[_Look, object]:
    return {(question, path): question(path) for question, path in looks}


def _surroundings(named: list[str], seen: dict[_Look, object], output: str) -> Iterator[_Look]:
    """The paths named, the files in those that are folders, and the listing of each known file's folder."""
    folders = list(filter(os.path.isdir, named))
    files = [*named, *(os.path.join(folder, name) for folder in folders for name in _names(folder))]
    yield from ((signature, path) for path in files if not os.path.isdir(path) and path != output)
    known = [*files, *(path for question, path in seen if question is signature)]
    yield from ((_names, folder) for folder in {*folders, *map(os.path.dirname, known)})


def _as_read(inputs: Inputs, before: dict[_Look, object]) -> dict[_Look, object]:
    """What the build saw, so that a change made while it ran counts too."""
    seen: dict[_Look, object] = {(signature, path): then for path, (then, _) in inputs.files.items()}
    seen |= {(_matches, pattern): matches for pattern, matches in inputs.patterns.items()}
    return seen | {
        (_names, folder): before.get((_names, folder), _names(folder)) for folder in inputs.folders
    }


def _wait_for_change(seen: dict[_Look, object], stop: threading.Event) -> None:
    """Return once something differs and has held still for one look: a save may take several writes."""
    last, pause = seen, 0.0
    while not stop.wait(max(_POLL_SECONDS, pause)):
        started = time.monotonic()
        now = _look(seen)
        if now != seen and now == last:
            return
        last, pause = now, _IDLE_SHARE * (time.monotonic() - started)
