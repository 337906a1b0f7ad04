"""Running jobs in several processes of this machine, since threads take turns in the Python between kernels.

This process works too, so a worker that is still starting, or has died, holds nothing up. A worker reads
pickled requests on its standard input and answers on its standard output, so it shares no open file with
this process, and ends when this process does.
"""

import importlib
import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from cook.tuning import tune
from cook.workers import C, R, T, Threads

_WORTH_WORKERS = 300  # Items. Fewer are done on threads before a worker has imported its modules.
_ITEMS_A_WORKER = 16  # At least.
_LARGEST_BATCH = 16
_DEFAULT_PROCESSES = 8  # At most, since each takes several hundred megabytes.
_BYTES_A_PROCESS = 1 << 30
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Processes:
    """A `Runner` that starts up to `jobs - 1` workers when it is given many items. Close it to end them."""

    def __init__(self, jobs: int | None = None) -> None:
        self._threads, self._jobs = Threads(jobs), jobs
        self._workers: list[_Worker] = []
        self._given = 0  # Items, so far. They add up, so that a folder of small assets gets workers too.

    def map(
        self, function: Callable[[C, T], R], context: C, items: Sequence[T], each: float = 1
    ) -> Iterator[R]:
        workers = self._start(size := round(len(items) * each))
        self._given += size
        if not workers:
            yield from self._threads.map(function, context, items)
            return
        job, count = pickle.dumps((function, context)), len(workers) + 1

        def run(_: None, batch: Sequence[T]) -> list[R]:
            worker = next((worker for worker in workers if worker.claim()), None)
            if worker and (results := worker.run(job, batch)):
                return results
            # Also if it failed in the worker: its error is then raised here, with a traceback.
            return [function(context, item) for item in batch]

        for results in Threads(count).map(run, None, list(_batches(items, count, _LARGEST_BATCH / each))):
            yield from results

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def expect(self, items: int) -> None:
        """Start the workers for about so many items now, so that they import while this process plans."""
        self._start(items)

    def _start(self, items: int) -> list["_Worker"]:
        """The workers that so many items are worth, as far as the jobs, the memory and the system allow."""
        if items < _ITEMS_A_WORKER or (total := self._given + items) < _WORTH_WORKERS:
            return []
        wanted = min(total // _ITEMS_A_WORKER, (self._jobs or _affordable(self._threads.jobs)) - 1)
        with suppress(OSError):
            while len(self._workers) < wanted:
                self._workers.append(_Worker())
        return self._workers[:wanted]


def _affordable(cores: int) -> int:
    """How many processes to use when the user has not said."""
    with suppress(OSError, ValueError):  # There is no limit.
        cores = min(cores, max(int(CONTAINER_LIMIT.read_text()) // _BYTES_A_PROCESS, 1))
    return min(cores, _DEFAULT_PROCESSES)


def _batches(items: Sequence[T], jobs: int, largest: float) -> Iterator[Sequence[T]]:
    """Neighbouring items read the same pages. The batches shrink, so that all the jobs end together."""
    start = 0
    while left := len(items) - start:
        size = max(min(left // (8 * jobs), int(largest)), 1)
        yield items[start : (start := start + size)]


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for this process to report.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # The same, on Windows.
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._job = b""  # The one that the worker has.
        self._idle = threading.Semaphore(0)
        threading.Thread(target=self._await_start, daemon=True).start()

    def claim(self) -> bool:
        """Whether the worker is idle. If so, the caller must `run` a batch."""
        return self._idle.acquire(blocking=False)

    def run(self, job: bytes, batch: Sequence[Any]) -> list[Any] | None:
        """The results; None if an item failed, or the worker died."""
        request = pickle.dumps((b"" if job is self._job else job, pickle.dumps(batch)))
        self._job = job
        try:
            self._requests.write(request)
            self._requests.flush()
            results: list[Any] | None = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            logging.getLogger("cook").warning("a worker process died; going on without it")
            return None
        self._idle.release()
        return results

    def close(self) -> None:
        with suppress(OSError), self._process:  # Its pipe may be broken.
            self._process.kill()

    def _await_start(self) -> None:
        with suppress(ValueError):  # It has been closed.
            if self._answers.read(1):
                self._idle.release()


def _serve() -> NoReturn:
    pipe, answers = _take_standard_streams()
    requests: queue.SimpleQueue[tuple[bytes, bytes]] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[pipe, requests], daemon=True).start()
    tune()
    for name in ("cook.pipeline.cooking", "cook.packing", "cook.jit.loader"):  # Most jobs need them.
        importlib.import_module(name)
    from cook.sources.cache import DECODED

    answer, job, loaded = b".", b"", None  # The first answer says that it has started.
    while True:
        answers.write(answer)
        answers.flush()
        new_job, batch = requests.get()
        if new_job:
            job, loaded = new_job, None
            DECODED.clear()  # An earlier job may have read a file while it was being saved.
        try:
            function, context = loaded = loaded or pickle.loads(job)
            answer = pickle.dumps([function(context, item) for item in pickle.loads(batch)])
        except Exception:
            answer = pickle.dumps(None)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return the pipes of requests and answers, and put them out of other code's reach.

    What a library prints is no answer. And on Windows a library that is being loaded examines the standard
    input, which blocks for as long as another thread is reading from it.
    """
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, answers


def _receive(pipe: BinaryIO, requests: queue.SimpleQueue[tuple[bytes, bytes]]) -> NoReturn:
    """Ends the worker as soon as its build has gone, since the next may be writing the same files."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    from cook.sources.gdal import KEEP_OPEN

    with KEEP_OPEN:  # A worker ends with its build.
        _serve()
