"""`erode` beside fastscapelib, on the same noise. `python -m bench.erosion WHO SIDE` runs one of them.

The peer runs its own method on the one grid: steepest descent, routes across depressions by a spanning tree,
the implicit stream-power law and linear diffusion. It gets our K, our years and our coarsest grid's steps.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from bench.harness import cook, python, show
from cook.editing.noise import Fractal
from tests.recipe.terrain_figures import figures

SPACING, YEARS, PEER_STEPS = 8.0, 150_000, 24
RECIPE = """source = [{ samples = 2049, spacing = 8 }]
steps = [{ tool = "noise", amplitude = 250, wavelength = 1024 }, { tool = "erode" }]
"""


def erosion(_data: Path, scratch: Path) -> None:
    python("-m", "bench.erosion", "cook", 65)  # So that no figure includes compiling.
    for side in (257, 2049):
        runs = {who: python("-m", "bench.erosion", who, side) for who in ("cook", "fastscapelib")}
        for who, run in runs.items():
            seconds, drained, exponent, relief = json.loads(run.out)
            ours, small = who == "cook", side == 257
            show(f"erosion of {side}² samples, {who}: CPU", seconds, "s")
            if small:
                show("  ground that drains to the border", 100 * drained, "%", floor=90 if ours else None)
                show("  exponent of slope by catchment area, negated", -exponent, floor=0.2 if ours else None)
                show("  relief left", 100 * relief, "%", floor=50 if ours else None)
            else:
                show("  peak memory of the process", run.megabytes, "MB")
        ratio = json.loads(runs["cook"].out)[0] / json.loads(runs["fastscapelib"].out)[0]
        show("  cook against fastscapelib, CPU", ratio, "×")
    (recipe := scratch / "eroded.toml").write_text(RECIPE)
    run = cook("check", recipe)
    show("a whole process that erodes 2049² samples and stores them: CPU", run.cpu, "s", 45)
    show("  peak memory", run.megabytes, "MB", 1024)


def _with_cook(heights: np.ndarray) -> np.ndarray:
    from cook.editing.erosion.simulation import Settings, erode

    return erode(heights, (SPACING, SPACING), Settings(YEARS, None, None, None, -np.inf, 0)).heights


def _with_fastscapelib(heights: np.ndarray) -> np.ndarray:
    import fastscapelib as fs

    grid = fs.RasterGrid(heights.shape, [SPACING, SPACING], fs.NodeStatus.FIXED_VALUE)
    graph = fs.FlowGraph(grid, [fs.SingleFlowRouter(), fs.MSTSinkResolver()])
    rivers = fs.SPLEroder(graph, k_coef=1e-5, area_exp=0.5, slope_exp=1, tolerance=1e-5)
    creep, years = fs.DiffusionADIEroder(grid, 1e-4), YEARS / PEER_STEPS
    for _ in range(PEER_STEPS):
        graph.update_routes(heights)
        heights = heights - rivers.erode(heights, graph.accumulate(1.0), years)
        heights -= creep.erode(heights, years)
    return heights


def _measure(who: str, side: int) -> None:
    erode, metres = {"cook": _with_cook, "fastscapelib": _with_fastscapelib}[who], np.arange(side) * SPACING
    before = 250 * Fractal.model_validate({"wavelength": 1024}).fractal(metres, metres[:, None])
    erode(before[:70, :70].copy())  # Loads the code.
    start = time.process_time()
    after = erode(before)
    seconds = time.process_time() - start
    quality = figures(after, SPACING) if side <= 257 else (None, None)
    print(json.dumps([seconds, *quality, np.ptp(after) / np.ptp(before)]))


if __name__ == "__main__":
    _measure(sys.argv[1], int(sys.argv[2]))
