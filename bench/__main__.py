"""The figures of bench/README.md: python -m bench DATA [NAME...]"""

import argparse
import os
import platform
import shutil
import tempfile
from pathlib import Path

from bench import builds, commands, country, engines, growth, meshes
from bench.edits import edits
from bench.erosion import erosion
from bench.harness import build, cook, python
from bench.height_tiles import height_tiles
from bench.release import release
from bench.roads import roads
from bench.surveys import large_survey, survey


def reader(data: Path, scratch: Path) -> None:
    build(data / "N44W072.tif", scratch / "out", "--max-error", 5)
    print(python("-m", "bench.reader", scratch / "out").out, end="")


def preview(_data: Path, _scratch: Path) -> None:
    if shutil.which("chromium") and Path("tests/cesium/node_modules").exists():
        print(python("-m", "bench.preview").out, end="")
    else:
        print("preview: skipped; it needs what `make test-cesium` does")


BENCHMARKS = {
    each.__name__: each
    for each in (
        meshes.triangles,
        meshes.speed,
        meshes.frames,
        release,
        commands.commands,
        commands.commands_against_release,
        commands.tools,
        growth.growth,
        growth.reuse,
        growth.globe,
        meshes.lines,
        roads,
        builds.startup,
        builds.incremental,
        edits,
        builds.scale,
        country.country,
        country.cache,
        country.many_tiles,
        country.five_million,
        country.unaligned,
        country.cluster,
        country.records,
        erosion,
        engines.tiles3d,
        height_tiles,
        survey,
        large_survey,
        reader,
        preview,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the DEMs that bench/README.md lists")
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    data = arguments.data.absolute()
    if not (data / "N44W072.tif").exists():
        parser.error(f"{data} has no N44W072.tif; bench/README.md lists the data")
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no benchmark is called {unknown.pop()}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch:
        build(data / "N44W072.tif", Path(scratch, "warm"))  # So that no figure includes compiling.
        cook("verify", Path(scratch, "warm"), "--source", data / "N44W072.tif")
        for name in arguments.names or [
            name for name in BENCHMARKS if name not in ("five_million", "large_survey")
        ]:
            print()
            BENCHMARKS[name](data, Path(tempfile.mkdtemp(dir=scratch)))


main()
