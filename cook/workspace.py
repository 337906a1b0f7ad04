"""What every reader of sources is given: a record of the files it reads, a cache, workers and a log."""

import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from cook.errors import reading
from cook.files import Signature, signature
from cook.store import Store as Store

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")
InputLog = Callable[[list[tuple[str, Signature | None]]], None]

# A file changed twice within one tick of the file system's clock keeps its signature.
_CLOCK_TICK_NS = 20_000_000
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


def _hash_file(path: str | Path, now: Signature | None) -> str:
    if now and abs(time.time_ns() - now[2]) < _CLOCK_TICK_NS:
        time.sleep(_CLOCK_TICK_NS / 1e9)
    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Inputs:
    """Everything a build looked at. If none of it changed, there is nothing to do."""

    def __init__(self, known: dict[str, Any] | None = None, log: InputLog | None = None) -> None:
        """`known` is the `files` of an earlier run: a file with the same signature is not hashed again.

        `log` is given each file's path and signature, before the file is read.
        """
        self._known, self._log = known or {}, log
        self.files: dict[str, tuple[Signature | None, str]] = {}  # Path: signature, content hash.
        self.patterns: dict[str, list[str]] = {}  # Absolute pattern: matches.
        self.folders: set[str] = set()  # Searched for assets, which every build does anew.
        self.fetched_sources: dict[str, list[str]] = {}  # Address: the patterns of its local copies.
        self.fetched_files: set[str] = set()  # The addresses of single files.

    def know(self, files: dict[str, Any]) -> None:
        """Add to what is `known`."""
        self._known = self._known | files

    def hash(self, path: str | Path) -> str:
        """Record that `path` is read, and return the hash of its content. Call it before reading."""
        if (found := self.files.get(str(path))) is None:
            self.record([path])
            found = self.files[os.path.abspath(path)]
        return found[1]

    def record(self, paths: Iterable[str | Path]) -> None:
        """`hash` each of many files, with one call of the log."""
        new = {name: path for path in paths if (name := os.path.abspath(path)) not in self.files}
        signatures = [(name, signature(name)) for name in new]
        if self._log:
            self._log(signatures)
        for name, now in signatures:
            before, content = self._known.get(name, (None, ""))
            self.files[name] = now, content if now and now == before else _hash_file(new[name], now)

    def read(self, path: Path) -> bytes:
        """Record and read a file."""
        self.hash(path)
        with reading(path):
            return path.read_bytes()

    def exists(self, path: Path) -> bool:
        """Whether an optional file is there. Its later arrival is a change."""
        return bool(self.match(glob.escape(os.path.abspath(path))))

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """The sorted matches of `pattern`, which may hold `**`. A later match is a change."""
        return [Path(p) for p in self.match(os.path.join(glob.escape(os.path.abspath(folder)), pattern))]

    def entries(self, folder: Path) -> list[Path]:
        """What a folder holds, but for hidden names."""
        self.folders.add(os.path.abspath(folder))
        with reading(folder):
            return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]

    def match(self, pattern: str) -> list[str]:
        """`glob` for an absolute pattern."""
        if pattern not in self.patterns:
            found = (
                glob.glob(pattern, recursive=True)
                if glob.has_magic(pattern)
                else filter(os.path.lexists, [pattern])
            )
            self.patterns[pattern] = sorted(map(os.path.abspath, found))
        return self.patterns[pattern]


class Runner(Protocol):
    def map(self, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Iterator[R]:
        """Yield `function(context, item)` for each item, in order.

        The calls may run at once, and in other processes: the function must be importable, and the context,
        items and results picklable. Large results belong in the `Store`.
        """


class Threads:
    """Runs jobs on threads of this process. The kernels and GDAL release the GIL."""

    def __init__(self, jobs: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.jobs = jobs or cores or 1

    def map(self, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Iterator[R]:
        if self.jobs == 1 or len(items) < 2:
            yield from (function(context, item) for item in items)
            return
        from collections import deque
        from concurrent.futures import Future, ThreadPoolExecutor

        pool = ThreadPoolExecutor(self.jobs)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, context, item))
                if len(pending) > 8 * self.jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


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
