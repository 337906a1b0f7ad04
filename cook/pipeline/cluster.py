"""Running jobs on Dask distributed, over a file system that the client and the workers share.

A context is pickled to a file once, and each worker loads it once. What passes through the scheduler is that
file's name, a batch of jobs, and their records.
"""

import functools
import logging
import math
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, NamedTuple

from cook.errors import CookError, InputError, writing
from cook.files import write_atomically
from cook.workers import C, R, T

_LARGEST_BATCH = 32  # About a quarter of a second of tiles, against a millisecond of scheduling.
_BATCHES_A_THREAD = 8  # Waiting at the scheduler.
_PATIENCE = 10  # Seconds, to connect.
_CENSUS_SECONDS = 0.5  # Between counts of the workers.
LOST_WORKERS_SECONDS = 300.0


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the extra `cluster`; run: pip install distributed") from None
    try:
        return Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}; is `dask scheduler` running there?") from error


class Cluster:
    def __init__(self, client: Any, folder: Path) -> None:
        self._client, self._folder = client, folder
        self._count, self._counted = 0, -math.inf  # The workers' threads, and when they were counted.

    def map(
        self, function: Callable[[C, T], R], context: C, items: Sequence[T], each: float = 1
    ) -> Iterator[R]:
        from distributed import KilledWorker

        try:
            yield from self._map(function, context, items) if items else ()
        except Exception as error:
            lost = (
                isinstance(error, KilledWorker | CancelledError | OSError) or self._client.status != "running"
            )
            if isinstance(error, CookError) or not lost:
                raise
            cause = (
                str(error).partition("\n")[0] if self._client.status == "running" else "the scheduler is gone"
            )
            raise CookError(
                f"the cluster failed: {cause}; run again, and the finished tiles are kept"
            ) from None

    def _map(self, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Iterator[R]:
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path := self._folder / uuid.uuid4().hex, pickle.dumps(context), is_cache=True)
        pending: deque[Any] = deque()
        start = 0
        try:
            while pending or start < len(items):
                waiting = _BATCHES_A_THREAD * self._threads()
                size = min(max(len(items) // waiting, 1), _LARGEST_BATCH)
                while len(pending) <= waiting and start < len(items):
                    batch = _Batch(function, path, items[start : start + size])
                    pending.append(self._client.submit(batch.run, key=batch.key))
                    start += size
                if (results := _results(pending[0])) is not None:  # Else count the workers again.
                    pending.popleft()
                    yield from results
        finally:
            pending.clear()  # Dask cancels what nobody waits for.

    def _threads(self) -> int:
        """How many the workers have. It waits for a first worker for ever, but not for lost ones."""
        if time.monotonic() < self._counted + _CENSUS_SECONDS:
            return self._count
        while not (threads := sum(self._client.nthreads().values())):
            logging.getLogger("cook").warning("the scheduler has no workers; waiting for one")
            try:
                self._client.wait_for_workers(1, timeout=LOST_WORKERS_SECONDS if self._count else None)
            except TimeoutError:
                raise OSError(
                    f"all its workers died, and none came in {LOST_WORKERS_SECONDS:.0f} s"
                ) from None
        self._count, self._counted = threads, time.monotonic()
        return self._count


class _Failure(NamedTuple):
    kind: type[CookError]
    message: str


class _Batch:
    """Opaque to Dask, which would otherwise search the jobs for tasks."""

    def __init__(self, function: Callable[[Any, Any], Any], context: Path, items: Sequence[Any]) -> None:
        self._function, self._context, self._items = function, context, items
        self.key = f"cook-{uuid.uuid4().hex}"

    def run(self) -> list[Any] | _Failure:
        """The results, or the message of an error in the input. Dask may fail to pickle the error itself."""
        from cook.sources.gdal import KEEP_OPEN

        try:
            context = _load(self._context)
            with KEEP_OPEN:
                return [self._function(context, item) for item in self._items_while_wanted()]
        except CookError as error:
            return _Failure(type(error), str(error))

    def _items_while_wanted(self) -> Iterator[Any]:
        """Dask runs a task on after its client has gone, when another build may own the staging folder."""
        from distributed import get_worker

        tasks = get_worker().state.tasks
        for item in self._items:
            if (task := tasks.get(self.key)) is None or task.state == "cancelled":
                raise CookError("the cluster cancelled a batch; run again, and the finished tiles are kept")
            yield item


@functools.lru_cache(2)
def _load(path: Path) -> Any:
    from cook.sources.cache import DECODED

    DECODED.clear()  # An earlier build may have read a file while it was being saved.
    try:
        return pickle.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(
            f"{path}: a worker cannot see it; all need the sources and the cache at the same paths"
        ) from None


def _results(future: Any) -> list[Any] | None:
    """None if they have not come yet. The worker that holds a finished batch may die before it sends them."""
    try:
        failed = future.exception(timeout=_CENSUS_SECONDS)
        result = failed or future.result(timeout=LOST_WORKERS_SECONDS)
    except TimeoutError:
        return None
    if isinstance(result, BaseException):
        raise result
    if isinstance(result, _Failure):
        raise result.kind(result.message)
    return result
