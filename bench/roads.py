"""What a country's roads add to a build and its check: python -m bench.roads DEM ROADS.geojson

The lines are cooked as breaklines and as 8 m corridors. Times are CPU seconds of whole commands with one job,
warm, the best of three; each ratio is to the plain DEM in the same run.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

RECIPES = {
    "plain": "",
    "breaklines": "[[breaklines]]\nfile = {}\n",
    "corridors": '[[steps]]\ntool = "corridor"\nwidth = 8\nfile = {}\n',
}


def cpu_time(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "cook", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cook_and_verify(dem: Path, text: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        recipe, out = Path(folder, "recipe.toml"), Path(folder, "out")
        recipe.write_text(text)
        shared = "--recipe", recipe, "--jobs", 1
        return cpu_time("build", dem, "-o", out, *shared), cpu_time("verify", out, "--source", dem, *shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dem", type=Path)
    parser.add_argument("roads", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    texts = [text.format(json.dumps(str(given.roads.absolute()))) for text in RECIPES.values()]
    runs = [[cook_and_verify(given.dem, text) for text in texts] for _ in range(given.runs)]
    best = [[min(times) for times in zip(*case, strict=True)] for case in zip(*runs, strict=True)]
    print(f"{'':12}{'build':>8}{'ratio':>7}{'verify':>9}{'ratio':>7}")
    for name, (build, verify) in zip(RECIPES, best, strict=True):
        print(f"{name:12}{build:7.2f}s{build / best[0][0]:7.2f}{verify:8.2f}s{verify / best[0][1]:7.2f}")


if __name__ == "__main__":
    main()
