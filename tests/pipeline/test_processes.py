"""Real worker processes. Each test first waits until one has started, so that it is given work."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import cook.api.build
import cook.api.verify
from cook.errors import InputError
from cook.pipeline import processes, update
from cook.pipeline.processes import Processes
from tests.pipeline import support
from tests.pipeline.support import ROOT, contents, heights, write_dem

ITEMS = range(320)


def where(context, item):
    time.sleep(0.001)
    return context, item, os.getpid()


def prints(context, item):
    os.write(1, b"noise\n")
    return where(context, item)


def reads(context, item):
    return where(os.getpid() != context and os.read(0, 1), item)


def fails_from(first, item):
    time.sleep(0.001)
    if item >= first:
        raise InputError(f"item {item}")


def dies_in_a_worker(build, item):
    if os.getpid() != build:
        os._exit(1)
    return where(build, item)


def worker_of(runner):
    for _ in range(600):
        if others := {pid for _, _, pid in runner.map(where, None, ITEMS)} - {os.getpid()}:
            return others.pop()
    raise AssertionError("no worker took a job")


@pytest.fixture
def runner():
    with closing(Processes(2)) as runner:
        worker_of(runner)
        yield runner


def test_results_are_in_order_and_of_the_latest_context(runner, caplog):
    for context in "ab":
        contexts, items, pids = zip(*runner.map(prints, context, ITEMS), strict=True)
        assert set(contexts) == {context} and items == tuple(ITEMS) and len(set(pids)) == 2
    assert not caplog.messages


def test_a_worker_leaves_its_standard_input_to_libraries(runner):
    """On Windows, loading one would block while the worker waited there for a request."""
    assert {read for read, _, _ in runner.map(reads, os.getpid(), ITEMS)} == {False, b""}


def test_the_first_error_is_raised_and_the_worker_goes_on(runner):
    before = worker_of(runner)
    with pytest.raises(InputError, match=r"item 20$"):
        list(runner.map(fails_from, 20, ITEMS))
    assert worker_of(runner) == before


def test_the_work_of_a_worker_that_dies_is_done_here(runner, caplog):
    assert [item for _, item, _ in runner.map(dies_in_a_worker, os.getpid(), ITEMS)] == list(ITEMS)
    assert caplog.messages == ["a worker process died; going on without it"]


@pytest.mark.parametrize("jobs, count", [(1, 1000), (8, 100)])
def test_one_job_or_little_work_starts_no_process(jobs, count, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert len(list(Processes(jobs).map(where, None, range(count)))) == count


def test_little_jobs_add_up_to_a_worker():
    with closing(Processes(2)) as runner:
        pids = (pid for _ in range(6000) for _, _, pid in runner.map(where, None, range(20)))
        assert any(pid != os.getpid() for pid in pids)


@pytest.mark.parametrize(
    "jobs, limit, workers", [(None, "max", 7), (None, 3 << 30, 2), (None, 1 << 29, 0), (12, 1 << 29, 11)]
)
def test_unless_jobs_are_given_the_workers_are_few_and_fit_the_container(
    jobs, limit, workers, tmp_path, monkeypatch
):
    def start(*command, popen=subprocess.Popen, **options):
        started.append(command)
        return popen([sys.executable, "-c", ""], **options)  # It never answers, so it is given no work.

    started = []
    (file := tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(processes, "CONTAINER_LIMIT", file)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(subprocess, "Popen", start)
    with closing(Processes(jobs)) as runner:
        assert len(list(runner.map(where, None, ITEMS))) == len(ITEMS)
    assert len(started) == workers


def test_threads_do_the_work_if_no_process_can_start(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert [item for _, item, _ in Processes(2).map(where, None, ITEMS)] == list(ITEMS)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_worker_ends_with_its_build(how):
    script = f"from {__name__} import *; print(worker_of(runner := Processes(2)), flush=True); input()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A background job ignores SIGINT.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **options, **pipes) as build:
        command = Path(f"/proc/{int(build.stdout.readline())}/cmdline")
        assert b"cook.pipeline.processes" in command.read_bytes()
        os.killpg(build.pid, getattr(signal, how))
        build.wait()
        _, errors = build.communicate(timeout=60)  # The worker holds the other end of this pipe.
    assert errors.count(b"KeyboardInterrupt") == (how == "SIGINT")


def if_in_a_worker(job, numbered):
    build, function, context = job
    if numbered and os.getpid() != build:
        number, item = numbered
        return number, function(context, item)
    return None


class WorkerAlone(Processes):
    """Leaves every item to a worker, however few there are. What fails there is not done here instead."""

    def map(self, function, context, items, each=1):
        job, results = (os.getpid(), function, context), {}
        for _ in range(100 + len(items)):
            if not (left := [(number, item) for number, item in enumerate(items) if number not in results]):
                return iter([results[number] for number in range(len(items))])
            enough = left + [None] * len(ITEMS)
            results.update(filter(None, super().map(if_in_a_worker, job, enough)))
        raise AssertionError(f"no worker could run {function}")


@pytest.mark.parametrize("format", ["quantized-mesh", "3d-tiles"])
def test_the_same_bytes_cache_and_report_as_threads(tmp_path, monkeypatch, format):
    def started(_jobs):
        runner = WorkerAlone(2)
        worker_of(super(WorkerAlone, runner))
        return runner

    for module in (cook.api.build, cook.api.verify):
        monkeypatch.setattr(module, "Processes", started)
    grid = heights("hills", 600, 300)
    grid[100:120, 250:270] = np.nan
    outputs = {False: tmp_path / "threads", True: tmp_path / "processes"}
    for rise in (0, 9):
        grid[:50, :50] += rise
        dem = write_dem(tmp_path / "a.tif", grid)
        for on, output in outputs.items():
            support.cook(
                dem, output, effort="fast", format=format, settings=["tiles.tile_cells=64"], processes=on
            )
        assert contents(outputs[True]) == contents(outputs[False])
        kept = [sorted(path.name for path in output.glob(".cook/store/*/*")) for output in outputs.values()]
        assert kept[0] == kept[1] != []
    reports = [cook.api.verify.verify(outputs[True], dem, processes=on) for on in outputs]
    assert reports[0] == reports[1] and reports[0].ok


def test_a_first_build_starts_its_workers_before_it_plans(tmp_path, monkeypatch):
    def plan(*arguments, plan=update.plan):
        started_by_then.append(len(started))
        return plan(*arguments)

    def start(*_, popen=subprocess.Popen, **options):
        started.append(popen([sys.executable, "-c", ""], **options))  # It is given no work.
        return started[-1]

    started, started_by_then = [], []
    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(update, "plan", plan)
    options = {"effort": "fast", "tiling": "local", "settings": ["tiles.tile_cells=8"], "jobs": 2}
    for rise in (0, 9):
        (grid := heights("hills", 129, 129))[:4, :4] += rise
        support.cook(write_dem(tmp_path / "a.tif", grid), tmp_path / "out", processes=True, **options)
    assert started_by_then == [1, 1] and len(started) == 1, "the update is too small for a worker"
