"""What every reader of sources is handed: a record of the files it reads, a cache, workers and a log."""

import glob
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from cook.errors import reading, writing

if TYPE_CHECKING:
    from cook.arrays import Array

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

# A file changed twice within one tick of the file system's clock keeps its signature.
_CLOCK_TICK_NS = 20_000_000


def digest(*parts: object) -> str:
    """A content key. Parts are bytes, contiguous arrays, or plain data whose `repr` is exact."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        part = part.tobytes() if hasattr(part, "tobytes") else part
        data = part if isinstance(part, bytes) else repr(part).encode()
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()


def signature(path: str | Path) -> list[int] | None:
    """What changes whenever a file's content does; None if there is no such file."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def write_atomically(path: Path, data: bytes) -> None:
    """Write `path` so that a reader, or a crash, sees the old content or the new."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        try:
            temporary.write_bytes(data)
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


class Inputs:
    """Everything a build looked at. If none of it changed, there is nothing to do."""

    def __init__(self, known: dict[str, Any] | None = None) -> None:
        """`known` is the `files` of an earlier run: a file with the same signature is not hashed again."""
        self._known = known or {}
        self.files: dict[str, tuple[list[int] | None, str]] = {}  # path: signature, content hash
        self.patterns: dict[str, list[str]] = {}  # absolute pattern: matches
        self.folders: set[str] = set()  # Searched for assets, which every build does anew.

    def hash(self, path: str | Path) -> str:
        """Record that `path` is read, and return the hash of its content. Call it before reading."""
        name = os.path.abspath(path)
        if name not in self.files:
            now = signature(name)
            before, content = self._known.get(name, (None, ""))
            if now is None or now != before:
                if now and abs(time.time_ns() - now[2]) < _CLOCK_TICK_NS:
                    time.sleep(_CLOCK_TICK_NS / 1e9)
                with reading(path), open(name, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            self.files[name] = (now, content)
        return self.files[name][1]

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
            self.patterns[pattern] = sorted(map(os.path.abspath, glob.glob(pattern, recursive=True)))
        return self.patterns[pattern]


class Store:
    """Prepared arrays by content key, in a folder that workers share, or in memory without one.

    It is only a cache: any entry may be missing, and whoever wants it makes it again.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.used: set[str] = set()  # Keys asked for in this process; a build removes the others.
        self._memory: dict[str, dict[str, Array]] = {}

    def __contains__(self, key: str) -> bool:
        self.used.add(key)
        return key in self._memory or (self.folder is not None and (self.folder / key).exists())

    def get(self, key: str) -> "dict[str, Array] | None":
        """The arrays kept under `key`; None if they are missing or damaged."""
        import numpy as np

        self.used.add(key)
        if self.folder is None:
            return self._memory.get(key)
        try:
            with np.load(self.folder / key) as arrays:
                return dict(arrays)
        except Exception:  # A cut or altered zip file fails in many ways.
            return None

    def put(self, key: str, arrays: "dict[str, Array]") -> None:
        import io

        import numpy as np

        self.used.add(key)
        if self.folder is None:
            self._memory[key] = arrays
            return
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / key, buffer.getvalue())

    def prune(self) -> None:
        """Remove the entries that nobody asked for."""
        if self.folder is not None and self.folder.is_dir():
            with writing(self.folder):
                for name in set(os.listdir(self.folder)) - self.used:
                    (self.folder / name).unlink(missing_ok=True)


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
    """Used while sources are opened and prepared. What goes to workers may keep its `store`, nothing else."""

    inputs: Inputs = field(default_factory=Inputs)
    store: Store = field(default_factory=Store)
    runner: Runner = field(default_factory=Threads)
    warnings: list[str] = field(default_factory=list)  # Fail a `--strict` build.
    notes: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
