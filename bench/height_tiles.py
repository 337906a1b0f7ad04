"""Height tiles for web maps, beside rio-rgbify: the same levels, as 512-pixel lossless WebP, on one job."""

import sqlite3
from contextlib import closing
from pathlib import Path

from bench.harness import Run, best, build, python, show

_RGBIFY = "from rio_rgbify.scripts.cli import rgbify; rgbify()"


def height_tiles(data: Path, scratch: Path) -> None:
    dem = data / "N44W072.tif"

    def ours(*options: object) -> Run:
        return best(lambda: build(dem, scratch / "out", "--format", "terrain-rgb", "-j", 1, *options))

    def theirs() -> Run:
        archive.unlink(missing_ok=True)
        options = ["-b", -10000, "-i", 0.1, "--min-z", 0, "--max-z", finest, "--format", "webp", "-j", 1]
        return python("-c", _RGBIFY, *options, dem, archive)

    # rio-rgbify warps in the source's type, which here rounds to whole metres.
    runs = {"the default bound": ours(), "0.5 m": ours("--max-error", 0.5)}
    archive, finest = scratch / "peer.mbtiles", runs["0.5 m"].asset["levels"][-1]["level"]
    peer = best(theirs)
    with closing(sqlite3.connect(archive)) as database:
        [(size,)] = database.execute("select sum(length(tile_data)) from tiles")
    for bound, run in runs.items():
        show(f"{dem.name} at {bound}: CPU time, to rio-rgbify's", run.cpu / peer.cpu, "×")
        show(f"{dem.name} at {bound}: bytes, to rio-rgbify's", run.asset["bytes"] / size, "×")
