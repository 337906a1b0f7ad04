"""Running a function on many items: the interface, and threads. `pipeline` has processes and Dask."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")


class Runner(Protocol):
    def map(
        self, function: Callable[[C, T], R], context: C, items: Sequence[T], each: float = 1
    ) -> Iterator[R]:
        """Yield `function(context, item)` for each item, in order.

        The calls may run at once, and in other processes: the function must be importable, and the context,
        items and results picklable. Large results belong in the `Store`. An item stands for `each` pages
        or tiles, on average.
        """


class Threads:
    """Runs jobs on threads of this process. The kernels and GDAL release the GIL."""

    def __init__(self, jobs: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.jobs = jobs or cores or 1

    def map(
        self, function: Callable[[C, T], R], context: C, items: Sequence[T], each: float = 1
    ) -> Iterator[R]:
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
