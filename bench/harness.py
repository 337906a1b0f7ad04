"""Running a command and measuring it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

RUNS = 2  # Each figure is the least of this many, since noise only adds.


class Run(NamedTuple):
    cpu: float  # Seconds, of the whole process.
    wall: float
    megabytes: float  # Peak resident memory.
    out: str

    @property
    def asset(self) -> dict[str, Any]:
        """The first asset of a build's `--json`."""
        return json.loads(self.out)["assets"][0]

    @property
    def finest_triangles(self) -> int:
        return self.asset["levels"][-1]["triangles"]


def python(*arguments: object, environment: dict[str, str] | None = None) -> Run:
    """A helper process starts the command: a child's peak memory begins at its parent's."""
    command = [sys.executable, __file__, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if result.returncode:
        sys.exit(f"{' '.join(command[2:])} failed:\n{result.stderr}")
    return Run(*json.loads(result.stdout))


def cook(*arguments: object, environment: dict[str, str] | None = None) -> Run:
    return python("-m", "cook", *arguments, environment=environment)


def build(source: Path, output: Path, *options: object) -> Run:
    """A build from nothing."""
    shutil.rmtree(output, ignore_errors=True)
    return cook("build", source, "-o", output, "--json", *options)


def best(run: Callable[[], Run], runs: int = RUNS) -> Run:
    results = [run() for _ in range(runs)]
    return results[0]._replace(cpu=min(each.cpu for each in results), wall=min(each.wall for each in results))


def show(
    name: str, figure: float, unit: str = "", ceiling: float | None = None, floor: float | None = None
) -> None:
    aim = f"at most {ceiling:g}" if ceiling else f"at least {floor:g}" if floor else ""
    missed = (ceiling and figure > ceiling) or (floor and figure < floor)
    text = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
    print(f"{name:<66}{text:>10} {unit:<4}{aim}{'  MISSED' * bool(missed)}", flush=True)


def _measure(command: list[str]) -> None:
    with tempfile.TemporaryFile("w+") as out:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        wall = time.perf_counter() - start
        out.seek(0)
        kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
        print(json.dumps([usage.ru_utime + usage.ru_stime, wall, kilobytes / 1024, out.read()]))
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    _measure(sys.argv[1:])
