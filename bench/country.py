"""A nightly job on a large mosaic, and the client of a cluster."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from bench.dems import write_level_sheet, write_unaligned_sheets
from bench.harness import Run, best, build, cook, python, show


def _mosaic(folder: Path, across: int, side: int) -> Path:
    for column, row in np.ndindex(across, across):
        write_level_sheet(folder, column, row, side)
    return folder


def _cache_bytes(output: Path) -> int:
    return sum(file.stat().st_size for file in (output / ".cook").rglob("*"))


def _nightly(scratch: Path, across: int, side: int) -> dict[str, Run]:
    sheets = _mosaic(scratch / f"{across}x{side}", across, side)
    out, changes, heights = scratch / "out", scratch / "changes", iter(range(503, 600))
    options = "--jobs", 1
    runs = {"dry run": build(sheets, out, *options, "--dry-run"), "cold": build(sheets, out, *options)}
    cached = _cache_bytes(out)

    def update() -> Run:
        write_level_sheet(sheets, 1, 1, side, next(heights))
        return cook("build", sheets, "-o", out, *options, "--changes", changes)

    runs["one sheet changed"] = best(update, 3)
    runs["verify --only --source"] = best(
        lambda: cook("verify", out, "--only", changes, "--source", sheets, *options), 3
    )
    runs["nothing changed"] = best(lambda: cook("build", sheets, "-o", out))
    runs["a stat of each file"] = best(lambda: _stat_every_file(sheets, out))
    show(f"{across**2:,} level sheets of {side}²: tiles", runs["cold"].asset["tiles"])
    for name, run in runs.items():
        show(f"  {name}", run.cpu, "s")
    show("  peak memory, cold", runs["cold"].megabytes, "MB")
    show("  cache", cached / 1e6, "MB")
    return runs


def _stat_every_file(*folders: Path) -> Run:
    """The least that noticing a change to any of these folders' files can cost."""
    paths = [f"{parent}/{name}" for folder in folders for parent, names in _listing(folder) for name in names]
    start = time.process_time()
    for path in paths:
        os.stat(path)
    return Run(seconds := time.process_time() - start, seconds, 0, "")


def _listing(folder: Path) -> Iterator[tuple[str, list[str]]]:
    return ((parent, names) for parent, _, names in os.walk(folder) if ".cook" not in parent)


def country(_data: Path, scratch: Path) -> None:
    for side, sizes in ((500, (16, 50)), (100, (50,))):
        few = _nightly(scratch, 4, side)
        for across in sizes:
            many = _nightly(scratch, across, side)
            for name in ("one sheet changed", "verify --only --source"):
                ratio = (many[name].cpu - many["a stat of each file"].cpu) / few[name].cpu
                show(f"  against 16 sheets, less the stats: {name}", ratio, "×", 1.5)
            show("  dry run against cold", many["dry run"].cpu / many["cold"].cpu, "×", 0.1)


def cache(_data: Path, scratch: Path) -> None:
    run = build(_mosaic(scratch / "sheets", 10, 500), scratch / "out", "--jobs", 1)
    show("100 level sheets: tiles", sum(level["bytes"] for level in run.asset["levels"]) / 1e6, "MB")
    show("  cache", _cache_bytes(scratch / "out") / 1e6, "MB")


def many_tiles(_data: Path, scratch: Path) -> None:
    for across in (3, 7):
        _small_tiles(scratch, across, cells=4)


def five_million(_data: Path, scratch: Path) -> None:
    """It takes over an hour and writes five million files, so it runs only when named."""
    _small_tiles(scratch, 8, cells=2)


def _small_tiles(scratch: Path, across: int, cells: int) -> None:
    """Tiles of a few cells are many for the samples read."""
    sheets, out = _mosaic(scratch / str(across), across, 500), scratch / "out"
    options = "--jobs", 1, "--tiling", "local", f"--set=tiles.tile_cells={cells}"
    runs = {"cold": build(sheets, out, *options)}
    runs["nothing changed"] = cook("build", sheets, "-o", out, "--json", *options)
    write_level_sheet(sheets, 1, 1, 500, 500.05)
    runs["one sheet changed"] = cook("build", sheets, "-o", out, "--json", *options)
    for name, run in runs.items():
        show(f"{name}: {run.asset['cooked']:,} of {run.asset['tiles']:,} tiles cooked", run.cpu, "s")
        show("  peak memory", run.megabytes, "MB", 1000)


def unaligned(_data: Path, scratch: Path) -> None:
    one, few, many = (
        build(
            write_unaligned_sheets(scratch / str(across), across),
            scratch / "out",
            "--jobs",
            1,
            "--effort",
            "fast",
        ).cpu
        for across in (1, 8, 16)
    )
    show("256 unaligned sheets against 64, less one sheet's time", (many - one) / (few - one), "×", 6)


def cluster(_data: Path, scratch: Path) -> None:
    runs = []
    with _local_cluster(scratch) as address:
        for across in (5, 16):
            sheets = _mosaic(scratch / str(across), across, 500)
            runs.append(run := build(sheets, scratch / "out", "--tiling", "local", "--scheduler", address))
            show(f"the client of two workers, at {run.asset['tiles']:,} tiles", run.cpu, "s")
            show("  peak memory", run.megabytes, "MB", 1000)
    few, many = runs
    show(
        "  CPU time for each further tile",
        (many.cpu - few.cpu) / (many.asset["tiles"] - few.asset["tiles"]) * 1e6,
        "µs",
    )


def records(_data: Path, scratch: Path) -> None:
    for across in (450, 1415):
        run = python("-m", "bench.records", scratch / str(across), across)
        entering, update = json.loads(run.out)
        show(f"the records of {across**2:,} made-up tiles: peak memory", run.megabytes, "MB", 1000)
        show("  entering them", entering, "s")
        show("  their part in an update", update, "s")


@contextmanager
def _local_cluster(scratch: Path) -> Iterator[str]:
    file, processes = scratch / "scheduler.json", []
    common = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={file}",
    ]
    worker = ["worker", "--no-nanny", "--nthreads=1", f"--local-directory={scratch}"]
    try:
        for role in (["scheduler", "--port=0"], worker, worker):
            command = [sys.executable, "-m", "dask", *role, *common]
            processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        while not (file.exists() and file.read_text().endswith("}")):
            if processes[0].poll() is not None:
                sys.exit("the Dask scheduler did not start; install the `cluster` extra")
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()
