"""Small painted assets, and seeded steps for them."""

import json

import numpy as np

from cook.editing.asset import open_asset
from cook.recipe.discover import AssetSource, Overrides
from cook.workspace import Workspace
from formats.terrain_json import GridDocument, encode

LAYERS = [
    {"name": "grass"},
    {"name": "rock"},
    {"name": "snow", "overlay": True},
    {"name": "sand"},
    {"name": "mud"},
]
BASE = [0, 1, 3, 4]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def write_asset(folder, heights, spacing=1, **recipe):
    """`heights` is an array, or a whole document."""
    folder = folder if folder.suffix else folder / "A.terrain"
    folder.mkdir(exist_ok=True)
    if isinstance(heights, np.ndarray):
        depth, width = heights.shape
        size = {"sizeX": spacing * (width - 1), "sizeZ": spacing * (depth - 1)}
        heights = GridDocument({"width": width, "depth": depth, **size}, heights)
    (folder / "terrain.json").write_bytes(encode(heights))
    (folder / "README.md").write_text("For a test.\n")
    (folder / "recipe.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in recipe.items()))
    return folder


def opened(path, workspace=None):
    """The asset as its steps leave it, with no geoid added for the globe."""
    return open_asset(AssetSource(path.stem, (path,)), Overrides(), workspace or Workspace(), for_tiles=False)


def painted(folder, heights, *steps, layers=LAYERS, **recipe):
    return opened(write_asset(folder, heights, layers=layers, steps=list(steps), **recipe))


def all_weights(asset):
    return asset.paint.weights(0, asset.layers[0].grid.extent)


def rect(x0, z0, x1, z1, **more):
    return {"mode": "rect", "x0": x0, "z0": z0, "x1": x1, "z1": z1, **more}


def paint(layer, target=None, **more):
    return {"tool": "paint", "layer": layer, **({"target": target} if target else {}), **more}


def hills(depth, width):
    z, x = np.mgrid[:depth, :width]
    heights = 6 * np.sin(x / 5) * np.cos(z / 7)
    heights[depth // 2 : depth // 2 + 3, width // 3 : width // 3 + 4] = np.nan
    return heights


def random_step(random, size):
    def place():
        return random.uniform(-5, size + 5, 2).tolist()

    def choose(*choices):
        return choices[random.integers(len(choices))]

    step = choose(
        {"tool": "paint", "amount": int(random.integers(-255, 256))},
        {"tool": "paint-smooth"},
        {"tool": "paint-flatten", "coverage": random.random()},
        {"tool": "paint-noise", "wavelength": 9, "seed": int(random.integers(99))},
    )
    target = choose(
        {"mode": "whole"},
        rect(*place(), *place(), feather=choose(0, 3)),
        {"mode": "brush", "points": [place(), place()], "radius": size / 5},
        {"mode": "polygon", "points": [place(), place(), place()], "feather": choose(0, 2)},
    )
    mask = choose({}, {}, {"mask": {"height": [0, 9], "height_feather": 2}}, {"mask": {"slope": [30, 90]}})
    return step | mask | {"layer": choose(*LAYERS)["name"], "target": target}
