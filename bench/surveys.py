"""A point cloud's whole pyramid, beside `scipy.spatial.Delaunay` on the same points."""

from pathlib import Path

import laspy
import numpy as np
import pyproj

from bench.harness import build, cook, python, show

_SITE = np.array([500_000.0, 5_000_000.0, 0.0])
_DENSITY = 8  # Points in a square metre.
_SCIPY = """
import sys, time, laspy, numpy as np
from scipy.spatial import Delaunay
points = np.vstack([laspy.read(path).xyz[:, :2] for path in sys.argv[1:]])
points -= points.mean(axis=0)
start = time.process_time()
Delaunay(points)
print(time.process_time() - start)
"""


def save_sheet(path: Path, column: int, row: int, count: int, seed: int = 0) -> None:
    """Rolling ground with 3 cm of noise, and a gap for a building in every 60 m."""
    random, side = np.random.default_rng([column, row, seed]), (count / _DENSITY) ** 0.5
    x, y = (random.random((2 * count, 2)) + np.array([column, row])).T * side
    outdoors = np.flatnonzero((x % 60 < 45) | (y % 60 < 50))[:count]
    order = np.lexsort((x[outdoors], (y[outdoors] * _DENSITY**0.5).round()))  # In scan lines.
    x, y = x[outdoors[order]], y[outdoors[order]]
    hills = sum(size / 25 * np.sin(x / size + size) * np.cos(y / size) for size in (3, 11, 47, 190))
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = [0.001] * 3, _SITE
    header.add_crs(pyproj.CRS(32632))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = x + _SITE[0], y + _SITE[1], 200 + hills + random.normal(0, 0.03, count)
    cloud.classification = np.full(count, 2)
    cloud.write(path)


def _cloud(scratch: Path, count: int) -> float:
    """Cook so many points in 25 files, change one, and return the first build's CPU time."""
    (folder := scratch / "cloud").mkdir()
    for k in range(25):
        save_sheet(folder / f"{k}.laz", *divmod(k, 5), count // 25)
    options, name = ("--max-error", 0.1, "-j", 1), f"{count / 1e6:g} million points"
    build(folder / "0.laz", scratch / "warm", *options)
    whole = build(folder, scratch / "out", *options)
    save_sheet(folder / "12.laz", 2, 2, count // 25, seed=1)
    again = cook("build", folder, "-o", scratch / "out", "--json", *options)
    first, second = (run.asset["levels"][-1]["cooked"] for run in (whole, again))
    show(f"{name}: CPU time", whole.cpu, "s")
    show(f"{name}: peak memory", whole.megabytes, "MB", ceiling=1500)
    show(f"{name}, one file of 25 changed: finest tiles cooked", 100 * second / first, "%")
    show(f"{name}, one file of 25 changed: CPU time", 100 * again.cpu / whole.cpu, "%")
    return whole.cpu


def survey(_data: Path, scratch: Path) -> None:
    ours = _cloud(scratch, 4_000_000)
    theirs = float(python("-c", _SCIPY, *(scratch / "cloud").iterdir()).out)
    show("4 million points: CPU time, to scipy's Delaunay alone", ours / theirs, "×", ceiling=1)


def large_survey(_data: Path, scratch: Path) -> None:
    """scipy is left out, since its memory grows with the points."""
    _cloud(scratch, 50_000_000)
