"""What every reader of sources is given: a record of the files it reads, a cache, workers and a log."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from cook.inputs import Inputs
from cook.store import Store
from cook.workers import C, R, Runner, T, Threads

_WORTH_PROGRESS = 64  # Items.


def digest(*parts: object) -> str:
    """A content key. Parts are bytes, contiguous arrays, or plain data whose `repr` is exact."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        if not isinstance(part, bytes):
            part = part.tobytes() if hasattr(part, "tobytes") else repr(part).encode()
        hasher.update(len(part).to_bytes(8, "little"))
        hasher.update(part)
    return hasher.hexdigest()


@dataclass
class Workspace:
    """Used while sources are opened and prepared. Only its `store` may be sent to workers."""

    inputs: Inputs = field(default_factory=Inputs)
    store: Store = field(default_factory=Store)
    runner: Runner = field(default_factory=Threads)
    warnings: list[str] = field(default_factory=list)  # Fail a `--strict` build.
    notes: list[str] = field(default_factory=list)
    progress: Callable[[str, int, int], None] = lambda *_: None  # Takes a task, the work done and the total.
    # Whether the keys of heights will be compared with no others, so that they may hash files, not samples.
    has_no_history: bool = False
    on_warning: Callable[[str], None] = lambda _: None  # Told of each warning when it is found.

    def map(self, task: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Iterator[R]:
        """`Runner.map`, with progress if there are many items."""
        for done, result in enumerate(self.runner.map(function, context, items), 1):
            if len(items) >= _WORTH_PROGRESS:
                self.progress(task, done, len(items))
            yield result

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.on_warning(message)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
