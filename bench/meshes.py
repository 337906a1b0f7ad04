"""The three efforts beside the baseline: triangles, time, bytes, and what lines cost."""

import dataclasses
from collections import deque
from pathlib import Path

from bench.dems import filled_borneo, write_hills, write_hills_asset
from bench.harness import RUNS, best, build, cook, python, show
from cook.runtime import Tileset
from formats import quantized_mesh

CEILINGS = {  # On the SRTM sheet's triangles, the LiDAR's, and Borneo's time.
    "fast": (1.08, 1.08, 1.1),
    "balanced": (0.62, 0.48, 2.5),
    "best": (0.47, 0.39, 18),
}
_ASSET_SIDE = 2049


def baseline(dem: Path, max_error: float) -> dict[str, float]:
    run = python("-m", "bench.baseline", dem, max_error)
    return {"triangles": int(run.out), "cpu": run.cpu}


def triangles(data: Path, scratch: Path) -> None:
    for name, bound, kind in (("N44W072.tif", 5, 0), ("N44W072.tif", 20, 0), ("TM1_564_146.tif", 0.1, 1)):
        peer = baseline(data / name, bound)["triangles"]
        show(f"{name} at {bound} m: the baseline's triangles", peer)
        for effort, ceilings in CEILINGS.items():
            run = build(data / name, scratch / "out", "--max-error", bound, "--effort", effort)
            show(f"  {effort}", run.finest_triangles / peer, "×", ceilings[kind])
            if (bound, effort) == (5, "balanced"):
                _show_layout(Tileset(scratch / "out"))


def _show_layout(tileset: Tileset) -> None:
    count = size = misses = 0
    for tile in map(tileset.read, tileset.tiles(tileset.levels[-1])):
        count += len(tile.triangles)
        size += len(quantized_mesh.compress(quantized_mesh.encode(dataclasses.replace(tile, normals=None))))
        cache: deque[int] = deque(maxlen=32)
        for vertex in tile.triangles.ravel().tolist():
            if vertex not in cache:
                cache.append(vertex)
                misses += 1
    show("    gzipped bytes a triangle, without normals", size / count, "", 4)
    show("    misses a triangle in a FIFO cache of 32", misses / count, "", 0.7)


def speed(data: Path, scratch: Path) -> None:
    """The runs take turns, so that a slow spell of the machine falls on all alike."""
    dem, out, options = filled_borneo(data, scratch), scratch / "out", ("--max-error", 5, "--jobs")
    peers, fast, balanced, two, checks = [], [], [], [], []
    for _ in range(RUNS):
        peers.append(baseline(dem, 5))
        fast.append(build(dem, out, *options, 1, "--effort", "fast"))
        balanced.append(build(dem, out, *options, 1))
        two.append(build(dem, out, *options, 2))
        checks.append(cook("verify", out, "--source", dem, "--jobs", 1))
    seconds = min(peer["cpu"] for peer in peers)
    show("Borneo at 5 m: the baseline's CPU time", seconds, "s")
    slowest = [build(dem, out, *options, 1, "--effort", "best")]
    for (effort, ceilings), runs in zip(CEILINGS.items(), (fast, balanced, slowest), strict=True):
        show(f"  {effort}: CPU time", min(run.cpu for run in runs) / seconds, "×", ceilings[2])
        show("    triangles", runs[0].finest_triangles / peers[0]["triangles"], "×")
        show("    peak memory", runs[0].megabytes, "MB", 1000)
    show(
        "  two jobs against one",
        min(run.wall for run in balanced) / min(run.wall for run in two),
        "×",
        floor=1.6,
    )
    show(
        "  verify --source against balanced",
        min(r.cpu for r in checks) / min(r.cpu for r in balanced),
        "×",
        1,
    )


def frames(data: Path, scratch: Path) -> None:
    """The time of inputs that are not in degrees. The baseline reads the asset's heights from a GeoTIFF."""
    lidar, hills = data / "TM1_564_146.tif", write_hills(scratch / "hills.tif", _ASSET_SIDE)
    asset = write_hills_asset(scratch / "Hills.terrain", _ASSET_SIDE, spacing=30)
    for name, source, dem, bound in (
        (f"{lidar.name} on the globe", lidar, lidar, 0.1),
        (f"A {_ASSET_SIDE}² asset in a local tiling", asset, hills, 2),
    ):
        peers, runs = [], {"fast": [], "balanced": []}
        for _ in range(RUNS):
            peers.append(baseline(dem, bound))
            for effort, own in runs.items():
                own.append(
                    build(source, scratch / "out", "--max-error", bound, "--jobs", 1, "--effort", effort)
                )
        show(f"{name} at {bound} m: the baseline's CPU time", seconds := min(p["cpu"] for p in peers), "s")
        for effort, own in runs.items():
            show(f"  {effort}: CPU time", min(run.cpu for run in own) / seconds, "×")
            show("    triangles", own[0].finest_triangles / peers[0]["triangles"], "×")


def lines(data: Path, scratch: Path) -> None:
    source = f'[[source]]\nfiles = ["{data / "N42E001.tif"}"]\n'
    roads = f'file = "{data / "andorra_roads.geojson"}"\n'
    recipes = {"": "", "breaklines": f"[[breaklines]]\n{roads}"}
    recipes["8 m corridors"] = f'[[steps]]\ntool = "corridor"\nwidth = 8\n{roads}'
    times = {}
    for name, text in recipes.items():
        (recipe := scratch / "andorra.toml").write_text(source + text)
        built = best(lambda recipe=recipe: build(recipe, scratch / "out", "--jobs", 1))
        checked = best(lambda recipe=recipe: cook("verify", scratch / "out", "--source", recipe, "--jobs", 1))
        times[name] = built.cpu, checked.cpu
    show("N42E001.tif: CPU time to cook and verify", sum(plain := times.pop("")), "s")
    for name, (built, checked) in times.items():
        show(f"  with Andorra's roads as {name}", (built + checked) / sum(plain), "×", 3)
        show("    to cook alone", built / plain[0], "×", 3)
