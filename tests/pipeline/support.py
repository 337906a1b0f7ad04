"""Seeded terrains and recipes, and ways to look at what a build wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cook.api.build import build
from cook.api.verify import verify
from cook.store import Store, names_in

ROOT = Path(__file__).parents[2]
SHAPES = ("flat", "plane", "hills", "noise", "cliffs", "spike", "lakes")
COOK = [sys.executable, "-m", "cook"]


def heights(shape, rows, columns, seed=0):
    random = np.random.default_rng(seed)
    z, x = np.mgrid[:rows, :columns].astype(float)
    waves = random.uniform(-1, 1, (6, 3)) * np.geomspace(0.05, 0.8, 6)[:, None]
    hills = sum(np.sin(a * x + b * z + 9 * c) / (0.1 + np.hypot(a, b)) for a, b, c in waves)
    spike = np.zeros((rows, columns))
    spike[random.integers(rows), random.integers(columns)] = random.choice([-80, 120])
    return {
        "flat": np.full((rows, columns), random.choice([0, 12.34, -400])),
        "plane": 0.3 * x - 0.7 * z,
        "hills": hills,
        "noise": random.normal(0, 1, (rows, columns)),
        "cliffs": 30 * np.floor(hills / 4),
        "spike": spike,
        "lakes": np.maximum(hills, 0.5),
    }[shape]


def write_asset(folder, grid, recipe="", spacing=(1.0, 1.0)):
    folder.mkdir(parents=True, exist_ok=True)
    rows, columns = grid.shape
    values = [None if np.isnan(height) else height for height in grid.ravel().tolist()]
    size = {"sizeX": (columns - 1) * spacing[0], "sizeZ": (rows - 1) * spacing[1]}
    document = {"version": 1, "width": columns, "depth": rows, **size, "heights": values}
    (folder / "terrain.json").write_text(json.dumps(document))
    (folder / "README.md").write_text("A test terrain.\n")
    (folder / "recipe.toml").write_text(recipe)
    return folder


def write_dem(path, grid, west=7.0, north=46.0, cell=1 / 1200, crs="EPSG:4326"):
    import rasterio

    rows, columns = grid.shape
    place = rasterio.Affine(cell, 0, west - cell / 2, 0, -cell, north + cell / 2)
    with rasterio.open(path, "w", "GTiff", columns, rows, 1, crs, place, "float32", nodata=np.nan) as file:
        file.write(grid.astype(np.float32), 1)
    return path


def tangle(random, size, cell):
    """A polyline that may repeat points, double back, hug tile borders and leave the terrain."""
    count = random.integers(2, 7)
    points = random.uniform(-0.15, 1.15, (count, 2)) * size
    style = random.integers(6)
    if style == 0:  # On samples, and so on borders and corners.
        points = np.round(points / cell / 4) * cell * 4
    elif style == 1:  # A hair from a border.
        points[:, 0] = 8 * cell[0] + random.choice([0, 1e-9, 1e-4, -3e-4, 1e-3], count)
    elif style == 2:
        points = np.vstack([points, points[::-1], points[:1]])
    elif style == 3:  # Twice over, nearly.
        points = np.vstack([points, points[::-1] + random.normal(0, 5e-4, points.shape)])
    elif style == 4:  # A knot smaller than the lattice.
        points = np.vstack([points[:1] + random.normal(0, 3e-4, (5, 2)), points[1:]])
    return points.tolist()


def random_asset(folder, seed, *, lines=False):
    """An asset with a seeded shape, size, tiling, effort and, if asked, constraints."""
    random = np.random.default_rng(seed)
    rows, columns = (int(random.choice([2, 3, 5, 17, 24, 33, 50])) for _ in range(2))
    spacing = np.array([(1.0, 1.0), (30.0, 30.0), (0.5, 2.0)][random.integers(3)])
    grid = heights(SHAPES[seed % len(SHAPES)], rows, columns, seed) * spacing.min()
    globe = random.random() < 0.35
    recipe = f'[mesh]\neffort = "{random.choice(["fast", "balanced", "best"])}"\n'
    recipe += f"[tiles]\ntile_cells = {random.choice([8, 15, 16, 32])}\n"
    if globe:
        anchor = [(7.66, 45.98), (179.9999, -17), (0, 0), (-71.2, 78)][random.integers(4)]
        recipe += f"anchor = {list(anchor)}\n"
    if lines:
        size = spacing * (columns - 1, rows - 1)
        if not globe and min(rows, columns) > 5 and random.random() < 0.5:
            grid[random.random(grid.shape) < random.choice([0.005, 0.1])] = np.nan
        recipe += _constraints(random, size, spacing, holes=not globe and min(rows, columns) > 5)
    return write_asset(folder, grid, recipe, spacing)


def _constraints(random, size, cell, holes):
    text = ""
    for _ in range(random.integers(1, 5)):
        text += f"[[breaklines]]\npoints = {tangle(random, size, cell)}\nlevels = {random.integers(1, 4)}\n"
    for _ in range(random.integers(3)):
        width = random.choice([0.3, 3]) * cell.min()
        text += f'[[steps]]\ntool = "corridor"\npoints = {tangle(random, size, cell)}\nwidth = {width}\n'
    if holes and random.random() < 0.6:
        corners = (random.uniform(-0.1, 0.8, (5, 2)) * size).tolist()
        text += f'[[steps]]\ntool = "hole"\ntarget = {{ mode = "polygon", points = {corners} }}\n'
    return text


def slow_if(condition, *values):
    """One case of a parametrised test, which may be marked `slow`."""
    return pytest.param(*values, marks=[pytest.mark.slow] * condition)


def cook(source, output, **options):
    """Build one asset, which must succeed, and return its report."""
    report = build(source, output, **options)
    report.raise_errors()
    return report.assets[0]


def findings(output, source, **options):
    return [str(finding) for finding in verify(output, source, **options).findings]


def contents(folder):
    """Every published file's bytes."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in files
        if ".cook" not in path.relative_to(folder).parts
    }


def mtimes(folder):
    return {name: (folder / name).stat().st_mtime_ns for name in contents(folder)}


def newly_prepared(cache):
    """How many prepared pages, such as an erosion's, a cache's folder has been given since the last call.

    Each is marked as seen. So one that is computed again, under the same key, counts as new.
    """
    store, count = Store(cache), 0
    for key in {name.rpartition(".")[0] for name in names_in(cache) if name.startswith("prepared-")}:
        if "seen" not in (entry := store.get(key)):
            store.put(key, entry | {"seen": np.ones(1)})
            count += 1
    return count


def run(*command, **options):
    """Run a program that finds this checkout's `cook`."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **options)
