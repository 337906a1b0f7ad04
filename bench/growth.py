"""Costs that must stay in proportion: many steps, erosion and its cache, and a whole-globe view."""

from pathlib import Path

import numpy as np

from bench.harness import best, build, cook, show
from bench.release import COMMIT, released


def growth(_data: Path, scratch: Path) -> None:
    """How the time of `check` grows with a recipe's steps, and with the samples that it erodes."""

    def seconds(side: int, steps: list[str]) -> float:
        recipe = _write_recipe(scratch, side, steps)
        return best(lambda: cook("check", recipe)).cpu

    places = np.random.default_rng(0).uniform(60, 1980, (2000, 2)).round().tolist()
    kinds = {
        "corridor": [
            f'{{ tool = "corridor", width = 5, points = [[{x}, {z}], [{x + 32}, {z + 24}]] }}'
            for x, z in places
        ],
        "smooth and flatten": [
            f'{{ tool = "{tool}", target = {{ mode = "brush", radius = 60, points = [{place}] }} }}'
            for tool, place in zip(["smooth", "flatten"] * 1000, places, strict=True)
        ],
    }
    start = seconds(513, [])
    for name, steps in kinds.items():
        few, many = seconds(513, steps[:200]), seconds(513, steps)
        show(f"2,000 {name} steps: CPU time", many, "s")
        show("  against 200", many / few, "×", 10)
        show("  the same without start-up", (many - start) / (few - start), "×")
    erode = ['{ tool = "erode" }']
    show("erode on 2049² samples against 683²", seconds(2049, erode) / seconds(683, erode), "×", 10)


def reuse(_data: Path, scratch: Path) -> None:
    """What each command takes after a build with the same cache, against a `check` that erodes."""
    recipe = _write_recipe(scratch, 1025, ['{ tool = "erode" }'])
    eroding, cache = best(lambda: cook("check", recipe)).cpu, ("--cache-dir", scratch / "cache")
    show("check of 1025² eroded samples: CPU time", eroding, "s")
    cook("build", recipe, "-o", scratch / "out", *cache)
    for command, *options in (
        ("check",),
        ("export", "-o", scratch / "out.png"),
        ("bake", "-o", scratch / "out.terrain"),
        ("query", "--at", "99,99"),
    ):
        show(
            f"  {command} with a build's cache",
            cook(command, recipe, *options, *cache).cpu / eroding,
            "×",
            0.5,
        )
    first = recipe.read_text()
    recipe.write_text(first.replace('"erode"', '"erode", seed = 1'))
    cook("build", recipe, "-o", scratch / "out", *cache)
    recipe.write_text(first)
    show("  check, after a build with another setting", cook("check", recipe, *cache).cpu / eroding, "×", 0.5)


def globe(data: Path, scratch: Path) -> None:
    """A view of the whole globe loads no more than levels 0 to 3."""
    sources = data / "etopo1_1deg.tif", data / "TM1_564_146.tif"
    (recipe := scratch / "world.toml").write_text(
        "".join(f'[[source]]\nfiles = ["{one}"]\n' for one in sources)
    )
    runs = released(scratch)("build", recipe, "-o", scratch / "old", "--json"), build(recipe, scratch / "new")
    then, now = (sum(level["triangles"] for level in run.asset["levels"][:4]) for run in runs)
    show("The LiDAR on a 1° world: triangles on levels 0 to 3", now, "", 100_000)
    show(f"  against {COMMIT}", now / then, "×")


def _write_recipe(folder: Path, side: int, steps: list[str]) -> Path:
    """Noise on `side`² samples, and then the steps."""
    noise = '{ tool = "noise", amplitude = 30, wavelength = 300 }'
    source = f"source = [{{ samples = {side}, spacing = 4 }}]"
    (recipe := folder / "steps.toml").write_text(f"{source}\nsteps = [{', '.join([noise, *steps])}]\n")
    return recipe
