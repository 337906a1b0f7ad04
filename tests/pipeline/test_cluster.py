"""A real Dask scheduler and two worker processes, on loopback."""

import json
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest

from cook.api.build import build
from cook.api.verify import verify
from cook.errors import CookError
from cook.pipeline.cluster import Cluster, connect
from tests.pipeline.support import ROOT, contents, cook, heights, write_dem
from tests.system import needs_dask

distributed = pytest.importorskip("distributed")
pytestmark = needs_dask

RECIPE = """
[[source]]
files = ["a.tif"]
[tiles]
tile_cells = 64
[[breaklines]]
points = [[7.01, 45.9], [7.2, 45.8]]
"""


@pytest.fixture
def cluster(tmp_path):
    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"]
        processes.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL))

    file, processes = tmp_path / "scheduler.json", []
    try:
        start("scheduler", "--port=0")
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.05)
        for _ in range(2):
            start("worker", "--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}")
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_same_bytes_as_threads_even_if_a_worker_dies(tmp_path, cluster):
    address, (_, *workers) = cluster
    grid = 20 * heights("hills", 300, 300) / 10
    grid[100:120, 250:270] = np.nan
    write_dem(tmp_path / "a.tif", grid)
    (recipe := tmp_path / "a.toml").write_text(RECIPE)
    cook(recipe, tmp_path / "threads", effort="fast")

    cook(recipe, tmp_path / "dask", effort="fast", scheduler=address)
    assert contents(tmp_path / "dask") == contents(tmp_path / "threads")
    on_threads, on_workers = (verify(tmp_path / "dask", recipe, scheduler=at) for at in (None, address))
    assert on_workers == on_threads and on_workers.ok and on_workers.tilesets[0].levels[-1].samples
    for name, scheduler in (("here", None), ("there", address)):
        island = ROOT / "fixtures/Island.terrain"
        cook(island, tmp_path / name, effort="fast", max_level=1, format="3d-tiles", scheduler=scheduler)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")

    def kill_midway(task, done, total):
        if "cooking" in task and done >= total // 4:
            workers[0].kill()

    cook(recipe, tmp_path / "wounded", effort="fast", scheduler=address, progress=kill_midway)
    assert workers[0].poll() is not None
    assert contents(tmp_path / "wounded") == contents(tmp_path / "threads")


def test_an_address_that_is_no_scheduler(tmp_path):
    dem = write_dem(tmp_path / "a.tif", heights("flat", 2, 2))
    assert "--scheduler nonsense://" in build(dem, tmp_path / "out", scheduler="nonsense://").assets[0].error
    assert not (tmp_path / "out").exists()


def test_errors_on_workers_and_a_lost_scheduler_get_a_message(tmp_path, cluster, cli):
    address, (scheduler, *_) = cluster
    dem = write_dem(tmp_path / "a.tif", 20 * heights("hills", 600, 600))
    (cut := tmp_path / "cut.tif").write_bytes(dem.read_bytes()[:-200_000])
    on_threads = cli("build", cut, "-o", tmp_path / "out", "--json")
    on_workers = cli("build", cut, "-o", tmp_path / "out", "--json", "--scheduler", address)
    assert on_workers.status == on_threads.status == 2
    assert on_workers.out == on_threads.out and "cut.tif" in json.loads(on_workers.out)["assets"][0]["error"]

    def kill_midway(task, done, total):
        if "cooking" in task:
            scheduler.kill()

    report = build(
        dem, tmp_path / "out", settings=["tiles.tile_cells=32"], scheduler=address, progress=kill_midway
    )
    assert "the cluster failed" in report.assets[0].error


def slow_job(folder, number):
    time.sleep(0.05)
    (folder / str(number)).touch()


def test_late_workers_get_work_a_lost_client_stops_them_and_lost_workers_end_it(tmp_path, monkeypatch):
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as local:
        (folder := tmp_path / "done").mkdir()
        with connect(local.scheduler_address) as client:
            results = Cluster(client, tmp_path).map(slow_job, folder, range(1000))
            next(results)
            local.new_spec["options"]["nthreads"] = 20
            local.scale(2)
            client.wait_for_workers(2)
            waiting = [len(local.scheduler.tasks) for _ in islice(results, 100)]
            assert max(waiting) > 21  # Enough batches for every thread.
        time.sleep(0.5)  # The client has gone, with batches of 32 jobs under way.
        done = len(list(folder.iterdir()))
        time.sleep(0.3)
        assert len(list(folder.iterdir())) == done < 1000

        monkeypatch.setattr("cook.pipeline.cluster.LOST_WORKERS_SECONDS", 0.2)
        with (
            connect(local.scheduler_address) as client,
            pytest.raises(CookError, match="all its workers died"),
        ):
            for _ in Cluster(client, tmp_path).map(slow_job, folder, range(300)):
                local.scale(0)
