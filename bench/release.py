"""Today's code against the first release: the CPU time of whole processes, run in turns by one Python."""

import io
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

from bench.dems import filled_borneo, write_hills_asset
from bench.harness import RUNS, Run, cook, python, show
from bench.meshes import baseline

COMMIT = "8b74b80"

Cook = Callable[..., Run]


def released(scratch: Path) -> Cook:
    """Check the release out of git, and return its `cook`."""
    archive = subprocess.check_output(
        ["git", "archive", COMMIT, "cook", "formats"], cwd=Path(__file__).parent.parent
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder := scratch / COMMIT, filter="data")
    environment = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    found = python("-c", "import cook; print(cook.__file__)", environment=environment).out
    assert found.startswith(str(folder)), f"the release is hidden by {found}"
    python("-m", "compileall", "-q", folder)
    return lambda *arguments: cook(*arguments, environment=environment)


def in_turns(old: Cook, run: Callable[[Cook], Run]) -> tuple[Run, Run]:
    """The quickest run of the release, and of today's code. A first round compiles, and is not counted."""
    rounds = [(run(old), run(cook)) for _ in range(1 + RUNS)][1:]
    then, now = (min(runs, key=lambda one: one.cpu) for runs in zip(*rounds, strict=True))
    return then, now


def compare_builds(old: Cook, name: str, source: Path, out: Path, ceiling: float | None, *options) -> Run:
    def build(program: Cook) -> Run:
        shutil.rmtree(out, ignore_errors=True)
        return program("build", source, "-o", out, "--json", "--jobs", 1, *options)

    then, now = in_turns(old, build)
    show(f"{name}: CPU time", now.cpu, "s")
    show(f"  against {COMMIT}", now.cpu / then.cpu, "×", ceiling)
    show("  triangles", now.asset["triangles"] / then.asset["triangles"], "×", 1.02)
    show("  peak memory", now.megabytes / then.megabytes, "×", 1)
    return now


def release(data: Path, scratch: Path) -> None:
    old, out = released(scratch), scratch / "out"
    asset = write_hills_asset(scratch / "Hills.terrain", 2049, spacing=30)
    compare_builds(old, "Borneo, defaults and --gzip", data / "borneo_8401x1201.tif", out, 0.55, "--gzip")
    compare_builds(old, "TM1_564_146.tif, defaults", data / "TM1_564_146.tif", out, 0.5)
    compare_builds(old, "A 2049² asset in a local tiling", asset, out, 0.65)
    compare_builds(old, "N42E001.tif, defaults", data / "N42E001.tif", out, 0.65)
    dem = filled_borneo(data, scratch)
    fast = compare_builds(old, "Borneo at 5 m and fast", dem, out, None, "--max-error", 5, "--effort", "fast")
    seconds = min(baseline(dem, 5)["cpu"] for _ in range(RUNS))
    show("  against the baseline", fast.cpu / seconds, "×", 1.1)
