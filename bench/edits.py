"""The edits that an artist repeats, on a painted world of 2049² samples."""

import shutil
from pathlib import Path

from bench.harness import cook

RECIPE = """
mesh = { max_error = 0.2 }
tiles = { materials = false }
layers = [{ name = "grass" }, { file = "rock.vxlayer" }, { name = "snow", overlay = true }]
steps = [
    { tool = "stamp", file = "relief.tif", mode = "replace", at = [1500, 3200], size = [20500, 27800], \
height_scale = 0.26 },
    { tool = "smooth", radius = 26 },
    { tool = "noise", amplitude = 7, wavelength = 70, mask = { slope = [28, 90], slope_feather = 14 } },
    { tool = "corridor", points = [[3300, 2100], [2800, 2500], [2400, 2920], [1850, 3030]], width = 8 },
    { tool = "raise", amount = 5, target = { mode = "brush", points = [[640, 640]], radius = 20 } },
    { tool = "paint", layer = "rock", mask = { slope = [35, 90], slope_feather = 5 } },
    { tool = "paint", layer = "snow", mask = { height = [600, 2000], height_feather = 50 } },
]
"""

EDITS = {
    "one brush": ("recipe.toml", "amount = 5", "amount = 8"),
    "the snow line": ("recipe.toml", "[600,", "[560,"),
    "a texture's tiling": ("rock.vxlayer", ": 4", ": 9"),
    "one road vertex": ("recipe.toml", "2800, 2500", "2805, 2500"),
}


def edits(data: Path, scratch: Path) -> None:
    world = scratch / "World.terrain"
    cook("new", world, "--samples", 2049, "--spacing", 2)
    shutil.copy(data / "N42E001.tif", world / "relief.tif")
    (world / "rock.vxlayer").write_text("name: rock\ntilingMetres: 4\n")
    (world / "recipe.toml").write_text(RECIPE)

    def build(output: str) -> float:
        return cook("build", world, "--jobs", 1, "--cache-dir", scratch / "cache", "-o", scratch / output).cpu

    print(f"edits, in CPU seconds and as a share of the cold build's {(cold := build('out')):.1f}")
    for name, (file, old, new) in EDITS.items():
        (world / file).write_text((world / file).read_text().replace(old, new))
        print(f"  {name}: {(seconds := build('out')):.1f}, {seconds / cold:.2f}")
    cache, tiles = _size(scratch / "cache"), _size(scratch / "out")
    print(f"  a new output folder: {(seconds := build('second')):.1f}, {seconds / cold:.2f}")
    print(f"  the cache: {cache / 1e6:.1f} MB, for {tiles / 1e6:.1f} MB of tiles")


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
